"""Pages of spans -> tables and paragraphs in reading order -> sections."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter

from kg_bart_agent.documents.blocks import Outline, Section
from kg_bart_agent.documents.pdf.continued import carried_rows, row_width, stranded_rows
from kg_bart_agent.documents.pdf.grids import Box, Grid, ruled_grids, spans_in
from kg_bart_agent.documents.pdf.hyphens import Joiner
from kg_bart_agent.documents.pdf.page import Page, Span, all_bold, character_count, joined, lines_of, text_of
from kg_bart_agent.documents.pdf.paragraphs import Paragraph
from kg_bart_agent.documents.pdf.prose import Writer
from kg_bart_agent.documents.pdf.tables import aligned_grids
from kg_bart_agent.documents.tables import Cell, table

_MIN_SLIDE_TITLE = 20  # points
_SLIDE_SPANS = 40  # a slide has fewer
_SMALL_PRINT = 0.92  # of the body's font size
_LOOK_BACK = 9  # parts searched for the last one that is not a footnote
_BY_BLOCK = attrgetter("block")


@dataclass
class Table:
    rows: list[list[Cell]]
    page: Page


Part = Paragraph | Table


def to_sections(pages: list[Page], name: str, body_size: float) -> list[Section]:
    spans: list[Span] = []
    for page in pages:
        spans += sorted(page.spans, key=_BY_BLOCK)
    if _is_typewritten(spans):
        for span in spans:
            span.monospaced = False
    joiner = Joiner([span.text for span in spans])

    parts: list[Part] = []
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


def _is_typewritten(spans: list[Span]) -> bool:
    """If over four fifths of a document are monospaced, that font does not mark code."""
    proportional = character_count(span for span in spans if not span.monospaced)
    return proportional < character_count(spans) / 5


def _slide_title_size(page: Page) -> float | None:
    """None if the page is not a slide. On a slide all text is large, and only the title is a heading."""
    if page.width <= page.height or len(page.spans) >= _SLIDE_SPANS:
        return None
    top_third = [span for span in page.spans if span.top < page.height / 3]
    largest = max((span.size for span in top_third or page.spans), default=0)
    return largest if largest >= _MIN_SLIDE_TITLE else None


def _add_page(parts: list[Part], page: Page, joiner: Joiner, body_size: float) -> None:
    """Append the page's tables and paragraphs. A paragraph that runs over a page break stays with its first page."""
    before = _part_to_continue(parts, page, body_size)
    open_width = row_width(before.rows[0]) if isinstance(before, Table) else 0
    grids = _take_grids(page, open_width)
    for found in _in_reading_order(page, grids):
        if not isinstance(found, Span):
            rows = _cell_rows(found, joiner)
            if isinstance(before, Table) and before.page is not page:
                rows = carried_rows(before.rows, rows) + rows
            before = Table(rows, page)
            parts.append(before)
        elif isinstance(before, Paragraph) and before.is_continued_by(found, page):
            before.lines.append(found)
        else:
            before = Paragraph([found], page)
            parts.append(before)


def _part_to_continue(parts: list[Part], page: Page, body_size: float) -> Part | None:
    """The last part of the page before, not counting its footnotes. A slide continues nothing."""
    if page.title_size:
        return None
    for part in reversed(parts[-_LOOK_BACK:]):
        is_small_print = isinstance(part, Paragraph) and part.first.size < _SMALL_PRINT * body_size
        if not is_small_print:
            return part if part.page.number >= page.number - 1 else None
    return None


def _take_grids(page: Page, open_width: int) -> list[Grid]:
    """Find the page's tables, the most certain kind first, and remove their spans from it.

    `open_width` is the number of columns of the table that ended the page before, or 0.
    """
    grids: list[Grid] = []
    for grid in ruled_grids(page):
        grids.append(grid)
        page.remove(spans_in([grid]))

    aligned = list(aligned_grids(page, [span for span in page.spans if not span.alone]))
    page.remove(spans_in(aligned))

    in_table_blocks: list[Grid] = []
    for block in sorted(page.table_blocks):
        block_spans = [span for span in page.spans if span.block == block]
        in_table_blocks += aligned_grids(page, block_spans, certain=True)
    page.remove(spans_in(in_table_blocks))

    stranded = list(stranded_rows(page, open_width))
    page.remove(spans_in(stranded))
    return grids + aligned + in_table_blocks + stranded


def _in_reading_order(page: Page, grids: list[Grid]) -> Iterator[Span | Grid]:
    """Each line as one span, and each table after the text above it."""
    grid_by_anchor = {}
    for grid in grids:
        anchor = _add_anchor(page, grid)
        grid_by_anchor[id(anchor)] = grid
    for _, block in groupby(sorted(page.spans, key=_BY_BLOCK), key=_BY_BLOCK):
        for line in lines_of(block):
            text, tables = [], []
            for span in line:
                if id(span) in grid_by_anchor:
                    tables.append(grid_by_anchor[id(span)])
                else:
                    text.append(span)
            if any(span.alone for span in text):
                yield from text
            elif text:
                yield joined(text)
            yield from tables


def _add_anchor(page: Page, grid: Grid) -> Span:
    """Put the table's top span back on the page, in the last block above it, to mark the table's place."""
    spans = spans_in([grid])
    anchor = min(spans, key=lambda span: span.top)
    left = min(span.left for span in spans)
    right = max(span.right for span in spans)
    blocks_above = []
    for span in page.spans:
        if span.middle < anchor.top and span.left < right and span.right > left:
            blocks_above.append(span.block)
    anchor.block = max(blocks_above) if blocks_above else min(span.block for span in spans)
    page.spans.append(anchor)
    return anchor


def _cell_rows(grid: Grid, joiner: Joiner) -> list[list[Cell]]:
    rows = []
    for row in grid:
        rows.append([_cell(box, joiner) for box in row])
    return rows


def _cell(box: Box, joiner: Joiner) -> Cell:
    text = joiner.join(map(text_of, lines_of(box.spans)))
    return Cell(text, box.columns, box.rows, header=bool(text) and all_bold(box.spans))
