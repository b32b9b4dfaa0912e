"""Finding passages by meaning, so that "holiday" finds "vacation".

Only in a small base, where a question most often shares no word with its answer, and where
embedding everything takes a second or two. The vectors live in memory and follow every edit.
"""

import numpy as np

from kg_bart_agent.documents.store import Row, Snapshot
from kg_bart_agent.values import Embed

LARGEST = 2000  # passages


class Nearest:
    def __init__(self, embed: Embed) -> None:
        self.embed = embed
        self.version: object = None
        self.rows: list[Row] = []
        self.vectors = np.empty(0)

    def __call__(self, snapshot: Snapshot, query: str, limit: int) -> list[Row]:
        if not 0 < snapshot.size() <= LARGEST:
            return []
        if (version := snapshot.version()) != self.version:
            rows = list(snapshot.rows(at for section in snapshot.sections() for at in section).values())
            found = self.embed([row.headed for row in rows])
            self.version, self.rows, self.vectors = version, rows, np.stack([found[row.headed] for row in rows])
        cosines = np.einsum("pw,w->p", self.vectors, self.embed([query])[query])
        return [self.rows[at] for at in np.argsort(-cosines, kind="stable")[:limit]]
