"""Word, Excel, PowerPoint, OpenDocument, RTF and EPUB files, all parsed by anydoc.

anydoc keeps hidden text and loses superscripts, slide ends and some form values. So a short pass over
each format's source first rewrites those as things that anydoc does report; `marks` lists them.
"""

import anydoc

from kg_bart_agent.documents.blocks import Section
from kg_bart_agent.documents.office import epub, opendocument, rtf, sheets, slides, word
from kg_bart_agent.documents.office.archive import ENCRYPTED, Archive
from kg_bart_agent.documents.office.convert import Converter
from kg_bart_agent.errors import KgBartError

_MENDS = {
    "docx": word.mend,
    "xlsx": sheets.mend,
    "pptx": slides.mend,
    "odt": opendocument.mend,
    "ods": opendocument.mend,
    "odp": opendocument.mend,
    "epub": epub.mend,
}
_OLD_FORMAT = b"\xd0\xcf\x11\xe0"  # also the wrapper around an encrypted file of the newer formats


def read_office(data: bytes, name: str, notes: list[str]) -> list[Section]:
    """The content decides the format, as a ".doc" is often RTF."""
    archive = Archive(data) if data.startswith(b"PK") else None
    kind = _format(data)
    if archive and kind in _MENDS:
        _MENDS[kind](archive, notes)
        data = archive.packed()
    elif kind == "rtf":
        data = rtf.mend(data, notes)
    document = _parse(data, kind)
    if kind in ("doc", "ppt"):
        notes.append("in this old format, hidden text and superscripts pass for plain text; save it in a newer one")
    elif kind == "xlsx" and not archive:
        notes.append("in this old format, any hidden cells are left out, and struck or raised text passes for plain")
    return Converter(document, kind, name).sections(notes)


def _format(data: bytes) -> anydoc.Format:
    kind = anydoc.format_from_bytes(data)
    if kind is None and data.startswith(_OLD_FORMAT):
        return "docx"  # its parser tells an encrypted file from a broken one
    if kind is None or kind == "pdf":
        raise KgBartError("its content is not what its extension says; open it and save it again")
    return kind


def _parse(data: bytes, kind: anydoc.Format) -> anydoc.Document:
    try:
        return anydoc.to_document(data, kind)
    except anydoc.EncryptedError as error:
        raise KgBartError(ENCRYPTED) from error
    except anydoc.ResourceLimitError as error:
        raise KgBartError(f"it is too large or too deeply nested to read ({error.limit}); split it") from error
    except anydoc.ConvertError as error:
        raise KgBartError(f"it is broken ({str(error)[:100]})") from error
