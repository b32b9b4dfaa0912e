"""Lines in reading order -> paragraphs, items, code and headings."""

import re
from dataclasses import dataclass

from kg_bart_agent.documents.blocks import LONGEST_HEADING, Block, Outline, code, item, paragraph
from kg_bart_agent.documents.pdf.hyphens import Joiner
from kg_bart_agent.documents.pdf.page import MARKER, Page, Span

# Lengths are in sizes of the type.
_NARROWEST_COLUMN = 13  # a shorter line was ended by its author
_WIDE_LINE = 22
_SINGLE_SPACED, _DOUBLE_SPACED = 1.6, 2.5

_ENDS = re.compile(r"[.!?:][\"'”’)]?( \[[\w,–-]+\])?$")
_NAMED_VALUE = re.compile(r"[A-Z][^:.,]{0,30}: \S")
_FACT = re.compile(r"[$£€¥] ?\d|\d ?[%€]|: \D{0,12}\d|^[\d\W]+$|[.!]$")
_LEADER = re.compile(r" ?(?:\. ?){4,}+")


@dataclass
class Paragraph:
    lines: list[Span]
    page: Page

    @property
    def first(self) -> Span:
        return self.lines[0]

    @property
    def is_code(self) -> bool:
        return self.first.monospaced and self.lines[-1].monospaced

    def takes(self, line: Span, page: Page) -> bool:
        """Whether this line continues it."""
        last = self.lines[-1]
        if last.alone or line.alone or last.heading or line.heading or abs(last.size - line.size) > 0.12 * last.size:
            return False
        pitch = (line.middle - last.middle) / last.size
        below = page is self.page and pitch > 0 and line.left < last.right
        if self.is_code or (line.monospaced and _ENDS.search(last.text[-20:])):
            return self.is_code and line.monospaced and below and pitch < 3
        if MARKER.match(line.text) and not self._awaits_figure(line):
            return False
        if _ENDS.search(last.text[-20:]):
            return below and pitch < _SINGLE_SPACED and last.bold == line.bold and self._is_full(line)
        return self._runs_on(line, pitch if below else None)

    def _runs_on(self, line: Span, pitch: float | None) -> bool:
        """After a line that ends no sentence. There is no pitch to the next column or page."""
        last = self.lines[-1]
        unfinished = line.text[0].islower() or last.text[-1] in ",-\xad"
        if pitch is None:
            return last.bold == line.bold and (unfinished or (len(self.lines) > 1 and self._is_full(line)))
        if unfinished and last.bold <= line.bold:
            is_long = last.width > _NARROWEST_COLUMN * last.size
            return pitch < (_DOUBLE_SPACED if is_long else _SINGLE_SPACED)
        if _NAMED_VALUE.match(last.text) and _NAMED_VALUE.match(line.text):
            return False
        reach = _DOUBLE_SPACED if last.width > _WIDE_LINE * last.size else _SINGLE_SPACED
        if len(self.lines) > 1 and last.middle > self.lines[-2].middle:
            reach = 1.2 * (last.middle - self.lines[-2].middle) / last.size
        return pitch < reach and (last.bold == line.bold or len(self.lines) > 1 or unfinished) and self._is_full(line)

    def _is_full(self, line: Span) -> bool:
        """Whether the next word would hardly have fitted on the last line. Only its neighbours give the width."""
        last = self.lines[-1]
        width = max(span.width for span in [*self.lines[-2:], line])
        word = line.width * (len(line.text.partition(" ")[0]) + 1) / len(line.text)
        if self.page.title_size and not (MARKER.match(self.first.text) and line.left > self.first.left + 2):
            return last.right + word > 0.85 * self.page.width  # a slide's lines are short, and seldom wrap
        return last.width + word >= max(0.85 * width, _NARROWEST_COLUMN * last.size) and not _LEADER.search(last.text)

    def _awaits_figure(self, line: Span) -> bool:
        """A wrapped sentence may end in "25." at the start of a line."""
        unended = not _ENDS.search(self.lines[-1].text[-20:]) and not MARKER.match(self.first.text)
        opens_list = line.text.startswith("1") and not line.text[1].isdigit()
        return unended and line.text[0].isdigit() and not opens_list and not self.first.bold and self._is_full(line)


class Writer:
    """Adds paragraphs to an outline, and nests list items by their indent."""

    def __init__(self, outline: Outline, joiner: Joiner, body_size: float) -> None:
        self._outline, self._joiner, self._body_size = outline, joiner, body_size
        self._open_items: list[tuple[float, Block]] = []

    def add_blocks(self, *blocks: Block) -> None:
        self._open_items = []
        self._outline.add(*blocks)

    def add(self, found: Paragraph) -> None:
        if found.is_code:
            self.add_blocks(code(_indented(found.lines)))
            return
        marker = MARKER.match(found.first.text)
        texts = [_LEADER.sub(": ", line.text) if not line.text.endswith(".") else line.text for line in found.lines]
        text = self._joiner.join(texts)
        if not (marker and not marker["number"]) and self._is_heading(found, text):
            self._open_items = []
            rank = 2 * round(found.first.size) + found.first.bold  # larger type first, then bold
            self._outline.heading(-rank, text)
        elif marker:
            text = self._joiner.join([texts[0][marker.end() :], *texts[1:]])
            self._add_item(item(text, marker["number"] or ""), found.first)
        else:
            self.add_blocks(paragraph(text))

    def _is_heading(self, found: Paragraph, text: str) -> bool:
        first = found.first
        if first.heading:
            return True
        if first.alone or len(text) > LONGEST_HEADING or _FACT.search(text):
            return False
        if found.page.title_size:
            return first.size >= found.page.title_size
        bold = all(line.bold for line in found.lines) and first.size > 0.9 * self._body_size
        return first.size > 1.15 * self._body_size or (bold and not text.endswith(":")) or _is_question(text)

    def _add_item(self, block: Block, line: Span) -> None:
        while self._open_items and self._open_items[-1][0] > line.left - 0.8 * line.size:
            self._open_items.pop()
        if self._open_items and line.left - self._open_items[-1][0] < 6 * line.size:
            self._open_items[-1][1].children.append(block)
        else:
            self.add_blocks(block)
        if block.text:
            self._open_items.append((line.left, block))


def _is_question(text: str) -> bool:
    """One that stands alone heads its answer."""
    return text.endswith("?") and ". " not in text[3:] and not MARKER.match(text)


def _indented(lines: list[Span]) -> str:
    margin = min(line.left for line in lines)
    texts = []
    for line in lines:
        indent = round((line.left - margin) / (0.6 * line.size))
        texts.append(" " * min(indent, 80) + line.text)
    return "\n".join(texts)
