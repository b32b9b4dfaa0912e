"""CSV and TSV as records: which separator, which row is the header, and the rows under it."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import NamedTuple

from kg_bart_agent.documents.naming import text_field
from kg_bart_agent.documents.tables import LONGEST_HEADER, column_names, is_figure
from kg_bart_agent.errors import KgBartError

_HEADER_WITHIN = 50  # rows
_HEADER_CANDIDATES = 3  # full rows
_SEPARATOR_WITHIN = 1_000_000  # characters
_LEAST_EVEN_SHARE = 0.3  # of the rows, for a separator that the first line lacks
_NO_SEPARATOR = "\x1f"  # the csv module needs one, and text does not hold this control character
_DECLARED = re.compile(r"sep=([^\r\n\"])[\r\n]")  # Excel's first line
_QUOTED = re.compile(r'"(?:[^"]|"")*+"')

Row = tuple[int, list[str]]  # its number in a spreadsheet, and its cells up to the last that is filled
Record = tuple[str, dict[str, str]]  # its place, and its cells by their names


class Sheet(NamedTuple):
    titles: list[str]  # the rows above the header
    records: Iterator[Record]


def read_sheet(text: str, separators: str, notes: list[str]) -> Sheet:
    """Of `separators` that fit equally well, the first is taken."""
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    declared = _DECLARED.match(text)
    separator = declared[1] if declared else _separator(text[:_SEPARATOR_WITHIN], separators)
    rows = _rows(text, separator)
    if declared:
        next(rows, None)
    top = list(islice(rows, _HEADER_WITHIN))
    grid = [cells for _, cells in top]
    start, end = _header_span(grid)
    if grid and start == end:
        notes.append("no row reads as a header, so its columns are numbered")
    header = grid[start:end]
    titles = [" ".join(cells) for cells in grid[:start]]
    width = _usual_width(grid[end:]) if len(grid) > end + 1 else 0  # the last columns may have no names
    return Sheet(titles, _records(chain(top[end:], rows), header, width, separator))


def unique(names: Iterable[str]) -> list[str]:
    """A name that comes again gets a number."""
    counts: Counter[str] = Counter()
    found = []
    for name in names:
        counts[name] += 1
        found.append(name if counts[name] == 1 else f"{name} ({counts[name]})")
    return found


def _separator(text: str, separators: str) -> str:
    """The one that splits the rows most evenly. A file of one column has none, though it may hold commas."""
    evenness = {separator: _evenness(text, separator) for separator in separators}
    best = max(evenness, key=evenness.__getitem__)
    first_line = io.StringIO(text, newline="").readline()
    if best in first_line:
        return best
    even_share, _ = evenness[best]
    names_text_column = text_field({first_line: ""}) is not None
    return _NO_SEPARATOR if even_share < _LEAST_EVEN_SHARE or names_text_column else best


def _evenness(text: str, separator: str) -> tuple[float, int]:
    """The share of the top rows that have the usual number of cells, and that number."""
    rows = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    grid = [cells for cells in islice(rows, _HEADER_WITHIN) if "".join(cells).strip()]
    widths = _count_widths(grid)
    if not widths:
        return 0.0, 0
    usual, count = widths.most_common(1)[0]
    return count / len(grid), usual


def _count_widths(grid: list[list[str]]) -> Counter[int]:
    """A row of one cell, such as a title, is not counted."""
    return Counter(len(cells) for cells in grid if len(cells) > 1)


def _usual_width(grid: list[list[str]]) -> int:
    widths = _count_widths(grid)
    return widths.most_common(1)[0][0] if widths else 1


def _rows(text: str, separator: str) -> Iterator[Row]:
    lines = io.StringIO(text, newline="")
    rows: Iterable[list[str]]
    if separator == "\t" and not _quotes_line_ends(text):
        rows = map(_split_at_tabs, lines)
    else:
        rows = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    number = 0
    try:
        for number, row in enumerate(rows, 1):
            cells = [cell.strip() for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield number, cells
    except csv.Error as error:
        raise KgBartError(f"row {number + 1} has a stray or unclosed quote ({error})") from error


def _quotes_line_ends(text: str) -> bool:
    """TSV has no quoting, so a cell may start with a quote. But spreadsheets do quote a cell of several lines."""
    if '"' not in text:
        return False
    tab_counts = {line.count("\t") for line in io.StringIO(text, newline="") if line.strip()}
    if len(tab_counts) == 1:  # every line is a whole row
        return False
    try:
        for _ in csv.reader(io.StringIO(text, newline=""), delimiter="\t", strict=True):
            pass
    except csv.Error:
        return False
    return True


def _split_at_tabs(line: str) -> list[str]:
    cells = []
    for cell in line.rstrip("\r\n").split("\t"):
        if _QUOTED.fullmatch(cell):
            cell = cell[1:-1].replace('""', '"')
        cells.append(cell)
    return cells


def _header_span(grid: list[list[str]]) -> tuple[int, int]:
    """The header's rows, as a slice. It is the first row of names that is about as full as the rows under it."""
    usual_width = _usual_width(grid)
    full_rows = [number for number, cells in enumerate(grid) if _is_full(cells, usual_width)]
    if not full_rows:
        return 0, 0
    for number in full_rows[:_HEADER_CANDIDATES]:
        has_rows_under_it = number < len(grid) - 1
        if has_rows_under_it and _are_names(grid[number]):
            return _header_around(grid, number)
    return _sparse_header_above(grid, full_rows[0])


def _header_around(grid: list[list[str]], number: int) -> tuple[int, int]:
    """This header row, and the row above or below if the two make one header."""
    if number > 0 and _is_two_row_header(grid[number - 1], grid[number], grid[number + 1]):
        return number - 1, number + 1
    below = grid[number + 2] if number + 2 < len(grid) else []
    if _is_two_row_header(grid[number], grid[number + 1], below):
        return number, number + 2
    return number, number + 1


def _sparse_header_above(grid: list[list[str]], first_full_row: int) -> tuple[int, int]:
    """The nearest row above with several names, or else an empty slice."""
    for number in reversed(range(first_full_row)):
        if _count_filled(grid[number]) > 1 and _are_names(grid[number]):
            return number, number + 1
    return first_full_row, first_full_row


def _count_filled(cells: list[str]) -> int:
    return len(cells) - cells.count("")


def _is_full(cells: list[str], usual_width: int) -> bool:
    """It has the usual width, or fills more than two thirds of it."""
    return len(cells) >= usual_width or 3 * _count_filled(cells) > 2 * usual_width


def _are_names(cells: list[str]) -> bool:
    labels_a_value = cells[0].endswith(":") and not cells[-1].endswith(":")
    if labels_a_value or max(map(len, cells)) > LONGEST_HEADER:
        return False
    has_empty_corner = not cells[0]
    return has_empty_corner or not any(map(_is_bare_figure, cells))


def _is_bare_figure(cell: str) -> bool:
    return is_figure(cell) and not any(map(str.isalpha, cell))


def _is_two_row_header(upper: list[str], lower: list[str], below: list[str]) -> bool:
    """Names over their units, or groups over names. A merged cell is saved as one cell and some empty ones."""
    if len(upper) < 2 or any(map(is_figure, lower)):
        return False
    figure_columns = {column for column, cell in enumerate(below) if is_figure(cell)}
    lower_columns = {column for column, cell in enumerate(lower) if cell}
    lower_holds_units = not lower[0] and lower_columns <= figure_columns
    if lower_holds_units:
        return True
    upper_has_gaps = _count_filled(upper[1:]) < len(lower) - 1
    if not upper_has_gaps or not all(lower[1:]):
        return False
    one_name_in_corner = bool(upper[0]) != bool(lower[0])
    return one_name_in_corner or (bool(figure_columns) and "" in upper[1:])


def _records(rows: Iterable[Row], header: list[list[str]], width: int, separator: str) -> Iterator[Record]:
    header_names = column_names(header)
    names = unique(name or f"Column {number}" for number, name in enumerate(header_names, 1))
    most_cells = max(len(header_names), width)
    for number, cells in rows:
        if cells in header:  # repeated, as on a new page
            continue
        if header and len(cells) > most_cells:
            raise KgBartError(f"row {number} has more cells than the header; quote any that hold {separator!r}")
        while len(names) < len(cells):
            names.append(f"Column {len(names) + 1}")
        yield f"row {number}", dict(zip(names, cells, strict=False))
