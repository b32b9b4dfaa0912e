"""From the chance that each piece answers, to the quotations that make a reply."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from kg_bart_agent.assistant.whole import Surroundings, joined, limits, list_of, whole
from kg_bart_agent.documents.blocks import Kind
from kg_bart_agent.documents.pieces import Piece, render
from kg_bart_agent.documents.snapshot import Snapshot
from kg_bart_agent.documents.windows import Window, size
from kg_bart_agent.values import Passage
from kg_bart_agent.words import all_stems

MOST_QUOTES = 2  # sections that one reply may quote
_REACH = 3  # windows on each side, into which a list may run
_CONSIDERED = 8  # pieces
_READ_WORDS = 120  # a reply grows past this only to keep its first answer whole
# What an addition costs beyond its length, in words. Another row, label or section is another case, and may mislead.
_ADDITION, _ALTERNATIVE = 10, 50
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
        return self._unsaid_headings(self.body)

    def _unsaid_headings(self, text: str) -> list[str]:
        """Those that say something that the text does not. Any of them may reverse or limit it."""
        said = set(all_stems(text))
        kept: list[str] = []
        for heading in reversed([*filter(None, self.window.above.split(" > ")), self.window.title]):
            own = set(all_stems(heading))
            if not own <= said or limits(heading):
                kept.insert(0, heading)
                said |= own
        return kept

    @property
    def text(self) -> str:
        return self.headed(self.body, self.body)

    def headed(self, body: str, said: str) -> str:
        """The body, after any headings that add to what is `said`."""
        headings = " > ".join(self._unsaid_headings(said))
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


class _Draft:
    """The quotations chosen so far. A place is a section and a position in it."""

    def __init__(self, windows: Sequence[Window], chances: np.ndarray, around: dict[int, Surroundings]) -> None:
        self.around = around
        self.chance_of: dict[tuple[int, int], float] = defaultdict(float)
        self.window_of: dict[tuple[int, int], Window] = {}
        places = ((window, piece) for window in windows for piece in window.pieces)
        for (window, piece), chance in zip(places, chances.tolist(), strict=True):
            self.chance_of[window.section, piece.position] += chance
            self.window_of.setdefault((window.section, piece.position), window)
        self.held: dict[int, set[int]] = {}  # the positions of each quoted section
        self.windows: dict[int, Window] = {}

    def worth(self, section: int, positions: Iterable[int]) -> float:
        return sum(self.chance_of.get((section, at), 0.0) for at in positions)

    def length(self, section: int, positions: Iterable[int]) -> int:
        return sum(size(self.around[section][at]) for at in positions)

    def says(self, text: str) -> bool:
        return any(self.around[section][at].text == text for section, held in self.held.items() for at in held)

    def addition(self, section: int, positions: set[int]) -> set[int]:
        held = self.held.get(section, set())
        return joined(held | positions, self.around[section]) - held

    def add(self, section: int, position: int, positions: set[int]) -> None:
        self.windows.setdefault(section, self.window_of[section, position])
        self.held.setdefault(section, set()).update(positions)

    def quotes(self) -> list[Quote]:
        return [
            make_quote(self.windows[section], held, self.around[section], self.worth(section, held))
            for section, held in self.held.items()
        ]


def choose_quotes(
    windows: Sequence[Window],
    chances: np.ndarray,
    around: dict[int, Surroundings],
    word_cost: float,
    wants_list: float = 0.0,
) -> list[Quote]:
    """The likeliest piece, whole; and then all of its list, and any other piece, if the chance is worth the words.

    `chances` has one for each piece of each window. `wants_list` is the chance that half a list would not do.
    """
    draft = _Draft(windows, chances, around)
    best, *others = sorted(draft.chance_of, key=lambda place: -draft.chance_of[place])[:_CONSIDERED]
    section, position = best
    piece = around[section][position]
    draft.add(section, position, draft.addition(section, whole(piece, around[section])))
    rest = draft.addition(section, list_of(piece, around[section]))
    gain = draft.worth(section, rest) + wants_list * draft.worth(section, draft.held[section])
    if gain >= word_cost * (draft.length(section, rest) + _ADDITION + _ALTERNATIVE * (piece.kind == Kind.ROW)):
        draft.add(section, position, rest)
    for section, position in others:
        _add_if_worthwhile(draft, section, around[section][position], word_cost)
    return draft.quotes()


def _add_if_worthwhile(draft: _Draft, section: int, piece: Piece, word_cost: float) -> None:
    is_new_section = section not in draft.held
    if draft.says(piece.text) or (is_new_section and len(draft.held) == MOST_QUOTES):
        return
    new = draft.addition(section, whole(piece, draft.around[section]))
    length = draft.length(section, new)
    total = length + sum(draft.length(own, held) for own, held in draft.held.items())
    is_other_case = any(draft.around[section][at].kind in (Kind.ROW, Kind.LABEL) for at in new)
    cost = word_cost * (length + _ADDITION + _ALTERNATIVE * (is_new_section or is_other_case))
    if draft.worth(section, new) >= cost and total <= _READ_WORDS:
        draft.add(section, piece.position, new)


def reply_text(quotes: Sequence[Quote]) -> str:
    return "\n\n".join(quote.text for quote in quotes)
