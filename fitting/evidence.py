"""The public sentences that the model-written turns rest on. A turn names each by a hash, in place of its text."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

from fitting.data import HERE, MANUALS, records
from kg_bart_agent.documents import readers
from kg_bart_agent.documents.blocks import Kind, clean
from kg_bart_agent.documents.pieces import pieces
from kg_bart_agent.documents.sentences import sentences
from kg_bart_agent.values import Passage

_SUFFIXES = (".md", ".rst", ".txt", ".html")


def key(passage: Passage) -> str:
    return hashlib.sha256(f"{passage.title}\n{passage.text}".encode()).hexdigest()[:10]


def sections(data: Path) -> Iterator[list[Passage]]:
    """The prose sentences of each article or section. Their `source` names the collection."""
    for article in records(data / "wikipedia_leads.jsonl.gz"):
        yield [Passage(clean(article["title"]), text, "wikipedia") for text in sentences(clean(article["text"]))]
    for document in records(data / "grounded/doc2dial/documents.jsonl.gz"):
        markdown = f"# {document['title']}\n\n{document['text']}\n"
        yield from _prose("document.md", markdown.encode(), "doc2dial")
    folders = {name: data / "manuals" / name / "documents" for name in MANUALS} | {"small": HERE / "small"}
    for source, folder in folders.items():
        for path in sorted(folder.rglob("*")):
            if path.suffix in _SUFFIXES:
                yield from _prose(path.name, path.read_bytes(), source)


def by_key(data: Path) -> dict[str, Passage]:
    return {key(passage): passage for section in sections(data) for passage in section}


def _prose(filename: str, content: bytes, source: str) -> Iterator[list[Passage]]:
    for section in readers.read(filename, content, []):
        prose = [piece.text for piece in pieces(section.blocks) if piece.kind == Kind.PARAGRAPH]
        yield [Passage(section.title, text, source) for text in prose]
