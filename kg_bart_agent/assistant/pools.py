"""Pools for training BART's selector from a knowledge base. They are found by words alone, so no model is loaded."""

from collections.abc import Sequence
from dataclasses import replace

from kg_bart_agent.assistant import lexical
from kg_bart_agent.documents.store import KnowledgeBase
from kg_bart_agent.documents.windows import Window
from kg_bart_agent.values import Passage, Turn, check_length
from kg_bart_agent.words import share, terms

POOL = 59  # with the no-passage choice, 60 candidates
_WINDOWS = 30
_CONTEXT_LINES = 2  # before the message
_TOLD_SHARE = 0.5  # a self-chat has told a passage once this share of its words has been said


def training_pool(base: KnowledgeBase, turn: Turn) -> tuple[Passage, ...]:
    """Like a Wizard of Wikipedia pool: a few articles, best first, each with its sentences in order."""
    check_length(turn.message)
    earlier = [line.text for line in turn.history[:-1][-_CONTEXT_LINES:]]
    context = " ".join([turn.topic, *earlier]).strip()
    with base.reading() as snapshot:
        windows = snapshot.windows(lexical.search(snapshot, turn.message, _WINDOWS, context))
    kept: list[Window] = []
    pieces = 0
    for window in windows:
        pieces += len(window.pieces)
        if kept and pieces > POOL:
            break
        kept.append(window)
    return _as_articles(kept)[:POOL]


def untold_pool(base: KnowledgeBase, turn: Turn) -> tuple[Passage, ...]:
    """A pool without what either side of a self-chat has said. The first line is its topic."""
    said = [terms(line.text) for line in turn.history]
    opening = turn.history[0].text if turn.history else ""
    untold = []
    for passage in training_pool(base, replace(turn, topic=turn.topic or opening)):
        own = terms(passage.text)
        if all(share(own, line) < _TOLD_SHARE for line in said):
            untold.append(passage)
    return tuple(untold)


def _as_articles(windows: Sequence[Window]) -> tuple[Passage, ...]:
    """The distinct pieces, by section in the order of the search, and within a section in reading order."""
    sections: dict[int, list[Window]] = {}
    for window in windows:
        sections.setdefault(window.section, []).append(window)
    passages = []
    for members in sections.values():
        for window in sorted(members, key=lambda window: window.id):
            for piece in window.pieces:
                passages.append(window.passage(piece.text))
    return tuple(dict.fromkeys(passages))
