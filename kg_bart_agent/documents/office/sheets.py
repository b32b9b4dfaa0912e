"""Spreadsheets: what anydoc would misread in an Excel file, and where the tables on a sheet start."""

import re
from dataclasses import replace
from statistics import fmean

from kg_bart_agent.documents.blocks import Block
from kg_bart_agent.documents.office.archive import Archive, Element
from kg_bart_agent.documents.office.marks import HIDDEN_NOTE, note, raised
from kg_bart_agent.documents.tables import Cell, is_figure, table

HIDDEN_CELLS_NOTE = "hidden sheets, rows and columns are left out"
_SHEETS = r"xl/worksheets/[^/]*\.xml"
_HIDDEN = re.compile(rb' hidden="(?:1|true)"| state="(?:hidden|veryHidden)"')
_NO_RESULT = re.compile(rb"</f>(?:<v ?/>|<v></v>)?</c>")
_LONGEST_NAME = 60  # characters in the header of a column

Rows = list[list[Cell]]


def mend(archive: Archive, notes: list[str]) -> None:
    struck = _struck_styles(archive)
    for root in archive.trees(r"xl/sharedStrings\.xml"):
        _mend_runs(root, notes)
    for name in archive.names(rf"xl/workbook\.xml|{_SHEETS}"):
        xml = archive.read(name)  # a sheet can be huge, so it is parsed only if it needs a change
        if _HIDDEN.search(xml):
            note(notes, HIDDEN_CELLS_NOTE)
        if _NO_RESULT.search(xml):
            note(notes, "formulas with no saved result are left out; open the file and save it again")
        if struck or b"<rPr>" in xml:
            for root in archive.trees(re.escape(name)):
                _mend_runs(root, notes)
                _drop_cells(root, struck, notes)
    if archive.names(r"xl/(comments|threadedComments).*\.xml"):
        note(notes, "comments are not read")
    if archive.names(r"xl/drawings/[^/]*\.xml"):
        note(notes, "charts, pictures and text boxes are not read")


def _is_struck(font: Element) -> bool:
    return any(strike.get("val") not in ("0", "false") for strike in font.iterfind("{*}strike"))


def _struck_styles(archive: Archive) -> set[str]:
    struck = set()
    for root in archive.trees(r"xl/styles\.xml"):
        fonts = {str(number) for number, font in enumerate(root.iterfind("{*}fonts/{*}font")) if _is_struck(font)}
        for number, style in enumerate(root.iterfind("{*}cellXfs/{*}xf")):
            if style.get("fontId") in fonts:
                struck.add(str(number))
    return struck


def _mend_runs(root: Element, notes: list[str]) -> None:
    for font in root.iter("{*}rPr"):
        text = font.getnext()
        if text is not None and _is_struck(font):
            text.text = ""
            note(notes, HIDDEN_NOTE)
        elif text is not None and font.find("{*}vertAlign[@val='superscript']") is not None:
            text.text = raised(text.text or "")


def _drop_cells(root: Element, styles: set[str], notes: list[str]) -> None:
    for cell in root.iter("{*}c"):
        if len(cell) and cell.get("s") in styles:
            del cell[:]
            note(notes, HIDDEN_NOTE)


def sheet_tables(rows: Rows) -> list[Block]:
    """A sheet may hold several tables, one under another. An empty row alone does not part them."""
    tables: list[Rows] = []
    for group in _groups(rows):
        if not tables or _starts_table(group, tables[-1]):
            tables.append([])
        tables[-1] += group
    blocks = []
    for own in tables:
        _mark_header(own)
        blocks += table(own)
    return blocks


def _groups(rows: Rows) -> list[Rows]:
    """The runs of rows between empty ones."""
    groups: list[Rows] = [[]]
    for cells in rows:
        if _texts(cells):
            groups[-1].append(cells)
        elif groups[-1]:
            groups.append([])
    return [group for group in groups if group]


def _texts(cells: list[Cell]) -> list[str]:
    return [cell.text for cell in cells if cell.text]


def _starts_table(group: Rows, before: Rows) -> bool:
    """Its first full row has no figure, and either the next row has one or the width changes."""
    full = [texts for texts in map(_texts, group) if len(texts) > 1]
    last = _texts(before[-1])
    if len(full) < 2 or len(last) < 2 or any(map(is_figure, full[0])):
        return False
    return any(map(is_figure, full[1])) or len(full[0]) == len(full[1]) != len(last)


def _mark_header(rows: Rows) -> None:
    """The first full row names the columns, unless the sheet is a form of names and values."""
    full = [cells for cells in rows if len(_texts(cells)) > 1]
    if len(full) < 2:
        return
    first = _texts(full[0])
    if is_figure(first[0]) or any(len(text) > _LONGEST_NAME or text.endswith(":") for text in first):
        return
    if len(first) == 2:
        figures = fmean(is_figure(_texts(cells)[1]) for cells in full[1:])
        is_mixed = 0.25 < figures < 0.75  # a column under a header has one kind of value
        if is_figure(first[1]) or is_mixed or len(_texts(full[1])) > 2:
            return
    full[0][:] = [replace(cell, header=True) for cell in full[0]]
