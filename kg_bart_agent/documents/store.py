"""A knowledge base: one SQLite file of text, with an FTS5 index.

Each write is one transaction and each look-up reads one snapshot, so a kill or a full disk loses
nothing and a running chat never sees half an update.
"""

import hashlib
import os
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from kg_bart_agent.documents.blocks import Section
from kg_bart_agent.errors import KgBartError
from kg_bart_agent.documents.pieces import pieces
from kg_bart_agent.values import Passage
from kg_bart_agent.words import stems

FORMAT = 1
_APPLICATION = 0x4B474241  # "KGBA"
_SCHEMA = f"""
    BEGIN IMMEDIATE;
    CREATE TABLE IF NOT EXISTS documents (
        id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, digest BLOB, passages INTEGER);
    CREATE TABLE IF NOT EXISTS sections (
        id INTEGER PRIMARY KEY, document INTEGER NOT NULL, digest BLOB NOT NULL,
        title TEXT NOT NULL, above TEXT NOT NULL, place TEXT NOT NULL, key TEXT NOT NULL,
        passages INTEGER NOT NULL);
    CREATE INDEX IF NOT EXISTS sections_by_document ON sections (document);
    CREATE INDEX IF NOT EXISTS sections_by_key ON sections (key);
    CREATE TABLE IF NOT EXISTS passages (id INTEGER PRIMARY KEY, text TEXT NOT NULL);
    CREATE VIRTUAL TABLE IF NOT EXISTS search USING fts5 (
        text, content='', columnsize=0, tokenize='porter unicode61 remove_diacritics 2');
    PRAGMA application_id = {_APPLICATION};
    PRAGMA user_version = {FORMAT};
    COMMIT;
"""
# A passage's id is its section's id times this, plus its position from 1. Position 0 holds the headings.
SECTION = 1 << 32


class Document(NamedTuple):
    name: str  # a file's absolute path, or an upload's name
    passages: int
    digest: bytes


class Row(NamedTuple):
    id: int
    above: str
    passage: Passage

    @property
    def section(self) -> int:
        return self.id // SECTION

    @property
    def headed(self) -> str:
        """The text after all of its headings."""
        return f"{self.above.replace(' > ', ', ')} {self.passage.title}: {self.passage.text}".lstrip()


def title_key(title_stems: Iterable[str]) -> str:
    return " ".join(sorted(set(title_stems)))


def opening(section: int, size: int) -> range:
    """The ids of a section's first passages."""
    return range(section * SECTION + 1, section * SECTION + 1 + size)


class KnowledgeBase:
    """Holds no connection, so threads can share it, and it follows a file that is replaced."""

    def __init__(self, path: str | Path, *, create: bool = False) -> None:
        self.path = Path(os.path.expanduser(path)).absolute()  # noqa: PTH111
        if create and (not self.path.exists() or self.path.is_file()):
            with self._connect("rwc") as db:
                if not db.execute("SELECT 1 FROM sqlite_master").fetchone():
                    db.execute("PRAGMA journal_mode = WAL")
                    db.executescript(_SCHEMA)
        with self.reading():
            pass

    @contextmanager
    def _connect(self, mode: str) -> Iterator[sqlite3.Connection]:
        if mode != "rwc" and not self.path.is_file():
            raise KgBartError(f"There is no knowledge base at {self.path}. Make one with `kg-bart index FILE PATH`.")
        try:
            uri = f"{self.path.as_uri()}?mode={mode}"
            with closing(sqlite3.connect(uri, uri=True, timeout=60, isolation_level=None)) as db:
                yield db
        except sqlite3.DatabaseError as error:
            cure = "Check the folder, the free space and other writers; nothing was lost."
            if type(error) is sqlite3.DatabaseError:
                cure = "It is damaged, or is not a knowledge base: index your documents into a new file."
            raise KgBartError(f"Cannot use {self.path} ({error}). {cure}") from error

    @contextmanager
    def _transaction(self, mode: str, begin: str) -> Iterator[sqlite3.Connection]:
        with self._connect(mode) as db:
            db.execute("PRAGMA synchronous = NORMAL")
            db.execute(begin)
            if db.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION:
                raise KgBartError(f"{self.path} is not a knowledge base. Choose another file.")
            if (version := db.execute("PRAGMA user_version").fetchone()[0]) > FORMAT:
                raise KgBartError(
                    f"{self.path} has format {version}, and this release reads up to {FORMAT}. Upgrade kg_bart_agent."
                )
            yield db
            db.execute("COMMIT")

    @contextmanager
    def reading(self) -> Iterator["Snapshot"]:
        # A reader keeps a side file, which a read-only folder cannot hold.
        frozen = not os.access(self.path.parent, os.W_OK) and not Path(f"{self.path}-wal").exists()
        with self._transaction("ro&immutable=1" if frozen else "rw", "BEGIN") as db:
            yield Snapshot(db)

    def documents(self) -> list[Document]:
        with self.reading() as snapshot:
            rows = snapshot.db.execute("SELECT name, passages, digest FROM documents ORDER BY name")
            return [Document(*row) for row in rows]

    def put(self, name: str, digest: bytes, sections: Iterable[Section]) -> int:
        """Add or replace a document, writing only the sections that changed. Counts its passages."""
        with self._transaction("rw", "BEGIN IMMEDIATE") as db:
            db.execute("INSERT OR IGNORE INTO documents (name) VALUES (?)", [name])
            (document,) = db.execute("SELECT id FROM documents WHERE name = ?", [name]).fetchone()
            old = defaultdict(list)
            for known, *row in db.execute(
                "SELECT digest, id, place FROM sections WHERE document = ? ORDER BY id DESC", [document]
            ):
                old[known].append(row)
            for section in sections:
                text = "\n".join([section.title, section.above, repr(section.blocks)])
                same = hashlib.blake2b(text.encode(), digest_size=16).digest()
                if not old.get(same):
                    _insert(db, document, same, section)
                elif (kept := old[same].pop())[1] != section.place:
                    db.execute("UPDATE sections SET place = ? WHERE id = ?", [section.place, kept[0]])
            _delete(db, sorted(row[0] for rows in old.values() for row in rows))
            (count,) = db.execute("SELECT total(passages) FROM sections WHERE document = ?", [document]).fetchone()
            db.execute("UPDATE documents SET digest = ?, passages = ? WHERE id = ?", [digest, count, document])
        return int(count)

    def remove(self, names: Iterable[str]) -> None:
        with self._transaction("rw", "BEGIN IMMEDIATE") as db:
            for name in names:
                own = "SELECT s.id FROM sections s JOIN documents d ON d.id = document WHERE name = ?"
                _delete(db, [section for (section,) in db.execute(own, [name])])
                db.execute("DELETE FROM documents WHERE name = ?", [name])


def _insert(db: sqlite3.Connection, document: int, digest: bytes, section: Section) -> None:
    sentences, key = [piece.text for piece in pieces(section.blocks)], title_key(stems(section.title))
    values = [document, digest, section.title, section.above, section.place, key, len(sentences)]
    own = db.execute("INSERT INTO sections VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", values).lastrowid
    assert own is not None
    rows = list(enumerate([f"{section.above} {section.title}", *sentences], own * SECTION))
    db.executemany("INSERT INTO passages VALUES (?, ?)", rows)
    db.executemany("INSERT INTO search (rowid, text) VALUES (?, ?)", rows)


def _delete(db: sqlite3.Connection, sections: Sequence[int]) -> None:
    for section in sections:
        span = [section * SECTION, (section + 1) * SECTION - 1]
        rows = db.execute("SELECT id, text FROM passages WHERE id BETWEEN ? AND ?", span).fetchall()
        db.executemany("INSERT INTO search (search, rowid, text) VALUES ('delete', ?, ?)", rows)
        db.execute("DELETE FROM passages WHERE id BETWEEN ? AND ?", span)
        db.execute("DELETE FROM sections WHERE id = ?", [section])


class Snapshot:
    """The base as it was at one moment."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self.db = db

    def size(self) -> int:
        return int(self.db.execute("SELECT total(passages) FROM documents").fetchone()[0])

    def version(self) -> object:
        """Equal for two snapshots only if they hold the same passages under the same ids."""
        query = "SELECT s.id, s.digest, place, name FROM sections s JOIN documents d ON d.id = document"
        return self.db.execute(query).fetchall()

    def first_row(self) -> Row | None:
        (section,) = self.db.execute("SELECT min(id) FROM sections").fetchone()
        return next(iter(self.rows(opening(section or 0, 1)).values()), None)

    def last_id(self) -> int:
        return self.db.execute("SELECT max(id) FROM passages").fetchone()[0] or 0

    def matches(self, expression: str, limit: int) -> str:
        """The first ids that match, joined by commas: far quicker to hand over than rows."""
        query = "SELECT group_concat(rowid) FROM (SELECT rowid FROM search(?) LIMIT ?)"
        return self.db.execute(query, [expression, limit]).fetchone()[0] or ""

    def titled(self, key: str, limit: int = 3) -> list[int]:
        """The sections whose title has that key."""
        query = "SELECT id FROM sections WHERE key = ? LIMIT ?"
        return [section for (section,) in self.db.execute(query, [key, limit])]

    def sections(self) -> list[range]:
        """The passage ids of each section."""
        rows = self.db.execute("SELECT id, passages FROM sections ORDER BY id")
        return [opening(section, size) for section, size in rows]

    def rows(self, ids: Iterable[int]) -> dict[int, Row]:
        wanted = [at for at in ids if at % SECTION]
        found = self.db.execute(
            f"""SELECT p.id, above, title, text, name, place FROM passages p
                JOIN sections s ON s.id = p.id / {SECTION} JOIN documents d ON d.id = document
                WHERE p.id IN ({",".join("?" * len(wanted))})""",
            wanted,
        )
        return {
            at: Row(at, above, Passage(title, text, f"{name}, {place}" if place else name))
            for at, above, title, text, name, place in found
        }
