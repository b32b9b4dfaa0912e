"""What a PDF prints for finding one's way: running heads, page numbers and contents pages."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from kg_bart_agent.documents.pdf.page import Line, Page, lines_of, text_of

_MARGIN = 0.11  # of the page's height
_FRONT_MATTER = 40  # pages by which a printed number may differ from the page's position
_NUMBER = re.compile(r"(?<![\d.,$£€])\d{1,4}(?![.,]?\d)")
_PAGE_NUMBER = re.compile(r"[-–—|\[( ]{0,3}(page )?(\d{1,4}|[ivx]{1,5})( ?(of|/) ?\d{1,4})?[-–—|\]) ]{0,3}")
_FACT = re.compile(r"\d|[.!]$")
_FOLIO = re.compile(r"\d{1,4}|[ivx]{1,5}")
_LEADER = " .·…_"
_CONTENTS = ("contents", "tableofcontents")


def remove_running_heads(pages: list[Page], body_size: float) -> list[int]:
    """The pages that had any, other than a bare number.

    A line is a running head if it recurs with nothing changed but the page's number. So "Total: 120" and
    "Total: 340" both stay.
    """
    margins = [(page, line) for page in pages for line in _margin_lines(page)]
    counts = Counter(key for page, line in margins for key in _keys(line, page))
    shapes = Counter(re.sub(r"\d+", "#", text_of(line)) for _, line in margins)
    often = 2 if len(pages) <= 6 else 3
    seen: set[str] = set()
    found = []
    for page, line in margins:
        text = text_of(line)
        if _PAGE_NUMBER.fullmatch(text.lower()):
            page.remove(line)
        elif any(counts[key] >= (often if key == text else 2) for key in _keys(line, page)):
            # A sentence or a figure that is the same on each page, such as a policy's number, is kept once.
            is_new_fact = counts[text] >= often and text not in seen and bool(_FACT.search(text))
            is_header_row = counts[text] >= often and len(line) > 2
            seen.add(text)
            if not (is_new_fact or is_header_row or line[0].size > 1.1 * body_size):
                page.remove(line)
                found.append(page.number)
        elif len(line) == 1 and line[0].top < page.height / 2 and shapes[re.sub(r"\d+", "#", text)] >= often:
            line[0].heading = True  # "Invoice 1002" says what its page is
    return found


def _margin_lines(page: Page) -> Iterator[Line]:
    """At most two lines at each edge. A table's rows may reach the margin, but they do not stand apart."""
    lines = lines_of(page.spans)
    top = [line for line in lines[:2] if line[0].middle < _MARGIN * page.height]
    bottom = [line for line in lines[:-3:-1] if line[0].middle > (1 - _MARGIN) * page.height]
    for outer, inward in ((top, lines), (bottom, lines[::-1])):
        while outer and len(outer) < len(lines) and _are_close(outer[-1], inward[len(outer)]):
            outer.pop()
        yield from outer


def _are_close(line: Line, other: Line) -> bool:
    return abs(line[0].middle - other[0].middle) < 1.9 * line[0].size


def _keys(line: Line, page: Page) -> set[str]:
    """Its text, and its text with each possible page number replaced by its distance from the page's position."""
    text = text_of(line)
    keys = {text}
    for found in _NUMBER.finditer(text[:200]):
        offset = int(found[0]) - page.number
        if abs(offset) <= _FRONT_MATTER:
            keys.add(f"{text[: found.start()]}\0{offset}{text[found.end() :]}")
    return keys


class _Entry(NamedTuple):
    position: int  # of its line on the page
    title: str
    folio: int
    dotted: bool


def remove_contents(pages: list[Page]) -> list[int]:
    """The pages that had any. A price list has dots and numbers too, but its lines name no headings."""
    lines = [lines_of(page.spans) for page in pages]
    last_page = {_letters(text_of(line)): page.number for page, own in zip(pages, lines, strict=True) for line in own}
    found: list[int] = []
    for page, own in zip(pages, lines, strict=True):
        for run in _rising_runs(own):
            first = run[0].position
            above = [at for at in range(max(first - 2, 0), first) if _letters(text_of(own[at])) in _CONTENTS]
            headings = sum(last_page.get(entry.title, 0) > page.number for entry in run)
            plausible = len(run) >= 3 and (run[-1].dotted or 0 < run[0].folio < run[-1].folio <= len(pages))
            continues = run[-1].dotted and found and page.number - found[-1] <= 1 and first <= 1
            if above or continues or (plausible and 2 * headings >= len(run)):
                page.remove(span for line in own[min([first, *above]) : run[-1].position + 1] for span in line)
                found.append(page.number)
    return found


def _rising_runs(lines: list[Line]) -> Iterator[list[_Entry]]:
    """Lines that end in numbers which never fall. One other line may come between two, as a title may wrap."""
    run: list[_Entry] = []
    for position, line in enumerate(lines):
        entry = _entry(position, line)
        if not entry:
            continue
        if run and (position - run[-1].position > 2 or entry.folio < run[-1].folio):
            yield run
            run = []
        run.append(entry)
    if run:
        yield run


def _entry(position: int, line: Line) -> _Entry | None:
    text = text_of(line)
    rest = text.rstrip("0123456789") if text[-1:].isdigit() else text.rstrip("ivx")
    folio, title = text[len(rest) :], rest.rstrip(_LEADER)
    dotted = len(rest) - len(title) > 3
    if not (_FOLIO.fullmatch(folio) and _letters(title) and (dotted or line[-1].text.strip(_LEADER) == folio)):
        return None
    return _Entry(position, _letters(title), int(folio) if folio.isdigit() else 0, dotted)


def _letters(text: str) -> str:
    return "".join(filter(str.isalpha, text.lower()))
