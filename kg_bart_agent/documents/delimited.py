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
    separator = declared[1] if declared else _separator(text[:1_000_000], separators)
    rows = islice(_rows(text, separator), bool(declared), None)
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
    """In a file of one column, a comma is only a comma."""
    evenness = {separator: _evenness(text, separator) for separator in separators}
    best = max(evenness, key=evenness.__getitem__)
    first = io.StringIO(text, newline="").readline()
    one_column = best not in first and (evenness[best][0] < 0.3 or text_field({first: ""}) is not None)
    return "\x1f" if one_column else best


def _evenness(text: str, separator: str) -> tuple[float, int]:
    """The share of the top rows that have the usual number of cells, and that number."""
    rows = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    grid = [cells for cells in islice(rows, _HEADER_WITHIN) if "".join(cells).strip()]
    widths = Counter(len(cells) for cells in grid if len(cells) > 1)
    if not widths:
        return 0.0, 0
    usual, count = widths.most_common(1)[0]
    return count / len(grid), usual


def _rows(text: str, separator: str) -> Iterator[Row]:
    lines = io.StringIO(text, newline="")
    rows: Iterable[list[str]]
    if separator == "\t" and not _quotes_line_ends(text):
        rows = ([_unquote(cell) for cell in line.rstrip("\r\n").split("\t")] for line in lines)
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
    if '"' not in text or len({line.count("\t") for line in io.StringIO(text, newline="") if line.strip()}) == 1:
        return False
    try:
        for _ in csv.reader(io.StringIO(text, newline=""), delimiter="\t", strict=True):
            pass
    except csv.Error:
        return False
    return True


def _unquote(cell: str) -> str:
    return cell[1:-1].replace('""', '"') if _QUOTED.fullmatch(cell) else cell


def _usual_width(grid: list[list[str]]) -> int:
    widths = Counter(len(cells) for cells in grid if len(cells) > 1)
    return widths.most_common(1)[0][0] if widths else 1


def _header_span(grid: list[list[str]]) -> tuple[int, int]:
    """The header is the first row of names that is about as full as the rows under it."""
    filled = [sum(map(bool, cells)) for cells in grid]
    usual = _usual_width(grid)
    full = [at for at, cells in enumerate(grid) if 3 * filled[at] > 2 * usual or len(cells) >= usual]
    if not full:
        return 0, 0
    at = next((at for at in full[:3] if _are_names(grid[at])), None)
    if at is None or at == len(grid) - 1:  # no header, or nothing under it
        above = [at for at in range(full[0]) if filled[at] > 1 and _are_names(grid[at])]
        return (above[-1], above[-1] + 1) if above else (full[0], full[0])
    if at and _is_two_row_header(grid[at - 1 : at + 2]):
        return at - 1, at + 1
    return at, at + (2 if _is_two_row_header(grid[at : at + 3]) else 1)


def _are_names(cells: list[str]) -> bool:
    labels_a_value = cells[0].endswith(":") and not cells[-1].endswith(":")
    if labels_a_value or any(len(cell) > LONGEST_HEADER for cell in cells):
        return False
    return not cells[0] or not any(is_figure(cell) and not any(map(str.isalpha, cell)) for cell in cells)


def _is_two_row_header(three: list[list[str]]) -> bool:
    """Names over their units, or groups over names. A merged cell is saved as one cell and some empty ones."""
    upper, lower, below = [*three, []][:3]
    if len(upper) < 2 or any(map(is_figure, lower)):
        return False
    figures = {column for column, cell in enumerate(below) if is_figure(cell)}
    if not lower[0] and all(column in figures for column, cell in enumerate(lower) if cell):
        return True
    has_gaps = sum(map(bool, upper[1:])) < len(lower) - 1
    one_corner = bool(upper[0]) != bool(lower[0])
    return has_gaps and all(lower[1:]) and (one_corner or (bool(figures) and "" in upper[1:]))


def _records(rows: Iterable[Row], header: list[list[str]], width: int, separator: str) -> Iterator[Record]:
    named = column_names(header)
    names = unique(name or f"Column {number}" for number, name in enumerate(named, 1))
    for number, cells in rows:
        if cells in header:
            continue
        if header and len(cells) > max(len(named), width):
            raise KgBartError(f"row {number} has more cells than the header; quote any that hold {separator!r}")
        names += [f"Column {column + 1}" for column in range(len(names), len(cells))]
        yield f"row {number}", dict(zip(names, cells, strict=False))
