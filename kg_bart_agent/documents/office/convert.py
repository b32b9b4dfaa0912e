"""anydoc's blocks as ours."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import anydoc

from kg_bart_agent.documents.blocks import Block, Outline, Section, code, item, label, paragraph
from kg_bart_agent.documents.office.lines import Line, LineReader, joined
from kg_bart_agent.documents.office.marks import HIDDEN_SLIDE, SLIDE, TITLE, note
from kg_bart_agent.documents.office.sheets import sheet_tables
from kg_bart_agent.documents.office.ticks import in_words, sort_choices
from kg_bart_agent.documents.tables import Cell, table

_CAPITALS, _BOLD, _QUESTION = 11, 12, 13  # levels of heading, below all that a format declares
_LONGEST_BOLD_HEADING = 15  # words
_NAMED_FIGURE = re.compile(r"[:=] \W?\d")
_AMOUNT = re.compile(r"[$£€¥] ?\d|\d ?[%€]|\d,\d{3}|\d[.,]\d\d ?[A-Z]{3}\b")
_ASKED_AND_ANSWERED = re.compile(r"(Q(?:uestion)? ?\d{0,3}[:.)] [^?]{1,180}\?) (.+)")
_SECOND_SENTENCE = re.compile(r"[a-z]{2}[.!?] [A-Z]")
_ROMAN = {"m": 1000, "cm": 900, "d": 500, "cd": 400, "c": 100, "xc": 90, "l": 50, "xl": 40}
_ROMAN |= {"x": 10, "ix": 9, "v": 5, "iv": 4, "i": 1}


class Heading(NamedTuple):
    level: int
    text: str


Part = Heading | Block


class Converter:
    def __init__(self, document: anydoc.Document, kind: str, name: str) -> None:
        self._document, self._kind, self._name = document, kind, name
        self._reader = LineReader(document, kind)

    def sections(self, notes: list[str]) -> list[Section]:
        slides: list[list[Part]] = [[]]  # a file with no slides is all in the first
        hidden = set()
        for part in self._parts(self._document.blocks):
            if part.text in (SLIDE, HIDDEN_SLIDE):
                if part.text == HIDDEN_SLIDE:
                    hidden.add(len(slides))
                    note(notes, "hidden slides are left out")
                slides.append([])
            else:
                slides[-1].append(part)
        sections = []
        for number, parts in enumerate(slides):
            if number not in hidden:
                sections += self._outline(parts, f"slide {number}" if number else "")
        for text in self._reader.left_out:
            note(notes, text)
        return sections

    def _outline(self, parts: list[Part], page: str) -> list[Section]:
        outline = Outline(self._name)
        outline.page = page
        blocks: list[Block] = []
        for part in parts:
            if isinstance(part, Block):
                blocks.append(part)
                continue
            outline.add(*sort_choices(blocks))
            outline.heading(part.level, part.text)
            blocks = []
        outline.add(*sort_choices(blocks))
        return outline.sections()

    def _parts(self, blocks: Sequence[anydoc.Block]) -> Iterator[Part]:
        for block in blocks:
            kind = block.kind
            if kind == "heading":
                yield from _heading(block.level or 1, self._reader.lines(block))
            elif kind == "paragraph":
                yield from self._paragraph(self._content_lines(block))
            elif listed := block.list:
                yield from self._list(listed)
            elif grid := block.table:
                yield from self._table(grid)
            elif kind == "block_quote" and self._kind in ("pptx", "ppt", "odp"):
                yield from self._speakers_notes(block.blocks or [])
            elif kind == "block_quote":
                yield from self._blocks(block.blocks or [])
            elif text := block.text:
                yield code(text) if kind == "code_block" else paragraph(text)

    def _blocks(self, blocks: Sequence[anydoc.Block]) -> list[Block]:
        """For places where nothing can be a heading."""
        return [part if isinstance(part, Block) else paragraph(part.text) for part in self._parts(blocks)]

    def _speakers_notes(self, blocks: Sequence[anydoc.Block]) -> Iterator[Block]:
        spoken = [block for block in self._blocks(blocks) if block.text != "*"]  # the slide's number, in a .ppt
        if spoken:
            yield label("Speaker's notes", spoken)

    def _content_lines(self, block: anydoc.Block) -> list[Line]:
        lines = self._reader.lines(block)
        if lines and all(line.linked for line in lines):
            self._reader.left_out["the table of contents is left out"] = None
            return []
        return lines

    def _paragraph(self, lines: list[Line]) -> Iterator[Part]:
        for line in _unwrapped(lines):
            level = _level(line)
            if level is None and (asked := _ASKED_AND_ANSWERED.fullmatch(line.text)):
                yield Heading(_QUESTION, asked[1])
                yield paragraph(asked[2])
            elif level is None:
                yield paragraph(line.text)
            else:
                yield from _heading(level, [line])

    def _list(self, listed: anydoc.List) -> Iterator[Part]:
        entries = listed.items
        for position, entry in enumerate(entries, listed.start):
            number = "" if listed.marker == "bullet" else entry.marker_label or _number(listed.marker, position)
            blocks = entry.blocks
            if blocks and blocks[0].kind == "heading":
                yield from self._parts(blocks)
                continue
            has_text = bool(blocks) and blocks[0].kind == "paragraph"
            lines = self._content_lines(blocks[0]) if has_text else []
            children = list(sort_choices(self._blocks(blocks[has_text:])))
            level = _level(lines[0]) if len(entries) == len(lines) == 1 and not children else None
            if not lines:
                yield from children
            elif level and (number or level == _QUESTION):  # a list of one, with prose after it
                yield from _heading(level, lines, number)
            else:
                yield item(joined(lines), number, children)

    def _table(self, source: anydoc.Table) -> Iterator[Part]:
        rows = _rows(source)
        is_sheet = self._kind in ("xlsx", "ods")
        if not is_sheet and (source.kind == "layout" or _is_layout(rows)):
            for cells in rows:
                for cell in cells:
                    yield from self._parts(cell.blocks)
            return
        grid = []
        for cells in rows:
            grid.append([self._cell(cell) for cell in cells])
        yield from sheet_tables(grid) if is_sheet else table(grid)

    def _cell(self, cell: anydoc.Cell) -> Cell:
        lines = self._reader.all_lines(cell.blocks)
        bold = bool(lines) and all(line.bold for line in lines)
        text = " ".join(line.text for line in lines) if bold else joined(lines)
        return Cell(in_words(text.replace(TITLE, "")), cell.col_span, cell.row_span, bold)


def _rows(source: anydoc.Table) -> list[list[anydoc.Cell]]:
    """Without the slots that a merged cell covers."""
    rows = []
    for slots in source.grid:
        rows.append([cell for slot in slots if (cell := slot.cell)])
    return rows


def _is_layout(rows: list[list[anydoc.Cell]]) -> bool:
    """A box, a pair of page columns, or a frame around other tables."""
    if all(len(cells) <= 1 for cells in rows):
        return True
    if len(rows) > 2:
        return False
    for cells in rows:
        for cell in cells:
            blocks = cell.blocks
            if any(block.kind == "table" for block in blocks) or (len(rows) == 1 and len(blocks) > 1):
                return True
    return False


def _unwrapped(lines: list[Line]) -> list[Line]:
    """A line break inside a sentence is not the end of a paragraph."""
    whole: list[Line] = []
    for line in lines:
        if whole and line.bare[:1].islower() and line.bold == whole[-1].bold:
            whole[-1].parts += [" ", *line.parts]
            whole[-1].footnotes += line.footnotes
        else:
            whole.append(line)
    return whole


def _level(line: Line) -> int | None:
    """If a paragraph is a heading in all but its style."""
    text = line.bare
    if TITLE in text:
        return 0
    if text.endswith("?") and (line.bold or not _SECOND_SENTENCE.search(text)):
        return _QUESTION
    is_name = any(map(str.isalpha, text)) and text[-1] not in ".!,;" and not re.search("[☐☑☒]", text)
    if line.bold and is_name and len(text.split()) <= _LONGEST_BOLD_HEADING and not _NAMED_FIGURE.search(text):
        return _CAPITALS if text.isupper() else _BOLD
    return None


def _heading(level: int, lines: list[Line], number: str = "") -> Iterator[Part]:
    """Headings are never quoted, so one that states a figure, or has a footnote, is also a paragraph."""
    text = " ".join([number, *(line.bare for line in lines)]).strip()
    yield Heading(0 if TITLE in text else level, text.replace(TITLE, "").removesuffix(":"))
    states_figure = (_NAMED_FIGURE.search(text) or _AMOUNT.search(text)) and not text.endswith("?")
    if states_figure or any(line.footnotes for line in lines):
        yield paragraph(joined(lines).replace(TITLE, ""))


def _number(marker: str, position: int) -> str:
    text = str(position)
    if marker.endswith("alpha") and 0 < position < 4000:
        repeats, letter = divmod(position - 1, 26)
        text = chr(ord("a") + letter) * (repeats + 1)
    elif marker.endswith("roman") and 0 < position < 4000:
        text = ""
        for letters, value in _ROMAN.items():
            count, position = divmod(position, value)
            text += letters * count
    return f"{text.upper() if marker.startswith('upper') else text}."
