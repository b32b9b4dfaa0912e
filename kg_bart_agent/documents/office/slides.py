"""What anydoc would lose or misread in a PowerPoint file, rewritten in its XML."""

from lxml import etree

from kg_bart_agent.documents.office.archive import Archive, Element, prefix
from kg_bart_agent.documents.office.marks import HIDDEN_NOTE, HIDDEN_SLIDE, SLIDE, note

_DRAWING = "{http://schemas.openxmlformats.org/drawingml/2006/main}"
_ON, _OFF = ("1", "true"), ("0", "false")


def mend(archive: Archive, notes: list[str]) -> None:
    for root in archive.trees(r"ppt/((slides|notesSlides|slideLayouts|slideMasters)/[^/]*|presentation)\.xml"):
        for properties in root.iter("{*}rPr", "{*}defRPr"):
            height = properties.get("baseline", "0")
            properties.set("i", "0" if height.startswith(("0", "-")) else "1")
    for slide in archive.trees(r"ppt/slides/[^/]*\.xml"):
        for shapes in slide.iterfind("{*}cSld/{*}spTree"):
            _drop_hidden(shapes, notes)
            _embolden_headers(shapes)
            _open_slide(shapes, hidden=slide.get("show") in _OFF)
    if archive.names(r"ppt/comments/.*\.xml"):
        note(notes, "comments are not read")


def _drop_hidden(shapes: Element, notes: list[str]) -> None:
    for properties in shapes.findall(".//*/*/{*}cNvPr"):
        if properties.get("hidden") in _ON:
            etree.strip_elements(properties.getparent().getparent(), "{*}t")
            note(notes, HIDDEN_NOTE)


def _embolden_headers(shapes: Element) -> None:
    for table in shapes.iter("{*}tbl"):
        if any(properties.get("firstRow") in _ON for properties in table.iterfind("{*}tblPr")):
            for run in table.find("{*}tr").iter("{*}r"):
                if run.find("{*}rPr") is None:
                    run.insert(0, etree.Element(prefix(run) + "rPr"))
                run.find("{*}rPr").set("b", "1")


def _open_slide(shapes: Element, *, hidden: bool) -> None:
    """Put the slide's mark first, and then its title, which may have been drawn last."""
    for shape in shapes.findall("{*}sp"):
        placeholder = shape.find("{*}nvSpPr/{*}nvPr/{*}ph")
        if placeholder is not None and placeholder.get("type") in ("title", "ctrTitle"):
            shapes.insert(0, shape)
    p = prefix(shapes)
    mark = inner = etree.Element(p + "sp")
    for tag in (p + "txBody", _DRAWING + "p", _DRAWING + "r", _DRAWING + "t"):
        inner = etree.SubElement(inner, tag)
    inner.text = HIDDEN_SLIDE if hidden else SLIDE
    etree.SubElement(etree.SubElement(mark, p + "nvSpPr"), p + "ph", type="title")  # a title is never a list item
    shapes.insert(0, mark)
