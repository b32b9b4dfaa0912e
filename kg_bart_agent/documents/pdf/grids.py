"""Tables that are drawn as grids. A missing line between two places merges their cells."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

from kg_bart_agent.documents.pdf.page import Page, Rule, Span, lines_of

_SLACK = 2.5  # points within which two lines meet, or are one
_MOST_RULES = 1000  # more than this on a page are a drawing, and pairing them would be slow


@dataclass
class Box:
    """A cell, before its lines are joined."""

    spans: list[Span]
    columns: int = 1
    rows: int = 1


Grid = list[list[Box]]  # as in HTML, the places that a merged cell covers are left out of their rows


def spans_in(grid: Grid) -> list[Span]:
    return [span for row in grid for box in row for span in box.spans]


def ruled_grids(page: Page) -> Iterator[Grid]:
    horizontals, verticals = _merged(page.horizontals), _merged(page.verticals)
    if len(horizontals) + len(verticals) > _MOST_RULES:
        return
    for across, down in _connected(horizontals, verticals):
        xs, ys = _edges(down, across), _edges(across, down)
        if len(xs) < 3 or len(ys) < 2:
            continue
        grid = _fill(page.spans, xs, ys, _by_position(across), _by_position(down))
        if _is_table(grid):
            yield grid


def _merged(rules: list[Rule]) -> list[Rule]:
    """A thick line comes as two edges, and a long one often in a piece for each cell."""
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
    """Each set of lines that cross one another."""
    unvisited = [set(horizontals), set(verticals)]
    for seed in horizontals:
        if seed not in unvisited[0]:
            continue
        unvisited[0].remove(seed)
        found: tuple[list[Rule], list[Rule]] = ([], [])
        queue = [(0, seed)]
        while queue:
            direction, rule = queue.pop()
            found[direction].append(rule)
            others = unvisited[1 - direction]
            crossing = [other for other in others if _covers(rule, other.at) and _covers(other, rule.at)]
            others.difference_update(crossing)
            queue += [(1 - direction, other) for other in crossing]
        if found[1]:
            yield found


def _edges(rules: list[Rule], crossing: list[Rule]) -> list[float]:
    """A table with no frame ends where its lines do."""
    edges = sorted({rule.at for rule in rules})
    start, end = min(rule.start for rule in crossing), max(rule.end for rule in crossing)
    before = [start] if start < edges[0] - 2 * _SLACK else []
    after = [end] if end > edges[-1] + 2 * _SLACK else []
    return [*before, *edges, *after]


def _by_position(rules: list[Rule]) -> dict[float, list[Rule]]:
    return {at: list(same) for at, same in groupby(sorted(rules), key=lambda rule: rule.at)}


def _fill(
    spans: list[Span], xs: list[float], ys: list[float], across: dict[float, list[Rule]], down: dict[float, list[Rule]]
) -> Grid:
    placed = defaultdict(list)
    for span in spans:
        placed[bisect_left(ys, span.middle) - 1, bisect_right(xs, span.left + _SLACK) - 1].append(span)
    grid: Grid = []
    above: list[Box] = []
    for row in range(len(ys) - 1):
        grid.append([])
        here: list[Box] = []
        for column in range(len(xs) - 1):
            middle, centre = (ys[row] + ys[row + 1]) / 2, (xs[column] + xs[column + 1]) / 2
            if above and not any(_covers(rule, centre) for rule in across[ys[row]]):
                box = above[column]
                box.rows += not here or here[-1] is not box
            elif here and not any(_covers(rule, middle) for rule in down[xs[column]]):
                box = here[-1]
                box.columns += box.rows == 1
            else:
                box = Box([])
                grid[-1].append(box)
            box.spans += placed.get((row, column), [])
            here.append(box)
        above = here
    return grid


def _is_table(grid: Grid) -> bool:
    """Not a frame around columns of prose, nor lines that leave several rows or columns in one cell."""
    filled = [[box for box in row if box.spans] for row in grid]
    if not any(len(row) > 1 for row in filled):
        return False
    for row in filled:
        lines = [lines_of(box.spans) for box in row]
        if len(row) > 1 and any(map(_is_column_of_figures, lines)) and min(map(len, lines)) > 1:
            return False
        if len(row) == 1 and row[0].columns > 1 and any(len(line) >= row[0].columns for line in lines[0]):
            return False
    return len(grid) > 1 or all(len(box.spans) < 5 for box in filled[0])


def _is_column_of_figures(lines: list[list[Span]]) -> bool:
    texts = [line[0].text for line in lines]
    return len(texts) > 1 and all(" " not in text and any(map(str.isdigit, text)) for text in texts)
