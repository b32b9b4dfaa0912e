"""A task's turns, in the batches that `eval_model` gives an agent."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import Any, NoReturn

from parlai.core.opt import Opt
from parlai.core.torch_agent import Batch, Output
from parlai.core.worlds import create_task
from parlai.scripts import eval_model

from kg_bart_agent.agent import KgBartAgent
from kg_bart_agent.errors import KgBartError
from kg_bart_agent.values import Example

_DECIDED = {
    "dynamic_batching": None,
    "gold_knowledge": False,
    "skip_generation": False,
    "rank_candidates": False,
    "use_reply": "label",
}


@dataclass(frozen=True)
class Case:
    example: Example
    labels: Sequence[str]
    dialogue: int
    number: int  # of the turn in its dialogue, from 1


def _refuse(message: str) -> NoReturn:
    hint = " A task's own options need that task in -t." if message.startswith("unrecognized") else ""
    raise KgBartError(f"{message}.{hint}")


class Listener(KgBartAgent):
    """Hands each turn back unanswered, so that the report can answer it at every k."""

    @cached_property
    def caveats(self) -> dict[str, str]:
        """What the teachers of the tasks that were read say of their scores."""
        return {}

    def eval_step(self, batch: Batch) -> Output:
        return Output(example=batch.examples)

    @classmethod
    def load_from(cls, model: str, tasks: Sequence[str], arguments: Sequence[str]) -> "Listener":
        """`arguments` are those of `eval_model`."""
        own = ["--model", "kg_bart_agent", "--model-file", model, "--task", ",".join(tasks)]
        parser = eval_model.setup_args()
        parser.error = _refuse  # ParlAI's own prints hundreds of lines of help
        try:
            opt = parser.parse_args([*own, *arguments])
        except (ImportError, AttributeError) as error:
            raise KgBartError(f"ParlAI does not know that task or model ({error}). Check -t and -mf.") from error
        for name, value in _DECIDED.items():
            if opt[name] != value:
                raise KgBartError(f"The report decides --{name.replace('_', '-')} itself. Leave it out.")
        return cls(opt)

    def read(self, task: str) -> list[list[Case]]:
        try:
            world = create_task(Opt({**self.opt, "task": task}), self)
        except (OSError, RuntimeError) as error:
            raise KgBartError(f"ParlAI cannot load {task} ({error}). Check -t and its options.") from error
        if caveat := getattr(world.get_task_agent(), "caveat", ""):
            self.caveats[task] = caveat
        lanes: list[Any] = getattr(world, "worlds", [world])
        limit, numbers = self.opt["num_examples"], count()
        places = [(next(numbers), 1) for _ in lanes]
        batches: list[list[Case]] = []
        while not world.epoch_done() and not 0 < limit <= len(batches) * len(lanes):
            world.parley()
            batch = []
            for lane, (dialogue, number) in enumerate(places):
                asked, reply = lanes[lane].get_acts()
                if "example" in reply:
                    batch.append(Case(reply["example"], asked.get("eval_labels", ()), dialogue, number))
                    places[lane] = (next(numbers), 1) if asked["episode_done"] else (dialogue, number + 1)
            batches.append(batch)
        world.reset()
        return batches
