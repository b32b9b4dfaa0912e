"""anydoc's runs of text as plain lines, with footnotes in place."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import anydoc

from kg_bart_agent.documents.blocks import clean
from kg_bart_agent.documents.office.marks import HIDDEN_NOTE, ITALIC_IS_RAISED, TICKED, UNTICKED, raised

_NOTE = "\ufdd3"  # where a footnote's mark stood
_NOTE_AND_STOP = re.compile(f"([.!?,;:]?){_NOTE}")


@dataclass
class Line:
    parts: list[str] = field(default_factory=list)
    footnotes: list[str] = field(default_factory=list)
    bold: bool = True  # all of its words
    linked: bool | None = None  # it is a link within the document, with at most a page number after it

    @property
    def bare(self) -> str:
        """Without its footnotes."""
        return clean("".join(self.parts).replace(_NOTE, ""))

    @property
    def text(self) -> str:
        """A footnote goes inside its sentence, before the full stop, so that it is quoted with it."""
        if not self.footnotes:
            return self.bare
        footnotes = iter(self.footnotes)
        return clean(_NOTE_AND_STOP.sub(lambda mark: f" (note: {next(footnotes, '')}){mark[1]}", "".join(self.parts)))


class LineReader:
    def __init__(self, document: anydoc.Document, kind: str) -> None:
        self.left_out: dict[str, None] = {}  # notes for the user, in order
        self._footnotes = {footnote.id: footnote.blocks for footnote in document.notes}
        self._italic_is_raised = kind in ITALIC_IS_RAISED

    def lines(self, block: anydoc.Block) -> list[Line]:
        """Those of a paragraph or heading, parted at its line breaks."""
        lines = [Line()]
        was_raised = was_struck = False
        for inline, linked in _unlinked(block.content or []):
            style = inline.style
            if inline.kind == "line_break":
                lines.append(Line())
            elif style and style.strike:
                self.left_out[HIDDEN_NOTE] = None
            elif style:
                was_raised = self._add_run(lines, inline.text or "", style, linked=linked, was_raised=was_raised)
            elif not (was_struck and inline.kind == "note_ref"):
                self._add_object(lines[-1], inline)
            was_struck = style.strike if style else was_struck
        return [line for line in lines if line.footnotes or line.bare]

    def all_lines(self, blocks: Sequence[anydoc.Block]) -> list[Line]:
        """For places that hold one line of text, such as a cell or a footnote."""
        lines = []
        for block in blocks:
            if block.kind in ("paragraph", "heading"):
                lines += self.lines(block)
            elif block.text:
                lines.append(Line([block.text], bold=False))
            else:
                lines += self.all_lines(_inner_blocks(block))
        return lines

    def _add_run(self, lines: list[Line], text: str, style: anydoc.Style, *, linked: bool, was_raised: bool) -> bool:
        """Returns whether a superscript is open after it, so that one of several runs gets a single "^"."""
        if _answers(lines[-1], text, bold=style.bold):
            lines.append(Line())
        line = lines[-1]
        is_raised = style.italic and self._italic_is_raised
        _add_text(line, text, bold=style.bold, linked=linked, rises=is_raised and not was_raised)
        got_caret = line.parts[-1] != text
        return is_raised and (was_raised or got_caret)

    def _add_object(self, line: Line, inline: anydoc.Inline) -> None:
        if inline.kind == "note_ref":
            blocks = self._footnotes.pop(inline.note_id or "", [])  # once only, as a note can cite itself
            if text := " ".join(own.text for own in self.all_lines(blocks)):
                line.parts.append(_NOTE)
                line.footnotes.append(text.removesuffix("."))
        elif inline.kind == "checkbox":
            line.parts.append(TICKED if inline.checked else UNTICKED)
        elif inline.kind == "image":
            self.left_out["pictures and embedded objects are not read"] = None
        elif inline.kind == "math":
            _add_text(line, inline.text or "", bold=False, linked=False, rises=False)


def _answers(line: Line, text: str, *, bold: bool) -> bool:
    """Whether plain text starts here, straight after a bold question."""
    return line.bold and not bold and any(map(str.isalnum, text)) and line.bare.endswith("?")


def _add_text(line: Line, text: str, *, bold: bool, linked: bool, rises: bool) -> None:
    if rises:
        text = "^" + text if text in ("-", "−", "+") else raised(text)  # a sign may be a run of its own
    line.parts.append(text)
    if any(map(str.isalnum, text)):
        line.bold = line.bold and bold
        line.linked = linked if line.linked is None else line.linked and (linked or text.strip(" .").isdecimal())


def _unlinked(inlines: Sequence[anydoc.Inline], linked: bool = False) -> Iterator[tuple[anydoc.Inline, bool]]:
    """Each run, and whether it is in a link to a place in the document."""
    for inline in inlines:
        if target := inline.target:
            yield from _unlinked(inline.content or [], target.kind == "anchor")
        else:
            yield inline, linked


def _inner_blocks(block: anydoc.Block) -> list[anydoc.Block]:
    inner = list(block.blocks or [])
    if listed := block.list:
        for item in listed.items:
            inner += item.blocks
    if table := block.table:
        for slots in table.grid:
            for slot in slots:
                inner += slot.cell.blocks if slot.cell else []
    return inner


def joined(lines: Sequence[Line]) -> str:
    """Lines that do not run on are parted by a comma."""
    parts: list[str] = []
    for line in lines:
        text = line.text
        if parts:
            parts.append(", " if parts[-1][-1:].isalnum() and not text[:1].islower() else " ")
        parts.append(text)
    return "".join(parts)
