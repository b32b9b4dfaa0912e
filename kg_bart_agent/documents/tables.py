"""A grid of cells as rows that stand alone: `Header: cell; Header: cell`. Every reader's tables come here.

A caption, a title row or a band row becomes a label over the rows that it covers.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from kg_bart_agent.documents.blocks import Block, Kind, clean, label, paragraph

LONGEST_HEADER = 200  # characters in a cell; every row repeats it
_MOST_HEADER_ROWS = 4
_SPANS_WITHIN = 100  # columns; further right a span is ignored, or a few cells could fill the memory
_MARKS = dict.fromkeys("✓✔✅☑☒🗸√", "yes") | dict.fromkeys("✗✘❌✖☐", "no")
_TICKS = {"yes", "x", "X", "•", "●"}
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
_EMPTY = Cell("")


def table(rows: Iterable[Sequence[Cell | str]], caption: str = "", header_rows: int = 0) -> list[Block]:
    """`header_rows` counts the rows at the top that the format marks as headers. With none, the cells decide."""
    grid = _lay_out(rows, header_rows)
    width = max(map(len, grid), default=0)
    titles = [clean(caption)]
    top = 0
    while top < min(len(grid) - 1, _MOST_HEADER_ROWS) and _is_title(grid[top], grid[top + 1], width):
        titles.append(_filled(grid[top])[0].text)
        top += 1
    grid = grid[top:]
    depth = _header_depth(grid, width)
    blocks = _body(grid[depth:], grid[:depth], width)
    title = ": ".join(filter(None, titles))
    if title:
        return [label(title, blocks)] if blocks else [paragraph(title)]
    return blocks


def row(fields: Iterable[tuple[str, str]]) -> Block:
    """From clean headers and cells. An empty cell is left out."""
    parts = [f"{header}: {cell}" if header else cell for header, cell in fields if cell]
    return Block(Kind.ROW, "; ".join(parts))


def column_names(header: Sequence[Sequence[str]]) -> list[str]:
    """One name for each column, from the rows of a header."""
    rows = [[_tidy(text, marked=True) for text in texts] for texts in header]
    return _names(rows, max(map(len, rows), default=0))


def is_figure(text: str) -> bool:
    """A year is not one, as years head columns."""
    return bool(_FIGURE.match(text)) and not _YEAR.fullmatch(text)


def _lay_out(rows: Iterable[Sequence[Cell | str]], header_rows: int) -> list[Row]:
    grid: list[Row] = []
    hanging: dict[int, tuple[Cell, int]] = {}  # a column's cell, and the last row that it covers
    for number, given in enumerate(rows):
        hanging = {column: span for column, span in hanging.items() if span[1] >= number}
        placed = {column: cell for column, (cell, _) in hanging.items()}
        column = 0
        for source in given:
            cell = _tidy(source, marked=number < header_rows)
            while column in placed:
                column += 1
            for covered in range(column, max(column + 1, min(column + cell.columns, _SPANS_WITHIN))):
                placed.setdefault(covered, cell)
                if cell.rows > 1 and covered < _SPANS_WITHIN:
                    hanging[covered] = (cell, number + cell.rows - 1)
        if any(cell.text for cell in placed.values()):
            end = 1 + max(column for column, cell in placed.items() if cell.text)
            grid.append([placed.get(column, _EMPTY) for column in range(end)])
    _merge_repeats(grid)
    margin = min((next(at for at, cell in enumerate(cells) if cell.text) for cells in grid), default=0)
    return [cells[margin:] for cells in grid] if margin else grid


def _merge_repeats(grid: list[Row]) -> None:
    """Some formats write a merged row as one name in every cell. A text that other rows have too is a value."""
    rows_with = Counter(text for cells in grid for text in set(_texts(cells)))
    for at, cells in enumerate(grid):
        name = cells[0].text
        if len(cells) > 2 and set(_texts(cells)) == {name} and rows_with[name] == 1 and not is_figure(name):
            grid[at] = [cells[0]] * len(cells)


def _tidy(source: Cell | str, *, marked: bool) -> Cell:
    text = clean(source if isinstance(source, str) else source.text)
    text = _MARKS.get(text.rstrip("\ufe0e\ufe0f"), text)
    if isinstance(source, str):
        return Cell(text, header=marked)
    return replace(source, text=text, header=marked or source.header)


def _filled(cells: Row) -> Row:
    """Each cell with text, once."""
    return [cell for cell in dict.fromkeys(cells) if cell.text]


def _is_marked(cells: Row) -> bool:
    return all(cell.header for cell in cells if cell.text)


def _is_title(cells: Row, below: Row, width: int) -> bool:
    if width == 1 or len(_filled(cells)) > 1 or not cells[0].text:
        return False
    return len(cells) == width or width > 2 or _is_marked(below) or not cells[0].header


def _header_depth(grid: list[Row], width: int) -> int:
    if len(grid) < 2 or not _may_be_header(grid[0], grid[1], width):
        return 0
    depth = 1
    while depth < min(len(grid) - 1, _MOST_HEADER_ROWS) and _continues_header(grid[depth - 1 : depth + 2]):
        depth += 1
    return depth


def _may_be_header(cells: Row, below: Row, width: int) -> bool:
    """Two columns with no marked header are names and values."""
    if any(len(cell.text) > LONGEST_HEADER for cell in cells):
        return False
    if _is_marked(cells) or not cells[0].text:
        return True
    in_pairs = all(cell.header or cell.text.endswith(":") for cell in cells[::2] + below[::2]) and width % 2 == 0
    return width > 2 and not in_pairs and not any(is_figure(cell.text) for cell in cells)


def _continues_header(three: list[Row]) -> bool:
    above, cells, below = three
    if len(_filled(cells)) < 2 or any(len(cell.text) > LONGEST_HEADER for cell in cells):
        return False
    if cells[0] is above[0] or (_is_marked(cells) and not _is_marked(below)):
        return True
    if any(is_figure(cell.text) for cell in cells):
        return False
    merged = len(set(_texts(above))) < len(above)
    gaps = len(_filled(above)) < len(cells) - 1 or len(above) < len(cells)
    if not cells[0].text or cells[0].text == above[0].text:
        return merged or gaps
    return (merged or gaps) and (not above[0].text or any(is_figure(cell.text) for cell in below))


def _names(header: list[Row], width: int) -> list[str]:
    """In all but the last row of a header, an empty cell belongs to the one on its left."""
    parts: list[list[str]] = [[] for _ in range(width)]
    for cells in header:
        left = ""
        for column in range(width):
            text = cells[column].text.rstrip(": ") if column < len(cells) else ""
            subdivided = cells is not header[-1] and column < len(header[-1]) and header[-1][column].text
            left = text or (left if subdivided else "")
            if left and left not in parts[column]:
                parts[column].append(left)
            if column >= len(header[-1]) or not header[-1][column].text:
                left = ""
    return [", ".join(part) for part in parts]


def _body(grid: list[Row], header: list[Row], width: int) -> list[Block]:
    names = _names(header, width)
    repeats = {_texts(cells) for cells in header}  # on each new page
    grid = [cells for cells in grid if _texts(cells) not in repeats] or grid
    ticked = _tick_columns(grid) if header else []
    aside = _possible_header(grid) if width == 2 and not header else ""
    blocks: list[Block] = []
    current = blocks
    for number, cells in enumerate(grid):
        if number + 1 < len(grid) and _is_band(cells, grid[number + 1], width, bool(ticked)):
            blocks.append(label(_filled(cells)[0].text, []))
            current = blocks[-1].children
        elif header:
            current.append(row(_fields(cells, names, ticked)))
        elif number or not aside:
            current.append(Block(Kind.ROW, _unheaded(cells) + aside))
    return blocks


def _texts(cells: Row) -> tuple[str, ...]:
    return tuple(cell.text for cell in cells)


def _is_band(cells: Row, below: Row, width: int, has_ticks: bool) -> bool:
    """A lone cell that names the group of rows under it."""
    filled = _filled(cells)
    if width == 1 or len(filled) > 1 or len(filled[0].text) > LONGEST_HEADER or filled[0].rows > 1:
        return False
    if len(cells) == width and cells[0].text:
        return True
    stands_out = filled[0].header and not below[0].header
    return len(cells) == 1 and len(_filled(below)) > 1 and (stands_out or (width > 2 and not has_ticks))


def _tick_columns(grid: list[Row]) -> list[int]:
    """The columns in which an empty cell says something."""
    only_ticks: dict[int, bool] = {}
    for cells in grid:
        for column, cell in enumerate(cells[:_SPANS_WITHIN]):
            if column and cell.text and cell.columns == 1:
                only_ticks[column] = only_ticks.get(column, True) and cell.text in _TICKS
    return [column for column, only in only_ticks.items() if only]


def _fields(cells: Row, names: list[str], ticked: list[int]) -> list[tuple[str, str]]:
    """A cell that spans columns comes once, under all of their headers."""
    texts = {column: cell.text for column, cell in enumerate(cells) if cell.text}
    for column in ticked:
        texts.setdefault(column, "not ticked")
    fields: list[tuple[str, str]] = []
    for column in sorted(texts):
        name = names[column]
        if 0 < column < len(cells) and cells[column].text and cells[column] is cells[column - 1]:
            before = fields.pop()[0]
            name = before if name == names[column - 1] else " / ".join(filter(None, [before, name]))
        fields.append((name, texts[column]))
    return fields


def _possible_header(grid: list[Row]) -> str:
    """Over two columns, the only row with no figure may be a header or one more pair. This is true either way."""
    if len(grid) < 2 or len(_filled(grid[0])) < 2 or grid[0][0].header or len(_unheaded(grid[0])) > LONGEST_HEADER:
        return ""
    figures = [any(map(str.isdigit, "".join(_texts(cells)))) for cells in grid]
    return f" ({_unheaded(grid[0])})" if not figures[0] and all(figures[1:]) else ""


def _unheaded(cells: Row) -> str:
    filled = _filled(cells)
    names = filled[::2]
    in_pairs = len(filled) % 2 == 0 and all(cell.header or cell.text.endswith(":") for cell in names)
    if len(filled) == 2 or in_pairs:
        return row((name.text.rstrip(": "), value.text) for name, value in zip(names, filled[1::2], strict=True)).text
    return "; ".join(_texts(filled))
