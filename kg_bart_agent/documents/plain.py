"""Plain text, where only the layout of the lines shows headings, paragraphs and lists."""

import re
from collections.abc import Iterator, Sequence

from kg_bart_agent.documents.blocks import Outline, Section, item, paragraph

_BULLET = re.compile(r"\s*(?:[-*+•◦▪●–\x7f\uf0b7]|\d{1,2}[.)])\s+")
_RULE = re.compile(r"\s*([-=_*~])\1{2,}\s*")
_HEADING = re.compile(r"(\d+(\.\d+)*\.? )?[^\W\d_a-z][^:=]{0,70}[^\s.,;:!?=\"')]")


def unwrap(lines: Sequence[str]) -> Iterator[str]:
    """Join hard-wrapped lines. A line was wrapped if the next word would hardly have fitted on it."""
    width = max(map(len, lines), default=0)
    block: list[str] = []
    for line in filter(str.strip, lines):
        if block:
            full = 30 <= width <= 200 and len(block[-1]) + len(line.split()[0]) >= 0.8 * width
            runs_on = full and block[-1].rstrip()[-1] not in ".:!?" and not _BULLET.match(block[0])
            if (_BULLET.match(line) and not runs_on) or not (full or line.lstrip()[0].islower()):
                yield " ".join(block)
                block = []
        block.append(line)
    if block:
        yield " ".join(block)


def add_lines(outline: Outline, lines: Sequence[str]) -> None:
    for block in unwrap(lines):
        if bullet := _BULLET.match(block):
            number = bullet[0].strip()
            outline.add(item(block[bullet.end() :], number if number[0].isdigit() else ""))
        else:
            outline.add(paragraph(block))


def add_text(outline: Outline, text: str, *, headings: bool) -> None:
    for number, block in enumerate(re.split(r"\n\s*\n", "\n".join(text.strip().splitlines()))):
        lines = block.split("\n")
        first, rest = lines[0].strip(), [line for line in lines[1:] if not _RULE.fullmatch(line)]
        if _RULE.fullmatch(first):
            add_lines(outline, rest)
            continue
        underlined = len(lines) > 1 and _RULE.fullmatch(lines[1])
        apart = not rest or (len(first) < len(rest[0]) / 2 and not rest[0].lstrip()[:1].islower())
        short = len(first.split()) <= 6 and _HEADING.fullmatch(first)
        if headings and (underlined or (apart and short)):
            outline.heading(2 if number else 1, first)
            add_lines(outline, rest)
        else:
            add_lines(outline, [lines[0], *rest])


def read_text(text: str, name: str, notes: list[str]) -> list[Section]:
    outline = Outline(name)
    add_text(outline, text, headings=True)
    return outline.sections()
