"""One split's outcomes, as the numbers and examples of `report.json`."""

import math
import random
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from kg_bart_agent.report.baselines import baselines
from kg_bart_agent.report.intervals import Resampler, estimate
from kg_bart_agent.report.measure import SELECTION_METRICS, Outcome, Outcomes, Score, named
from kg_bart_agent.report.published import published, split_name
from kg_bart_agent.report.splits import OUR_AGENT
from kg_bart_agent.values import as_dicts

LAST_TURN = 6  # later turns are counted with it
EXAMPLES = 6  # of right choices, and as many of mistakes
_SHOWN_PASSAGES = 5  # of each example
_BY_TURN = ("know_acc", "know_r@5", "f1")
_GOLD_ADDED = (*SELECTION_METRICS, "ppl", "f1")
_UNSCORED = Score(0, 0)
Json = dict[str, Any]
Means = dict[str, np.ndarray]  # for each metric: its value, and then its value in each bootstrap draw


def summarise(
    task: str, datatype: str, models: Mapping[str, Outcomes], left_out: int, about: Mapping[str, Json]
) -> Json:
    """Every model has the same turns, in the same order. `about` gives each one's agent, vocabulary and k."""
    # Where a model of ours is present, its pools give the baselines and the count of missing gold passages.
    ours = [name for name in models if about[name]["agent"] == OUR_AGENT]
    reference_name = ours[0] if ours else next(iter(models))
    reference = models[reference_name]
    cases = [outcome.case for outcome in reference.as_given or reference.gold_added]
    dialogues = [case.dialogue for case in cases]
    sizes = {"dialogues": len(set(dialogues)), "turns": len(cases)}
    summary: Json = {
        "task": task,
        "name": split_name(task),
        **sizes,
        "dialogues_left_out": left_out,
        "turns_lacking_gold": sum(case.lacks_gold for case in cases),
        "published": [] if left_out else published(task, datatype, **sizes),
        "models": {},
        "baselines": {},
        "gold_added": {"models": {}, "baselines": {}},
    }
    if not cases:
        return summary

    resampler = Resampler(dialogues)
    summary["models"] = _as_given(resampler, models, about)
    gold_added = {name: _means(resampler, own.gold_added, _GOLD_ADDED) for name, own in models.items()}
    summary["gold_added"]["models"] = _compare(gold_added, about)
    if ours:
        summary["baselines"] = _baselines(resampler, reference.as_given)
        summary["gold_added"]["baselines"] = _baselines(resampler, reference.gold_added, _GOLD_ADDED)
    return summary


def _as_given(resampler: Resampler, models: Mapping[str, Outcomes], about: Mapping[str, Json]) -> Json:
    """Each model's scores and examples on the pools as the task gives them."""
    means = {name: _means(resampler, own.as_given) for name, own in models.items()}
    compared = _compare(means, about)
    for name, own in models.items():
        compared[name] |= {
            "change_from_previous_k": _steps(means[name], about[name]["sweep"]),
            "by_turn": _by_turn(resampler, own.as_given),
            "examples": _examples(own.as_given or own.gold_added),
        }
    return compared


def metric_means(resampler: Resampler, scores: Sequence[Mapping[str, Score]], name: str) -> np.ndarray:
    totals, weights = zip(*(turn.get(name, _UNSCORED) for turn in scores), strict=True)
    means = resampler.means(totals, weights)
    return np.exp(means) if _is_perplexity(name) else means


def _is_perplexity(name: str) -> bool:
    return name.startswith("ppl")


def _means(
    resampler: Resampler, outcomes: Sequence[Outcome], only: Collection[str] = (), turn: int | None = None
) -> Means:
    """The means of every metric or `only` some, over all turns or those whose number is `turn`."""
    scores = []
    present: dict[str, None] = {}  # the metrics that any counted turn has, in order
    for outcome in outcomes:
        is_counted = turn is None or turn == _turn(outcome)
        own = outcome.scores if is_counted else {}
        scores.append(own)
        present |= dict.fromkeys(own)
    means = {}
    for name in only or present:
        if name in present:
            means[name] = metric_means(resampler, scores, name)
    return means


def _turn(outcome: Outcome) -> int:
    return min(outcome.case.number, LAST_TURN)


def _estimates(means: Means) -> Json:
    return {name: estimate(values) for name, values in means.items()}


def _compare(means: Mapping[str, Means], about: Mapping[str, Json]) -> Json:
    """Each model's scores under one rule, and its paired change from the first model's."""
    first = next(iter(means))
    compared = {}
    for name, own in means.items():
        change: Means = {}
        if name != first:
            same_vocabulary = about[name]["vocabulary"] == about[first]["vocabulary"]
            change = _change(own, means[first], same_vocabulary=same_vocabulary)
        compared[name] = {"scores": _estimates(own), "change_from_first_model": _estimates(change)}
    return compared


def _change(own: Means, other: Means, *, same_vocabulary: bool) -> Means:
    """The paired difference in each metric that both have. Perplexities compare only within one vocabulary."""
    change = {}
    for metric in own:
        if metric in other and (same_vocabulary or not _is_perplexity(metric)):
            change[metric] = own[metric] - other[metric]
    return change


def _baselines(resampler: Resampler, outcomes: Sequence[Outcome], only: Collection[str] = ()) -> Json:
    cases = [outcome.case for outcome in outcomes]
    found = {}
    for name, own in baselines(cases).items():
        found[name] = {"scores": _estimates(_means(resampler, own, only))}
    return found


def _steps(means: Means, ks: Sequence[int]) -> Json:
    """The paired change from each k to the next."""
    changes = {}
    for metric in ("ppl", "f1"):
        for previous, k in pairwise(ks):
            if named(metric, k) in means:
                changes[named(metric, k)] = means[named(metric, k)] - means[named(metric, previous)]
    return _estimates(changes)


def _by_turn(resampler: Resampler, outcomes: Sequence[Outcome]) -> list[Json]:
    rows = []
    for number, turns in sorted(Counter(map(_turn, outcomes)).items()):
        means = _means(resampler, outcomes, _BY_TURN, number)
        rows.append({"turn": number, "turns": turns, **_estimates(means)})
    return rows


def _examples(outcomes: Sequence[Outcome]) -> list[Json]:
    """A seeded draw, not a selection of the best."""
    right: list[Outcome] = []
    mistakes: list[Outcome] = []
    for outcome in random.Random(0).sample(outcomes, len(outcomes)):
        if outcome.gold_rank:
            mistakes.append(outcome)
        else:
            right.append(outcome)
    return list(map(_example, right[:EXAMPLES] + mistakes[:EXAMPLES]))


def _example(outcome: Outcome) -> Json:
    example, rank = outcome.case.example, outcome.gold_rank
    return {
        "topic": example.turn.topic,
        "history": [line._asdict() for line in example.turn.history],
        "reply": outcome.reply.text,
        "human_reply": example.reply,
        "gold": [passage.text for passage in example.gold],
        "mistake": bool(rank),
        "gold_rank": None if rank is None or math.isinf(rank) else rank + 1,
        "passages": as_dicts(outcome.ranking[:_SHOWN_PASSAGES]),
    }
