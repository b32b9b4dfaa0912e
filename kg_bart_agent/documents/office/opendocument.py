"""What anydoc would lose or misread in an OpenDocument file, rewritten in its XML."""

from lxml import etree

from kg_bart_agent.documents.office.archive import Archive, Element, empty
from kg_bart_agent.documents.office.marks import HIDDEN_NOTE, HIDDEN_SLIDE, SLIDE, TITLE, note
from kg_bart_agent.documents.office.sheets import HIDDEN_CELLS_NOTE

_OFFICE, _TEXT, _TABLE, _STYLE, _DRAW, _SHOW, _FORMAT = (
    f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}"
    for name in ("office", "text", "table", "style", "drawing", "presentation", "xsl-fo-compatible")
)
_LEFT_OUT = {
    _OFFICE + "annotation": "comments are not read",
    _TEXT + "table-of-content": "the table of contents is left out",
    _TEXT + "illustration-index": "the table of contents is left out",
    _TEXT + "alphabetical-index": "the index is left out",
}
_WIDEST_SHEET = 16_384  # columns


def mend(archive: Archive, notes: list[str]) -> None:
    is_text = any(root.find(f"*/{_OFFICE}text") is not None for root in archive.trees(r"content\.xml"))
    for root in archive.trees(r"(content|styles)\.xml"):
        for properties in root.iter(_STYLE + "text-properties"):
            _restyle(properties)
        hidden = _hidden_styles(root)
        _leave_out(root, notes)
        _mark_title(root)
        for sheet in root.findall(f".//{_OFFICE}spreadsheet/{_TABLE}table"):
            _drop_hidden_cells(sheet, hidden, notes)
        for page in root.iter(_DRAW + "page"):
            _open_slide(page, hidden=page.get(_DRAW + "style-name") in hidden)
        for margin in root.iter(_STYLE + "header", _STYLE + "footer"):
            if is_text and "".join(margin.itertext()).strip("0123456789 \n"):
                note(notes, "page headers and footers are not read")


def _restyle(properties: Element) -> None:
    """Hidden becomes struck, and raised becomes italic."""
    properties.attrib.pop(_FORMAT + "font-style", None)
    if height := properties.get(_STYLE + "text-position"):
        properties.set(_FORMAT + "font-style", "normal" if height.startswith(("0", "-", "sub")) else "italic")
    if properties.get(_TEXT + "display") == "none":
        properties.set(_STYLE + "text-line-through-style", "solid")


def _hidden_styles(root: Element) -> set[str]:
    """Those of hidden sheets and slides."""
    hidden = set()
    for properties in root.iter(_STYLE + "table-properties", _STYLE + "drawing-page-properties"):
        if properties.get(_TABLE + "display") == "false" or properties.get(_SHOW + "visibility") == "hidden":
            hidden.add(properties.getparent().get(_STYLE + "name", ""))
    return hidden


def _leave_out(root: Element, notes: list[str]) -> None:
    for element in list(root.iter(*_LEFT_OUT)):
        note(notes, _LEFT_OUT[element.tag])
        empty(element)
    for element in list(root.iter(_TEXT + "section", _TEXT + "hidden-text", _TEXT + "hidden-paragraph")):
        if element.get(_TEXT + "display") == "none" or element.get(_TEXT + "is-hidden") == "true":
            empty(element.getparent() if element.tag == _TEXT + "hidden-paragraph" else element)
            note(notes, HIDDEN_NOTE)


def _mark_title(root: Element) -> None:
    titles = {"Title"}
    for style in root.iter(_STYLE + "style"):
        if style.get(_STYLE + "parent-style-name") == "Title":
            titles.add(style.get(_STYLE + "name"))
    for paragraph in root.iterfind(f"{_OFFICE}body/{_OFFICE}text/{_TEXT}p"):
        if paragraph.get(_TEXT + "style-name") in titles:
            paragraph.text = TITLE + (paragraph.text or "")


def _drop_hidden_cells(sheet: Element, hidden_styles: set[str], notes: list[str]) -> None:
    columns: list[bool] = []  # whether each is hidden
    for column in sheet.iter(_TABLE + "table-column"):
        columns += [_is_hidden(column)] * min(_repeats(column), _WIDEST_SHEET - len(columns))
    hidden_columns = {position for position, hidden in enumerate(columns) if hidden}
    whole_sheet = sheet.get(_TABLE + "style-name") in hidden_styles
    for row in list(sheet.iter(_TABLE + "table-row")):
        whole_row = whole_sheet or _is_hidden(row)
        position = 0
        for cell in row if whole_row or hidden_columns else ():
            if len(cell) and (whole_row or position in hidden_columns):
                del cell[:]
                cell.attrib.pop(_OFFICE + "value-type", None)
                note(notes, HIDDEN_CELLS_NOTE)
            position += _repeats(cell)


def _is_hidden(row_or_column: Element) -> bool:
    return row_or_column.get(_TABLE + "visibility", "visible") != "visible"


def _repeats(element: Element) -> int:
    return int(element.get(_TABLE + "number-columns-repeated", "1"))


def _open_slide(page: Element, *, hidden: bool) -> None:
    mark = etree.Element(_DRAW + "frame", {_SHOW + "class": "title"})  # anydoc puts titles first
    line = etree.SubElement(etree.SubElement(mark, _DRAW + "text-box"), _TEXT + "p")
    line.text = HIDDEN_SLIDE if hidden else SLIDE
    page.insert(0, mark)
    for number in list(page.iter(_TEXT + "page-number")):  # it holds only a placeholder
        empty(number)
