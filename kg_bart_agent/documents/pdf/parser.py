"""liteparse's pages as ours: what a reader sees of the text, in liteparse's reading order.

Its blocks give the order. Their text is not used, because it has lost real hyphens, joins
superscripts to figures, and holds Markdown.
"""

import io
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from liteparse import LiteParse
from liteparse.types import ParsedPage, TextItem, WordBox

from kg_bart_agent.documents.pdf import marks
from kg_bart_agent.documents.pdf.forms import add_fields
from kg_bart_agent.documents.pdf.page import Line, Page, Rule, Span, lines_of, phrases

if TYPE_CHECKING:
    from PIL.Image import Image

_BATCH = 50  # pages that liteparse holds at once
_LONGEST_SIDE = 2000  # pixels of a rendered page
_SCANNER_STAMP = 150  # characters: no more than this is on a page that is only a picture
_SLIDE_TYPE = 18  # points: a scanner's stamp is smaller
_STAMP_TYPE = 4  # points: turned text counts as small print
_SETTINGS: dict[str, Any] = {
    "ocr_enabled": False,  # its own OCR downloads data
    "max_pages": 10**9,  # it stops silently at 1,000
    "quiet": True,
    "continue_on_page_error": True,
}
_BOLD = re.compile(r"bold|black|heavy|demi|-medi(?!um)|cmbx|sfbx", re.IGNORECASE)
_MONOSPACED = re.compile(r"mono(?!type)|courier|consol|menlo|cmtt|sftt|nimbusmon", re.IGNORECASE)
_BOLD_RUN = re.compile(r"\*\*([^*]+)\*\*")


def parse(data: bytes, left_out: dict[str, list[int]]) -> Iterator[Page]:
    """`left_out` gets the pages of each kind of text that is not read."""
    parser = LiteParse(
        keep_headers_footers=True,  # it would delete invoice numbers and totals
        extract_links=False,
        extract_blocks=True,
        extract_form_fields=True,
        extract_text_metadata=True,
        extract_vector_graphics=True,
        emit_word_boxes=True,
        include_complexity=True,
        **_SETTINGS,
    )
    for batch in parser.parse_batches(data, _BATCH):
        for error in batch.result.page_errors:
            left_out["broken content"].append(error.page_num)
        for source in batch.result.pages:
            page = Page(source.page_num, source.width, source.height)
            _add_rules(page, source)
            if _remove_struck(source, page):
                left_out["struck text"].append(page.number)
            if any(map(_is_white, source.text_items)) and _remove_hidden(source, render(data, page, 72)):
                left_out["hidden text"].append(page.number)
            _add_spans(page, source)
            page.scanned = _is_scan(page, source)
            add_fields(page, source.form_fields or [])
            yield page


def render(data: bytes, page: Page, dpi: float) -> "Image":
    from PIL import Image

    dpi = min(dpi, 72 * _LONGEST_SIDE / max(page.width, page.height))
    parser = LiteParse(target_pages=str(page.number), extract_screenshots=True, dpi=dpi, **_SETTINGS)
    return Image.open(io.BytesIO(parser.parse(data).screenshots[0].image_bytes)).convert("RGB")


def _add_rules(page: Page, source: ParsedPage) -> None:
    lines = source.vector_graphics.lines if source.vector_graphics else []
    # Some programs draw a line as a thin filled box. The side of a shaded cell has no other edge so near.
    sides = {round(10 * line.x1) for line in lines if not line.stroke and abs(line.x1 - line.x2) < 1}
    thin = {side for side in sides if any(side + step in sides or side - step in sides for step in range(1, 25))}
    for line in lines:
        if abs(line.y1 - line.y2) < 1 and abs(line.x1 - line.x2) > 3:
            page.horizontals.append(Rule(line.y1, *sorted((line.x1, line.x2))))
        elif abs(line.x1 - line.x2) < 1 and abs(line.y1 - line.y2) > 3 and (line.stroke or round(10 * line.x1) in thin):
            page.verticals.append(Rule(line.x1, *sorted((line.y1, line.y2))))
    page.horizontals.sort()
    page.verticals.sort()


def _keep_words(item: TextItem, words: list[WordBox]) -> bool:
    """Whether any were removed."""
    if len(words) == len(item.words):
        return False
    kept = set(map(id, words))
    rest, parts = item.text, []
    for word in item.words:
        space, found, rest = rest.partition(word.text)
        parts += [space, found] if id(word) in kept else [" "]
    item.words, item.text = words, " ".join("".join(parts).split())
    return True


def _remove_struck(source: ParsedPage, page: Page) -> bool:
    heights = [rule.at for rule in page.horizontals]
    found = False
    for item in source.text_items:
        band = item.y + 0.35 * item.height, item.y + 0.68 * item.height
        rules = page.horizontals[bisect_left(heights, band[0]) : bisect_right(heights, band[1])]
        for rule in rules if not item.rotation else []:
            # A chart's or a table's line runs on past the text.
            if rule.start > item.x - item.height or rule.end < item.x + item.width + item.height:
                kept = [word for word in item.words if not rule.start < word.x + word.width / 2 < rule.end]
                found |= _keep_words(item, kept)
    return found


def _is_white(item: TextItem) -> bool:
    colour = bytes.fromhex(item.fill_color or "ff000000")
    return colour[0] == 0 or min(colour[1:]) > 245


def _remove_hidden(source: ParsedPage, image: "Image") -> bool:
    """White text may be on a dark ground, so only the picture tells what leaves no ink."""
    grey, scale = image.convert("L"), image.width / source.width

    def shows(word: WordBox) -> bool:
        if not any(map(str.isalnum, word.text)):
            return True
        box = word.x + 1, word.y + 0.3 * word.height, word.x + word.width - 1, word.y + 0.7 * word.height
        left, top, right, bottom = (round(scale * edge) for edge in box)
        if not (0 <= left < right - 1 < grey.width and 0 <= top < bottom < grey.height):
            return True
        return len(grey.crop((left, top, right, bottom)).getcolors() or []) > 1

    kept = [list(filter(shows, item.words)) for item in source.text_items]
    return sum(map(_keep_words, source.text_items, kept)) > 0


def _add_spans(page: Page, source: ParsedPage) -> None:
    blocks = _block_numbers(page, source)
    heights = marks.usual_heights(source)
    footnotes = marks.long_footnote_marks(source)
    bold_runs = {number: _BOLD_RUN.findall(block.text or "") for number, block in enumerate(source.blocks or [])}
    mostly_upright = sum(len(item.text) * (-1 if _is_turned(item) else 1) for item in source.text_items) > 0
    spans, turned = [], []
    for item, block in zip(source.text_items, blocks, strict=True):
        if not item.text.strip():
            continue
        font = item.font_name or ""
        size = item.font_height or item.font_size or item.height or 1
        text = marks.with_superscripts(item, size * heights.get(font, 0), footnotes)
        span = Span(text, item.x, item.y, item.x + item.width, item.y + item.height, size, block=block)
        # An item has the font of its first letter, which the rest may not share.
        runs = bold_runs.get(block)
        span.bold = bool(_BOLD.search(font)) and (not runs or any(item.text.strip() in run for run in runs))
        span.monospaced = bool(_MONOSPACED.search(font)) and _is_evenly_spaced(item)
        if _is_turned(item) and mostly_upright:  # a watermark or a stamp must not land within a sentence
            turned.append(replace(span, size=_STAMP_TYPE, bold=False, block=len(bold_runs), alone=True))
        else:
            spans.append(span)
    for line in lines_of([*spans, *_drawn_bullets(source)]):
        page.spans += phrases(marks.attach_superscripts(_without_stray_dots(line)))
    page.spans += turned


def _is_turned(item: TextItem) -> bool:
    return 10 < item.rotation % 360 < 350


def _is_evenly_spaced(item: TextItem) -> bool:
    widths = [word.width / len(word.text) for word in item.words if word.text]
    return not widths or max(widths) < 1.1 * min(widths)


def _block_numbers(page: Page, source: ParsedPage) -> list[int]:
    """For each text item. A table lists no items, so it gets those within its box."""
    numbers: dict[int, int] = {}
    tables = []
    for number, block in enumerate(source.blocks or []):
        numbers.update(dict.fromkeys(block.text_item_indices, number))
        if block.kind == "table" and block.bbox:
            page.table_blocks.add(number)
            tables.append((number, block.bbox))
    found: list[int] = []
    for index, item in enumerate(source.text_items):
        for number, box in tables:
            if (
                0 <= item.x + item.width / 2 - box.x <= box.width
                and 0 <= item.y + item.height / 2 - box.y <= box.height
            ):
                numbers.setdefault(index, number)
        found.append(numbers.get(index, found[-1] if found else 0))
    return found


def _drawn_bullets(source: ParsedPage) -> Iterator[Span]:
    """A browser draws its bullets as shapes."""
    for shape in source.vector_graphics.shapes if source.vector_graphics else []:
        left, top, width, height = shape.bbox
        if 2 < width < 7 and abs(width - height) < 0.5:
            yield Span("•", left, top, left + width, top + height, size=0)


def _without_stray_dots(line: Line) -> Line:
    """A drawn dot is a bullet only just before text."""
    kept = []
    for span, after in zip(line, [*line[1:], None], strict=True):
        if span.size or (after and 0 < after.left - span.right < 1.5 * after.size):
            kept.append(span)
    return kept


def _is_scan(page: Page, source: ParsedPage) -> bool:
    signals = source.complexity
    if not signals or not page.spans:
        return not page.spans
    pictured = signals.full_page_image or signals.image_coverage > 0.5
    stamped = sum(len(span.text) for span in page.spans) <= _SCANNER_STAMP
    return pictured and stamped and all(span.size < _SLIDE_TYPE for span in page.spans)
