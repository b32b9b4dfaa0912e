"""What BART's selector adds: the ranking of pieces, fitted with and without its score among the signals."""

from collections.abc import Sequence
from copy import copy
from functools import cache

import numpy as np

from benchmarks.common import interval
from fitting import decision, stages
from fitting.data import MANUALS
from fitting.examples import Example, Workers
from kg_bart_agent.assistant.signals import with_gaps
from kg_bart_agent.documents.windows import Window
from kg_bart_agent.model.checkpoint import SHIPPED, Checkpoint
from kg_bart_agent.runtime.engine import Engine, drop_training_weights
from kg_bart_agent.runtime.precision import floating_point
from kg_bart_agent.values import Turn, Utterance


@cache
def _engine() -> Engine:
    network = Checkpoint.read(SHIPPED).build()
    precision = floating_point(network.device, network.bart.shape.d_model)  # as the filter is fitted in
    return Engine(drop_training_weights(network, precision), precision, shortlist=0)


def selector_scores(history: tuple[Utterance, ...], windows: Sequence[Window]) -> np.ndarray:
    """The log-probability of each piece of each window."""
    pool = tuple(window.passage(piece.text) for window in windows for piece in window.pieces)
    (selection,) = _engine().select([Turn(history, pool)], [1])[1]
    scores = {passage: passage.score for passage in selection.ranking}
    return np.array([scores[passage] for passage in pool], np.float32)


def compare(turns: Sequence[Example], word_cost: float, workers: Workers) -> None:
    """On every second answerable turn of the manuals, with no refusals."""
    alone = [turn for turn in turns if turn.source in MANUALS and turn.question.answerable][::2]
    scores = workers.map(selector_scores, [(turn.lines(), turn.candidates.windows) for turn in alone])
    both = list(map(copy, alone))
    for turn, own in zip(both, scores, strict=True):
        turn.pieces = turn.pieces | with_gaps({"selector": own})
    rows = {
        "Filter alone": decision.quoted(alone, stages.rankers(alone, "pieces", workers), word_cost),
        "Filter and BART's selector": decision.quoted(both, stages.rankers(both, "pieces", workers), word_cost),
        "BART's selector alone": decision.quoted(both, [lambda signals: signals["selector"]] * stages.ALL, word_cost),
    }
    for name, outcomes in rows.items():
        length = np.mean([len(outcome.text.split()) for outcome in outcomes])
        print(f"{name}: {interval([outcome.is_right for outcome in outcomes])} right, {length:.0f} words")
