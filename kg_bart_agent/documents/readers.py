"""A file's bytes -> sections, by its extension. A format's library is imported when it is met."""

from collections.abc import Iterator
from pathlib import PurePath

from kg_bart_agent.documents import records
from kg_bart_agent.documents.blocks import Outline, Section
from kg_bart_agent.documents.plain import add_text
from kg_bart_agent.errors import KgBartError

LARGEST_FILE = 200_000_000  # bytes
LARGEST_MARKUP = {".md": 20_000_000, ".markdown": 20_000_000, ".html": 50_000_000, ".htm": 50_000_000}  # held as trees
_RECORDS = {
    ".json": records.json_list,
    ".jsonl": records.json_lines,
    ".ndjson": records.json_lines,
    ".csv": records.table_rows,
    ".tsv": records.table_rows,
}
EXTENSIONS = (".txt", ".md", ".markdown", ".html", ".htm", ".pdf", ".docx", *_RECORDS)


def decode(data: bytes, *, html: bool = False) -> str:
    """What the byte-order mark says; else UTF-8; else what the page declares, or Windows-1252."""
    from bs4.dammit import EncodingDetector, UnicodeDammit

    declared = EncodingDetector.find_declared_encoding(data, is_html=True) if html else None
    decoded = UnicodeDammit(data, user_encodings=["utf-8", declared or "windows-1252"])
    text, found = decoded.unicode_markup if data else "", decoded.original_encoding or "utf"
    if text is None or "\0" in text:
        raise KgBartError("it is not text, or is UTF-16 with no byte-order mark; save it as UTF-8")
    plainly_1252 = found == "windows-1252" and data.decode(errors="ignore").isascii()
    if not (found.startswith("utf") or found == declared or plainly_1252):  # the library's guess would garble it
        raise KgBartError("it mixes encodings, or has an unknown one; save it as UTF-8")
    return text


def read(filename: str, data: bytes, notes: list[str]) -> Iterator[Section]:
    """Raises `KgBartError` with the reason. What is left out of a readable file goes into `notes`."""
    path = PurePath(filename)
    try:
        yield from _read(path.suffix.lower(), path.stem.replace("_", " "), data, notes)
    except KgBartError:
        raise
    except RecursionError as error:
        raise KgBartError("its tags or brackets are nested about a thousand deep; close them") from error
    except Exception as error:  # each library has its own errors for a broken file
        raise KgBartError(f"it is broken ({type(error).__name__}: {str(error)[:100]})") from error


def _read(kind: str, name: str, data: bytes, notes: list[str]) -> Iterator[Section]:
    if kind not in EXTENSIONS:
        raise KgBartError(f"its kind is not one of {' '.join(EXTENSIONS)}")
    if len(data) > LARGEST_MARKUP.get(kind, len(data)):
        raise KgBartError(f"it is over {LARGEST_MARKUP[kind] // 10**6} MB; split it")
    if not data.strip():
        return
    if kind in _RECORDS:
        yield from records.read_records(_RECORDS[kind](decode(data)), name, notes)
    elif kind == ".txt":
        outline = Outline(name)
        add_text(outline, decode(data), headings=True)
        yield from outline.sections()
    elif kind == ".pdf":
        from kg_bart_agent.documents.pdf import read_pdf

        yield from read_pdf(data, name, notes)
    else:
        from kg_bart_agent.documents import markup

        if kind == ".docx":
            yield from markup.read_word(data, name)
        elif kind in (".html", ".htm"):
            yield from markup.read_html(decode(data, html=True), name)
        else:
            yield from markup.read_markdown(decode(data), name)
