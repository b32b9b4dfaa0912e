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
_EPSILON = 1e-300  # keeps the logarithm of a probability finite


def reply_metrics(likelihood: Likelihood, examples: Sequence[Example]) -> Metrics:
    losses = likelihood.losses.sum(1).tolist()
    correct_tokens = likelihood.correct.sum(1).tolist()
    metrics: Metrics = {"loss": [], "ppl": [], "token_acc": [], "token_em": []}
    for example, loss, correct, length in zip(examples, losses, correct_tokens, likelihood.lengths, strict=True):
        if example.reply is None:  # a turn with no label has no weight
            loss, correct, length = 0.0, 0.0, 0
        is_exact = length > 0 and correct == length
        metrics["loss"].append(AverageMetric(loss, length))
        metrics["ppl"].append(PPLMetric(loss, length))
        metrics["token_acc"].append(AverageMetric(correct, length))
        metrics["token_em"].append(AverageMetric(int(is_exact), min(length, 1)))
    return metrics


def gold_rank(ranking: Sequence[Passage], example: Example) -> float | None:
    """Of the best gold passage: 0 is first, infinity is not in the pool, and None is a turn with no gold."""
    if not example.gold:
        return None
    for rank, passage in enumerate(ranking):
        if passage in example.gold:
            return rank
    return math.inf


def selected_f1(ranking: Sequence[Passage], example: Example) -> F1Metric:
    gold = [passage.text for passage in example.gold]
    return F1Metric.compute(ranking[0].text, gold) if gold else F1Metric(0, 0)


def recall_metrics(ranks: Sequence[float | None]) -> Metrics:
    metrics: Metrics = {}
    for name, k in RECALLS.items():
        metrics[name] = []
        for rank in ranks:
            metrics[name].append(_UNSCORED if rank is None else AverageMetric(int(rank < k)))
    return metrics


def selection_metrics(rankings: Sequence[Sequence[Passage]], examples: Sequence[Example]) -> Metrics:
    """A gold passage that the pool lacks is a miss. It has no loss, and `know_missing` counts it."""
    metrics: Metrics = {"know_loss": [], "know_sel_f1": [], "know_missing": []}
    for ranking, example in zip(rankings, examples, strict=True):
        found = [passage for passage in ranking if passage in example.gold]
        probability = sum(math.exp(passage.score) for passage in found)
        metrics["know_loss"].append(AverageMetric(-math.log(probability + _EPSILON)) if found else _UNSCORED)
        metrics["know_missing"].append(AverageMetric(int(not found)) if example.gold else _UNSCORED)
        metrics["know_sel_f1"].append(selected_f1(ranking, example))
    ranks = list(map(gold_rank, rankings, examples))
    return recall_metrics(ranks) | metrics


def turn_hash(example: Example) -> int:
    """An eight-byte hash of a turn's message and reply. The text cannot be recovered from it."""
    text = " ".join([*words(example.turn.message), "/", *words(example.reply or "")])
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), signed=True)
