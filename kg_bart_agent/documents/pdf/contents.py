"""Removes the table of contents."""

import re
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from kg_bart_agent.documents.pdf.page import Line, Page, lines_of, text_of

_PAGE_NUMBER = re.compile(r"\d{1,4}|[ivx]{1,5}")
_LEADER = " .·…_"  # what leads from an entry's title to its page number
_MIN_LEADER = 4  # characters
_TITLES = ("contents", "tableofcontents")
_TITLE_WITHIN = 2  # lines above the first entry
_MIN_ENTRIES = 3  # where there is no such title


class _Entry(NamedTuple):
    position: int  # of its line on the page
    title: str  # only its letters
    target: int  # the page number that it gives; 0 for a Roman one
    dotted: bool


def remove_contents(pages: list[Page]) -> list[int]:
    """Returns the pages that had any."""
    lines_by_page = [lines_of(page.spans) for page in pages]
    last_page_with: dict[str, int] = {}
    for page, lines in zip(pages, lines_by_page, strict=True):
        for line in lines:
            last_page_with[_letters(text_of(line))] = page.number

    found: list[int] = []
    for page, lines in zip(pages, lines_by_page, strict=True):
        for run in _rising_runs(lines):
            first, last = run[0], run[-1]
            title = _title_position(lines, first.position)
            follows_contents = bool(found) and page.number - found[-1] <= 1
            continues = follows_contents and last.dotted and first.position <= 1
            if title is not None or continues or _lists_later_headings(run, page, last_page_with, len(pages)):
                start = first.position if title is None else title
                page.remove(chain.from_iterable(lines[start : last.position + 1]))
                found.append(page.number)
    return found


def _title_position(lines: list[Line], first_entry: int) -> int | None:
    """Of a line such as "Contents" just above the entries."""
    for position in range(max(first_entry - _TITLE_WITHIN, 0), first_entry):
        if _letters(text_of(lines[position])) in _TITLES:
            return position
    return None


def _lists_later_headings(run: list[_Entry], page: Page, last_page_with: dict[str, int], page_count: int) -> bool:
    """Whether half of the titles are lines of later pages. A price list has dots and numbers too, but fails this."""
    targets_exist = 0 < run[0].target < run[-1].target <= page_count
    if len(run) < _MIN_ENTRIES or not (run[-1].dotted or targets_exist):
        return False
    found_later = sum(last_page_with.get(entry.title, 0) > page.number for entry in run)
    return found_later >= len(run) / 2


def _rising_runs(lines: list[Line]) -> Iterator[list[_Entry]]:
    """Lines that end in numbers which never fall. One other line may come between two, as a title may wrap."""
    run: list[_Entry] = []
    for position, line in enumerate(lines):
        entry = _entry(position, line)
        if not entry:
            continue
        if run and (position - run[-1].position > 2 or entry.target < run[-1].target):
            yield run
            run = []
        run.append(entry)
    if run:
        yield run


def _entry(position: int, line: Line) -> _Entry | None:
    """None unless the line is a title and a page number, with dots or a wide gap between them."""
    text = text_of(line)
    before_number = text.rstrip("0123456789" if text[-1:].isdigit() else "ivx")
    number = text[len(before_number) :]
    title = before_number.rstrip(_LEADER)
    if not (_PAGE_NUMBER.fullmatch(number) and _letters(title)):
        return None
    dotted = len(before_number) - len(title) >= _MIN_LEADER
    number_stands_apart = line[-1].text.strip(_LEADER) == number
    if not (dotted or number_stands_apart):
        return None
    return _Entry(position, _letters(title), int(number) if number.isdigit() else 0, dotted)


def _letters(text: str) -> str:
    return "".join(filter(str.isalpha, text.lower()))
