"""Tick boxes, put into words."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby

from kg_bart_agent.documents.blocks import Block, Kind, item, label, paragraph
from kg_bart_agent.documents.office.marks import UNTICKED

_BOX = re.compile("([☐☑☒])")

Choice = tuple[bool, str]  # whether it is ticked, and its words


def in_words(text: str) -> str:
    """For a table's cell. A box with no words is left for the table to read."""
    question, choices = _choices(text)
    if not choices:
        return text
    return f"{question} {', '.join(map(_stated, choices))}".strip()


def sort_choices(blocks: Iterable[Block]) -> Iterator[Block]:
    """In each group of boxes the ticked ones follow the question, and the rest come after under a label."""
    for boxed, group in groupby(blocks, key=_is_boxed):
        if not boxed:
            yield from group
            continue
        choices: list[Choice] = []
        for block in group:
            question, own = _choices(block.text)
            if question or not own:
                yield from _sorted(choices)
                yield paragraph(question if own else block.text)
                choices = []
            choices += own
        yield from _sorted(choices)


def _is_boxed(block: Block) -> bool:
    return block.kind in (Kind.PARAGRAPH, Kind.ITEM) and not block.children and bool(_BOX.search(block.text))


def _choices(text: str) -> tuple[str, list[Choice]]:
    """Reads both "Smoker? ☐ Yes ☒ No" and "Smoker? Yes ☐ No ☒"."""
    parts = _BOX.split(text)
    words, boxes = parts[::2], parts[1::2]
    if not boxes:
        return text, []
    if words[-1].strip(" ."):
        question, *names = words
    else:
        end = max(words[0].rstrip(":? ").rfind(mark) for mark in ":?") + 1
        question, names = words[0][:end], [words[0][end:], *words[1:-1]]
    names = [name.strip(" ,;:/") for name in names]
    if not all(names):
        return text, []
    return question.strip(), [(box != UNTICKED, name) for box, name in zip(boxes, names, strict=True)]


def _stated(choice: Choice) -> str:
    ticked, words = choice
    return f"{words.removesuffix('.')} ({'ticked' if ticked else 'not ticked'})"


def _sorted(choices: list[Choice]) -> list[Block]:
    chosen = [item(_stated(choice)) for choice in choices if choice[0]]
    if len(chosen) in (0, len(choices)):
        return [item(_stated(choice)) for choice in choices]
    return [*chosen, label("Left unticked", [item(words) for ticked, words in choices if not ticked])]
