"""A knowledge base: one SQLite file of windows, with an FTS5 index and a vector for each.

Each write is one transaction and each look-up reads one snapshot, so a kill or a full disk loses
nothing and a running chat never sees half an update. The journal is SQLite's rollback journal: a
write-ahead log does not work on a network folder, and makes even a reader leave files behind.
"""

import os
import shutil
import sqlite3
import struct
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from kg_bart_agent.documents import fts, migration
from kg_bart_agent.documents.schema import APPLICATION_ID, FORMAT, Version, Writer, create_tables
from kg_bart_agent.documents.snapshot import Snapshot
from kg_bart_agent.errors import KgBartError

_LOCK_TIMEOUT = 120  # seconds to wait for another process
_VACUUM_LIMIT = 20_000_000  # bytes: a larger file takes too long to rewrite after every edit
_HEADER = struct.Struct(">60xI4xI")  # SQLite's user version and application id


class Document(NamedTuple):
    name: str  # a file's path from the folder that was indexed, or an upload's name
    passages: int
    digest: bytes
    origin: str | None


class KnowledgeBase:
    """Holds no connection, so threads can share it, and it follows a file that is replaced."""

    def __init__(self, path: str | Path, *, create: bool = False) -> None:
        self.path = Path(os.path.expanduser(path)).absolute()  # noqa: PTH111 (pathlib's raises on an unknown user)
        self._private_copy: TemporaryDirectory[str] | None = None
        if create:
            self._create()
        if self._is_format_1():
            self._migrate()
        with self.reading() as snapshot:
            needs_repair = fts.has_too_many_levels(snapshot.db)
        if needs_repair:
            self._repair_index()

    @property
    def writable(self) -> bool:
        return os.access(self.path, os.W_OK) and os.access(self.path.parent, os.W_OK)

    @contextmanager
    def reading(self) -> Iterator[Snapshot]:
        with self._transaction("BEGIN") as db:
            yield Snapshot(db)

    def documents(self) -> list[Document]:
        with self._transaction("BEGIN") as db:
            rows = db.execute("SELECT name, passages, digest, origin FROM documents ORDER BY name")
            return [Document(*row) for row in rows]

    def put(self, versions: Iterable[Version]) -> None:
        """Add or replace documents, all or none. `scrub` then clears what they replaced."""
        with self._writing() as writer:
            for version in versions:
                writer.put(version)

    def remove(self, names: Iterable[str]) -> None:
        with self._writing() as writer:
            for name in names:
                writer.remove(name)
        self.scrub()

    def move(self, origins: Mapping[str, str]) -> None:
        """Record where each named document's file is now."""
        with self._writing() as writer:
            writer.db.executemany("UPDATE documents SET origin = ?2 WHERE name = ?1", origins.items())

    def scrub(self) -> None:
        """Erase the words of removed and replaced documents, which the index keeps until then."""
        with self._transaction("BEGIN") as db:
            (residue,) = db.execute("SELECT residue FROM state").fetchone()
        if not residue:
            return
        with self._writing() as writer:
            fts.erase_deleted_words(writer.db)
            writer.db.execute("UPDATE state SET residue = 0")
        # `secure_delete` misses the old copy of a row that SQLite once moved between pages. Only VACUUM clears that.
        if self.path.stat().st_size <= _VACUUM_LIMIT:
            with self._connect() as db:
                db.execute("PRAGMA temp_store = MEMORY")  # or the text would pass through a temporary file
                db.execute("VACUUM")

    def add_vectors(self, vectors: Mapping[int, bytes]) -> None:
        """For the windows that `unembedded` gave. One that was removed meanwhile is passed over."""
        with self._transaction("BEGIN IMMEDIATE") as db:
            db.executemany("INSERT OR IGNORE INTO vectors SELECT id, ?2 FROM windows WHERE id = ?1", vectors.items())
            db.execute("UPDATE state SET revision = randomblob(16)")

    def _create(self) -> None:
        try:
            if not self.path.exists():
                self.path.touch(mode=0o600)  # it will hold the text of files that may be private
        except OSError as error:
            raise KgBartError(f"Cannot create {self.path} ({error.strerror}). Check the folder.") from error
        with self._connect() as db:
            if _has_tables(db):
                return
            db.execute("PRAGMA page_size = 16384")
            db.execute("BEGIN IMMEDIATE")
            if not _has_tables(db):  # another process may have been first
                create_tables(db)
            db.execute("COMMIT")

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        if not self.path.is_file():
            raise KgBartError(f"There is no knowledge base at {self.path}. Make one with `kg-bart index FILE PATH`.")
        try:
            with closing(sqlite3.connect(self.path, timeout=_LOCK_TIMEOUT, isolation_level=None)) as db:
                db.execute("PRAGMA secure_delete = ON")  # overwrite deleted rows with zeros
                db.execute("PRAGMA cache_spill = OFF")  # or a long write would lock readers out before its commit
                yield db
        except sqlite3.DatabaseError as error:
            cure = "Check the folder, the free space and other writers; nothing was lost."
            if type(error) is sqlite3.DatabaseError:  # a lock or a full disk raises a subclass
                cure = "It is damaged, or is not a knowledge base: index your documents into a new file."
            raise KgBartError(f"Cannot use {self.path} ({error}). {cure}") from error

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[sqlite3.Connection]:
        """After an exception, closing the connection rolls the transaction back."""
        with self._connect() as db:
            db.execute(begin)
            if self._checked_format(db) < FORMAT:
                raise KgBartError(f"{self.path} was replaced by a base of an older format. Start again to convert it.")
            yield db
            db.execute("COMMIT")

    @contextmanager
    def _writing(self) -> Iterator[Writer]:
        if self._private_copy or not self.writable:
            raise KgBartError("The knowledge base or its folder is read-only, so nothing was changed.")
        with self._transaction("BEGIN IMMEDIATE") as db:
            fts.limit_levels(db)
            writer = Writer(db)
            yield writer
            writer.finish()

    def _checked_format(self, db: sqlite3.Connection) -> int:
        if db.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
            raise KgBartError(f"{self.path} is not a knowledge base. Choose another file.")
        (version,) = db.execute("PRAGMA user_version").fetchone()
        if version > FORMAT:
            raise KgBartError(
                f"{self.path} has format {version}, and this release reads up to {FORMAT}. Upgrade kg_bart_agent."
            )
        return version

    def _is_format_1(self) -> bool:
        readable = self.path.is_file() and os.access(self.path, os.R_OK)
        if self.writable or not readable:  # `_connect` explains why a file cannot be read
            with self._connect() as db:
                return self._checked_format(db) == 1
        # SQLite would leave that format's side files beside a read-only base, so read the header without it.
        with self.path.open("rb") as file:
            header = file.read(_HEADER.size)
        return len(header) == _HEADER.size and _HEADER.unpack(header) == (1, APPLICATION_ID)

    def _copy_if_read_only(self) -> None:
        """Switch to a private copy, which can be converted or repaired, and which goes when this object does."""
        if self.writable:
            return
        self._private_copy = TemporaryDirectory(prefix="kg-bart-")
        copy = Path(self._private_copy.name, "base.db")
        shutil.copyfile(self.path, copy)
        log = Path(f"{self.path}-wal")  # format 1 had a write-ahead log
        if log.exists():
            shutil.copyfile(log, f"{copy}-wal")
        self.path = copy

    def _repair_index(self) -> None:
        self._copy_if_read_only()
        with self._transaction("BEGIN IMMEDIATE") as db:
            fts.limit_levels(db)

    def _migrate(self) -> None:
        self._copy_if_read_only()
        with self._connect() as db:
            db.execute("PRAGMA journal_mode = DELETE")
            db.execute("BEGIN IMMEDIATE")
            if self._checked_format(db) == 1:  # another process may have been first
                migration.from_format_1(db)
            db.execute("COMMIT")
            db.execute("VACUUM")  # format 1 left removed text in its free pages


def _has_tables(db: sqlite3.Connection) -> bool:
    return db.execute("SELECT 1 FROM sqlite_master").fetchone() is not None
