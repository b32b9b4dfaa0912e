"""Tables that are drawn as grids. Where the rule between two cells is missing, they are one merged cell."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from kg_bart_agent.documents.pdf.page import Line, Page, Rule, Span, has_digit, lines_of

_SLACK = 2.5  # points within which two rules meet, or are one
_MAX_RULES = 1000  # more than this on a page are a drawing, and pairing them would be slow
_PROSE_SPANS = 5  # in a cell of a grid with one row: that grid is a frame around columns of prose
_HORIZONTAL, _VERTICAL = 0, 1


@dataclass
class Box:
    """A cell, before its lines are joined."""

    spans: list[Span]
    columns: int = 1
    rows: int = 1


Grid = list[list[Box]]  # as in HTML, the places that a merged cell covers are left out of their rows


def spans_in(grids: list[Grid]) -> list[Span]:
    spans: list[Span] = []
    for grid in grids:
        for row in grid:
            for box in row:
                spans += box.spans
    return spans


def filled(row: list[Box]) -> list[Box]:
    return [box for box in row if box.spans]


def ruled_grids(page: Page) -> Iterator[Grid]:
    all_horizontals, all_verticals = _merged(page.horizontals), _merged(page.verticals)
    if len(all_horizontals) + len(all_verticals) > _MAX_RULES:
        return
    for horizontals, verticals in _connected(all_horizontals, all_verticals):
        xs, ys = _edges(verticals, horizontals), _edges(horizontals, verticals)
        columns, rows = len(xs) - 1, len(ys) - 1
        if columns < 2 or rows < 1:
            continue
        grid = _fill(page.spans, xs, ys, horizontals, verticals)
        if _is_table(grid):
            yield grid


def _merged(rules: list[Rule]) -> list[Rule]:
    """Join the pieces of each rule. A thick one comes as two edges, and a long one often in a piece for each cell."""
    snapped: list[Rule] = []
    for rule in rules:
        at = snapped[-1].at if snapped and rule.at - snapped[-1].at < _SLACK else rule.at
        snapped.append(Rule(at, rule.start, rule.end))
    merged: list[Rule] = []
    for rule in sorted(snapped):
        if merged and merged[-1].at == rule.at and rule.start <= merged[-1].end + _SLACK:
            merged[-1] = Rule(rule.at, merged[-1].start, max(rule.end, merged[-1].end))
        else:
            merged.append(rule)
    return merged


def _covers(rule: Rule, position: float) -> bool:
    return rule.start - _SLACK <= position <= rule.end + _SLACK


def _connected(horizontals: list[Rule], verticals: list[Rule]) -> Iterator[tuple[list[Rule], list[Rule]]]:
    """The horizontal and the vertical rules of each connected component, by depth-first search over crossings."""
    unvisited = {_HORIZONTAL: set(horizontals), _VERTICAL: set(verticals)}
    for seed in horizontals:
        if seed not in unvisited[_HORIZONTAL]:
            continue
        unvisited[_HORIZONTAL].remove(seed)
        component: dict[int, list[Rule]] = {_HORIZONTAL: [], _VERTICAL: []}
        stack = [(_HORIZONTAL, seed)]
        while stack:
            direction, rule = stack.pop()
            component[direction].append(rule)
            across = _VERTICAL if direction == _HORIZONTAL else _HORIZONTAL
            for other in list(unvisited[across]):
                if _covers(rule, other.at) and _covers(other, rule.at):
                    unvisited[across].remove(other)
                    stack.append((across, other))
        if component[_VERTICAL]:
            yield component[_HORIZONTAL], component[_VERTICAL]


def _edges(rules: list[Rule], crossing: list[Rule]) -> list[float]:
    """The positions of the cells' edges. A table with no frame ends where its crossing rules do."""
    edges = sorted({rule.at for rule in rules})
    start = min(rule.start for rule in crossing)
    end = max(rule.end for rule in crossing)
    before = [start] if start < edges[0] - 2 * _SLACK else []
    after = [end] if end > edges[-1] + 2 * _SLACK else []
    return [*before, *edges, *after]


def _by_position(rules: list[Rule]) -> dict[float, list[Rule]]:
    rules_at = defaultdict(list)
    for rule in rules:
        rules_at[rule.at].append(rule)
    return rules_at


def _fill(spans: list[Span], xs: list[float], ys: list[float], horizontals: list[Rule], verticals: list[Rule]) -> Grid:
    """Make a box for each cell between the edges `xs` and `ys`, and put the spans into them."""
    spans_at = defaultdict(list)
    for span in spans:
        row = bisect_left(ys, span.middle) - 1
        column = bisect_right(xs, span.left + _SLACK) - 1
        spans_at[row, column].append(span)
    horizontals_at, verticals_at = _by_position(horizontals), _by_position(verticals)

    grid: Grid = []
    boxes_above: list[Box] = []
    for row in range(len(ys) - 1):
        grid.append([])
        boxes: list[Box] = []  # one for each column, so a merged cell is repeated
        for column in range(len(xs) - 1):
            middle, centre = (ys[row] + ys[row + 1]) / 2, (xs[column] + xs[column + 1]) / 2
            if boxes_above and not _any_covers(horizontals_at[ys[row]], centre):
                box = boxes_above[column]
                if not boxes or boxes[-1] is not box:  # a wide cell grows only once in each row
                    box.rows += 1
            elif boxes and not _any_covers(verticals_at[xs[column]], middle):
                box = boxes[-1]
                if box.rows == 1:  # a tall cell has its width from its first row
                    box.columns += 1
            else:
                box = Box([])
                grid[-1].append(box)
            box.spans += spans_at.get((row, column), [])
            boxes.append(box)
        boxes_above = boxes
    return grid


def _any_covers(rules: list[Rule], position: float) -> bool:
    return any(_covers(rule, position) for rule in rules)


def _is_table(grid: Grid) -> bool:
    """False for a frame around columns of prose, and where the rules leave several rows or columns in one cell."""
    rows = list(map(filled, grid))
    if not any(len(row) > 1 for row in rows):
        return False
    for row in rows:
        if _holds_several_rows(row) or _holds_several_columns(row):
            return False
    return len(rows) > 1 or all(len(box.spans) < _PROSE_SPANS for box in rows[0])


def _holds_several_rows(row: list[Box]) -> bool:
    """Each cell has several lines, and in one of them each line is a figure."""
    if len(row) < 2:
        return False
    cells = [lines_of(box.spans) for box in row]
    return min(map(len, cells)) > 1 and any(map(_is_column_of_figures, cells))


def _holds_several_columns(row: list[Box]) -> bool:
    """The row is one merged cell, and a line of it has a span for each column."""
    if len(row) != 1 or row[0].columns == 1:
        return False
    most_spans = max(map(len, lines_of(row[0].spans)))
    return most_spans >= row[0].columns


def _is_column_of_figures(lines: list[Line]) -> bool:
    for line in lines:
        text = line[0].text
        if " " in text or not has_digit(text):
            return False
    return True
