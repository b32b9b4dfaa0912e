"""What each name after -mf is: a model of ours, another agent's, or an agent that needs no file."""

import pickle
from collections.abc import Sequence
from pathlib import Path

from parlai.core.build_data import modelzoo_path
from parlai.core.loader import load_agent_module
from parlai.core.opt import Opt
from parlai.core.torch_agent import TorchAgent

from kg_bart_agent.errors import KgBartError
from kg_bart_agent.model.checkpoint import Checkpoint
from kg_bart_agent.report.arguments import Parser, evaluation_options, refuse_unknown
from kg_bart_agent.report.other_agent import OtherAgent
from kg_bart_agent.report.our_model import OurModel
from kg_bart_agent.report.splits import OUR_AGENT

Model = OurModel | OtherAgent


def parse_models(models: Sequence[str], tasks: Sequence[str], arguments: Sequence[str]) -> dict[str, Opt]:
    """Each model's options. An argument goes to every model that knows it."""
    datapath = Parser().parse_args(list(arguments))["datapath"]
    options, unknown_to_each = {}, []
    for model in models:
        agent, model_file = _identify(model, datapath)
        options[model], unknown = evaluation_options(agent, model_file, tasks, arguments)
        unknown_to_each.append(unknown)
    refuse_unknown(unknown_to_each)
    return options


def load(opt: Opt, ks: Sequence[int]) -> Model:
    return OurModel(opt, ks) if opt["model"] == OUR_AGENT else OtherAgent(opt)


def short_names(models: Sequence[str]) -> dict[str, str]:
    """Each model's path, without the folders and the file name that they all share."""
    paths = {model: list(Path(model).parts) for model in models}
    for end in (0, -1):
        while len(paths) > 1 and _share_part(list(paths.values()), end):
            for parts in paths.values():
                del parts[end]
    return {model: str(Path(*parts)) for model, parts in paths.items()}


def _share_part(paths: list[list[str]], end: int) -> bool:
    return min(map(len, paths)) > 1 and len({parts[end] for parts in paths}) == 1


def _identify(model: str, datapath: str) -> tuple[str, str | None]:
    """The agent's name, and its model file if it has one."""
    try:
        path = modelzoo_path(datapath, model)
    except (ImportError, RuntimeError, OSError) as error:
        raise KgBartError(f"ParlAI cannot fetch {model} ({error}). Check -mf.") from error
    if not Path(path).is_file():
        _check_needs_no_file(model)
        return model, None
    try:
        Checkpoint.read(path)  # first, so that the `.opt` beside a model of ours is never opened
    except KgBartError:
        agent = _recorded_agent(path)
        if agent in (None, OUR_AGENT):
            raise
        return agent, path
    return OUR_AGENT, path


def _recorded_agent(path: str) -> str | None:
    record = f"{path}.opt"
    if not Path(record).exists():
        return None
    try:
        return Opt.load(record)["model"]
    except (OSError, ValueError, TypeError, KeyError, EOFError, pickle.UnpicklingError) as error:
        raise KgBartError(f"{record} is damaged ({error}). Copy it again, with its model.") from error


def _check_needs_no_file(name: str) -> None:
    try:
        kind = load_agent_module(name)
    except (ImportError, AttributeError, RuntimeError, TypeError, ValueError) as error:
        raise KgBartError(f"There is no model at {name}. Check the path, or train one first.") from error
    if not isinstance(kind, type) or issubclass(kind, TorchAgent):
        raise KgBartError(f"{name} has no weights of its own. Give -mf the file of a trained model.")
