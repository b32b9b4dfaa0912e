"""Reading a knowledge base as it was at one moment."""

import json
import sqlite3
from collections.abc import Iterable, Iterator

from kg_bart_agent.documents.blocks import Kind
from kg_bart_agent.documents.pieces import Piece
from kg_bart_agent.documents.windows import Window

_WINDOWS = """SELECT w.id, section, name, title, above, place, heading, pieces, terms FROM windows w
    JOIN sections s ON s.id = section JOIN documents d ON d.id = document"""
_GIVEN = "(SELECT value FROM json_each(?))"
_UNEMBEDDED = "w.id > (SELECT coalesce(max(id), 0) FROM vectors)"


class Snapshot:
    def __init__(self, db: sqlite3.Connection) -> None:
        self.db = db
        self.revision, self.size = db.execute("SELECT revision, windows FROM state").fetchone()

    def ids(self) -> list[int]:
        return [at for (at,) in self.db.execute("SELECT id FROM windows ORDER BY id")]

    def piece_ids(self) -> list[tuple[int, int]]:
        """Each piece's window, and its place in that."""
        sizes = self.db.execute("SELECT id, json_array_length(pieces) FROM windows ORDER BY id")
        return [(window, at) for window, size in sizes for at in range(size)]

    def windows(self, ids: Iterable[int]) -> list[Window]:
        """Those that exist, in the order asked."""
        wanted = list(ids)
        found = {window.id: window for window in self._read(f"w.id IN {_GIVEN}", json.dumps(wanted))}
        return [found[at] for at in wanted if at in found]

    def around(self, window: Window, reach: int) -> list[Window]:
        """The window, and up to `reach` of its section's on each side."""
        where = "section = ? AND w.id BETWEEN ? AND ? ORDER BY w.id"
        return self._read(where, window.section, window.id - reach, window.id + reach)

    def opening(self, document: str, limit: int) -> list[Window]:
        return self._read("name = ? ORDER BY s.id, w.id LIMIT ?", document, limit)

    def spread(self, limit: int) -> list[Window]:
        """Windows from all over the base, at even steps."""
        ids = self.ids()
        count = min(limit, len(ids))
        return self.windows(ids[step * len(ids) // count] for step in range(count))

    def count_documents(self) -> int:
        return self.db.execute("SELECT count(*) FROM documents").fetchone()[0]

    def frequencies(self, terms: Iterable[str]) -> dict[str, int]:
        """How many windows hold each term. A term that none holds is left out."""
        query = f"SELECT term, windows FROM terms WHERE term IN {_GIVEN}"
        return dict(self.db.execute(query, [json.dumps(list(terms))]))

    def best_matches(self, terms: Iterable[str], limit: int) -> list[int]:
        """By BM25, among the windows with any of the terms. A term given twice counts twice."""
        return self._match(" OR ", terms, "ORDER BY rank", limit)

    def full_matches(self, terms: Iterable[str], limit: int) -> list[int]:
        """The first windows that hold all of the terms."""
        return self._match(" AND ", terms, "", limit)

    def all_vectors(self) -> Iterator[tuple[int, bytes]]:
        return self.db.execute("SELECT id, vector FROM vectors ORDER BY id")

    def unembedded(self, limit: int) -> list[Window]:
        return self._read(f"{_UNEMBEDDED} ORDER BY w.id LIMIT ?", limit)

    def count_unembedded(self) -> int:
        return self.db.execute(f"SELECT count(*) FROM windows w WHERE {_UNEMBEDDED}").fetchone()[0]

    def _match(self, operator: str, terms: Iterable[str], order: str, limit: int) -> list[int]:
        # A term holds no quotation mark, so once quoted it is never an operator to FTS5.
        expression = operator.join(f'"{term}"' for term in terms)
        if not expression:
            return []
        return [at for (at,) in self.db.execute(f"SELECT rowid FROM search(?) {order} LIMIT ?", [expression, limit])]

    def _read(self, where: str, *values: object) -> list[Window]:
        found = []
        for row in self.db.execute(f"{_WINDOWS} WHERE {where}", values):
            at, section, name, title, above, place, heading, stored, terms = row
            pieces = tuple(Piece(n, text, Kind(kind), *rest) for n, text, kind, *rest in json.loads(stored))
            found.append(Window(at, section, name, title, above, place, heading, pieces, terms))
        return found
