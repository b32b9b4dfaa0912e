"""The tables of a knowledge base, and how documents get into and out of them."""

import hashlib
import json
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from kg_bart_agent.documents.blocks import Section
from kg_bart_agent.documents.pieces import pieces
from kg_bart_agent.documents.windows import cut_windows, headed
from kg_bart_agent.words import all_stems, words

FORMAT = 2
APPLICATION = 0x4B474241  # "KGBA"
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
    "CREATE TABLE terms (term TEXT PRIMARY KEY, windows INTEGER NOT NULL) WITHOUT ROWID",
    # `revision` changes with every write. `residue` is set while the index may still hold deleted words.
    "CREATE TABLE state (revision BLOB NOT NULL, windows INTEGER NOT NULL, residue INTEGER NOT NULL)",
    "INSERT INTO state VALUES (randomblob(16), 0, 0)",
    f"PRAGMA application_id = {APPLICATION}",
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
        self.counts: Counter[str] = Counter()  # how many more windows hold each term
        self.added = self.deleted = 0

    def put(self, version: Version) -> None:
        """Add or replace a document. Only the sections that changed are written, so the rest keep their vectors."""
        document = self._document(version)
        old = defaultdict(list)
        query = "SELECT digest, id, place FROM sections WHERE document = ? ORDER BY id DESC"
        for digest, *row in self.db.execute(query, [document]):
            old[digest].append(row)
        for section in version.sections:
            heading = _heading(version.name, section)
            content = repr((heading, section.title, section.above, section.blocks))
            digest = hashlib.blake2b(content.encode(), digest_size=16).digest()
            if not old.get(digest):
                self._insert(document, digest, heading, section)
                continue
            kept, place = old[digest].pop()
            if place != section.place:
                self.db.execute("UPDATE sections SET place = ? WHERE id = ?", [section.place, kept])
        self._delete(sorted(row[0] for rows in old.values() for row in rows))
        count = "SELECT total(passages) FROM sections WHERE document = ?1"
        self.db.execute(f"UPDATE documents SET passages = ({count}) WHERE id = ?1", [document])

    def remove(self, name: str) -> None:
        query = "SELECT s.id FROM sections s JOIN documents d ON d.id = document WHERE name = ?"
        self._delete([section for (section,) in self.db.execute(query, [name])])
        self.db.execute("DELETE FROM documents WHERE name = ?", [name])

    def finish(self) -> None:
        changed = sorted(pair for pair in self.counts.items() if pair[1])
        upsert = "INSERT INTO terms VALUES (?1, ?2) ON CONFLICT (term) DO UPDATE SET windows = windows + ?2"
        self.db.executemany(upsert, changed)
        fewer = ((term,) for term, change in changed if change < 0)
        self.db.executemany("DELETE FROM terms WHERE term = ? AND windows <= 0", fewer)
        self.db.execute(
            "UPDATE state SET revision = randomblob(16), windows = windows + ?, residue = residue OR ?",
            [self.added - self.deleted, self.deleted > 0],
        )

    def _document(self, version: Version) -> int:
        query = "SELECT id FROM documents WHERE origin = ? UNION ALL SELECT id FROM documents WHERE name = ?"
        (known,) = self.db.execute(query, [version.origin, version.name]).fetchone() or [None]
        row = [known, version.name, version.origin, version.digest]
        self.db.execute(
            """INSERT INTO documents VALUES (?1, ?2, ?3, ?4, 0)
               ON CONFLICT (id) DO UPDATE SET name = ?2, origin = coalesce(?3, origin), digest = ?4""",
            row,
        )
        return known or self.db.execute("SELECT last_insert_rowid()").fetchone()[0]

    def _insert(self, document: int, digest: bytes, heading: str, section: Section) -> None:
        flat = pieces(section.blocks)
        row = [document, digest, section.title, section.above, section.place, heading, len(flat)]
        own = self.db.execute("INSERT INTO sections VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", row).lastrowid
        for window in cut_windows(flat):
            stems = all_stems(headed(heading, window))
            terms, stored = " ".join(stems), json.dumps(window, ensure_ascii=False, separators=(",", ":"))
            at = self.db.execute("INSERT INTO windows VALUES (NULL, ?, ?, ?)", [own, stored, terms]).lastrowid
            self.db.execute("INSERT INTO search (rowid, terms) VALUES (?, ?)", [at, terms])
            self.counts.update(set(stems))
            self.added += 1

    def _delete(self, sections: Sequence[int]) -> None:
        for section in sections:
            for at, terms in self.db.execute("SELECT id, terms FROM windows WHERE section = ?", [section]).fetchall():
                self.db.execute("INSERT INTO search (search, rowid, terms) VALUES ('delete', ?, ?)", [at, terms])
                self.db.execute("DELETE FROM vectors WHERE id = ?", [at])
                self.counts.subtract(set(terms.split()))
                self.deleted += 1
            self.db.execute("DELETE FROM windows WHERE section = ?", [section])
            self.db.execute("DELETE FROM sections WHERE id = ?", [section])


def _heading(name: str, section: Section) -> str:
    """The headings from the top down, after the file's name if that says something more."""
    path = " > ".join(filter(None, [section.above, section.title]))
    named = [word for word in words(PurePosixPath(name).stem) if not word.isdigit()]
    if set(all_stems(" ".join(named))) <= set(all_stems(path)):
        return path
    return f"{' '.join(named)} > {path}"
