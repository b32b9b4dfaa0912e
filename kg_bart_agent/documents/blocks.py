"""What every reader produces: sections of blocks under their headings."""

import unicodedata
from dataclasses import dataclass, field
from enum import IntEnum

LONGEST_HEADING = 200  # characters
_INVISIBLE = dict.fromkeys([*range(9), *range(14, 28), 0x7F, 0xAD, 0x200B, 0xFEFF, *range(0xD800, 0xE000)])


class Kind(IntEnum):
    """Knowledge bases store these numbers."""

    PARAGRAPH = 0
    ITEM = 1  # items side by side are a list
    STEP = 2  # a numbered item
    ROW = 3  # rows side by side are a table; each names its own headers
    CODE = 4
    LABEL = 5  # says what its children are: a warning's title, a caption, a defined term


@dataclass
class Block:
    """The text is one clean line, except in code. No child is ever quoted without its parent."""

    kind: Kind
    text: str
    number: str = ""  # a step's, as the document shows it: "3." or "(b)"
    children: list["Block"] = field(default_factory=list)


@dataclass
class Section:
    title: str
    above: str = ""  # the headings above the title, joined by " > "
    place: str = ""  # where in the file: a page, a row or the headings
    blocks: list[Block] = field(default_factory=list)


def visible(text: str) -> str:
    """With composed accents and no control characters."""
    if text.isascii() and text.isprintable():
        return text
    return unicodedata.normalize("NFC", text.translate(_INVISIBLE))


def clean(text: str) -> str:
    """One visible line, with plain spaces."""
    return " ".join(visible(text).split())


def paragraph(text: str) -> Block:
    return Block(Kind.PARAGRAPH, clean(text))


def item(text: str, number: str = "", children: list[Block] | None = None) -> Block:
    return Block(Kind.STEP if number else Kind.ITEM, clean(text), number, children or [])


def label(text: str, children: list[Block]) -> Block:
    return Block(Kind.LABEL, clean(text), children=children)


def code(text: str) -> Block:
    lines = [line.rstrip() for line in visible(text).splitlines()]
    return Block(Kind.CODE, "\n".join(lines).strip("\n"))


class Outline:
    """Collects headings and blocks in reading order."""

    def __init__(self, name: str) -> None:
        self.name = clean(name)  # the title of whatever no heading covers
        self.page = ""
        self._sections: list[Section] = []
        self._headings: list[tuple[int, str]] = []
        self._bare = False  # whether the last heading has nothing under it yet

    def heading(self, level: int, text: str) -> None:
        text = clean(text)
        if len(text) > LONGEST_HEADING:
            self.add(paragraph(text))
        elif text:
            if self._headings and self._headings[-1][0] >= level:
                self._keep_bare_heading()
            self._headings = [heading for heading in self._headings if heading[0] < level]
            self._headings.append((level, text))
            self._bare = True

    def add(self, *blocks: Block) -> None:
        for block in blocks:
            if block.text or block.children:
                self._current().blocks.append(block)
                self._bare = False

    def sections(self) -> list[Section]:
        self._keep_bare_heading()
        return self._sections

    def _keep_bare_heading(self) -> None:
        """A heading with nothing under it may be a short fact that only looked like one."""
        if self._bare:
            self.add(paragraph(self._headings.pop()[1]))

    def _current(self) -> Section:
        path = [heading for _, heading in self._headings]
        *above, title = path or [self.name]
        section = Section(title, " > ".join(above), self.page or " > ".join(path))
        last = self._sections[-1] if self._sections else None
        if not last or (last.title, last.above, last.place) != (title, section.above, section.place):
            self._sections.append(section)
        return self._sections[-1]
