"""What every reader produces: sections of paragraphs under their headings."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field

import sentencex

LONGEST_PASSAGE = 480  # characters, which is about as many tokens as BART reads of a passage
_SPLIT_AT_ONCE = 20_000  # characters that the sentence splitter sees together
_INVISIBLE = dict.fromkeys([*range(9), *range(14, 28), 0x7F, 0xAD, 0x200B, 0xFEFF, *range(0xD800, 0xE000)])


@dataclass
class Section:
    title: str
    above: str = ""  # the headings above the title, joined by " > "
    place: str = ""  # where in the file: a page, a row or the headings
    paragraphs: list[str] = field(default_factory=list)

    def sentences(self) -> Iterator[str]:
        for paragraph in self.paragraphs:
            for part in _cut(paragraph, _SPLIT_AT_ONCE, r"(?<=[.!?]) "):
                for sentence in sentencex.segment("en", part):
                    yield from _cut(sentence.strip(), LONGEST_PASSAGE, r"(?<=[,;:]) ")


def clean(text: str) -> str:
    """One line, with plain spaces, composed accents and no control characters."""
    if not (text.isascii() and text.isprintable()):
        text = unicodedata.normalize("NFC", text.translate(_INVISIBLE))
    return " ".join(text.split())


def _cut(text: str, limit: int, pause: str) -> Iterator[str]:
    """Pieces of at most `limit` characters, cut at a pause or else a space, and none a stub."""
    start = 0
    while len(text) - start > limit:
        window = text[start : start + min(limit, (len(text) - start) * 2 // 3)]
        pauses = [found.start() for found in re.finditer(pause, window)]
        good = [at for at in (*pauses[-1:], window.rfind(" ")) if at > len(window) // 3]
        size = good[0] if good else len(window)
        if piece := window[:size].strip():
            yield piece
        start += size
    if rest := text[start:].strip():
        yield rest


class Outline:
    """Collects headings, paragraphs and list items in reading order."""

    def __init__(self, name: str) -> None:
        self.name = clean(name)  # the title of whatever no heading covers
        self.page = ""
        self._sections: list[Section] = []
        self._headings: list[tuple[int, str]] = []
        self._bare = False  # whether the last heading has nothing under it yet
        self._lead = ""

    def heading(self, level: int, text: str) -> None:
        if len(text := clean(text)) > 200:
            self.paragraph(text)
        elif text:
            if self._headings and self._headings[-1][0] >= level:
                self._keep_bare_heading()
            self._headings = [*(h for h in self._headings if h[0] < level), (level, text)]
            self._bare, self._lead = True, ""

    def paragraph(self, text: str) -> None:
        if text := clean(text):
            self._add(text)
            self._lead = text[-400:].rpartition(". ")[2] if text.endswith(":") else ""

    def item(self, text: str, parent: str = "") -> None:
        """A list item or table row. It repeats what introduced it, so that it makes sense alone."""
        if not (text := clean(text)):
            return
        lead = [part.rstrip(":.") for part in (self._lead, clean(parent)[:200]) if part]
        if not lead and len(text.split()) < 5 and ":" not in text and self._headings:
            lead = [self._headings[-1][1].rstrip(":")]
        if self._lead and self._sections[-1].paragraphs[-1:] == [self._lead]:
            self._sections[-1].paragraphs.pop()  # it says nothing without its items
        self._add(": ".join([*lead, text if text[-1] in ".!?" else text.rstrip(",;:") + "."]))

    def end_list(self) -> None:
        self._lead = ""

    def sections(self) -> list[Section]:
        self._keep_bare_heading()
        return [section for section in self._sections if section.paragraphs]

    def _keep_bare_heading(self) -> None:
        """A heading with nothing under it may be a short fact that only looked like one."""
        if self._bare:
            self._add(self._headings.pop()[1])

    def _add(self, text: str) -> None:
        path = [heading for _, heading in self._headings]
        *above, title = path or [self.name]
        section = Section(title, " > ".join(above), self.page or " > ".join(path))
        last = self._sections[-1] if self._sections else None
        if not last or (last.title, last.above, last.place) != (title, section.above, section.place):
            self._sections.append(section)
        self._sections[-1].paragraphs.append(text)
        self._bare = False
