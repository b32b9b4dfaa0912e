"""Reading a knowledge base as it was at one moment."""

import json
import sqlite3
from collections.abc import Iterable, Iterator

from kg_bart_agent.documents.blocks import Kind
from kg_bart_agent.documents.pieces import Piece
from kg_bart_agent.documents.windows import Window

_SELECT_WINDOWS = """SELECT w.id, section, name, title, above, place, heading, pieces, terms FROM windows w
    JOIN sections s ON s.id = section JOIN documents d ON d.id = document"""
_JSON_LIST = "(SELECT value FROM json_each(?))"  # one parameter for any number of values
_UNEMBEDDED = "w.id > (SELECT coalesce(max(id), 0) FROM vectors)"


class Snapshot:
    """Valid inside one read transaction. `size` counts the windows, and `revision` changes with every write."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self.db = db
        self.revision, self.size = db.execute("SELECT revision, windows FROM state").fetchone()

    def ids(self) -> list[int]:
        return self._select_ids("SELECT id FROM windows ORDER BY id")

    def piece_ids(self) -> list[tuple[int, int]]:
        """For each piece, its window's id and its index in that window."""
        found = []
        for window_id, size in self.db.execute("SELECT id, json_array_length(pieces) FROM windows ORDER BY id"):
            for index in range(size):
                found.append((window_id, index))
        return found

    def windows(self, ids: Iterable[int]) -> list[Window]:
        """Those that exist, in the order asked."""
        wanted = list(ids)
        found = {window.id: window for window in self._read(f"w.id IN {_JSON_LIST}", json.dumps(wanted))}
        return [found[window_id] for window_id in wanted if window_id in found]

    def around(self, window: Window, reach: int) -> list[Window]:
        """The window, and up to `reach` of its section's on each side."""
        where = "section = ? AND w.id BETWEEN ? AND ? ORDER BY w.id"
        return self._read(where, window.section, window.id - reach, window.id + reach)

    def opening(self, document: str, limit: int) -> list[Window]:
        """The named document's first windows."""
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
        query = f"SELECT term, windows FROM terms WHERE term IN {_JSON_LIST}"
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
        """The first windows that have no vector yet."""
        return self._read(f"{_UNEMBEDDED} ORDER BY w.id LIMIT ?", limit)

    def count_unembedded(self) -> int:
        return self.db.execute(f"SELECT count(*) FROM windows w WHERE {_UNEMBEDDED}").fetchone()[0]

    def _match(self, operator: str, terms: Iterable[str], order: str, limit: int) -> list[int]:
        # A term holds no quotation mark, so once quoted it is never an operator to FTS5.
        expression = operator.join(f'"{term}"' for term in terms)
        if not expression:
            return []
        return self._select_ids(f"SELECT rowid FROM search(?) {order} LIMIT ?", expression, limit)

    def _select_ids(self, query: str, *values: object) -> list[int]:
        return [window_id for (window_id,) in self.db.execute(query, values)]

    def _read(self, where: str, *values: object) -> list[Window]:
        found = []
        for row in self.db.execute(f"{_SELECT_WINDOWS} WHERE {where}", values):
            window_id, section_id, name, title, above, place, heading, pieces_json, terms = row
            pieces = _parse_pieces(pieces_json)
            found.append(Window(window_id, section_id, name, title, above, place, heading, pieces, terms))
        return found


def _parse_pieces(pieces_json: str) -> tuple[Piece, ...]:
    pieces = []
    for position, text, kind, *rest in json.loads(pieces_json):
        pieces.append(Piece(position, text, Kind(kind), *rest))
    return tuple(pieces)
