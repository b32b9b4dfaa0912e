"""Writes each paragraph into the outline as a heading, a list item, code or plain text."""

import re
from typing import NamedTuple

from kg_bart_agent.documents.blocks import LONGEST_HEADING, Block, Outline, code, item, paragraph
from kg_bart_agent.documents.pdf.hyphens import Joiner
from kg_bart_agent.documents.pdf.page import MARKER, Span, all_bold
from kg_bart_agent.documents.pdf.paragraphs import DOT_LEADER, Paragraph

# Times the body's font size.
_HEADING_SIZE = 1.15
_BOLD_HEADING_SIZE = 0.9

# In ems.
_MIN_NESTING, _MAX_NESTING = 0.8, 6  # the indent of a list item from its parent
_CODE_CHARACTER_WIDTH = 0.6

_MAX_CODE_INDENT = 80  # spaces
# A price, a percentage, a named figure, a bare figure or a sentence is no heading, however large it is.
_FACT = re.compile(r"[$£€¥] ?\d|\d ?[%€]|: \D{0,12}\d|^[\d\W]+$|[.!]$")


class _OpenItem(NamedTuple):
    """A list item that may still get children."""

    left: float
    block: Block


class Writer:
    """Adds paragraphs to an outline, and nests list items by their indent."""

    def __init__(self, outline: Outline, joiner: Joiner, body_size: float) -> None:
        self._outline, self._joiner, self._body_size = outline, joiner, body_size
        self._open_items: list[_OpenItem] = []

    def add_blocks(self, *blocks: Block) -> None:
        self._open_items = []
        self._outline.add(*blocks)

    def add(self, found: Paragraph) -> None:
        if found.is_code:
            self.add_blocks(code(_indented(found.lines)))
            return
        marker = MARKER.match(found.first.text)
        is_bulleted = marker and not marker["number"]
        texts = [_without_leaders(line.text) for line in found.lines]
        text = self._joiner.join(texts)
        if not is_bulleted and self._is_heading(found, text):
            self._open_items = []
            rank = 2 * round(found.first.size) + found.first.bold  # by font size first, then bold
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
        is_large = first.size > _HEADING_SIZE * self._body_size
        is_bold = all_bold(found.lines) and first.size > _BOLD_HEADING_SIZE * self._body_size
        return is_large or (is_bold and not text.endswith(":")) or _is_question(text)

    def _add_item(self, block: Block, line: Span) -> None:
        while self._open_items and self._open_items[-1].left > line.left - _MIN_NESTING * line.size:
            self._open_items.pop()
        if self._open_items and line.left - self._open_items[-1].left < _MAX_NESTING * line.size:
            self._open_items[-1].block.children.append(block)
        else:
            self.add_blocks(block)
        if block.text:
            self._open_items.append(_OpenItem(line.left, block))


def _without_leaders(text: str) -> str:
    """Turns "Tea ..... 2" into "Tea: 2". Dots that end a line are an ellipsis or a blank to fill in."""
    return text if text.endswith(".") else DOT_LEADER.sub(": ", text)


def _is_question(text: str) -> bool:
    """A paragraph that is one question is the heading of its answer."""
    has_several_sentences = ". " in text[3:]  # past a label such as "Q1. "
    return text.endswith("?") and not has_several_sentences and not MARKER.match(text)


def _indented(lines: list[Span]) -> str:
    margin = min(line.left for line in lines)
    texts = []
    for line in lines:
        indent = round((line.left - margin) / (_CODE_CHARACTER_WIDTH * line.size))
        texts.append(" " * min(indent, _MAX_CODE_INDENT) + line.text)
    return "\n".join(texts)
