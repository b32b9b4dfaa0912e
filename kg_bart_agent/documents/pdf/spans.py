"""liteparse's text items -> spans, each with its font and its place in the reading order.

liteparse's blocks give the order. Their text is not used, because it has lost real hyphens, joins
superscripts to figures, and holds Markdown.
"""

import re
from collections.abc import Iterator
from dataclasses import replace

from liteparse.types import ParsedPage, TextItem

from kg_bart_agent.documents.pdf import marks
from kg_bart_agent.documents.pdf.page import Line, Page, Span, lines_of, phrases

_BOLD_FONT = re.compile(r"bold|black|heavy|demi|-medi(?!um)|cmbx|sfbx", re.IGNORECASE)
_MONOSPACED_FONT = re.compile(r"mono(?!type)|courier|consol|menlo|cmtt|sftt|nimbusmon", re.IGNORECASE)
_BOLD_RUN = re.compile(r"\*\*([^*]+)\*\*")  # in a block's Markdown

_MAX_TILT = 10  # degrees, for text that counts as upright
_ROTATED_FONT = 4  # points: rotated text counts as small print
_MONOSPACED_SPREAD = 1.1  # the widest character over the narrowest
_MIN_BULLET, _MAX_BULLET = 2, 7  # points across
_BULLET_SQUARENESS = 0.5  # points by which its width and height may differ
_BULLET_GAP = 1.5  # ems from a bullet to its text, at most


def add_spans(page: Page, source: ParsedPage) -> None:
    blocks = source.blocks or []
    bold_runs = {number: _BOLD_RUN.findall(block.text or "") for number, block in enumerate(blocks)}
    heights = marks.usual_heights(source)
    footnotes = marks.long_footnote_marks(source)
    mostly_upright = _is_mostly_upright(source)
    spans, rotated = [], []
    for item, block in zip(source.text_items, _block_numbers(page, source), strict=True):
        if not item.text.strip():
            continue
        span = _span(item, heights, footnotes, bold_runs.get(block, []))
        span.block = block
        if _is_rotated(item) and mostly_upright:  # a watermark or a stamp goes last, and not within a sentence
            rotated.append(replace(span, size=_ROTATED_FONT, bold=False, block=len(blocks), alone=True))
        else:
            spans.append(span)
    for line in lines_of([*spans, *_drawn_bullets(source)]):
        line = _without_stray_dots(line)
        page.spans += phrases(marks.attach_superscripts(line))
    page.spans += rotated


def _span(item: TextItem, heights: dict[str, float], footnotes: set[str], bold_runs: list[str]) -> Span:
    font = item.font_name or ""
    size = item.font_height or item.font_size or item.height or 1
    text = marks.with_superscripts(item, size * heights.get(font, 0), footnotes)
    span = Span(text, item.x, item.y, item.x + item.width, item.y + item.height, size)
    if _BOLD_FONT.search(font):
        # An item has the font of its first letter, which the rest may not share.
        span.bold = not bold_runs or any(item.text.strip() in run for run in bold_runs)
    if _MONOSPACED_FONT.search(font):
        span.monospaced = _is_evenly_spaced(item)
    return span


def _is_rotated(item: TextItem) -> bool:
    return _MAX_TILT < item.rotation % 360 < 360 - _MAX_TILT


def _is_mostly_upright(source: ParsedPage) -> bool:
    upright = rotated = 0
    for item in source.text_items:
        if _is_rotated(item):
            rotated += len(item.text)
        else:
            upright += len(item.text)
    return upright > rotated


def _is_evenly_spaced(item: TextItem) -> bool:
    widths = [word.width / len(word.text) for word in item.words if word.text]
    return not widths or max(widths) < _MONOSPACED_SPREAD * min(widths)


def _block_numbers(page: Page, source: ParsedPage) -> list[int]:
    """The block of each text item. Also records the page's `table_blocks`.

    A table lists no items, so it gets those within its box. Any other unlisted item goes with the one before it.
    """
    block_of: dict[int, int] = {}
    tables = []
    for number, block in enumerate(source.blocks or []):
        block_of.update(dict.fromkeys(block.text_item_indices, number))
        if block.kind == "table" and block.bbox:
            page.table_blocks.add(number)
            tables.append((number, block.bbox))
    numbers = []
    current = 0
    for index, item in enumerate(source.text_items):
        centre, middle = item.x + item.width / 2, item.y + item.height / 2
        for number, box in tables:
            if 0 <= centre - box.x <= box.width and 0 <= middle - box.y <= box.height:
                block_of.setdefault(index, number)
        current = block_of.get(index, current)
        numbers.append(current)
    return numbers


def _drawn_bullets(source: ParsedPage) -> Iterator[Span]:
    """A browser draws its bullets as shapes. Their spans have a font size of 0."""
    if not source.vector_graphics:
        return
    for shape in source.vector_graphics.shapes:
        left, top, width, height = shape.bbox
        if _MIN_BULLET < width < _MAX_BULLET and abs(width - height) < _BULLET_SQUARENESS:
            yield Span("•", left, top, left + width, top + height, size=0)


def _without_stray_dots(line: Line) -> Line:
    """A drawn dot is a bullet only just before text."""
    kept = []
    for span, after in zip(line, [*line[1:], None], strict=True):
        is_text = span.size != 0
        if is_text or (after and 0 < after.left - span.right < _BULLET_GAP * after.size):
            kept.append(span)
    return kept
