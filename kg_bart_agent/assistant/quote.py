"""From the chance that each piece answers, to the quotations that make a reply."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kg_bart_agent.assistant.whole import Surroundings, joined, limits, whole
from kg_bart_agent.documents.blocks import Kind
from kg_bart_agent.documents.pieces import Piece, render
from kg_bart_agent.documents.snapshot import Snapshot
from kg_bart_agent.documents.windows import Window, size
from kg_bart_agent.values import Passage
from kg_bart_agent.words import all_stems

MOST_QUOTES = 2  # sections that one reply may quote
_REACH = 3  # windows on each side, into which a list may run
_CONSIDERED = 8  # pieces
_READ_WORDS = 130  # a reply grows past this only to keep its first answer whole
# What an addition costs beyond its length, in words. Another row or section may contradict the first, so it costs more.
_ADDITION, _ALTERNATIVE = 10, 40
_PART_OF_LIST = "…"


@dataclass(frozen=True)
class Quote:
    window: Window
    pieces: tuple[Piece, ...]
    chance: float  # that it holds the answer, if any of the ranked pieces does
    is_partial: bool = False  # it leaves out items of a list, or what a colon announces

    @property
    def body(self) -> str:
        return render(self.pieces) + f"\n{_PART_OF_LIST}" * self.is_partial

    @property
    def headings(self) -> list[str]:
        """Those that say something that the quotation does not. Any of them may reverse or limit it."""
        said = set(all_stems(self.body))
        kept: list[str] = []
        for heading in reversed([*filter(None, self.window.above.split(" > ")), self.window.title]):
            own = set(all_stems(heading))
            if not own <= said or limits(heading):
                kept.insert(0, heading)
                said |= own
        return kept

    @property
    def text(self) -> str:
        headings, body = " > ".join(self.headings), self.body
        if not headings:
            return body
        is_prose = "\n" not in body and not self.pieces[0].marker
        return headings + ":" * (headings[-1] not in ".:?!") + (" " if is_prose else "\n") + body

    @property
    def citation(self) -> Passage:
        return self.window.passage(render(self.pieces), math.log(min(max(self.chance, 1e-9), 1)))


def surroundings(snapshot: Snapshot, windows: Sequence[Window]) -> dict[int, Surroundings]:
    """For each section, the pieces in and near these windows."""
    found: dict[int, dict[int, Piece]] = {}
    for window in windows:
        near = {piece.position: piece for other in snapshot.around(window, _REACH) for piece in other.pieces}
        found[window.section] = found.get(window.section, {}) | near
    return {section: dict(sorted(near.items())) for section, near in found.items()}


def make_quote(window: Window, positions: set[int], around: Surroundings, chance: float) -> Quote:
    lists = {around[at].block for at in positions if around[at].kind in (Kind.ITEM, Kind.STEP)}
    left_out = any(piece.marker and piece.block in lists and at not in positions for at, piece in around.items())
    prose = (around[at] for at in positions if around[at].kind != Kind.CODE)
    left_out |= any(piece.text.endswith(":") and piece.position + 1 not in positions for piece in prose)
    return Quote(window, tuple(around[at] for at in sorted(positions)), chance, left_out)


def choose_quotes(
    windows: Sequence[Window], chances: np.ndarray, around: dict[int, Surroundings], word_cost: float
) -> list[Quote]:
    """The likeliest piece, whole, and then any other whose chance is worth its words.

    `chances` has one for each piece of each window.
    """
    chance_of: dict[tuple[int, int], float] = {}
    window_of: dict[tuple[int, int], Window] = {}
    places = ((window, piece) for window in windows for piece in window.pieces)
    for (window, piece), chance in zip(places, chances.tolist(), strict=True):
        key = window.section, piece.position
        chance_of[key] = chance_of.get(key, 0.0) + chance
        window_of.setdefault(key, window)

    def worth(section: int, positions: set[int]) -> float:
        return sum(chance_of.get((section, at), 0.0) for at in positions)

    chosen: dict[int, tuple[Window, set[int]]] = {}
    said: set[str] = set()
    total = 0
    for section, position in sorted(chance_of, key=lambda key: -chance_of[key])[:_CONSIDERED]:
        near = around[section]
        if near[position].text in said or (section not in chosen and len(chosen) == MOST_QUOTES):
            continue
        window, held = chosen.get(section, (window_of[section, position], set()))
        new = joined(held | whole(near[position], near), near) - held
        length = sum(size(near[at]) for at in new) + (0 if held else len(window.heading.split()))
        cost = word_cost * (length + _ADDITION + _ALTERNATIVE * (not held or near[position].kind == Kind.ROW))
        if not chosen or (worth(section, new) >= cost and total + length <= _READ_WORDS):
            total += length
            chosen[section] = window, held | new
            said.update(near[at].text for at in new)
    return [
        make_quote(window, held, around[section], worth(section, held)) for section, (window, held) in chosen.items()
    ]


def reply_text(quotes: Sequence[Quote]) -> str:
    return "\n\n".join(quote.text for quote in quotes)
