"""`kg-bart reproduce`: train a recipe on the official Wizard of Wikipedia, and report on both test splits."""

import gc
from collections.abc import Sequence
from pathlib import Path

from parlai.core.opt import Opt
from parlai.scripts import train_model
from parlai.tasks.wizard_of_wikipedia import build as wizard
from parlai.utils import logging

from kg_bart_agent.errors import KgBartError
from kg_bart_agent.plugin.options import flag
from kg_bart_agent.report.arguments import Parser
from kg_bart_agent.report.run import check_writable, report
from kg_bart_agent.report.splits import OUR_AGENT
from kg_bart_agent.values import SEEN, UNSEEN

# The fast recipe scores best on the sample. The official data is 13 times as large, so its adapters are wider.
BEST = "--lora-rank 32 -lr 7e-4 -bs 32"
RECIPES = {
    "paper": ["--recipe", "paper"],
    "best": ["--recipe", "fast", "--bart-model", "facebook/bart-base", *BEST.split()],
}
PAPER_KS = (0, 1, 5, 10, 15, 20)
# Each option that would make this another experiment, and why.
_DECIDED = {
    "init_model": "a trained model, such as the shipped one, may have met the test splits",
    "model": "it trains kg_bart_agent",
    "model_file": "the model goes into --out",
    "task": "it trains on Wizard of Wikipedia",
    "evaltask": "it validates on Wizard of Wikipedia",
    "recipe": "the first argument names the recipe",
}


def reproduce(recipe: str, out: Path, options: Sequence[str] = ()) -> Path:
    """`options` are any of `train_model`'s, and override the recipe's. Returns the report's page."""
    model_file = str(out.absolute() / "model")
    opt = _training_options(recipe, model_file, options)
    check_writable(out)
    logging.set_log_level(opt["loglevel"].upper())
    _fetch_data(opt)
    _train(opt)
    gc.collect()  # the trained agent refers to itself, and holds the GPU's memory
    device = ["--no-cuda"] if opt["no_cuda"] else ["--gpu", str(opt["gpu"])]
    evaluation = ["--datapath", opt["datapath"], "--precision", opt["precision"], *device]
    return report(out / "report", [model_file], [SEEN, UNSEEN], "test", PAPER_KS, options=evaluation)


def _training_options(recipe: str, model_file: str, options: Sequence[str]) -> Opt:
    own = ["--model", OUR_AGENT, "--task", "wizard_of_wikipedia", "--model-file", model_file, "--seed", "1"]
    own += RECIPES[recipe]
    plain, opt = _parse(own), _parse([*own, *options])
    for name, reason in _DECIDED.items():
        if opt.get(name) != plain.get(name):
            raise KgBartError(f"`reproduce` takes no {flag(name)}: {reason}. Leave it out, or use parlai train_model.")
    return opt


def _parse(arguments: list[str]) -> Opt:
    parser = train_model.setup_args(Parser())
    try:
        opt = parser.parse_args(arguments)
    except (ImportError, AttributeError) as error:
        raise KgBartError(f"ParlAI does not know that task or model ({error}). Leave it out.") from error
    if parser.unknown:
        raise KgBartError(f"Training has no option {parser.unknown[0]}. See parlai train_model -m {OUR_AGENT} --help.")
    return opt


def _fetch_data(opt: Opt) -> None:
    """Now, so that a failure comes before BART's download, and with a cure."""
    (archive,) = wizard.RESOURCES
    path = Path(opt["datapath"], "wizard_of_wikipedia", archive.file_name)
    try:
        wizard.build(opt)
    except (AssertionError, AttributeError) as error:  # ParlAI's own message for a wrong checksum raises the second
        raise KgBartError(f"{path} is incomplete, or is not the official archive. Delete it, and run again.") from error
    except (OSError, RuntimeError) as error:
        raise KgBartError(
            f"Cannot get Wizard of Wikipedia ({error}). Put a copy of {archive.url} at {path}, and run again."
        ) from error


def _train(opt: Opt) -> None:
    try:
        train_model.TrainLoop(opt).train()
    except SystemExit as stop:  # with 0, the agent says that this run had already finished
        if stop.code:
            raise
    except KgBartError as error:
        raise KgBartError(str(error).replace("another -mf", "another --out")) from error
