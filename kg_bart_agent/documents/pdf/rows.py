"""Groups the lines of a table that has no grid into rows. A row has several lines where a cell wraps."""

from bisect import bisect_right
from itertools import pairwise
from typing import NamedTuple

from kg_bart_agent.documents.pdf.columns import SLACK, Cells, Column, by_column
from kg_bart_agent.documents.pdf.grids import Box, Grid, filled
from kg_bart_agent.documents.pdf.page import Line, Page, Span
from kg_bart_agent.documents.tables import is_figure

_RULE_OVERHANG = 1  # points by which a table's rule passes the text; an underline is no wider than its words


class _Style(NamedTuple):
    """What the table as a whole says about where its rows start."""

    wrap_gap: float  # the most white space between two lines of one cell
    spaced: bool  # rows are further apart than that
    capitalised: bool  # most lines of the first column do not start in lower case
    figure_columns: list[int]


def group_rows(placed: list[Cells], width: int, page: Page) -> Grid:
    """A line starts a row after a rule, after more space than a wrapped cell has, or by what it holds."""
    gaps = [_gap(above, cells) for above, cells in pairwise(placed)]
    style = _style(by_column(placed, width), gaps)
    grid: Grid = []
    for number, cells in enumerate(placed):
        if (
            number == 0
            or gaps[number - 1] > style.wrap_gap
            or _has_rule_between(placed[number - 1], cells, page)
            or _starts_row(cells, grid[-1], style)
        ):
            grid.append([Box([]) for _ in range(width)])
        for index, span in cells.items():
            grid[-1][index].spans.append(span)
    while grid and len(filled(grid[-1])) < 2:  # text under the table
        grid.pop()
    return grid


def _gap(above: Cells, cells: Cells) -> float:
    top = min(span.top for span in cells.values())
    bottom_above = max(span.bottom for span in above.values())
    return top - bottom_above


def _style(columns: list[list[Span]], gaps: list[float]) -> _Style:
    gaps_in_columns = []
    figure_columns = []
    for index, column in enumerate(columns):
        for above, below in pairwise(column):
            gaps_in_columns.append(below.top - above.bottom)
        figures = sum(is_figure(span.text) for span in column)
        if column and figures >= len(column) / 2:
            figure_columns.append(index)
    wrap_gap = min(gaps_in_columns, default=0) + SLACK

    first_column = columns[0]
    wide_gaps = sum(gap > wrap_gap for gap in gaps[1:])  # the gap under the header says nothing of the rest
    spaced = len(first_column) > 1 and wide_gaps >= (len(first_column) - 1) / 3
    lowercase = sum(span.starts_lowercase for span in first_column)
    capitalised = lowercase <= len(first_column) / 2
    return _Style(wrap_gap, spaced, capitalised, figure_columns)


def _has_rule_between(above: Cells, cells: Cells, page: Page) -> bool:
    upper, lower = next(iter(above.values())), next(iter(cells.values()))
    first = bisect_right(page.horizontals, upper.middle, key=lambda rule: rule.at)
    last = bisect_right(page.horizontals, lower.middle, key=lambda rule: rule.at)
    for rule in page.horizontals[first:last]:
        if rule.start < lower.left - _RULE_OVERHANG and lower.right + _RULE_OVERHANG < rule.end:
            return True
    return False


def _starts_row(cells: Cells, row: list[Box], style: _Style) -> bool:
    """Whether this line's text shows that it does not continue `row`."""
    for index in style.figure_columns:
        if index in cells and row[index].spans and is_figure(cells[index].text):
            return True  # a cell holds only one figure
    if 0 not in cells or (style.capitalised and cells[0].starts_lowercase):
        return False
    if not row[0].spans:  # `row` may be a header whose first cell is empty
        return not style.spaced and any(len(box.spans) == 1 for box in row[2:])
    if not style.spaced:
        return True
    return len(cells) == len(row) and not any(span.starts_lowercase for span in cells.values())


def upper_header(line: Line, columns: list[Column]) -> list[Box]:
    """The upper row of a header of two rows, in which a cell may cover several columns."""
    left_aligned = all(_starts_at_column(span, columns) for span in line)
    row: list[Box] = []
    previous = None
    for index, column in enumerate(columns):
        is_empty_corner = index == 0 and line[0].left > column.right
        header = None if is_empty_corner else _header_over(column, line, left_aligned=left_aligned)
        if header is None:
            row.append(Box([]))
        elif header is previous:
            row[-1].columns += 1
        else:
            row.append(Box([header]))
        previous = header
    return row


def _starts_at_column(span: Span, columns: list[Column]) -> bool:
    return any(abs(span.left - column.left) < SLACK for column in columns)


def _header_over(column: Column, line: Line, *, left_aligned: bool) -> Span | None:
    """The last span that starts at or before the column; or, if the spans are centred, the nearest."""
    if left_aligned:
        started = [span for span in line if span.left < column.left + SLACK]
        return max(started, key=lambda span: span.left, default=None)
    centre = (column.left + column.right) / 2
    return min(line, key=lambda span: abs(span.centre - centre))
