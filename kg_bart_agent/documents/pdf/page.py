"""A PDF page as spans of text and drawn lines.

Positions are in points, from the top left corner. An em is a length equal to the font size.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import pairwise

BULLETS = "•◦▪▫■●○‣⁃➢►\x7f\uf0a7\uf0b7\uf0d8\uf0fc"
# What opens a list item: a number or a letter such as "2." or "(b)", a bullet, or a dash.
MARKER = re.compile(rf"(?P<number>\(?(?:\d{{1,2}}|[a-z]|[ivx]{{2,4}})[.)])(?: |$)|[{BULLETS}] ?|[-–*](?: |$)")

# In ems.
_SAME_LINE = 0.4  # spans whose middles are nearer than this are on one line
_WORD_GAP = 0.12  # a smaller gap is no space
_CELL_GAP = 0.5  # words stand closer than this, and cells further apart
_MARKER_GAP = 3  # the most from a list's marker to its text


@dataclass(slots=True)
class Span:
    """Words that stand together on one line."""

    text: str
    left: float
    top: float
    right: float
    bottom: float
    size: float  # of the font
    bold: bool = False
    monospaced: bool = False
    block: float = 0  # liteparse's block, in reading order
    alone: bool = False  # it is never part of a longer paragraph
    heading: bool = False  # it is a heading, whatever its font

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def centre(self) -> float:
        """Halfway from left to right."""
        return (self.left + self.right) / 2

    @property
    def middle(self) -> float:
        """Halfway from top to bottom."""
        return (self.top + self.bottom) / 2

    @property
    def starts_lowercase(self) -> bool:
        return self.text[0].islower()


@dataclass(frozen=True, order=True, slots=True)
class Rule:
    """A drawn line. For a horizontal one, `at` is its height, and it runs from left to right."""

    at: float
    start: float
    end: float


Line = list[Span]  # at one height, from left to right


@dataclass
class Page:
    number: int
    width: float
    height: float
    spans: list[Span] = field(default_factory=list)
    horizontals: list[Rule] = field(default_factory=list)  # sorted
    verticals: list[Rule] = field(default_factory=list)  # sorted
    table_blocks: set[int] = field(default_factory=set)  # the blocks that liteparse took for tables
    scanned: bool = False
    title_size: float | None = None  # only a slide has one

    def remove(self, spans: Iterable[Span]) -> None:
        removed = set(map(id, spans))
        self.spans = [span for span in self.spans if id(span) not in removed]


def lines_of(spans: Iterable[Span]) -> list[Line]:
    """Group spans into lines, from top to bottom."""
    lines: list[Line] = []
    for span in sorted(spans, key=lambda span: span.middle):
        if lines and span.middle - lines[-1][0].middle < _SAME_LINE * max(span.size, lines[-1][0].size):
            lines[-1].append(span)
        else:
            lines.append([span])
    for line in lines:
        line.sort(key=lambda span: span.left)
    return lines


def text_of(line: Line) -> str:
    return " ".join(span.text for span in line)


def character_count(spans: Iterable[Span]) -> int:
    return sum(len(span.text) for span in spans)


def all_bold(spans: Iterable[Span]) -> bool:
    return all(span.bold for span in spans)


def has_digit(text: str) -> bool:
    return any(map(str.isdigit, text))


def has_letter_or_digit(text: str) -> bool:
    return any(map(str.isalnum, text))


def joined(line: Line) -> Span:
    """The line as one span, with the font size of its longest span."""
    longest = max(line, key=lambda span: len(span.text))
    parts = [line[0].text]
    for before, span in pairwise(line):
        touches = abs(span.left - before.right) < _WORD_GAP * longest.size and not MARKER.fullmatch(before.text)
        would_join_digits = before.text[-1:].isdigit() and span.text[:1].isdigit()
        parts.append(span.text if touches and not would_join_digits else f" {span.text}")
    with_words = [span for span in line if has_letter_or_digit(span.text)]
    return replace(
        longest,
        text="".join(parts),
        left=line[0].left,
        right=max(span.right for span in line),
        bold=all_bold(with_words or line),
        monospaced=all(span.monospaced for span in line),
        alone=any(span.alone for span in line),
    )


def phrases(line: Line) -> Line:
    """Join the spans that only a space or a list's indent separates. A table's cells stay apart."""
    groups: list[Line] = []
    for span in line:
        if groups and _continues_phrase(groups[-1], span):
            groups[-1].append(span)
        else:
            groups.append([span])
    return [joined(group) if len(group) > 1 else group[0] for group in groups]


def _continues_phrase(phrase: Line, span: Span) -> bool:
    before = phrase[-1]
    after_marker = len(phrase) == 1 and MARKER.fullmatch(before.text)
    max_gap = _MARKER_GAP if after_marker and any(map(str.isalpha, span.text)) else _CELL_GAP
    return span.left - before.right < max_gap * max(span.size, before.size)
