"""The scores of one turn, and the sweep that gets them from our model at every k."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from parlai.core.metrics import F1Metric

from kg_bart_agent.pipeline import Pipeline, Plan
from kg_bart_agent.plugin import metrics
from kg_bart_agent.report.splits import Case
from kg_bart_agent.values import Passage, Reply

GOLD = "gold"
SELECTION_METRICS = (*metrics.RECALLS, "know_sel_f1")
Setting = int | str | None  # a k, GOLD, or None for the model's own k


class Score(NamedTuple):
    """Kept as a fraction, so that turns add up as in ParlAI. Perplexity is a summed loss over its tokens."""

    total: float
    weight: float = 1


@dataclass
class Outcome:
    """What one system made of one turn. A score that the turn cannot have has no key."""

    case: Case
    ranking: Sequence[Passage] = ()  # empty if the system shows none
    scores: dict[str, Score] = field(default_factory=dict)
    reply: Reply = Reply("")  # at the model's own k

    @property
    def gold_rank(self) -> float | None:
        return metrics.gold_rank(self.ranking, self.case.example) if self.ranking else None

    def __post_init__(self) -> None:
        if (rank := self.gold_rank) is None:
            return
        for name, k in metrics.RECALLS.items():
            self.scores[name] = Score(rank < k)
        self.scores["know_sel_f1"] = Score(metrics.selected_f1(self.ranking, self.case.example).value())

    def score_reply(self, text: str, setting: Setting = None) -> None:
        if self.case.labels:
            self.scores[named("f1", setting)] = Score(F1Metric.compute(text, list(self.case.labels)).value())


class Outcomes(NamedTuple):
    """A system's outcomes under each rule for a missing gold passage. A rule that it cannot follow has none."""

    as_given: list[Outcome]
    gold_added: list[Outcome]


def named(metric: str, setting: Setting) -> str:
    """`f1` is at the model's own k, `f1@10` at k = 10, and `f1@gold` with the gold passage."""
    return metric if setting is None else f"{metric}@{setting}"


def vocabulary_name(tokens: object) -> str:
    """A short hash. Two perplexities can be compared only if theirs is the same."""
    return hashlib.sha256(json.dumps(tokens).encode()).hexdigest()[:8]


class Sweep:
    """Encodes and ranks a batch once, and then scores and writes its replies at each k."""

    def __init__(self, pipeline: Pipeline, ks: Sequence[int], *, with_gold: bool = True) -> None:
        self.engine, self.own_k = pipeline.engine, pipeline.top_k
        self.ks = sorted({*ks, self.own_k})
        # Each has its own draft table, as its `eval_model` run would: below fp32 a draft can move a near tie.
        self.pipelines: dict[Setting, Pipeline] = {k: Pipeline(self.engine, k, pipeline.decoding) for k in self.ks}
        if with_gold:
            self.pipelines[GOLD] = Pipeline(self.engine, self.own_k, pipeline.decoding)

    @torch.inference_mode()
    def __call__(self, cases: Sequence[Case]) -> list[Outcome]:
        turns = [case.example.turn for case in cases]
        gold = [case.example.gold for case in cases]
        selections = self.engine.select(turns, self.ks)
        outcomes = [Outcome(case, own.ranking) for case, own in zip(cases, selections[self.own_k], strict=True)]
        for setting, pipeline in self.pipelines.items():
            plan = pipeline.choose(selections[pipeline.top_k], gold if setting == GOLD else None)
            self._score(setting, plan, outcomes)
        return outcomes

    def _score(self, setting: Setting, plan: Plan, outcomes: list[Outcome]) -> None:
        references = [outcome.case.example.reply or "" for outcome in outcomes]
        likelihood = self.engine.network.likelihood(plan.memory, references)
        losses = likelihood.losses.sum(1).tolist()
        replies = self.pipelines[setting].reply(plan)
        is_own = setting == self.own_k
        for outcome, loss, tokens, reply in zip(outcomes, losses, likelihood.lengths, replies, strict=True):
            if is_own:
                outcome.reply = reply
            for suffix in (setting, None) if is_own else (setting,):
                outcome.score_reply(reply.text, suffix)
                if outcome.case.labels:
                    outcome.scores[named("ppl", suffix)] = Score(loss, tokens)
