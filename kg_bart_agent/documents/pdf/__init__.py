"""PDF. liteparse gives the words, the drawn lines and the reading order; this package makes blocks of them."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, takewhile

from liteparse import ParseError

from kg_bart_agent.documents.blocks import Outline, Section
from kg_bart_agent.documents.pdf import ocr
from kg_bart_agent.documents.pdf.furniture import remove_contents, remove_running_heads
from kg_bart_agent.documents.pdf.grids import Box, Grid, ruled_grids, spans_in
from kg_bart_agent.documents.pdf.hyphens import Joiner
from kg_bart_agent.documents.pdf.page import Page, Span, joined, lines_of, text_of
from kg_bart_agent.documents.pdf.parser import parse, render
from kg_bart_agent.documents.pdf.prose import Paragraph, Writer
from kg_bart_agent.documents.pdf.tables import aligned_grids, stranded_rows
from kg_bart_agent.documents.tables import Cell, is_figure, table
from kg_bart_agent.errors import KgBartError

_BROKEN = "it is broken, or is not a PDF"
_SLIDE_TITLE = 20  # points, at the least
_NAMED_PAGES = 8  # in one note


@dataclass
class Table:
    rows: list[list[Cell]]
    page: Page


def read_pdf(data: bytes, name: str, notes: list[str]) -> list[Section]:
    start = data.find(b"%PDF-", 0, 1024)
    if start < 0:
        raise KgBartError(_BROKEN)
    data = data[start:]  # liteparse hands whatever starts otherwise to LibreOffice
    left_out: dict[str, list[int]] = defaultdict(list)
    try:
        pages = list(parse(data, left_out))
        _read_scans(data, pages, notes)
    except ParseError as error:
        if "password" in str(error) or "security" in str(error):
            raise KgBartError("it is encrypted; save a copy without the password") from error
        raise KgBartError(_BROKEN) from error
    body_size = _body_size(pages)
    left_out["running heads"] = remove_running_heads(pages, body_size)
    left_out["the table of contents"] = remove_contents(pages)
    for what, numbers in left_out.items():
        if numbers:
            notes.append(f"left out {what} on {_named(numbers)}")
    return _sections(pages, name, body_size)


def _read_scans(data: bytes, pages: list[Page], notes: list[str]) -> None:
    if not pages:
        raise KgBartError(_BROKEN)
    installed = ocr.is_installed()
    recognised = []
    for page in pages:
        if page.scanned and installed and (spans := ocr.recognise(render(data, page, ocr.DPI), page)):
            page.spans, page.table_blocks, page.scanned = spans, set(), False
            recognised.append(page.number)
    unread = [page.number for page in pages if page.scanned]
    advice = "OCR found none either" if installed else ocr.ADVICE
    if len(unread) == len(pages):
        raise KgBartError(f"it has no text of its own, so it is probably scanned; {advice}")
    if unread:
        notes.append(f"no text on {_named(unread)}, which may be scanned; {advice}")
    if recognised:
        notes.append(f"read {_named(recognised)} by OCR, which can misread figures")


def _named(numbers: list[int]) -> str:
    numbers = sorted(set(numbers))
    more = f" and {len(numbers) - _NAMED_PAGES} more" if len(numbers) > _NAMED_PAGES else ""
    return f"page {', '.join(map(str, numbers[:_NAMED_PAGES]))}{more}"


def _body_size(pages: list[Page]) -> float:
    sizes: Counter[float] = Counter()
    for page in pages:
        for span in page.spans:
            sizes[round(span.size, 1)] += len(span.text)
    return max(sizes, key=sizes.__getitem__, default=0)


def _sections(pages: list[Page], name: str, body_size: float) -> list[Section]:
    spans = [span for page in pages for span in sorted(page.spans, key=lambda span: span.block)]
    proportional = sum(len(span.text) for span in spans if not span.monospaced)
    if 5 * proportional < sum(len(span.text) for span in spans):  # typewritten, and not code
        for span in spans:
            span.monospaced = False
    joiner = Joiner([span.text for span in spans])
    parts: list[Paragraph | Table] = []
    for page in pages:
        page.title_size = _slide_title_size(page)
        _add_page(parts, page, joiner, body_size)
    outline = Outline(name)
    writer = Writer(outline, joiner, body_size)
    for part in parts:
        outline.page = f"page {part.page.number}"
        if isinstance(part, Table):
            writer.add_blocks(*table(part.rows))
        else:
            writer.add(part)
    return outline.sections()


def _slide_title_size(page: Page) -> float | None:
    """On a slide all type is large, and only the title is a heading."""
    sizes = [span.size for span in page.spans if span.top < page.height / 3] or [span.size for span in page.spans]
    largest = max(sizes, default=0)
    return largest if page.width > page.height and largest >= _SLIDE_TITLE and len(page.spans) < 40 else None


def _add_page(parts: list[Paragraph | Table], page: Page, joiner: Joiner, body_size: float) -> None:
    """A sentence that runs on stays with its first page, also past that page's footnotes."""
    before = next((part for part in parts[:-10:-1] if not _is_small_print(part, body_size)), None)
    if page.title_size or (before and before.page.number < page.number - 1):
        before = None
    open_width = _width(before.rows[0]) if isinstance(before, Table) else 0
    for found in _in_order(page, _take_grids(page, open_width)):
        if isinstance(found, list):
            rows = [[_cell(box, joiner) for box in row] for row in found]
            if isinstance(before, Table) and before.page is not page:
                rows = _carried_rows(before.rows, rows) + rows
            parts.append(Table(rows, page))
        elif isinstance(before, Paragraph) and before.takes(found, page):
            before.lines.append(found)
            continue
        else:
            parts.append(Paragraph([found], page))
        before = parts[-1]


def _is_small_print(part: Paragraph | Table, body_size: float) -> bool:
    return isinstance(part, Paragraph) and part.first.size < 0.92 * body_size


def _in_order(page: Page, grids: list[Grid]) -> Iterator[Span | Grid]:
    """Whole lines, with each table after the text above it."""
    anchors = {}
    for grid in grids:
        spans = spans_in(grid)
        anchor = min(spans, key=lambda span: span.top)
        left, right = min(span.left for span in spans), max(span.right for span in spans)
        above = [span for span in page.spans if span.middle < anchor.top and span.left < right and span.right > left]
        anchor.block = max((span.block for span in above), default=min(span.block for span in spans))
        anchors[id(anchor)] = grid
        page.spans.append(anchor)
    for _, block in groupby(sorted(page.spans, key=lambda span: span.block), key=lambda span: span.block):
        for line in lines_of(block):
            text = [span for span in line if id(span) not in anchors]
            if any(span.alone for span in text):
                yield from text
            elif text:
                yield joined(text)
            yield from (anchors[id(span)] for span in line if id(span) in anchors)


def _take_grids(page: Page, open_width: int) -> list[Grid]:
    """The surest kind first. Their spans leave the page. A table of `open_width` columns ended the page before."""
    grids = []
    for grid in ruled_grids(page):
        grids.append(grid)
        page.remove(spans_in(grid))
    grids += aligned_grids(page, [span for span in page.spans if not span.alone])
    page.remove(span for grid in grids for span in spans_in(grid))
    for block in sorted(page.table_blocks):
        grids += aligned_grids(page, [span for span in page.spans if span.block == block], certain=True)
    page.remove(span for grid in grids for span in spans_in(grid))
    for grid in stranded_rows(page, open_width):
        grids.append(grid)
        page.remove(spans_in(grid))
    return grids


def _cell(box: Box, joiner: Joiner) -> Cell:
    text = joiner.join(text_of(line) for line in lines_of(box.spans))
    return Cell(text, box.columns, box.rows, header=bool(text) and all(span.bold for span in box.spans))


def _carried_rows(before: list[list[Cell]], rows: list[list[Cell]]) -> list[list[Cell]]:
    """The header and the last band row of the table that ended the page before, if these rows continue it."""
    width = _width(before[0])
    if _width(rows[0]) != width or _is_bold_row(rows[0]):
        return []
    header = list(takewhile(_is_bold_row, before))
    if not header and not _has_figure(before[0]):
        header = before[: 2 if len(before[0]) < width else 1]
    has_own = _has_figure(before[-1]) and not _has_figure(rows[0]) and _filled(rows[0]) == width
    if has_own or not header or (width == 2 and not _is_bold_row(header[0]) and not _has_figure(rows[0])):
        return []
    bands = [row for row in before[len(header) :] if _filled(row) == 1 and (row[0].header or len(row) == 1)]
    return header + (bands[-1:] if _filled(rows[0]) > 1 else [])


def _width(row: list[Cell]) -> int:
    return sum(cell.columns for cell in row)


def _filled(row: list[Cell]) -> int:
    return sum(bool(cell.text) for cell in row)


def _is_bold_row(row: list[Cell]) -> bool:
    return _filled(row) > 1 and all(cell.header for cell in row if cell.text)


def _has_figure(row: list[Cell]) -> bool:
    return any(is_figure(cell.text) for cell in row)
