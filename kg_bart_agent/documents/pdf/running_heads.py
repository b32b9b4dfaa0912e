"""Removes page numbers and running heads: the lines that recur in the top or bottom margin."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from kg_bart_agent.documents.pdf.page import Line, Page, lines_of, text_of

_MARGIN = 0.11  # of the page's height
_MARGIN_LINES = 2  # at most, at each edge
_BODY_PITCH = 1.9  # ems: a line nearer than this to the body is part of it
_HEADING_SIZE = 1.1  # times the body's font size
_SHORT_DOCUMENT = 6  # pages
_FRONT_MATTER = 40  # pages by which a printed number may differ from the page's position
_SEARCHED_CHARACTERS = 200  # of a line, for a page number

_NUMBER = re.compile(r"(?<![\d.,$£€])\d{1,4}(?![.,]?\d)")  # no price, and no part of a longer figure
_DIGITS = re.compile(r"\d+")
_PAGE_NUMBER = re.compile(r"[-–—|\[( ]{0,3}(page )?(\d{1,4}|[ivx]{1,5})( ?(of|/) ?\d{1,4})?[-–—|\]) ]{0,3}")
_FACT = re.compile(r"\d|[.!]$")


class _MarginLine(NamedTuple):
    page: Page
    spans: Line
    text: str
    numbered_forms: set[str]  # what it shares with a line that differs only by the page's number
    pattern: str  # what it shares with a line that differs by any numbers


def remove_running_heads(pages: list[Page], body_size: float) -> list[int]:
    """Returns the pages that had any, other than a bare page number.

    A line is a running head if it recurs with nothing changed but the page's number. So "Total: 120" and
    "Total: 340" both stay.
    """
    margin_lines: list[_MarginLine] = []
    for page in pages:
        margin_lines += _margin_lines(page)
    texts = Counter(line.text for line in margin_lines)
    patterns = Counter(line.pattern for line in margin_lines)
    numbered_forms: Counter[str] = Counter()
    for line in margin_lines:
        numbered_forms.update(line.numbered_forms)
    min_repeats = 2 if len(pages) <= _SHORT_DOCUMENT else 3

    seen: set[str] = set()
    found = []
    for line in margin_lines:
        repeats = texts[line.text] >= min_repeats
        counts_pages = any(numbered_forms[form] >= 2 for form in line.numbered_forms)
        if _PAGE_NUMBER.fullmatch(line.text.lower()):
            line.page.remove(line.spans)
        elif repeats or counts_pages:
            if not _is_content(line, body_size, repeats=repeats, is_first=line.text not in seen):
                line.page.remove(line.spans)
                found.append(line.page.number)
            seen.add(line.text)
        elif patterns[line.pattern] >= min_repeats and _may_be_title(line):
            line.spans[0].heading = True  # "Invoice 1002" says what its page is
    return found


def _is_content(line: _MarginLine, body_size: float, *, repeats: bool, is_first: bool) -> bool:
    """Whether a recurring line stays all the same."""
    # A sentence or a figure that is the same on each page, such as a policy's number, is kept once.
    is_new_fact = repeats and is_first and bool(_FACT.search(line.text))
    is_table_header = repeats and len(line.spans) > 2
    is_heading = line.spans[0].size > _HEADING_SIZE * body_size
    return is_new_fact or is_table_header or is_heading


def _may_be_title(line: _MarginLine) -> bool:
    return len(line.spans) == 1 and line.spans[0].top < line.page.height / 2


def _margin_lines(page: Page) -> Iterator[_MarginLine]:
    downwards = lines_of(page.spans)
    upwards = downwards[::-1]
    top = [line for line in downwards[:_MARGIN_LINES] if line[0].middle < _MARGIN * page.height]
    bottom = [line for line in upwards[:_MARGIN_LINES] if line[0].middle > (1 - _MARGIN) * page.height]
    for line in _apart_from_body(top, downwards) + _apart_from_body(bottom, upwards):
        text = text_of(line)
        yield _MarginLine(page, line, text, _numbered_forms(text, page.number), _DIGITS.sub("#", text))


def _apart_from_body(in_margin: list[Line], lines: list[Line]) -> list[Line]:
    """Leave out the body's lines that reach the margin, as a table's rows may. Both lists start at the page's edge."""
    count = len(in_margin)
    while 0 < count < len(lines):
        line, further_in = in_margin[count - 1], lines[count]
        if abs(line[0].middle - further_in[0].middle) >= _BODY_PITCH * line[0].size:
            break
        count -= 1
    return in_margin[:count]


def _numbered_forms(text: str, page_number: int) -> set[str]:
    """The text once for each possible page number in it, with that replaced by its offset from the page's position."""
    forms = set()
    for number in _NUMBER.finditer(text[:_SEARCHED_CHARACTERS]):
        offset = int(number[0]) - page_number
        if abs(offset) <= _FRONT_MATTER:
            forms.add(f"{text[: number.start()]}\0{offset}{text[number.end() :]}")
    return forms
