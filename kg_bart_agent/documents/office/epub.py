"""What anydoc would lose or misread in an EPUB book, rewritten in its XHTML."""

import re

from kg_bart_agent.documents.office.archive import Archive, Element, empty, prefix
from kg_bart_agent.documents.office.marks import HIDDEN_NOTE, note
from kg_bart_agent.errors import KgBartError

_CHAPTERS = r".*\.(xhtml|html|htm)"
_ITALIC = re.compile(r"font-style\s*:", re.IGNORECASE)
_RAISED = re.compile(r"(?:vertical-align\s*:\s*super|(?<![\w-])top\s*:\s*-)[^;}]*", re.IGNORECASE)


def mend(archive: Archive, notes: list[str]) -> None:
    chapters = archive.trees(_CHAPTERS)
    if len(chapters) < len(archive.names(_CHAPTERS)):
        if archive.names(r"META-INF/encryption\.xml"):  # alone, it may cover only the fonts
            raise KgBartError("it is encrypted against copying; use a copy without DRM")
        note(notes, "some chapters are not valid XHTML, and may be misread or left out")
    for chapter in chapters:
        for element in list(chapter.iter("{*}*")):
            _mend_element(element, notes)
    for name in archive.names(r".*\.css"):
        archive.replace(name, _restyled(archive.read(name).decode(errors="replace")).encode())


def _restyled(css: str) -> str:
    """Raised becomes italic."""
    return _RAISED.sub("font-style:italic", _ITALIC.sub("unused:", css))


def _mend_element(element: Element, notes: list[str]) -> None:
    tag = element.tag.removeprefix(prefix(element))
    if "style" in element.attrib:
        element.set("style", _restyled(element.get("style")))
    if tag == "style":
        element.text = _restyled(element.text or "")
    elif tag in ("i", "em", "cite", "dfn", "var"):
        element.tag = prefix(element) + "span"
    elif tag == "nav":
        empty(element)
        note(notes, "the table of contents is left out")
    elif "hidden" in element.attrib:
        empty(element)
        note(notes, HIDDEN_NOTE)
    elif tag == "sup" or "noteref" in element.get("{http://www.idpf.org/2007/ops}type", ""):
        element.tag = prefix(element) + "i"
    elif tag == "th" and element.get("scope") != "row":
        bold = element.makeelement(prefix(element) + "b")
        bold.text, element.text = element.text, None
        bold.extend(list(element))
        element.append(bold)
