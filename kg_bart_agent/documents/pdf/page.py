"""A PDF page as spans of text and drawn lines. Measures are in points, from the top left corner."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import pairwise

BULLETS = "•◦▪▫■●○‣⁃➢►\x7f\uf0a7\uf0b7\uf0d8\uf0fc"
MARKER = re.compile(rf"(?P<number>\(?(?:\d{{1,2}}|[a-z]|[ivx]{{2,4}})[.)])(?: |$)|[{BULLETS}] ?|[-–*](?: |$)")
_CELL_GAP = 0.5  # of the type's size: words stand closer than this, and cells further apart


@dataclass(slots=True)
class Span:
    """Words that stand together on one line."""

    text: str
    left: float
    top: float
    right: float
    bottom: float
    size: float
    bold: bool = False
    monospaced: bool = False
    block: float = 0  # liteparse's block, in reading order
    alone: bool = False  # it is never part of a longer paragraph
    heading: bool = False  # whatever its type

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def centre(self) -> float:
        return (self.left + self.right) / 2

    @property
    def middle(self) -> float:
        return (self.top + self.bottom) / 2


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
    table_blocks: set[int] = field(default_factory=set)
    scanned: bool = False
    title_size: float | None = None  # only a slide has one

    def remove(self, spans: Iterable[Span]) -> None:
        gone = set(map(id, spans))
        self.spans = [span for span in self.spans if id(span) not in gone]


def lines_of(spans: Iterable[Span]) -> list[Line]:
    lines: list[Line] = []
    for span in sorted(spans, key=lambda span: span.middle):
        if lines and span.middle - lines[-1][0].middle < 0.4 * max(span.size, lines[-1][0].size):
            lines[-1].append(span)
        else:
            lines.append([span])
    return [sorted(line, key=lambda span: span.left) for line in lines]


def text_of(line: Line) -> str:
    return " ".join(span.text for span in line)


def joined(line: Line) -> Span:
    """One span, in the type of the longest."""
    longest = max(line, key=lambda span: len(span.text))
    parts = [line[0].text]
    for before, span in pairwise(line):
        touches = abs(span.left - before.right) < 0.12 * longest.size and not MARKER.fullmatch(before.text)
        figures = before.text[-1:].isdigit() and span.text[:1].isdigit()
        parts.append(span.text if touches and not figures else f" {span.text}")
    worded = [span for span in line if any(map(str.isalnum, span.text))] or line
    return replace(
        longest,
        text="".join(parts),
        left=line[0].left,
        right=max(span.right for span in line),
        bold=all(span.bold for span in worded),
        monospaced=all(span.monospaced for span in line),
        alone=any(span.alone for span in line),
    )


def phrases(line: Line) -> Line:
    """Join the spans that only a space or a list's indent parts."""
    groups: list[Line] = []
    for span in line:
        before = groups[-1][-1] if groups else None
        opens_item = before and len(groups[-1]) == 1 and MARKER.fullmatch(before.text)
        reach = 3 if opens_item and any(map(str.isalpha, span.text)) else _CELL_GAP
        if before and span.left - before.right < reach * max(span.size, before.size):
            groups[-1].append(span)
        else:
            groups.append([span])
    return [joined(group) if len(group) > 1 else group[0] for group in groups]
