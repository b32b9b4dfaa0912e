"""Pools for training BART's selector from a knowledge base. They are found by words alone, so no model is loaded."""

from collections.abc import Sequence

from kg_bart_agent.assistant import lexical
from kg_bart_agent.documents.store import KnowledgeBase
from kg_bart_agent.documents.windows import Window
from kg_bart_agent.values import Passage, Turn, check_length

POOL = 59  # with the no-passage choice, 60 candidates
_WINDOWS = 30


def training_pool(base: KnowledgeBase, turn: Turn) -> tuple[Passage, ...]:
    """Like a Wizard of Wikipedia pool: a few articles, best first, each with its sentences in order."""
    check_length(turn.message)
    context = " ".join([turn.topic, *(line.text for line in turn.history[-3:-1])]).strip()
    with base.reading() as snapshot:
        windows = snapshot.windows(lexical.search(snapshot, turn.message, _WINDOWS, context))
    kept: list[Window] = []
    for window in windows:
        if kept and sum(len(other.pieces) for other in [*kept, window]) > POOL:
            break
        kept.append(window)
    return _as_articles(kept)[:POOL]


def _as_articles(windows: Sequence[Window]) -> tuple[Passage, ...]:
    sections = list(dict.fromkeys(window.section for window in windows))
    ordered = sorted(windows, key=lambda window: (sections.index(window.section), window.id))
    return tuple(dict.fromkeys(window.passage(piece.text) for window in ordered for piece in window.pieces))
