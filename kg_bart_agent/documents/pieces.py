"""A section's blocks as a flat run of pieces, the smallest things that a reply can quote.

A piece is a sentence, a table row or a stretch of code. It points to its lead: the piece without which
it could be misread, such as the line that introduces its list, or the title of its warning.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from kg_bart_agent.documents.blocks import Block, Kind
from kg_bart_agent.documents.sentences import LONGEST_PASSAGE, cut, sentences

NO_LEAD = -1
LISTS = (Kind.ITEM, Kind.STEP, Kind.ROW)
_NAME_WORDS = 3
_CONDITIONS = ("if", "when", "for", "unless", "where")
_LONGEST_CODE = 800  # characters in one piece


class Piece(NamedTuple):
    """Knowledge bases store these fields, in this order."""

    position: int  # in its section
    text: str
    kind: Kind
    block: int  # the position at which its paragraph, list, table or code starts
    lead: int = NO_LEAD
    marker: str = ""  # the indent and bullet or number, if it opens an item or a row


def pieces(blocks: Sequence[Block]) -> list[Piece]:
    found: list[Piece] = []
    _flatten(blocks, found, NO_LEAD, "")
    return found


def _flatten(blocks: Sequence[Block], found: list[Piece], parent: int, indent: str, within: int | None = None) -> None:
    """`within` is the start of the list that these blocks are nested in."""
    lead, start = parent, len(found)
    before: Block | None = None
    for block in blocks:
        if not (block.text or block.children):
            continue
        if before is not None and not (block.kind == before.kind and block.kind in LISTS):
            lead, start = _lead(before, block, found, lead, parent), len(found)
        own = start if within is None else within
        first = len(found)
        _split(block, found, own, lead, indent)
        inner = len(found) - 1 if len(found) > first else lead
        if block.kind in LISTS:
            _flatten(block.children, found, inner, indent + "  ", own)
        else:
            _flatten(block.children, found, inner, indent, within)
        before = block


def _lead(before: Block, block: Block, found: list[Piece], current: int, parent: int) -> int:
    """A paragraph's last sentence leads a list, a table or code. It leads prose only if it ends in a colon.

    It then covers one paragraph, or, if it is a mere name or a condition, all up to the next lead-in.
    """
    if before.kind != Kind.PARAGRAPH or before.children:
        return parent
    if block.kind in (*LISTS, Kind.CODE):
        return len(found) - 1
    is_lead_in = before.text.endswith(":")
    if not is_lead_in and (current == parent or not _has_scope(found[current].text)):
        return parent
    if block.kind == Kind.PARAGRAPH and block.text.endswith(":") and _has_scope(block.text) and not is_lead_in:
        return parent
    return len(found) - 1 if is_lead_in else current


def _has_scope(lead_in: str) -> bool:
    spoken = lead_in.lower().split()
    return len(spoken) <= _NAME_WORDS or spoken[0] in _CONDITIONS


def _split(block: Block, found: list[Piece], start: int, lead: int, indent: str) -> None:
    first = len(found)
    for text in _texts(block):
        opens = len(found) == first
        marker = f"{indent}{block.number or '-'} " if opens and block.kind in LISTS else ""
        own_lead = lead if opens or block.kind in (Kind.PARAGRAPH, Kind.CODE) else first
        found.append(Piece(len(found), text, block.kind, start, own_lead, marker))


def _texts(block: Block) -> Iterable[str]:
    if block.kind == Kind.CODE:
        return _stretches(block.text)
    if block.kind == Kind.ROW:
        return cut(block.text, 2 * LONGEST_PASSAGE, r"(?<=;) ")
    return sentences(block.text)


def _stretches(code: str) -> Iterator[str]:
    """Whole lines with their line ends, so that the stretches join up to the code again."""
    stretch = ""
    for line in re.findall(rf"[^\n]{{1,{_LONGEST_CODE}}}\n?|\n", code):
        if stretch.strip() and len(stretch) + len(line) > _LONGEST_CODE:
            yield stretch
            stretch = ""
        stretch += line
    if stretch:
        yield stretch


def render(some: Sequence[Piece]) -> str:
    """Pieces of one section, in order, as text in Markdown's layout."""
    parts: list[str] = []
    for run in _runs(some):
        first = run[0]
        if first.kind == Kind.CODE:
            code = "".join(piece.text for piece in run).strip("\n")
            fence = "`" * max(3, 1 + max(map(len, re.findall("`+", code)), default=0))
            parts.append(f"{fence}\n{code}\n{fence}")
        else:
            text = " ".join(piece.text for piece in run)
            colon = ":" if first.kind == Kind.LABEL and text[-1] not in ".:!?" else ""
            parts.append(f"{first.marker}{text}{colon}")
    return "\n".join(parts)


def _runs(some: Sequence[Piece]) -> Iterator[list[Piece]]:
    """The pieces that share a line, or a fence."""
    run: list[Piece] = []
    for piece in some:
        if run:
            last = run[-1]
            parted = piece.kind == Kind.CODE and piece.position != last.position + 1
            if piece.marker or parted or (piece.block, piece.kind) != (last.block, last.kind):
                yield run
                run = []
        run.append(piece)
    if run:
        yield run
