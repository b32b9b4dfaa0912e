"""Finds the columns that a run of lines keeps to, and tells columns of prose from a table's."""

from bisect import bisect_right
from itertools import pairwise
from typing import NamedTuple

from kg_bart_agent.documents.pdf.page import BULLETS, Line, Span, all_bold

SLACK = 1.5  # points within which two edges line up
_MAX_ROW_GAP = 2.2  # ems of white space between two rows
_NEW_TABLE_GAP = 1.2  # ems of white space above the header of another table
_LARGER_FONT = 1.25  # times the size of the first row: a heading, which ends the table

_PROSE_WORDS = 5  # in the average line of a column
_WRAPPED_PROSE_WORDS = 3  # enough where lines often start in lower case
_OFTEN = 0.3  # of a column's lines


class Column(NamedTuple):
    left: float
    right: float

    @property
    def width(self) -> float:
        return self.right - self.left


Cells = dict[int, Span]  # one line's spans, by the index of their column


def aligned_run(lines: list[Line], start: int) -> tuple[int, list[Column]]:
    """The end of the run of lines from `start` that keep to the same columns, and those columns."""
    first = lines[start]
    columns = [Column(span.left, span.right) for span in first]
    if len(columns) < 2 or all(span.monospaced for span in first):
        return start, columns
    end = start + 1
    while end < len(lines) and are_near(lines[end - 1], lines[end]):
        above, line = lines[end - 1], lines[end]
        rows_so_far = end - start
        widened = _widened(columns, line)
        if not widened or line[0].size > _LARGER_FONT * first[0].size:
            break
        # A lone span may add a column only in the second line, under a header whose first cell is empty.
        if rows_so_far > 1 and len(line) == 1 and len(widened) > len(columns):
            break
        if rows_so_far > 2 and _starts_another_table(above, line):
            break
        columns = widened
        end += 1
    return end, columns


def are_near(above: Line, line: Line) -> bool:
    """Whether they are near enough to be rows of one table."""
    return line[0].top - above[0].bottom < _MAX_ROW_GAP * min(line[0].size, above[0].size)


def is_bold_row(line: Line) -> bool:
    return len(line) > 1 and all_bold(line)


def _starts_another_table(above: Line, line: Line) -> bool:
    stands_apart = line[0].top - above[0].bottom > _NEW_TABLE_GAP * line[0].size
    return stands_apart and is_bold_row(line) and not is_bold_row(above)


def _widened(columns: list[Column], line: Line) -> list[Column] | None:
    """The columns, grown to hold this line too. None if a span joins two columns, or two spans share one."""
    extents = [(left, right, "column") for left, right in columns]
    extents += [(span.left, span.right, "span") for span in line]
    merged: list[Column] = []
    kinds_in_last: set[str] = set()
    for left, right, kind in sorted(extents):
        if not merged or left >= merged[-1].right:
            merged.append(Column(left, right))
            kinds_in_last = {kind}
        elif kind in kinds_in_last:
            return None
        else:
            merged[-1] = Column(merged[-1].left, max(right, merged[-1].right))
            kinds_in_last.add(kind)
    if len(line) == len(columns) and len(merged) > len(columns):
        return _paired_in_order(columns, line) or merged
    return merged


def _paired_in_order(columns: list[Column], line: Line) -> list[Column] | None:
    """Give the nth span to the nth column. None if the columns would then overlap.

    A short right-aligned figure belongs to a short left-aligned header, though it is not under it.
    """
    paired = []
    for column, span in zip(columns, line, strict=True):
        paired.append(Column(min(column.left, span.left), max(column.right, span.right)))
    are_apart = all(one.right < other.left for one, other in pairwise(paired))
    return paired if are_apart else None


def place(line: Line, columns: list[Column]) -> Cells:
    cells = {}
    for span in line:
        index = bisect_right(columns, span.left + SLACK, key=lambda column: column.left) - 1
        cells[max(index, 0)] = span
    return cells


def by_column(placed: list[Cells], width: int) -> list[list[Span]]:
    """Each column's spans, from top to bottom."""
    columns: list[list[Span]] = [[] for _ in range(width)]
    for cells in placed:
        for index, span in cells.items():
            columns[index].append(span)
    return columns


def is_prose(column: list[Span]) -> bool:
    """Whether these lines read as running text or as a bulleted list."""
    if not column:
        return False
    words = lowercase = bulleted = 0
    for span in column:
        words += span.text.count(" ") + 1
        lowercase += span.starts_lowercase
        bulleted += span.text[0] in BULLETS
    words_per_line = words / len(column)
    is_wrapped = words_per_line >= _WRAPPED_PROSE_WORDS and lowercase / len(column) >= _OFTEN
    return words_per_line >= _PROSE_WORDS or is_wrapped or bulleted / len(column) >= _OFTEN
