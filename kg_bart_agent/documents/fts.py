"""Upkeep of the FTS5 index, `search`, where FTS5's own `optimize` falls short.

FTS5 keeps its index as segments on levels, and lists them in a "structure record"
(https://sqlite.org/fts5.html#structure_record_format). Two of its behaviours need care:

- Each `optimize` can add two levels. SQLite 3.40 never stops adding them (3.42 stops at 65), and
  FTS5 refuses an index with more than 2,000 as corrupt.
- A deletion is stored as a marker that spells the deleted word. Newer versions (3.45, but not 3.42)
  keep the markers unless a merge's output is on the last level, and `optimize` may put it elsewhere.

The cure for both is FTS5's `rebuild`, which indexes the stored windows afresh. It takes ten times as
long as `optimize`, so it runs only when the record shows the need.
"""

import sqlite3

_MAX_LEVELS = 2000  # FTS5_MAX_SEGMENT in SQLite's source
_REBUILD_LEVELS = 1900  # one transaction adds far fewer than the 100 that this leaves

# The record is a 4-byte cookie and then varints: the numbers of levels, segments and writes, and each level in turn.
_STRUCTURE_ID = 10
_COOKIE_SIZE = 4
_EMPTY_INDEX = bytes(3)  # no levels, no segments, no writes
_EMPTY_LEVEL = bytes(2)  # no segments being merged, and none at all


def has_too_many_levels(db: sqlite3.Connection) -> bool:
    """If so, SQLite will not open the index until `limit_levels` has run."""
    return _count_levels(_structure(db)) > _MAX_LEVELS


def limit_levels(db: sqlite3.Connection) -> None:
    """Rebuild an index that is near the limit or past it. Call this before a write transaction uses the index."""
    structure = _structure(db)
    levels = _count_levels(structure)
    if levels > _MAX_LEVELS:
        # Even `rebuild` and `DROP TABLE` must open the index first, so give it a record that SQLite accepts.
        empty = structure[:_COOKIE_SIZE] + _EMPTY_INDEX
        db.execute("UPDATE search_data SET block = ? WHERE id = ?", [empty, _STRUCTURE_ID])
    if levels > _REBUILD_LEVELS:
        _rebuild(db)


def erase_deleted_words(db: sqlite3.Connection) -> None:
    db.execute("INSERT INTO search (search) VALUES ('optimize')")
    # At most one segment is left. If it is not on the last level, it may still hold delete markers.
    if _structure(db).endswith(_EMPTY_LEVEL):
        _rebuild(db)


def _rebuild(db: sqlite3.Connection) -> None:
    db.execute("INSERT INTO search (search) VALUES ('rebuild')")


def _structure(db: sqlite3.Connection) -> bytes:
    """Empty if the record is missing, which FTS5 reports itself."""
    row = db.execute("SELECT block FROM search_data WHERE id = ?", [_STRUCTURE_ID]).fetchone()
    return row[0] if row else b""


def _count_levels(structure: bytes) -> int:
    """Decode the first varint: seven bits a byte, highest first, with the top bit set on all bytes but the last."""
    count = 0
    for byte in structure[_COOKIE_SIZE:]:
        count = (count << 7) | (byte & 0x7F)
        if byte < 0x80:
            break
    return count
