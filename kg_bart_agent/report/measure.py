"""What a model, or a baseline, makes of each turn."""

import math
import random
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import torch
from parlai.core.metrics import F1Metric

from kg_bart_agent.pipeline import Pipeline, Plan
from kg_bart_agent.plugin import metrics
from kg_bart_agent.report.splits import Case
from kg_bart_agent.runtime.drafts import Habits
from kg_bart_agent.values import NO_PASSAGE, Passage, Reply, Turn
from kg_bart_agent.words import stems

GOLD = "gold"
_K1, _B = 1.2, 0.75  # BM25's usual constants


@dataclass
class Outcome:
    """Each score is a total and its weight, so that turns add up as in ParlAI. A turn with no such score has no key."""

    case: Case
    ranking: Sequence[Passage]
    scores: dict[str, tuple[float, float]] = field(default_factory=dict)
    reply: Reply = Reply("")  # at the model's own k

    def __post_init__(self) -> None:
        rank = metrics.gold_rank(self.ranking, self.case.example)
        if rank is not None:
            self.scores = {name: (rank < k, 1) for name, k in metrics.RECALLS.items()}
            self.scores["know_sel_f1"] = (metrics.selected_f1(self.ranking, self.case.example).value(), 1)

    def score_reply(self, text: str, setting: int | str | None = None) -> None:
        if self.case.labels:
            self.scores[named("f1", setting)] = (F1Metric.compute(text, list(self.case.labels)).value(), 1)


def named(metric: str, setting: int | str | None) -> str:
    """`f1` is at the model's own k, `f1@10` at k = 10, and `f1@gold` with the gold passage."""
    return metric if setting is None else f"{metric}@{setting}"


class Sweep:
    """Encodes and ranks a batch once, and then scores and writes its replies at each k."""

    def __init__(self, pipeline: Pipeline, ks: Sequence[int]) -> None:
        self.own = pipeline
        # Each learns its own drafts, as its `eval_model` run would: below fp32 a draft can move a near tie.
        self.pipelines: dict[int | str, Pipeline] = {
            **{k: replace(pipeline, top_k=k, habits=Habits()) for k in sorted({*ks, pipeline.top_k})},
            GOLD: replace(pipeline, habits=Habits()),
        }

    @torch.inference_mode()
    def __call__(self, cases: Sequence[Case]) -> list[Outcome]:
        turns, gold = [case.example.turn for case in cases], [case.example.gold for case in cases]
        selections = self.own.engine.select(turns, {pipeline.top_k for pipeline in self.pipelines.values()})
        outcomes = [Outcome(case, own.ranking) for case, own in zip(cases, selections[self.own.top_k], strict=True)]
        for setting, pipeline in self.pipelines.items():
            plan = pipeline.choose(selections[pipeline.top_k], gold if setting == GOLD else None)
            self._score(pipeline, plan, outcomes, [setting, None] if setting == self.own.top_k else [setting])
        return outcomes

    def _score(self, pipeline: Pipeline, plan: Plan, outcomes: list[Outcome], settings: list[int | str | None]) -> None:
        expected = [outcome.case.example.reply or "" for outcome in outcomes]
        likelihood = pipeline.engine.network.likelihood(plan.memory, expected)
        losses = zip(likelihood.losses.sum(1).tolist(), likelihood.lengths, strict=True)
        for outcome, loss, reply in zip(outcomes, losses, pipeline.reply(plan), strict=True):
            for setting in settings:
                outcome.score_reply(reply.text, setting)
                if outcome.case.labels:
                    outcome.scores[named("ppl", setting)] = loss
            if None in settings:
                outcome.reply = reply


def baselines(cases: Sequence[Case]) -> dict[str, list[Outcome]]:
    """Each replies with the sentence that it selects."""
    chance = random.Random(0)
    rankers = {"Random": lambda turn: chance.sample(turn.candidates, len(turn.candidates)), "BM25": _bm25(cases)}
    found = {name: [Outcome(case, rank(case.example.turn)) for case in cases] for name, rank in rankers.items()}
    for outcome in (outcome for outcomes in found.values() for outcome in outcomes):
        outcome.score_reply("" if outcome.ranking[0] == NO_PASSAGE else outcome.ranking[0].text)
        for gold in outcome.case.example.gold[:1]:
            outcome.score_reply("" if gold == NO_PASSAGE else gold.text, GOLD)
    return found


def _bm25(cases: Sequence[Case]) -> Callable[[Turn], list[Passage]]:
    """The topic and the last message, against titles and sentences. The split's passages give the statistics."""
    passages = {passage for case in cases for passage in case.example.turn.candidates}
    counts = {passage: Counter(stems(f"{passage.title} {passage.text}")) for passage in passages}
    holders = Counter(term for own in counts.values() for term in own)
    usual = max(1.0, sum(own.total() for own in counts.values()) / max(1, len(counts)))

    def rank(turn: Turn) -> list[Passage]:
        query = stems(f"{turn.topic} {turn.message}")
        idf = {term: math.log(1 + (len(counts) - holders[term] + 0.5) / (holders[term] + 0.5)) for term in query}

        def score(passage: Passage) -> float:
            own = counts[passage]
            damping = _K1 * (1 - _B + _B * own.total() / usual)
            return sum(weight * own[term] / (own[term] + damping) for term, weight in idf.items())

        return sorted(turn.candidates, key=score, reverse=True)

    return rank
