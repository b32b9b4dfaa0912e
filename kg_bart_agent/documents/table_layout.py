"""A table's cells placed in a grid, with their row spans and column spans resolved."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from kg_bart_agent.documents.blocks import clean

SPANS_WITHIN = 100  # columns; further right a span is ignored, or a few cells could fill the memory
_MARKS = dict.fromkeys("✓✔✅☑☒🗸√", "yes") | dict.fromkeys("✗✘❌✖☐", "no")
_VARIATION_SELECTORS = "\ufe0e\ufe0f"  # they choose between a mark's text form and its emoji
_FIGURE = re.compile(r"\W{0,3}\d")
_YEAR = re.compile(r"(19|20)\d\d([-/–]\d{2,4})?")


@dataclass(frozen=True, eq=False, slots=True)
class Cell:
    """As in HTML, the places that a span covers are left out of their rows."""

    text: str
    columns: int = 1
    rows: int = 1
    header: bool = False  # marked as a header, or all bold


Row = list[Cell]  # laid out: a merged cell is the same object in each place that it covers
_RowSpans = dict[int, tuple[Cell, int]]  # by column: a cell that spans rows, and the last row that it covers
_EMPTY = Cell("")


def lay_out(rows: Iterable[Sequence[Cell | str]], header_rows: int) -> list[Row]:
    """Empty rows are dropped, and so are the empty cells that end a row and the empty columns on the left."""
    grid: list[Row] = []
    row_spans: _RowSpans = {}
    for number, given in enumerate(rows):
        row_spans = _reaching(row_spans, number)
        placed = _place(tidy(given, marked=number < header_rows), number, row_spans)
        if cells := _in_order(placed):
            grid.append(cells)
    _merge_repeats(grid)
    margin = min(map(_first_filled_column, grid), default=0)
    return [cells[margin:] for cells in grid] if margin else grid


def tidy(given: Sequence[Cell | str], *, marked: bool) -> list[Cell]:
    """New cells with clean text, and "yes" or "no" for a tick or a cross. `marked` makes headers of them all."""
    cells = []
    for source in given:
        text = clean(source if isinstance(source, str) else source.text)
        text = _MARKS.get(text.rstrip(_VARIATION_SELECTORS), text)
        if isinstance(source, str):
            cells.append(Cell(text, header=marked))
        else:
            cells.append(replace(source, text=text, header=marked or source.header))
    return cells


def texts_of(cells: Row) -> tuple[str, ...]:
    return tuple(cell.text for cell in cells)


def is_figure(text: str) -> bool:
    """Whether it starts with a number. A year does not count, because years often head columns."""
    return bool(_FIGURE.match(text)) and not _YEAR.fullmatch(text)


def _reaching(row_spans: _RowSpans, number: int) -> _RowSpans:
    return {column: (cell, last_row) for column, (cell, last_row) in row_spans.items() if last_row >= number}


def _place(cells: list[Cell], number: int, row_spans: _RowSpans) -> dict[int, Cell]:
    """The cells of row `number` by column, around those that span from above. Its own spans join `row_spans`."""
    placed = {column: cell for column, (cell, _) in row_spans.items()}
    column = 0
    for cell in cells:
        while column in placed:
            column += 1
        span_end = min(column + cell.columns, SPANS_WITHIN)
        for covered in range(column, max(column + 1, span_end)):
            placed.setdefault(covered, cell)
            if cell.rows > 1 and covered < SPANS_WITHIN:
                row_spans[covered] = (cell, number + cell.rows - 1)
    return placed


def _in_order(placed: dict[int, Cell]) -> Row:
    """Up to the last cell with text."""
    filled_columns = [column for column, cell in placed.items() if cell.text]
    width = max(filled_columns, default=-1) + 1
    return [placed.get(column, _EMPTY) for column in range(width)]


def _first_filled_column(cells: Row) -> int:
    column = 0
    while not cells[column].text:
        column += 1
    return column


def _merge_repeats(grid: list[Row]) -> None:
    """Some formats write a merged row as one name in every cell. A text that other rows have too is a value."""
    rows_with_text: Counter[str] = Counter()
    repeating_rows = []
    for number, cells in enumerate(grid):
        texts = set(texts_of(cells))
        rows_with_text.update(texts)
        if len(cells) > 2 and len(texts) == 1:
            repeating_rows.append(number)
    for number in repeating_rows:
        first = grid[number][0]
        if rows_with_text[first.text] == 1 and not is_figure(first.text):
            grid[number] = [first] * len(grid[number])
