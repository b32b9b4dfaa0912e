"""Load the network and the selector that an agent's options name."""

import random
from dataclasses import replace

import torch
from parlai.core.opt import Opt

from kg_bart_agent import extensions
from kg_bart_agent.errors import KgBartError
from kg_bart_agent.model.checkpoint import Checkpoint
from kg_bart_agent.model.network import KgBart
from kg_bart_agent.plugin import options
from kg_bart_agent.plugin.run import Run
from kg_bart_agent.runtime.selector import Selector

_SEED_BITS = 63  # of PyTorch's seed


def load_network(opt: Opt, run: Run) -> tuple[KgBart, Checkpoint]:
    """The network, and the rest of its checkpoint. Also resolves the options, which depend on the saved model."""
    path, resuming = run.source()
    saved = Checkpoint.read(path) if path else None
    architecture = options.resolve(opt, saved, resuming=resuming)
    run.open(path, saved if resuming else None)
    if saved is None:
        saved = Checkpoint.new(opt["bart_model"], architecture)
    elif not resuming:
        saved = replace(saved, optimizer={}, progress={})
    saved = replace(saved, architecture=architecture, bart_model=opt["bart_model"])
    if opt["seed"] is not None:  # each worker, and each resumed run, draws other turns
        random.seed(f"{opt['seed']} {opt.get('rank', 0)} {saved.progress.get('updates', 0)}")
        torch.manual_seed(random.getrandbits(_SEED_BITS))
    network = saved.build(opt["dropout"])
    return network, replace(saved, weights={})  # the network has the weights now


def load_selector(name: str) -> Selector:
    kind = extensions.load(name, "--selector")
    if not (isinstance(kind, type) and issubclass(kind, Selector)):
        raise KgBartError(f"--selector {name} must be a subclass of kg_bart_agent.Selector.")
    try:
        return kind()
    except TypeError as error:
        raise KgBartError(f"--selector {name} needs a `__call__`, and is built with no arguments ({error}).") from error
