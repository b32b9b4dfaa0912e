"""Choose a reply's quotations, given the chance that each piece is the answer."""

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
_NEARBY_WINDOWS = 3  # on each side, into which a list may run
_CONSIDERED_PIECES = 8
_MOST_WORDS = 120  # a reply grows past this only to keep its first answer whole
# What an addition costs beyond its length, in words.
_ADDITION_COST = 10
_OTHER_CASE_COST = 50  # another row, label or section is about another case, and may mislead
_LEAST_CHANCE = 1e-9  # keeps a citation's log-probability finite
_ELLIPSIS = "…"


@dataclass(frozen=True)
class Quote:
    window: Window
    pieces: tuple[Piece, ...]
    chance: float  # that it holds the answer, if any of the ranked pieces does
    is_partial: bool = False  # it leaves out items of a list, or what a colon announces

    @property
    def body(self) -> str:
        text = render(self.pieces)
        return f"{text}\n{_ELLIPSIS}" if self.is_partial else text

    @property
    def headings(self) -> list[str]:
        return self._unsaid_headings(self.body)

    def _unsaid_headings(self, text: str) -> list[str]:
        """The headings that add a word to the text, or that negate or restrict it."""
        said = set(all_stems(text))
        above = filter(None, self.window.above.split(" > "))
        kept: list[str] = []
        for heading in reversed([*above, self.window.title]):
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
        if headings[-1] not in ".:?!":
            headings += ":"
        is_prose = "\n" not in body and not self.pieces[0].marker
        separator = " " if is_prose else "\n"
        return headings + separator + body

    @property
    def citation(self) -> Passage:
        chance = min(max(self.chance, _LEAST_CHANCE), 1)
        return self.window.passage(render(self.pieces), math.log(chance))


def surroundings(snapshot: Snapshot, windows: Sequence[Window]) -> dict[int, Surroundings]:
    """For each section, the pieces in and near these windows."""
    found: dict[int, dict[int, Piece]] = {}
    for window in windows:
        near = found.setdefault(window.section, {})
        for neighbour in snapshot.around(window, _NEARBY_WINDOWS):
            for piece in neighbour.pieces:
                near[piece.position] = piece
    return {section: dict(sorted(near.items())) for section, near in found.items()}


def make_quote(window: Window, positions: set[int], around: Surroundings, chance: float) -> Quote:
    pieces = tuple(around[at] for at in sorted(positions))
    return Quote(window, pieces, chance, _is_partial(positions, around))


def _is_partial(positions: set[int], around: Surroundings) -> bool:
    """Whether these pieces leave out what a colon announces, or an item of one of their lists."""
    quoted_lists = set()
    for at in positions:
        piece = around[at]
        if piece.kind != Kind.CODE and piece.text.endswith(":") and at + 1 not in positions:
            return True
        if piece.kind in (Kind.ITEM, Kind.STEP):
            quoted_lists.add(piece.block)
    return any(piece.marker and piece.block in quoted_lists and at not in positions for at, piece in around.items())


class _Draft:
    """The quotations chosen so far. A place is a section and a position in it."""

    def __init__(self, windows: Sequence[Window], chances: np.ndarray, around: dict[int, Surroundings]) -> None:
        self.around = around
        self.chance_of: dict[tuple[int, int], float] = defaultdict(float)
        self.window_of: dict[tuple[int, int], Window] = {}
        places = []
        for window in windows:
            for piece in window.pieces:
                place = (window.section, piece.position)
                places.append(place)
                self.window_of.setdefault(place, window)
        for place, chance in zip(places, chances.tolist(), strict=True):
            self.chance_of[place] += chance  # a piece may be in several windows
        self.held: dict[int, set[int]] = {}  # the positions of each quoted section
        self.windows: dict[int, Window] = {}  # the one that each quoted section cites

    def chance(self, section: int, positions: Iterable[int]) -> float:
        return sum(self.chance_of.get((section, at), 0.0) for at in positions)

    def length(self, section: int, positions: Iterable[int]) -> int:
        return sum(size(self.around[section][at]) for at in positions)

    def total_length(self) -> int:
        return sum(self.length(section, held) for section, held in self.held.items())

    def has_text(self, text: str) -> bool:
        for section, held in self.held.items():
            for at in held:
                if self.around[section][at].text == text:
                    return True
        return False

    def addition(self, section: int, positions: set[int]) -> set[int]:
        """The new positions that quoting these would bring in."""
        held = self.held.get(section, set())
        return joined(held | positions, self.around[section]) - held

    def add(self, section: int, position: int, positions: set[int]) -> None:
        self.windows.setdefault(section, self.window_of[section, position])
        self.held.setdefault(section, set()).update(positions)

    def quotes(self) -> list[Quote]:
        quotes = []
        for section, held in self.held.items():
            chance = self.chance(section, held)
            quotes.append(make_quote(self.windows[section], held, self.around[section], chance))
        return quotes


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
    likeliest = sorted(draft.chance_of, key=lambda place: -draft.chance_of[place])
    (section, position), *others = likeliest[:_CONSIDERED_PIECES]
    best = around[section][position]
    draft.add(section, position, draft.addition(section, whole(best, around[section])))
    _add_list_if_worthwhile(draft, section, best, word_cost, wants_list)
    for section, position in others:
        _add_piece_if_worthwhile(draft, section, around[section][position], word_cost)
    return draft.quotes()


def _cost(length: int, word_cost: float, *, is_other_case: bool) -> float:
    """The chance of holding the answer that an addition of this length must bring."""
    return word_cost * (length + _ADDITION_COST + _OTHER_CASE_COST * is_other_case)


def _add_list_if_worthwhile(draft: _Draft, section: int, piece: Piece, word_cost: float, wants_list: float) -> None:
    rest = draft.addition(section, list_of(piece, draft.around[section]))
    gain = draft.chance(section, rest) + wants_list * draft.chance(section, draft.held[section])
    cost = _cost(draft.length(section, rest), word_cost, is_other_case=piece.kind == Kind.ROW)
    if gain >= cost:
        draft.add(section, piece.position, rest)


def _add_piece_if_worthwhile(draft: _Draft, section: int, piece: Piece, word_cost: float) -> None:
    is_new_section = section not in draft.held
    if draft.has_text(piece.text) or (is_new_section and len(draft.held) == MOST_QUOTES):
        return
    around = draft.around[section]
    new = draft.addition(section, whole(piece, around))
    length = draft.length(section, new)
    has_row_or_label = any(around[at].kind in (Kind.ROW, Kind.LABEL) for at in new)
    cost = _cost(length, word_cost, is_other_case=is_new_section or has_row_or_label)
    if draft.chance(section, new) >= cost and draft.total_length() + length <= _MOST_WORDS:
        draft.add(section, piece.position, new)


def reply_text(quotes: Sequence[Quote]) -> str:
    return "\n\n".join(quote.text for quote in quotes)
