"""Whether to answer, or to say that the documents do not."""

from collections.abc import Sequence

import numpy as np

from kg_bart_agent.assistant.names import RIVAL
from kg_bart_agent.assistant.quote import Quote
from kg_bart_agent.assistant.rank import Scorer
from kg_bart_agent.assistant.signals import Signals, columns

EVEN_ODDS = 0.5  # the bot answers when that is likelier right than not
_EPSILON = 1e-9  # keeps the logarithm of a chance finite
# The signals whose maximum over all pieces is also an input.
_BEST_OF_ALL = (
    "reranker",
    "reranker in context",
    "piece reranker",
    "reader",
    "reader in context",
    "piece cosine",
    "words",
)


def decision_signals(pieces: Signals, chances: np.ndarray, quotes: Sequence[Quote]) -> Signals:
    """One row: the pieces' signals, weighed by their chances, and how sure the ranking is."""
    weights = chances**2 / (chances**2).sum()
    row = {}
    for name, values in pieces.items():
        row[name] = float((values * weights).sum())
    for name in _BEST_OF_ALL:
        row[f"{name}, best of all"] = float(pieces[name].max())
    row["best chance"] = float(chances.max())
    row["quoted chance"] = sum(quote.chance for quote in quotes)
    row["entropy"] = float(-(chances * np.log(chances + _EPSILON)).sum())
    return columns([row])


def confidence(decision: Scorer, pieces: Signals, chances: np.ndarray, quotes: Sequence[Quote]) -> float:
    """A calibrated probability that these quotations are the answer, as against there being none.

    It is zero if the message has a name, code or year that the base lacks, and the best piece is about another one.
    """
    if pieces[RIVAL][chances.argmax()]:
        return 0.0
    (logit,) = decision(decision_signals(pieces, chances, quotes))
    return float(1 / (1 + np.exp(-logit)))
