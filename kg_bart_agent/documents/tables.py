"""A grid of cells as rows that stand alone: `Header: cell; Header: cell`. Every reader's tables come here.

A caption, a title row or a band row becomes a label over the rows that it covers.
"""

from collections.abc import Iterable, Sequence

from kg_bart_agent.documents.blocks import Block, Kind, clean, label, paragraph
from kg_bart_agent.documents.table_layout import SPANS_WITHIN, Cell, Row, is_figure, lay_out, texts_of, tidy

LONGEST_HEADER = 200  # characters in a cell; every row repeats it
_MOST_HEADER_ROWS = 4
_TICKS = {"yes", "x", "X", "•", "●"}


def table(rows: Iterable[Sequence[Cell | str]], caption: str = "", header_rows: int = 0) -> list[Block]:
    """`header_rows` counts the rows at the top that the format marks as headers. With none, the cells decide."""
    grid = lay_out(rows, header_rows)
    width = max(map(len, grid), default=0)
    titles = [clean(caption)]
    most_titles = min(len(grid) - 1, _MOST_HEADER_ROWS)
    top = 0
    while top < most_titles and _is_title(grid[top], grid[top + 1], width):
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
    parts = []
    for header, cell in fields:
        if cell:
            parts.append(f"{header}: {cell}" if header else cell)
    return Block(Kind.ROW, "; ".join(parts))


def column_names(header: Sequence[Sequence[str]]) -> list[str]:
    """One name for each column, from the rows of a header."""
    rows = [tidy(texts, marked=True) for texts in header]
    return _names(rows, max(map(len, rows), default=0))


def _filled(cells: Row) -> Row:
    """Each cell with text, once."""
    return [cell for cell in dict.fromkeys(cells) if cell.text]


def _is_marked(cells: Row) -> bool:
    return all(cell.header for cell in cells if cell.text)


def _has_figure(cells: Row) -> bool:
    return any(is_figure(cell.text) for cell in cells)


def _is_too_long_for_header(cells: Row) -> bool:
    return any(len(cell.text) > LONGEST_HEADER for cell in cells)


def _are_field_names(cells: Row) -> bool:
    return all(cell.header or cell.text.endswith(":") for cell in cells)


def _is_title(cells: Row, below: Row, width: int) -> bool:
    """A lone cell at the top left, unless it may be the header of the first of two columns."""
    if width == 1 or len(_filled(cells)) > 1 or not cells[0].text:
        return False
    return len(cells) == width or width > 2 or _is_marked(below) or not cells[0].header


def _header_depth(grid: list[Row], width: int) -> int:
    """How many rows at the top are headers."""
    if len(grid) < 2 or not _may_be_header(grid[0], grid[1], width):
        return 0
    deepest = min(len(grid) - 1, _MOST_HEADER_ROWS)
    depth = 1
    while depth < deepest and _continues_header(grid[depth - 1], grid[depth], grid[depth + 1]):
        depth += 1
    return depth


def _may_be_header(cells: Row, below: Row, width: int) -> bool:
    """Two columns with no marked header are names and values."""
    if _is_too_long_for_header(cells):
        return False
    if _is_marked(cells) or not cells[0].text:
        return True
    in_pairs = width % 2 == 0 and _are_field_names(cells[::2] + below[::2])
    return width > 2 and not in_pairs and not _has_figure(cells)


def _continues_header(above: Row, cells: Row, below: Row) -> bool:
    """Whether `cells` is one more header row, under the header row `above`."""
    if len(_filled(cells)) < 2 or _is_too_long_for_header(cells):
        return False
    corner_spans_both = cells[0] is above[0]
    is_last_marked = _is_marked(cells) and not _is_marked(below)
    if corner_spans_both or is_last_marked:
        return True
    if _has_figure(cells) or not _groups_columns(above, cells):
        return False
    one_name_in_corner = not cells[0].text or not above[0].text or cells[0].text == above[0].text
    return one_name_in_corner or _has_figure(below)


def _groups_columns(above: Row, cells: Row) -> bool:
    """Whether the upper row has merged cells or gaps, as the names of groups of columns do."""
    has_merged_cells = len(set(texts_of(above))) < len(above)
    has_gaps = len(_filled(above)) < len(cells) - 1 or len(above) < len(cells)
    return has_merged_cells or has_gaps


def _names(header: list[Row], width: int) -> list[str]:
    """In all but the last row of a header, an empty cell belongs to the one on its left."""
    parts: list[list[str]] = [[] for _ in range(width)]
    for cells in header:
        last_row = header[-1]
        left = ""
        for column in range(width):
            name = cells[column].text.rstrip(": ") if column < len(cells) else ""
            named_in_last_row = column < len(last_row) and last_row[column].text
            if not name and named_in_last_row and cells is not last_row:
                name = left
            if name and name not in parts[column]:
                parts[column].append(name)
            left = name if named_in_last_row else ""
    return [", ".join(part) for part in parts]


def _body(grid: list[Row], header: list[Row], width: int) -> list[Block]:
    names = _names(header, width)
    grid = _without_repeated_header(grid, header)
    tick_columns = _tick_columns(grid) if header else []
    header_hint = _header_hint(grid) if width == 2 and not header else ""
    blocks: list[Block] = []
    siblings = blocks  # where the next row goes: at the top, or under the last band
    for number, cells in enumerate(grid):
        if number + 1 < len(grid) and _is_band(cells, grid[number + 1], width, bool(tick_columns)):
            band = label(_filled(cells)[0].text, [])
            blocks.append(band)
            siblings = band.children
        elif header:
            siblings.append(row(_fields(cells, names, tick_columns)))
        elif number > 0 or not header_hint:  # the hint already holds the first row
            siblings.append(Block(Kind.ROW, _headerless_text(cells) + header_hint))
    return blocks


def _without_repeated_header(grid: list[Row], header: list[Row]) -> list[Row]:
    """A long table repeats its header on each new page."""
    header_texts = set(map(texts_of, header))
    body = [cells for cells in grid if texts_of(cells) not in header_texts]
    return body or grid


def _is_band(cells: Row, below: Row, width: int, has_ticks: bool) -> bool:
    """A lone cell that names the group of rows under it."""
    filled = _filled(cells)
    if width == 1 or len(filled) > 1:
        return False
    lone = filled[0]
    if len(lone.text) > LONGEST_HEADER or lone.rows > 1:
        return False
    if len(cells) == width and cells[0].text:  # it spans the table
        return True
    if len(cells) > 1 or len(_filled(below)) < 2:
        return False
    stands_out = lone.header and not below[0].header
    return stands_out or (width > 2 and not has_ticks)


def _tick_columns(grid: list[Row]) -> list[int]:
    """The columns that hold only ticks, where an empty cell means "not ticked"."""
    only_ticks: dict[int, bool] = {}
    for cells in grid:
        for column, cell in enumerate(cells[:SPANS_WITHIN]):
            if column and cell.text and cell.columns == 1:
                only_ticks[column] = only_ticks.get(column, True) and cell.text in _TICKS
    return [column for column, only in only_ticks.items() if only]


def _fields(cells: Row, names: list[str], tick_columns: list[int]) -> list[tuple[str, str]]:
    """A cell that spans columns comes once, under all of their headers."""
    texts = {column: cell.text for column, cell in enumerate(cells) if cell.text}
    for column in tick_columns:
        texts.setdefault(column, "not ticked")
    fields: list[tuple[str, str]] = []
    for column in sorted(texts):
        name = names[column]
        continues_span = 0 < column < len(cells) and cells[column].text and cells[column] is cells[column - 1]
        if continues_span:
            name_so_far, _ = fields.pop()
            name = name_so_far if name == names[column - 1] else " / ".join(filter(None, [name_so_far, name]))
        fields.append((name, texts[column]))
    return fields


def _header_hint(grid: list[Row]) -> str:
    """The first row of two columns, in brackets to follow every other row, if it alone has no digit.

    Such a row may be a header or one more pair of name and value. In brackets it reads rightly as either.
    """
    if len(grid) < 2 or len(_filled(grid[0])) < 2 or grid[0][0].header:
        return ""
    text = _headerless_text(grid[0])
    if len(text) > LONGEST_HEADER or _has_digit(grid[0]) or not all(map(_has_digit, grid[1:])):
        return ""
    return f" ({text})"


def _has_digit(cells: Row) -> bool:
    return any(map(str.isdigit, "".join(texts_of(cells))))


def _headerless_text(cells: Row) -> str:
    """`Name: value` where the cells come in such pairs, and otherwise the cells one after another."""
    filled = _filled(cells)
    names, values = filled[::2], filled[1::2]
    in_pairs = len(filled) == 2 or (len(names) == len(values) and _are_field_names(names))
    if not in_pairs:
        return "; ".join(texts_of(filled))
    fields = []
    for name, value in zip(names, values, strict=True):
        fields.append((name.text.rstrip(": "), value.text))
    return row(fields).text
