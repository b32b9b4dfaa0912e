"""The tables of a knowledge base, and how documents get into and out of them."""

import hashlib
import json
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import chain
from pathlib import PurePosixPath
from typing import NamedTuple

from kg_bart_agent.documents.blocks import Section
from kg_bart_agent.documents.pieces import pieces
from kg_bart_agent.documents.windows import cut_windows, headed
from kg_bart_agent.words import all_stems, words

FORMAT = 2
APPLICATION_ID = 0x4B474241  # "KGBA"
_TABLES = (
    """CREATE TABLE documents (
        id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, origin TEXT UNIQUE, digest BLOB, passages INTEGER)""",
    """CREATE TABLE sections (
        id INTEGER PRIMARY KEY, document INTEGER NOT NULL, digest BLOB NOT NULL, title TEXT NOT NULL,
        above TEXT NOT NULL, place TEXT NOT NULL, heading TEXT NOT NULL, passages INTEGER NOT NULL)""",
    "CREATE INDEX sections_by_document ON sections (document)",
    # Ids only grow, so the windows that still lack a vector are those past the last vector.
    """CREATE TABLE windows (
        id INTEGER PRIMARY KEY AUTOINCREMENT, section INTEGER NOT NULL, pieces TEXT NOT NULL, terms TEXT NOT NULL)""",
    "CREATE INDEX windows_by_section ON windows (section)",
    "CREATE TABLE vectors (id INTEGER PRIMARY KEY, vector BLOB NOT NULL)",
    # The text arrives as our own stems, so the index and the code cannot disagree about a word.
    """CREATE VIRTUAL TABLE search USING fts5 (
        terms, content='windows', content_rowid='id', tokenize="ascii tokenchars '+#'")""",
    # Document frequencies, which FTS5 could give only by reading each term's whole posting list.
    "CREATE TABLE terms (term TEXT PRIMARY KEY, windows INTEGER NOT NULL) WITHOUT ROWID",
    # `revision` changes with every write. `residue` is set while the index may still hold deleted words.
    "CREATE TABLE state (revision BLOB NOT NULL, windows INTEGER NOT NULL, residue INTEGER NOT NULL)",
    "INSERT INTO state VALUES (randomblob(16), 0, 0)",
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT}",
)


class Version(NamedTuple):
    """A document's content, ready to be stored."""

    name: str
    digest: bytes
    sections: Iterable[Section]
    origin: str | None = None  # the file's absolute path; an upload has none


def create_tables(db: sqlite3.Connection) -> None:
    for statement in _TABLES:
        db.execute(statement)


class Writer:
    """The changes of one transaction. `finish` must come last."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self.db = db
        self.frequency_changes: Counter[str] = Counter()  # how many more windows hold each term
        self.windows_added = 0
        self.windows_deleted = 0

    def put(self, version: Version) -> None:
        """Add or replace a document. Only the sections that changed are written, so the rest keep their vectors."""
        document_id = self._upsert_document(version)
        unmatched = self._sections_by_digest(document_id)
        for section in version.sections:
            heading = _heading(version.name, section)
            digest = _digest(heading, section)
            if not unmatched.get(digest):
                self._insert_section(document_id, digest, heading, section)
                continue
            section_id, place = unmatched[digest].pop()
            if place != section.place:
                self.db.execute("UPDATE sections SET place = ? WHERE id = ?", [section.place, section_id])
        # In order of id, because FTS5 writes a new segment whenever a rowid is lower than the one before.
        for section_id, _ in sorted(chain.from_iterable(unmatched.values())):
            self._delete_section(section_id)
        count = "SELECT total(passages) FROM sections WHERE document = ?1"
        self.db.execute(f"UPDATE documents SET passages = ({count}) WHERE id = ?1", [document_id])

    def remove(self, name: str) -> None:
        query = "SELECT s.id FROM sections s JOIN documents d ON d.id = document WHERE name = ?"
        for (section_id,) in self.db.execute(query, [name]).fetchall():
            self._delete_section(section_id)
        self.db.execute("DELETE FROM documents WHERE name = ?", [name])

    def finish(self) -> None:
        """Bring the terms' frequencies and the base's state up to date."""
        changes = sorted((term, change) for term, change in self.frequency_changes.items() if change)
        upsert = "INSERT INTO terms VALUES (?1, ?2) ON CONFLICT (term) DO UPDATE SET windows = windows + ?2"
        self.db.executemany(upsert, changes)
        for term, change in changes:
            if change < 0:
                self.db.execute("DELETE FROM terms WHERE term = ? AND windows <= 0", [term])
        self.db.execute(
            "UPDATE state SET revision = randomblob(16), windows = windows + ?, residue = residue OR ?",
            [self.windows_added - self.windows_deleted, self.windows_deleted > 0],
        )

    def _upsert_document(self, version: Version) -> int:
        """The document's id. A stored document is recognised by its file first, and then by its name."""
        query = "SELECT id FROM documents WHERE origin = ? UNION ALL SELECT id FROM documents WHERE name = ?"
        stored = self.db.execute(query, [version.origin, version.name]).fetchone()
        fields = [version.name, version.origin, version.digest]
        if stored is None:
            self.db.execute("INSERT INTO documents VALUES (NULL, ?, ?, ?, 0)", fields)
            return self.db.execute("SELECT last_insert_rowid()").fetchone()[0]
        (document_id,) = stored
        update = "UPDATE documents SET name = ?, origin = coalesce(?, origin), digest = ? WHERE id = ?"
        self.db.execute(update, [*fields, document_id])
        return document_id

    def _sections_by_digest(self, document_id: int) -> dict[bytes, list[tuple[int, str]]]:
        """Each stored section's id and place. Identical sections are listed last first, so `pop` keeps their order."""
        sections = defaultdict(list)
        query = "SELECT digest, id, place FROM sections WHERE document = ? ORDER BY id DESC"
        for digest, section_id, place in self.db.execute(query, [document_id]):
            sections[digest].append((section_id, place))
        return sections

    def _insert_section(self, document_id: int, digest: bytes, heading: str, section: Section) -> None:
        section_pieces = pieces(section.blocks)
        row = [document_id, digest, section.title, section.above, section.place, heading, len(section_pieces)]
        section_id = self.db.execute("INSERT INTO sections VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", row).lastrowid
        for window in cut_windows(section_pieces):
            stems = all_stems(headed(heading, window))
            terms = " ".join(stems)
            pieces_json = json.dumps(window, ensure_ascii=False, separators=(",", ":"))
            inserted = self.db.execute("INSERT INTO windows VALUES (NULL, ?, ?, ?)", [section_id, pieces_json, terms])
            self.db.execute("INSERT INTO search (rowid, terms) VALUES (?, ?)", [inserted.lastrowid, terms])
            self.frequency_changes.update(set(stems))
            self.windows_added += 1

    def _delete_section(self, section_id: int) -> None:
        windows = self.db.execute("SELECT id, terms FROM windows WHERE section = ?", [section_id]).fetchall()
        for window_id, terms in windows:
            self.db.execute("INSERT INTO search (search, rowid, terms) VALUES ('delete', ?, ?)", [window_id, terms])
            self.db.execute("DELETE FROM vectors WHERE id = ?", [window_id])
            self.frequency_changes.subtract(set(terms.split()))
            self.windows_deleted += 1
        self.db.execute("DELETE FROM windows WHERE section = ?", [section_id])
        self.db.execute("DELETE FROM sections WHERE id = ?", [section_id])


def _digest(heading: str, section: Section) -> bytes:
    """It leaves out the place, so that a section that only moved to another page is not written again."""
    content = repr((heading, section.title, section.above, section.blocks))
    return hashlib.blake2b(content.encode(), digest_size=16).digest()


def _heading(name: str, section: Section) -> str:
    """The headings from the top down, after the file's name if that says something more."""
    headings = " > ".join(filter(None, [section.above, section.title]))
    file_title = " ".join(word for word in words(PurePosixPath(name).stem) if not word.isdigit())
    if set(all_stems(file_title)) <= set(all_stems(headings)):
        return headings
    return f"{file_title} > {headings}"
