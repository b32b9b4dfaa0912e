"""Runs liteparse, and makes a `Page` of each of its pages: the visible text, the rules and the form values."""

import io
from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from liteparse import LiteParse
from liteparse.types import ParsedPage

from kg_bart_agent.documents.pdf.forms import add_fields
from kg_bart_agent.documents.pdf.hidden import may_be_hidden, remove_hidden, remove_struck
from kg_bart_agent.documents.pdf.page import Page, Rule, character_count
from kg_bart_agent.documents.pdf.spans import add_spans

if TYPE_CHECKING:
    from PIL.Image import Image

_BATCH = 50  # pages that liteparse holds at once
_POINTS_PER_INCH = 72
_LONGEST_SIDE = 2000  # pixels of a rendered page
_SETTINGS: dict[str, Any] = {
    "ocr_enabled": False,  # its own OCR downloads data
    "max_pages": 10**9,  # it stops silently at 1,000
    "quiet": True,
    "continue_on_page_error": True,
}

_MAX_SLANT = 1  # points from one end of a rule to the other
_MIN_RULE_LENGTH = 3  # points
_THIN_BOX = 25  # tenths of a point: a filled box that is narrower is a rule

_SCAN_COVERAGE = 0.5  # of the page, by pictures
_SCANNER_STAMP = 150  # characters: no more than this is on a page that is only a picture
_SLIDE_FONT = 18  # points: a scanner's stamp is smaller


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
            if remove_struck(source, page):
                left_out["struck text"].append(page.number)
            if any(map(may_be_hidden, source.text_items)):
                image = render(data, page, dpi=_POINTS_PER_INCH)
                if remove_hidden(source, image):
                    left_out["hidden text"].append(page.number)
            add_spans(page, source)
            page.scanned = _is_scan(page, source)
            add_fields(page, source.form_fields or [])
            yield page


def render(data: bytes, page: Page, dpi: float) -> "Image":
    from PIL import Image

    dpi = min(dpi, _POINTS_PER_INCH * _LONGEST_SIDE / max(page.width, page.height))
    parser = LiteParse(target_pages=str(page.number), extract_screenshots=True, dpi=dpi, **_SETTINGS)
    screenshot = parser.parse(data).screenshots[0]
    return Image.open(io.BytesIO(screenshot.image_bytes)).convert("RGB")


def _add_rules(page: Page, source: ParsedPage) -> None:
    if not source.vector_graphics:
        return
    thin_box_sides = _thin_box_sides(source)
    for line in source.vector_graphics.lines:
        width, height = abs(line.x1 - line.x2), abs(line.y1 - line.y2)
        if height < _MAX_SLANT and width > _MIN_RULE_LENGTH:
            page.horizontals.append(Rule(line.y1, *sorted((line.x1, line.x2))))
        elif width < _MAX_SLANT and height > _MIN_RULE_LENGTH and (line.stroke or _tenths(line.x1) in thin_box_sides):
            page.verticals.append(Rule(line.x1, *sorted((line.y1, line.y2))))
    page.horizontals.sort()
    page.verticals.sort()


def _thin_box_sides(source: ParsedPage) -> set[int]:
    """The x, in tenths of a point, of each vertical side of a thin filled box.

    Some programs draw a rule as such a box. The side of a shaded cell has no other side so near, and is no rule.
    """
    sides = set()
    for line in source.vector_graphics.lines if source.vector_graphics else []:
        if not line.stroke and abs(line.x1 - line.x2) < _MAX_SLANT:
            sides.add(_tenths(line.x1))
    thin: set[int] = set()
    for left, right in pairwise(sorted(sides)):
        if right - left < _THIN_BOX:
            thin.update((left, right))
    return thin


def _tenths(points: float) -> int:
    return round(10 * points)


def _is_scan(page: Page, source: ParsedPage) -> bool:
    """A page with no text, or a picture with only a scanner's stamp on it."""
    if not page.spans:
        return True
    signals = source.complexity
    if not signals:
        return False
    is_picture = signals.full_page_image or signals.image_coverage > _SCAN_COVERAGE
    has_little_text = character_count(page.spans) <= _SCANNER_STAMP
    return is_picture and has_little_text and all(span.size < _SLIDE_FONT for span in page.spans)
