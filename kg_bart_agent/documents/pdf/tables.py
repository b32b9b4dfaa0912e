"""Tables that only their alignment shows. liteparse reads many of them column by column, as prose."""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import pairwise
from statistics import mean

from kg_bart_agent.documents.pdf.grids import Box, Grid
from kg_bart_agent.documents.pdf.page import BULLETS, Line, Page, Span, lines_of, text_of
from kg_bart_agent.documents.tables import is_figure

_ROW_GAP = 2.2  # the most white space between two rows, in sizes of the type
_SLACK = 1.5  # points

Column = tuple[float, float]  # its left and right
Cells = dict[int, Span]  # one line's spans, by column


def aligned_grids(page: Page, spans: list[Span], *, certain: bool = False) -> Iterator[Grid]:
    """`certain` says that liteparse took these spans for a table, however much they look like prose."""
    lines = lines_of(spans)
    start = free = 0
    while start < len(lines):
        end, columns = _extent(lines, start)
        if end - start < 2 or _may_be_upper_header(lines, start, end):
            start += 1
            continue
        run = lines[start:end]
        placed = [_place(line, columns) for line in run]
        prose = [_is_prose([cells[at] for cells in placed if at in cells]) for at in range(len(columns))]
        if gutter := _page_gutter(page, columns, prose):
            within = [span for line in run for span in line]
            yield from aligned_grids(page, [span for span in within if span.left < gutter])
            yield from aligned_grids(page, [span for span in within if span.left >= gutter])
        elif all(prose) and not certain:
            _part_columns(placed, page)
        else:
            grid = _rows(placed, len(columns), page)
            upper = start > free and len(lines[start - 1]) > 1 and _are_near(lines[start - 1], lines[start])
            if upper and len(lines[start - 1]) <= len(columns):
                grid.insert(0, _upper_header(lines[start - 1], columns))
            if _is_table(grid, len(columns)):
                yield grid
        start = free = end


def _may_be_upper_header(lines: list[Line], start: int, end: int) -> bool:
    """The next line has more cells, so it shows the columns better."""
    return len(lines[start]) < len(lines[start + 1]) and _extent(lines, start + 1)[0] >= end > start + 2


def _are_near(above: Line, line: Line) -> bool:
    return line[0].top - above[0].bottom < _ROW_GAP * min(line[0].size, above[0].size)


def _extent(lines: list[Line], start: int) -> tuple[int, list[Column]]:
    """Where the lines stop keeping to columns, and those columns."""
    columns = [(span.left, span.right) for span in lines[start]]
    if len(columns) < 2 or all(span.monospaced for span in lines[start]):
        return start, columns
    end = start + 1
    while end < len(lines) and _are_near(lines[end - 1], lines[end]):
        line = lines[end]
        widened = _widened(columns, line)
        if widened and len(line) == 1 and len(widened) > len(columns) and end > start + 1:
            break  # only just under a header with an empty corner may a lone span open a column
        opens_another = end > start + 2 and _is_bold_row(line) and not _is_bold_row(lines[end - 1])
        apart = line[0].top - lines[end - 1][0].bottom > 1.2 * line[0].size
        if not widened or line[0].size > 1.25 * lines[start][0].size or (opens_another and apart):
            break
        columns, end = widened, end + 1
    return end, columns


def stranded_rows(page: Page, open_width: int) -> Iterator[Grid]:
    """The last row of the previous page's table, and a header with all of its rows on the next page."""
    lines = lines_of(page.spans)
    if lines and len(lines[0]) == open_width > 1 and not all(_is_prose([span]) for span in lines[0]):
        yield [[Box([span]) for span in lines.pop(0)]]
    if lines and _is_bold_row(lines[-1]) and not any(map(str.isdigit, text_of(lines[-1]))):
        yield [[Box([span]) for span in lines[-1]]]


def _is_bold_row(line: Line) -> bool:
    return len(line) > 1 and all(span.bold for span in line)


def _widened(columns: list[Column], line: Line) -> list[Column] | None:
    """None if a span joins two columns, or two spans share one."""
    merged: list[Column] = []
    kinds: set[bool] = set()
    extents = [(*column, False) for column in columns] + [(span.left, span.right, True) for span in line]
    for left, right, is_span in sorted(extents):
        if merged and left < merged[-1][1]:
            if is_span in kinds:
                return None
            merged[-1] = (merged[-1][0], max(right, merged[-1][1]))
            kinds.add(is_span)
        else:
            merged.append((left, right))
            kinds = {is_span}
    return _without_strays(merged, columns, line)


def _without_strays(merged: list[Column], columns: list[Column], line: Line) -> list[Column]:
    """Short figures, set to the right under a short header set to the left, are still its column."""
    if len(line) != len(columns) or len(merged) == len(columns):
        return merged
    paired = [(min(left, span.left), max(right, span.right)) for (left, right), span in zip(columns, line, strict=True)]
    return paired if all(one[1] < other[0] for one, other in pairwise(paired)) else merged


def _place(line: Line, columns: list[Column]) -> Cells:
    lefts = [left for left, _ in columns]
    return {max(bisect_right(lefts, span.left + _SLACK) - 1, 0): span for span in line}


def _is_prose(column: list[Span]) -> bool:
    if not column:
        return False
    words = mean(span.text.count(" ") + 1 for span in column)
    run_on = mean(span.text[0].islower() for span in column)
    bulleted = mean(span.text[0] in BULLETS for span in column)
    return words >= 5 or (words >= 3 and run_on >= 0.3) or bulleted >= 0.3


def _part_columns(placed: list[Cells], page: Page) -> None:
    """Where liteparse reads across columns of prose or of bullets, each becomes a block of its own."""
    spliced = [cells for cells in placed if len({span.block for span in cells.values()}) < len(cells)]
    spans = [span for cells in spliced for span in cells.values()]
    bulleted = sum(span.text[0] in BULLETS for span in spans)
    run_on = sum(span.text[0].islower() for span in spans if span.block not in page.table_blocks)
    if len(spliced) >= 2 and 3 * (bulleted + run_on) >= len(spans):
        first = min(span.block for cells in placed for span in cells.values())
        for cells in placed:
            for at, span in cells.items():
                span.block = first + (at + 1) / 1000


def _page_gutter(page: Page, columns: list[Column], prose: list[bool]) -> float | None:
    """Where the page's own two columns part, if one half of it is running text."""
    centre, slack = page.width / 2, page.width / 20
    first, last = columns[0], columns[-1]
    if prose[0] and first[1] - first[0] > 0.3 * page.width and first[1] < centre < columns[1][0] < centre + slack:
        return columns[1][0] if last[1] - columns[1][0] > 0.2 * page.width else None
    if prose[-1] and last[1] - last[0] > 0.3 * page.width and columns[-2][1] < centre < last[0] < centre + slack:
        return last[0] if len(columns) > 2 else None
    return None


def _rows(placed: list[Cells], width: int, page: Page) -> Grid:
    """A line starts a row after a drawn line, after more space than a wrapped cell has, or by what it holds."""
    columns = [[cells[at] for cells in placed if at in cells] for at in range(width)]
    leading = min((b.top - a.bottom for column in columns for a, b in pairwise(column)), default=0)
    gaps = [_gap(above, cells) for above, cells in pairwise(placed)]
    spaced = 3 * sum(gap > leading + _SLACK for gap in gaps[1:]) >= len(columns[0]) - 1 > 0
    figures = [at for at, column in enumerate(columns) if 2 * sum(is_figure(s.text) for s in column) >= len(column) > 0]
    capitals = 2 * sum(span.text[0].islower() for span in columns[0]) <= len(columns[0])
    grid: Grid = []
    for above, cells, gap in zip([{}, *placed], placed, [0, *gaps], strict=False):
        parted = not grid or gap > leading + _SLACK or _has_rule_between(above, cells, page)
        if parted or _opens_row(cells, grid[-1], figures, spaced=spaced, capitals=capitals):
            grid.append([Box([]) for _ in range(width)])
        for at, span in cells.items():
            grid[-1][at].spans.append(span)
    while grid and sum(bool(box.spans) for box in grid[-1]) < 2:
        grid.pop()
    return grid


def _gap(above: Cells, cells: Cells) -> float:
    return min(span.top for span in cells.values()) - max(span.bottom for span in above.values())


def _has_rule_between(above: Cells, cells: Cells, page: Page) -> bool:
    upper, lower = next(iter(above.values())), next(iter(cells.values()))
    first = bisect_right(page.horizontals, upper.middle, key=lambda rule: rule.at)
    last = bisect_right(page.horizontals, lower.middle, key=lambda rule: rule.at)
    # An underline is no wider than its words.
    return any(rule.start < lower.left - 1 and lower.right + 1 < rule.end for rule in page.horizontals[first:last])


def _opens_row(cells: Cells, row: list[Box], figures: list[int], *, spaced: bool, capitals: bool) -> bool:
    if any(at in cells and row[at].spans and is_figure(cells[at].text) for at in figures):
        return True
    if 0 not in cells or (capitals and cells[0].text[0].islower()):
        return False
    if not row[0].spans:
        return not spaced and any(len(box.spans) == 1 for box in row[2:])  # under a header with an empty corner
    is_full = len(cells) == len(row) and not any(span.text[0].islower() for span in cells.values())
    return is_full or not spaced


def _upper_header(line: Line, columns: list[Column]) -> list[Box]:
    """Each span heads the columns that it is nearest to, or those from its left edge on if it is set left."""
    lefts = [left for left, _ in columns]
    set_left = all(any(abs(span.left - left) < _SLACK for left in lefts) for span in line)
    owners: list[Span | None] = []
    for at, (left, right) in enumerate(columns):
        if set_left:
            owner = max((span for span in line if span.left < left + _SLACK), key=lambda s: s.left, default=None)
        else:
            owner = min(line, key=lambda span: abs(span.centre - (left + right) / 2))
        owners.append(None if at == 0 and line[0].left > right else owner)
    row: list[Box] = []
    for before, owner in zip([None, *owners], owners, strict=False):
        if owner and owner is before:
            row[-1].columns += 1
        else:
            row.append(Box([owner] if owner else []))
    return row


def _is_table(grid: Grid, width: int) -> bool:
    """Two loose lines of justified text may line up by chance, so it takes more than that."""
    for at, box in enumerate(grid[0] if grid and len(grid[0]) == width else []):
        heads_nothing = not any(row[at].spans for row in grid[1:])
        if heads_nothing and any(map(str.isdigit, text_of(box.spans))):
            return False  # as a header, its figure would be lost
    full = [row for row in grid if 2 * sum(bool(box.spans) for box in row) > width]
    if len(full) != 2:
        return len(full) > 2
    spans = [span for row in full for box in row for span in box.spans]
    return any(span.bold or is_figure(span.text) for span in spans)
