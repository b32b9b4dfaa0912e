"""Windows: the stretches of a section that retrieval finds and ranks."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

from kg_bart_agent.documents.blocks import Kind
from kg_bart_agent.documents.pieces import NO_LEAD, Piece, render
from kg_bart_agent.values import Passage

WINDOW_WORDS = 130
_CHARACTERS_A_WORD = 7  # code and addresses have few spaces for their length
_SHORTEST = WINDOW_WORDS // 3  # a window under this size takes the start of the next block


@dataclass(frozen=True)
class Window:
    """It stands alone: before its own pieces come their leads, wherever in the section those lie."""

    id: int
    section: int
    document: str
    title: str
    above: str
    place: str
    heading: str  # the file's name and every heading, as the search reads them
    pieces: tuple[Piece, ...]
    terms: str  # the stems of the heading and the text, in order, between spaces

    @cached_property
    def text(self) -> str:
        return render(self.pieces)

    @property
    def headed(self) -> str:
        return headed(self.heading, self.pieces)

    def passage(self, text: str, score: float = 0.0) -> Passage:
        source = f"{self.document}, {self.place}" if self.place else self.document
        return Passage(self.title, text, source, score, self.id)


def headed(heading: str, some: Sequence[Piece]) -> str:
    """What the models read."""
    return " ".join([f"{heading}:", *map(numbered, some)])


def numbered(piece: Piece) -> str:
    """With its number, as people ask for "clause 2.2"."""
    return f"{piece.marker.lstrip()}{piece.text}" if piece.kind == Kind.STEP else piece.text


def size(piece: Piece) -> int:
    """In words."""
    return max(piece.text.count(" ") + 1, len(piece.text) // _CHARACTERS_A_WORD)


def with_leads(positions: Sequence[int], section: Mapping[int, Piece] | Sequence[Piece]) -> list[Piece]:
    """These pieces, their leads and their leads' leads, in order."""
    wanted: set[int] = set()
    for position in positions:
        while position != NO_LEAD and position not in wanted:
            wanted.add(position)
            position = section[position].lead
    return [section[position] for position in sorted(wanted)]


def cut_windows(section: Sequence[Piece]) -> Iterator[list[Piece]]:
    """Whole blocks where they fit, and otherwise even parts of one."""
    window: list[int] = []
    filled = 0
    for block in _blocks(section):
        total = sum(map(size, block))
        if filled >= _SHORTEST and filled + total > WINDOW_WORDS:
            yield with_leads(window, section)
            window, filled = [], 0
        parts = -(-(filled + total) // WINDOW_WORDS)
        even = (filled + total) / parts
        for piece in block:
            if window and parts > 1 and filled + size(piece) / 2 > even:
                yield with_leads(window, section)
                window, filled, parts = [], 0, parts - 1
            window.append(piece.position)
            filled += size(piece)
    if window:
        yield with_leads(window, section)


def _blocks(section: Sequence[Piece]) -> Iterator[list[Piece]]:
    """A block goes with the one that introduces it."""
    joined: list[Piece] = []
    for _, members in groupby(section, key=lambda piece: piece.block):
        block = list(members)
        if joined and block[0].lead != joined[-1].position:
            yield joined
            joined = []
        joined += block
    if joined:
        yield joined
