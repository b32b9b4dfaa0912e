"""ParlAI's command lines, with short errors."""

from argparse import Namespace
from collections.abc import Sequence
from typing import Any, NoReturn

from parlai.core.opt import Opt
from parlai.core.params import ParlaiParser
from parlai.scripts import eval_model

from kg_bart_agent.errors import KgBartError
from kg_bart_agent.plugin.options import flag

BATCH_SIZE = 16  # one for every agent, because under -ne it decides which turns are read
_DECIDED = {
    "dynamic_batching": None,
    "gold_knowledge": False,
    "skip_generation": False,
    "rank_candidates": False,
    "use_reply": "label",
}


class Parser(ParlaiParser):
    """Sets aside the arguments that it does not know, as they may be meant for another agent."""

    def __init__(self) -> None:
        super().__init__(add_parlai_args=True, add_model_args=True)
        self.unknown: list[str] = []

    def parse_known_args(self, *args: Any, **kwargs: Any) -> tuple[Namespace, list[str]]:
        known, self.unknown = super().parse_known_args(*args, **kwargs)
        return known, []

    def error(self, message: str) -> NoReturn:
        raise KgBartError(f"{message}.")  # ParlAI's own prints hundreds of lines of help


def evaluation_options(
    agent: str, model_file: str | None, tasks: Sequence[str], arguments: Sequence[str]
) -> tuple[Opt, list[str]]:
    """`eval_model`'s options, and those of the `arguments` that neither this agent nor the tasks know."""
    own = ["--model", agent, "--task", ",".join(tasks), "--batchsize", str(BATCH_SIZE)]
    if model_file:
        own += ["--model-file", model_file]
    parser = eval_model.setup_args(Parser())
    try:
        opt = parser.parse_args([*own, *arguments])
    except (ImportError, AttributeError) as error:
        raise KgBartError(f"ParlAI does not know that task or model ({error}). Check -t and -mf.") from error
    if opt["model"] != agent:
        raise KgBartError(f"Name every agent in -mf, such as -mf {opt['model']}, and leave --model out.")
    for name, value in _DECIDED.items():
        if opt["override"].get(name, value) != value:
            raise KgBartError(f"The report decides {flag(name)} itself. Leave it out.")
    return opt, parser.unknown


def refuse_unknown(unknown_to_each: Sequence[Sequence[str]]) -> None:
    """Stop at an argument that no model knows."""
    first, *others = unknown_to_each
    for place, argument in enumerate(first):
        may_be_value = place > 0 and not argument.startswith("-")
        if not may_be_value and all(argument in unknown for unknown in others):
            raise KgBartError(f"unrecognized argument: {argument}. A task's own options need that task in -t.")
