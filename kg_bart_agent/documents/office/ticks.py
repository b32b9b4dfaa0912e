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
        opening = words[0].rstrip(":? ")  # the question, and the name of the first box
        question_end = max(opening.rfind(":"), opening.rfind("?")) + 1
        question = words[0][:question_end]
        names = [words[0][question_end:], *words[1:-1]]
    names = [name.strip(" ,;:/") for name in names]
    if not all(names):
        return text, []
    return question.strip(), [(box != UNTICKED, name) for box, name in zip(boxes, names, strict=True)]


def _stated(choice: Choice) -> str:
    ticked, words = choice
    return f"{words.removesuffix('.')} ({'ticked' if ticked else 'not ticked'})"


def _sorted(choices: list[Choice]) -> list[Block]:
    ticked = [choice for choice in choices if choice[0]]
    unticked_names = [words for is_ticked, words in choices if not is_ticked]
    if not ticked or not unticked_names:
        return _stated_items(choices)
    return [*_stated_items(ticked), label("Left unticked", list(map(item, unticked_names)))]


def _stated_items(choices: list[Choice]) -> list[Block]:
    return [item(_stated(choice)) for choice in choices]
