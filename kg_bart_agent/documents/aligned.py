"""Tables in plain text: columns lined up with spaces, or parted by tabs or bars."""

import re
from collections.abc import Sequence

from kg_bart_agent.documents.blocks import Block
from kg_bart_agent.documents.tables import table

_WIDEST = 400  # characters in a line
_RULE = re.compile(r"[-=_+|:─━═┼┬┴├┤┌┐└┘ \t]{3,}")
_GAP = re.compile(r"\S(?:  |\t)|[|│]|\.{4}")
_LEADER = re.compile(r"\.{4,}")
_COLUMN = re.compile(r"x+(?: x+)*")


def may_be_row(line: str) -> bool:
    return len(line) <= _WIDEST and bool(_GAP.search(line) or _RULE.fullmatch(line))


def aligned_table(lines: Sequence[str]) -> list[Block]:
    """No blocks if these lines are not a table."""
    ruled = [bool(_RULE.fullmatch(line)) for line in lines]
    rows = [line for line, is_rule in zip(lines, ruled, strict=True) if not is_rule]
    if len(rows) < 2:
        return []
    grid = _parted(rows) or _lined_up(rows)
    second = ruled.index(False) + 1
    has_own_rule = ruled[second] and lines[second] not in lines[second + 1 : -1]
    return table(grid, header_rows=int(has_own_rule))


def _parted(rows: list[str]) -> list[list[str]]:
    for bar in "|│":
        if len({row.count(bar) for row in rows}) == 1 and bar in rows[0]:
            return [row.split(bar) for row in rows]
    if all("\t" in row.strip() or row.count("\t") > 1 for row in rows):
        even = len({row.count("\t") for row in rows}) == 1  # otherwise several tabs may make one gap
        return [row.split("\t") if even else re.split("\t+", row) for row in rows]
    return []


def _lined_up(rows: list[str]) -> list[list[str]]:
    """Columns are parted by two spaces that run down through every row."""
    rows = [_LEADER.sub(lambda dots: " " * len(dots[0]), row.expandtabs()) for row in rows]
    width = max(map(len, rows))
    padded = [row.ljust(width) for row in rows]
    inked = "".join("x" if "".join(column).strip() else " " for column in zip(*padded, strict=True))
    spans = [column.span() for column in _COLUMN.finditer(inked)]
    grid = [[row[start:end].strip() for start, end in spans] for row in rows]
    double_spaced_prose = len(spans) == 2 and all(cells[0].endswith((".", "?", "!")) for cells in grid)
    return [] if len(spans) < 2 or double_spaced_prose else grid
