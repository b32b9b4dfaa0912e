"""Knowledge bases of earlier formats."""

import sqlite3
from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath, PureWindowsPath

from kg_bart_agent.documents.blocks import Block, Section, paragraph
from kg_bart_agent.documents.schema import Version, Writer, create_tables

# In format 1, a sentence's id is its section's id times this, plus its position from 1.
_IDS_PER_SECTION = 1 << 32
_OLD_TABLES = ("documents", "sections", "passages")


def from_format_1(db: sqlite3.Connection) -> None:
    """Inside the caller's transaction. No digest is kept, so the next `kg-bart index` reads each file as blocks."""
    db.execute("DROP TABLE search")
    for table in _OLD_TABLES:
        db.execute(f"ALTER TABLE {table} RENAME TO old_{table}")
    db.execute("DROP INDEX sections_by_document")
    db.execute("CREATE INDEX old_sections_by_document ON old_sections (document)")
    create_tables(db)
    writer = Writer(db)
    for document, name in db.execute("SELECT id, name FROM old_documents ORDER BY id").fetchall():
        is_file = PurePosixPath(name).is_absolute() or PureWindowsPath(name).is_absolute()
        origin = name if is_file else None  # format 1 named a file's document by its whole path
        writer.put(Version(name, b"", _sections(db, document), origin))
    writer.finish()
    for table in _OLD_TABLES:
        db.execute(f"DROP TABLE old_{table}")


def _sections(db: sqlite3.Connection, document: int) -> Iterator[Section]:
    query = "SELECT id, title, above, place FROM old_sections WHERE document = ? ORDER BY id"
    for section, title, above, place in db.execute(query, [document]).fetchall():
        first_id = section * _IDS_PER_SECTION + 1
        last_id = (section + 1) * _IDS_PER_SECTION - 1
        rows = db.execute("SELECT text FROM old_passages WHERE id BETWEEN ? AND ? ORDER BY id", [first_id, last_id])
        sentences = [text for (text,) in rows]
        yield Section(title, above, place, list(_paragraphs(sentences)))


def _paragraphs(sentences: Iterable[str]) -> Iterator[Block]:
    """Whole sentences are joined again, so that each keeps its neighbours."""
    run: list[str] = []
    for sentence in sentences:
        # Format 1 dropped the code after a colon, so an ellipsis marks the gap.
        run.append(f"{sentence} …" if sentence.endswith(":") else sentence)
        if not sentence.endswith((".", "!", "?")):
            yield paragraph(" ".join(run))
            run = []
    if run:
        yield paragraph(" ".join(run))
