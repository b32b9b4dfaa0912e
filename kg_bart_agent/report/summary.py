"""One split's outcomes, as the numbers and examples of `report.json`."""

import math
import random
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from kg_bart_agent.plugin.metrics import gold_rank
from kg_bart_agent.report.intervals import Resampler, estimate
from kg_bart_agent.report.measure import Outcome, baselines, named
from kg_bart_agent.report.published import published, split_name
from kg_bart_agent.values import as_dicts

LAST_TURN = 6  # later turns are counted with it
EXAMPLES = 6  # of right choices, and as many of mistakes
_BY_TURN = ("know_acc", "know_r@5", "f1")
Json = dict[str, Any]


def summarise(
    task: str, datatype: str, models: Mapping[str, Sequence[Outcome]], left_out: int, about: Mapping[str, Json]
) -> Json:
    """Every model has the same turns, in the same order. `about` gives each one's vocabulary and k."""
    cases = [outcome.case for outcome in next(iter(models.values()))]
    dialogues = [case.dialogue for case in cases]
    sizes = {"dialogues": len(set(dialogues)), "turns": len(cases)}
    summary: Json = {"task": task, "name": split_name(task), **sizes, "dialogues_left_out": left_out}
    summary["published"] = [] if left_out else published(task, datatype, **sizes)
    summary |= {"models": {}, "baselines": {}}
    if not cases:
        return summary
    resampler = Resampler(dialogues)
    for name, outcomes in baselines(cases).items():
        summary["baselines"][name] = {"scores": _estimates(_means(resampler, outcomes))}
    means = {name: _means(resampler, outcomes) for name, outcomes in models.items()}
    first = next(iter(models))
    for name, own in means.items():
        same_tokens = about[name]["vocabulary"] == about[first]["vocabulary"]
        shared = [key for key in own if key in means[first] and (same_tokens or not key.startswith("ppl"))]
        summary["models"][name] = {
            "scores": _estimates(own),
            "change_from_previous_k": _steps(own, about[name]["sweep"]),
            "change_from_first_model": _estimates({k: own[k] - means[first][k] for k in shared if name != first}),
            "by_turn": _by_turn(resampler, models[name]),
            "examples": _examples(models[name]),
        }
    return summary


def _means(resampler: Resampler, outcomes: Sequence[Outcome], only: int | None = None) -> dict[str, np.ndarray]:
    """Each score's value and draws, over all turns or `only` those of one number."""
    rows = [o.scores if only in (None, min(o.case.number, LAST_TURN)) else {} for o in outcomes]
    means = {}
    for name in dict.fromkeys(name for row in rows for name in row):
        mean = resampler.means(*zip(*(row.get(name, (0, 0)) for row in rows), strict=True))
        means[name] = np.exp(mean) if name.startswith("ppl") else mean
    return means


def _estimates(means: Mapping[str, np.ndarray]) -> Json:
    return {name: estimate(values) for name, values in means.items()}


def _steps(means: Mapping[str, np.ndarray], ks: Sequence[int]) -> Json:
    names = ((named(metric, k), named(metric, last)) for metric in ("ppl", "f1") for last, k in pairwise(ks))
    return _estimates({name: means[name] - means[last] for name, last in names if name in means})


def _by_turn(resampler: Resampler, outcomes: Sequence[Outcome]) -> list[Json]:
    counts = Counter(min(outcome.case.number, LAST_TURN) for outcome in outcomes)
    rows = []
    for number, turns in sorted(counts.items()):
        means = _means(resampler, outcomes, number)
        rows.append({"turn": number, "turns": turns, **_estimates({k: means[k] for k in _BY_TURN if k in means})})
    return rows


def _examples(outcomes: Sequence[Outcome]) -> list[Json]:
    """A seeded draw, not a selection of the best."""
    shuffled = random.Random(0).sample(outcomes, len(outcomes))
    ranked = [(outcome, gold_rank(outcome.ranking, outcome.case.example)) for outcome in shuffled]
    kinds = ([pair for pair in ranked if bool(pair[1]) == mistake][:EXAMPLES] for mistake in (False, True))
    return [
        {
            "topic": outcome.case.example.turn.topic,
            "history": [line._asdict() for line in outcome.case.example.turn.history],
            "reply": outcome.reply.text,
            "human_reply": outcome.case.example.reply,
            "gold": [passage.text for passage in outcome.case.example.gold],
            "mistake": bool(rank),
            "gold_rank": None if rank is None or math.isinf(rank) else rank + 1,
            "passages": as_dicts(outcome.ranking[:5]),
        }
        for kind in kinds
        for outcome, rank in kind
    ]
