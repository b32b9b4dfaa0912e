"""Tables that run over a page break.

A band row is one whose only text, such as "Europe", heads the rows under it.
"""

from collections.abc import Iterator
from itertools import takewhile

from kg_bart_agent.documents.pdf.columns import is_bold_row, is_prose
from kg_bart_agent.documents.pdf.grids import Box, Grid
from kg_bart_agent.documents.pdf.page import Line, Page, has_digit, lines_of, text_of
from kg_bart_agent.documents.tables import Cell, is_figure

Row = list[Cell]


def stranded_rows(page: Page, open_width: int) -> Iterator[Grid]:
    """Single rows that a page break has cut off from their table.

    One may open the page, as the last row of a table of `open_width` columns. One may end it, as a header.
    """
    lines = lines_of(page.spans)
    if lines and _is_last_row(lines[0], open_width):
        yield _one_row_grid(lines.pop(0))
    if lines and is_bold_row(lines[-1]) and not has_digit(text_of(lines[-1])):
        yield _one_row_grid(lines[-1])


def _is_last_row(line: Line, open_width: int) -> bool:
    if open_width < 2 or len(line) != open_width:
        return False
    return not all(is_prose([span]) for span in line)


def _one_row_grid(line: Line) -> Grid:
    row = [Box([span]) for span in line]
    return [row]


def carried_rows(before: list[Row], rows: list[Row]) -> list[Row]:
    """The header and the last band row of the table that ended the page before, if these rows continue it."""
    first = rows[0]
    width = row_width(before[0])
    if row_width(first) != width or _has_own_header(first, before[-1]):
        return []
    header = _header_rows(before)
    if not header:
        return []
    may_be_names_and_values = width == 2 and not _is_bold_header(header[0]) and not _has_figure(first)
    if may_be_names_and_values:
        return []
    if _filled_cells(first) <= 1:  # the page opens with a band row of its own
        return header
    bands = list(filter(_is_band_row, before[len(header) :]))
    return header + bands[-1:]


def _has_own_header(first: Row, last_before: Row) -> bool:
    """The first row is bold, or is full of words where the row before it had figures."""
    if _is_bold_header(first):
        return True
    return _has_figure(last_before) and not _has_figure(first) and _filled_cells(first) == row_width(first)


def _header_rows(rows: list[Row]) -> list[Row]:
    """The bold rows at the top; else the first row, if it has no figure."""
    bold = list(takewhile(_is_bold_header, rows))
    if bold or _has_figure(rows[0]):
        return bold
    has_merged_cells = len(rows[0]) < row_width(rows[0])  # then the second row names their columns
    return rows[:2] if has_merged_cells else rows[:1]


def row_width(row: Row) -> int:
    return sum(cell.columns for cell in row)


def _filled_cells(row: Row) -> int:
    return sum(bool(cell.text) for cell in row)


def _is_bold_header(row: Row) -> bool:
    return _filled_cells(row) > 1 and all(cell.header for cell in row if cell.text)


def _is_band_row(row: Row) -> bool:
    return _filled_cells(row) == 1 and (row[0].header or len(row) == 1)


def _has_figure(row: Row) -> bool:
    return any(is_figure(cell.text) for cell in row)
