"""A file's bytes -> sections, by its extension. A format's module is imported when it is met."""

from collections.abc import Iterator
from importlib import import_module
from pathlib import PurePath
from typing import Literal, NamedTuple

from kg_bart_agent.documents.blocks import Section
from kg_bart_agent.errors import KgBartError

LARGEST_FILE = 200_000_000  # bytes


class Reader(NamedTuple):
    """A function of this package, called as `function(content, name, notes)`, that gives sections."""

    module: str
    function: str
    content: Literal["bytes", "text", "html"] = "bytes"  # HTML is text that may declare its encoding
    largest: int = LARGEST_FILE  # bytes; less where the whole file is held as a tree


READERS = {
    ".txt": Reader("plain", "read_text", "text"),
    ".md": Reader("markup", "read_markdown", "text", 20_000_000),
    ".markdown": Reader("markup", "read_markdown", "text", 20_000_000),
    ".mdx": Reader("markup", "read_markdown", "text", 20_000_000),
    ".rst": Reader("markup", "read_rst", "text", 5_000_000),
    ".html": Reader("markup", "read_html", "html", 50_000_000),
    ".htm": Reader("markup", "read_html", "html", 50_000_000),
    ".pdf": Reader("pdf", "read_pdf"),
    **dict.fromkeys((".docx", ".docm", ".doc", ".odt", ".rtf", ".epub"), Reader("office", "read_office")),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), Reader("office", "read_office")),
    **dict.fromkeys((".pptx", ".pptm", ".ppsx", ".ppt", ".odp"), Reader("office", "read_office")),
    ".eml": Reader("mail", "read_mail", largest=50_000_000),
    ".csv": Reader("records", "read_csv", "text"),
    ".tsv": Reader("records", "read_tsv", "text"),
    ".json": Reader("records", "read_json", "text"),
    ".jsonl": Reader("records", "read_json_lines", "text"),
    ".ndjson": Reader("records", "read_json_lines", "text"),
}
EXTENSIONS = tuple(READERS)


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
    except MemoryError as error:
        raise KgBartError("it needs too much memory to read; split it") from error
    except Exception as error:  # each library has its own errors for a broken file
        raise KgBartError(f"it is broken ({type(error).__name__}: {str(error)[:100]})") from error


def _read(extension: str, name: str, data: bytes, notes: list[str]) -> Iterator[Section]:
    if extension not in READERS:
        raise KgBartError(f"its kind is not one of {' '.join(EXTENSIONS)}")
    reader = READERS[extension]
    if len(data) > reader.largest:
        raise KgBartError(f"it is over {reader.largest // 10**6} MB; split it")
    if not data or data.isspace():
        return
    function = getattr(import_module(f"{__package__}.{reader.module}"), reader.function)
    content = data if reader.content == "bytes" else decode(data, html=reader.content == "html")
    yield from function(content, name, notes)
