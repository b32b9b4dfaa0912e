"""The public models, with their scores kept on disk, so that a fit can be resumed or repeated quickly."""

import hashlib
import pickle
import sqlite3
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from kg_bart_agent.assistant.models import Models
from kg_bart_agent.model.bert import Reading
from kg_bart_agent.runtime.devices import choose_device
from kg_bart_agent.runtime.precision import NARROW, floating_point


class CachedModels(Models):
    def __init__(self, path: Path) -> None:
        super().__init__(floating_point(choose_device(), NARROW))
        self.db = sqlite3.connect(path, timeout=600, isolation_level=None)
        self.db.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF;"
            "CREATE TABLE IF NOT EXISTS scores (key BLOB PRIMARY KEY, value BLOB)"
        )

    def _cached(self, name: str, compute: Callable[[Sequence[Any]], Any], inputs: Sequence[Any]) -> list[Any]:
        keys = {one: hashlib.blake2b(repr((name, one)).encode(), digest_size=16).digest() for one in inputs}
        found = {}
        for one, key in keys.items():
            for (value,) in self.db.execute("SELECT value FROM scores WHERE key = ?", [key]):
                found[one] = pickle.loads(value)
        if missing := [one for one in keys if one not in found]:
            found |= zip(missing, compute(missing), strict=True)
            rows = [(keys[one], pickle.dumps(found[one])) for one in missing]
            self.db.executemany("INSERT OR IGNORE INTO scores VALUES (?, ?)", rows)
        return [found[one] for one in inputs]

    def embed_windows(self, texts: Sequence[str]) -> np.ndarray:
        return np.array(self._cached("windows", super().embed_windows, texts))

    def embed_queries(self, texts: Sequence[str]) -> np.ndarray:
        return np.array(self._cached("queries", super().embed_queries, texts))

    def embed_sentences(self, texts: Sequence[str]) -> np.ndarray:
        return np.array(self._cached("sentences", super().embed_sentences, texts))

    def rerank(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        return self._cached("rerank", super().rerank, pairs)

    def read(self, pairs: Sequence[tuple[str, str]]) -> list[Reading]:
        return self._cached("read", super().read, pairs)
