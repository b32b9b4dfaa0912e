"""What the parts share: the model, how much work to time, and the results that more than one part needs."""

import gc
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

from benchmarks.common import load_agent
from benchmarks.speed.workload import LiveTurn, record_live_turns
from kg_bart_agent.model.bert import shared_embedder
from kg_bart_agent.runtime.precision import floating_point
from kg_bart_agent.values import UNSEEN
from tests import tiny

if TYPE_CHECKING:
    from benchmarks.speed.ct2 import Ct2

WARM_UP = {"text": "warm up", "knowledge": "Warm __knowledge__ This is in no dialogue."}


@dataclass(frozen=True)
class Sizes:
    turns: int  # from the start of the validation split
    plain_turns: int  # of those; the plain implementation has no cache, so a few show its pace
    batch: int  # the most turns that are decoded or evaluated together
    paper_steps: int
    fast_steps: int
    starts: int  # of each command


FULL = Sizes(turns=48, plain_turns=8, batch=16, paper_steps=3, fast_steps=10, starts=3)
SMOKE = Sizes(turns=4, plain_turns=1, batch=2, paper_steps=1, fast_steps=1, starts=1)


@dataclass(frozen=True)
class ModelFacts:
    bart_model: str
    on_gpu: bool
    auto_precision: str  # what `--precision auto` trains in
    scored_tokens: int  # by a step of greedy or beam search, besides the few rare tokens of the turn itself


def release_models() -> None:
    """Free the last agent, and the embedder that it shares, so that the next one starts with empty caches."""
    shared_embedder.cache_clear()
    gc.collect()


class Benchmark:
    def __init__(self, model_options: list[str], sizes: Sizes, scratch: Path, *, with_fp32: bool) -> None:
        self.model_options = model_options
        self.sizes = sizes
        self.scratch = scratch
        self.with_fp32 = with_fp32

    def agent(self, *options: object) -> Any:
        """A new agent that has already replied once, so that no timing includes its one-off set-up."""
        release_models()
        agent = load_agent(*self.model_options, "-t", UNSEEN, *options)
        tiny.ask(agent, **WARM_UP)
        return agent

    @cached_property
    def model(self) -> ModelFacts:
        agent = self.agent()
        device: torch.device = agent.network.device
        return ModelFacts(
            bart_model=agent.opt["bart_model"],
            on_gpu=device.type == "cuda",
            auto_precision=floating_point(device, agent.network.bart.shape.d_model),
            scored_tokens=agent.pipeline.engine.likely_tokens.common,
        )

    @property
    def plain_precisions(self) -> list[str]:
        """The plain implementation has no int8, so it runs in the precision that ours trains in."""
        if self.with_fp32 and self.model.auto_precision != "fp32":
            return [self.model.auto_precision, "fp32"]
        return [self.model.auto_precision]

    @cached_property
    def live_turns(self) -> list[LiveTurn]:
        return record_live_turns(self.agent("-bs", 1), self.sizes.turns)

    @cached_property
    def ct2(self) -> "Ct2":
        from benchmarks.speed.ct2 import Ct2  # only the parts that use CTranslate2 need it installed

        return Ct2(self.model.bart_model, self.model.scored_tokens, self.scratch / "ct2")
