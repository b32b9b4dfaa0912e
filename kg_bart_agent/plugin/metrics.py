"""The metrics of a batch, as one ParlAI metric for each of its turns."""

import hashlib
import math
from collections.abc import Sequence

from parlai.core.metrics import AverageMetric, F1Metric, Metric
from parlai.core.torch_generator_agent import PPLMetric

from kg_bart_agent.model.network import Likelihood
from kg_bart_agent.values import Example, Passage
from kg_bart_agent.words import words

Metrics = dict[str, list[Metric]]
RECALLS = {"know_acc": 1, "know_r@5": 5, "know_r@10": 10}
_UNSCORED = AverageMetric(0, 0)


def reply_metrics(likelihood: Likelihood, examples: Sequence[Example]) -> Metrics:
    losses, correct = likelihood.losses.sum(1).tolist(), likelihood.correct.sum(1).tolist()
    counted = [example.reply is not None for example in examples]
    rows = [
        (loss, right, length) if count else (0.0, 0.0, 0)
        for loss, right, length, count in zip(losses, correct, likelihood.lengths, counted, strict=True)
    ]
    return {
        "loss": [AverageMetric(loss, length) for loss, _, length in rows],
        "ppl": [PPLMetric(loss, length) for loss, _, length in rows],
        "token_acc": [AverageMetric(right, length) for _, right, length in rows],
        "token_em": [AverageMetric(int(0 < n == right), min(n, 1)) for _, right, n in rows],
    }


def gold_rank(ranking: Sequence[Passage], example: Example) -> float | None:
    """Of the best gold passage: 0 is first, infinity is not in the pool, and None is a turn with no gold."""
    ranks = (rank for rank, passage in enumerate(ranking) if passage in example.gold)
    return next(ranks, math.inf) if example.gold else None


def selected_f1(ranking: Sequence[Passage], example: Example) -> F1Metric:
    gold = [passage.text for passage in example.gold]
    return F1Metric.compute(ranking[0].text, gold) if gold else F1Metric(0, 0)


def recall_metrics(ranks: Sequence[float | None]) -> Metrics:
    return {
        name: [_UNSCORED if rank is None else AverageMetric(int(rank < k)) for rank in ranks]
        for name, k in RECALLS.items()
    }


def selection_metrics(rankings: Sequence[Sequence[Passage]], examples: Sequence[Example]) -> Metrics:
    """A gold passage that the pool lacks is a miss. It has no loss, and `know_missing` counts it."""
    metrics: Metrics = {"know_loss": [], "know_sel_f1": [], "know_missing": []}
    for ranking, example in zip(rankings, examples, strict=True):
        found = [passage for passage in ranking if passage in example.gold]
        mass = sum(math.exp(passage.score) for passage in found)
        metrics["know_loss"].append(AverageMetric(-math.log(mass + 1e-300)) if found else _UNSCORED)
        metrics["know_missing"].append(AverageMetric(int(not found)) if example.gold else _UNSCORED)
        metrics["know_sel_f1"].append(selected_f1(ranking, example))
    return recall_metrics(list(map(gold_rank, rankings, examples))) | metrics


def turn_hash(example: Example) -> int:
    """Eight bytes that recognise a turn again, by its message and reply, and cannot restore it."""
    text = " ".join([*words(example.turn.message), "/", *words(example.reply or "")])
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), signed=True)
