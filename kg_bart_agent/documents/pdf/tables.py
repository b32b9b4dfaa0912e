"""Tables that only their alignment shows. liteparse reads many of them column by column, as prose."""

from collections.abc import Iterator
from itertools import chain

from kg_bart_agent.documents.pdf.columns import Cells, Column, aligned_run, are_near, by_column, is_prose, place
from kg_bart_agent.documents.pdf.grids import Grid, filled, spans_in
from kg_bart_agent.documents.pdf.page import BULLETS, Line, Page, Span, has_digit, lines_of, text_of
from kg_bart_agent.documents.pdf.rows import group_rows, upper_header
from kg_bart_agent.documents.tables import is_figure

# Of the page's width.
_PROSE_COLUMN_WIDTH = 0.3  # running text on a page of two columns is wider
_RIGHT_HALF_WIDTH = 0.2  # and so is what stands to the right of it

_SUB_BLOCKS = 1000  # a column's block number is a fraction, so that it sorts before liteparse's next block


def aligned_grids(page: Page, spans: list[Span], *, certain: bool = False) -> Iterator[Grid]:
    """`certain` says that liteparse took these spans for a table, however much they look like prose."""
    lines = lines_of(spans)
    start = previous_end = 0
    while start < len(lines):
        end, columns = aligned_run(lines, start)
        if end - start < 2 or _may_be_upper_header(lines, start, end):
            start += 1
            continue
        above = lines[start - 1] if start > previous_end else None
        yield from _grids_in_run(page, lines[start:end], columns, above, certain=certain)
        start = previous_end = end


def _may_be_upper_header(lines: list[Line], start: int, end: int) -> bool:
    """The next line has more cells and its run goes as far, so it shows the columns better."""
    if len(lines[start]) >= len(lines[start + 1]) or end - start <= 2:
        return False
    next_end, _ = aligned_run(lines, start + 1)
    return next_end >= end


def _grids_in_run(
    page: Page, run: list[Line], columns: list[Column], above: Line | None, *, certain: bool
) -> Iterator[Grid]:
    """`above` is the line before the run, unless an earlier run has it."""
    placed = [place(line, columns) for line in run]
    prose = list(map(is_prose, by_column(placed, len(columns))))
    if gutter := _page_gutter(page, columns, prose):
        spans = list(chain.from_iterable(run))
        yield from aligned_grids(page, [span for span in spans if span.left < gutter])
        yield from aligned_grids(page, [span for span in spans if span.left >= gutter])
    elif all(prose) and not certain:
        if _is_read_across(placed, page):
            _give_each_column_a_block(placed)
    else:
        grid = group_rows(placed, len(columns), page)
        if above and 1 < len(above) <= len(columns) and are_near(above, run[0]):
            grid.insert(0, upper_header(above, columns))
        if _is_table(grid, len(columns)):
            yield grid


def _page_gutter(page: Page, columns: list[Column], prose: list[bool]) -> float | None:
    """Where the right half of a page of two columns starts, if one half is running text."""
    first, last = columns[0], columns[-1]
    min_width = _PROSE_COLUMN_WIDTH * page.width
    if prose[0] and first.width > min_width and _meet_at_centre(first, columns[1], page):
        gutter = columns[1].left
        return gutter if last.right - gutter > _RIGHT_HALF_WIDTH * page.width else None
    if prose[-1] and last.width > min_width and _meet_at_centre(columns[-2], last, page):
        return last.left if len(columns) > 2 else None
    return None


def _meet_at_centre(before: Column, after: Column, page: Page) -> bool:
    centre, slack = page.width / 2, page.width / 20
    return before.right < centre < after.left < centre + slack


def _is_read_across(placed: list[Cells], page: Page) -> bool:
    """Whether liteparse has put columns of prose or of bullets into one block, line by line."""
    spliced_lines = spliced_spans = signs_of_prose = 0
    for cells in placed:
        blocks = {span.block for span in cells.values()}
        if len(blocks) == len(cells):
            continue
        spliced_lines += 1
        spliced_spans += len(cells)
        for span in cells.values():
            continues_sentence = span.starts_lowercase and span.block not in page.table_blocks
            if continues_sentence or span.text[0] in BULLETS:
                signs_of_prose += 1
    return spliced_lines >= 2 and signs_of_prose >= spliced_spans / 3


def _give_each_column_a_block(placed: list[Cells]) -> None:
    blocks: list[float] = []
    for cells in placed:
        blocks += [span.block for span in cells.values()]
    first_block = min(blocks)
    for cells in placed:
        for index, span in cells.items():
            span.block = first_block + (index + 1) / _SUB_BLOCKS


def _is_table(grid: Grid, width: int) -> bool:
    """Two lines of justified text may line up by chance, so two rows also need bold text or a figure."""
    if _would_lose_figure(grid, width):
        return False
    full_rows = [row for row in grid if len(filled(row)) > width / 2]
    if len(full_rows) != 2:
        return len(full_rows) > 2
    return any(span.bold or is_figure(span.text) for span in spans_in([full_rows]))


def _would_lose_figure(grid: Grid, width: int) -> bool:
    """A header is written out only with the cells under it, so a figure over an empty column would be lost."""
    if not grid or len(grid[0]) != width:
        return False
    for index, box in enumerate(grid[0]):
        is_empty_below = not any(row[index].spans for row in grid[1:])
        if is_empty_below and has_digit(text_of(box.spans)):
            return True
    return False
