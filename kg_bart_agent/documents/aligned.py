"""Tables in plain text: columns lined up with spaces, or separated by tabs or bars."""

import re
from collections.abc import Sequence
from itertools import zip_longest

from kg_bart_agent.documents.blocks import Block
from kg_bart_agent.documents.tables import table

_MAX_ROW_LENGTH = 400  # characters
_RULE = re.compile(r"[-=_+|:─━═┼┬┴├┤┌┐└┘ \t]{3,}")  # a line drawn between rows
_CELL_GAP = re.compile(r"\S(?:  |\t)|[|│]|\.{4}")
_DOT_LEADER = re.compile(r"\.{4,}")
_COLUMN = re.compile(r"x+(?: x+)*")  # in a mask with an "x" wherever any row has text


def may_be_row(line: str) -> bool:
    return len(line) <= _MAX_ROW_LENGTH and bool(_CELL_GAP.search(line) or _RULE.fullmatch(line))


def aligned_table(lines: Sequence[str]) -> list[Block]:
    """No blocks if these lines are not a table."""
    rows = [line for line in lines if not _RULE.fullmatch(line)]
    if len(rows) < 2:
        return []
    grid = _split_at_bars(rows) or _split_at_tabs(rows) or _split_at_spaces(rows)

    # The first row is a header if the rule under it is not also drawn between later rows.
    under_first = lines.index(rows[0]) + 1
    rule = lines[under_first]
    has_header = bool(_RULE.fullmatch(rule)) and rule not in lines[under_first + 1 : -1]
    return table(grid, header_rows=int(has_header))


def _split_at_bars(rows: list[str]) -> list[list[str]]:
    for bar in "|│":
        if bar in rows[0] and _same_count(rows, bar):
            return [row.split(bar) for row in rows]
    return []


def _split_at_tabs(rows: list[str]) -> list[list[str]]:
    for row in rows:
        if "\t" not in row.strip() and row.count("\t") < 2:  # one tab at an end separates nothing
            return []
    even = _same_count(rows, "\t")  # otherwise several tabs may make one gap
    return [row.split("\t") if even else re.split("\t+", row) for row in rows]


def _same_count(rows: list[str], separator: str) -> bool:
    return len({row.count(separator) for row in rows}) == 1


def _split_at_spaces(rows: list[str]) -> list[list[str]]:
    """Columns are separated by two spaces that run down through every row."""
    rows = [_DOT_LEADER.sub(_as_spaces, row.expandtabs()) for row in rows]
    columns = _column_slices(rows)
    if len(columns) < 2:
        return []
    grid = []
    for row in rows:
        grid.append([row[column].strip() for column in columns])
    # Prose with two spaces after each sentence may line up by chance.
    is_prose = len(columns) == 2 and all(cells[0].endswith((".", "?", "!")) for cells in grid)
    return [] if is_prose else grid


def _as_spaces(found: re.Match[str]) -> str:
    return " " * len(found[0])


def _column_slices(rows: list[str]) -> list[slice]:
    mask = ""
    for characters in zip_longest(*rows, fillvalue=" "):
        mask += "x" if "".join(characters).strip() else " "
    return [slice(*column.span()) for column in _COLUMN.finditer(mask)]
