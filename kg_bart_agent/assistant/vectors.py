"""Finding windows by meaning: filling in a base's vectors, and searching all of them."""

from collections.abc import Callable, Sequence

import numpy as np
import simsimd
import torch

from kg_bart_agent.documents.snapshot import Snapshot
from kg_bart_agent.documents.store import KnowledgeBase
from kg_bart_agent.documents.windows import Window

EmbedAll = Callable[[Sequence[str]], np.ndarray]  # [texts, EMBEDDERS, WIDTH]: a unit vector from each embedder

EMBEDDERS, WIDTH = 2, 384
BATCH = 256  # windows in a transaction, which is all that a kill can undo
_SCALE = 400  # a vector is stored as int8, times this. Hardly any part of a unit vector passes 127 / 400


def quantize(vectors: np.ndarray) -> np.ndarray:
    return np.clip(np.rint(vectors * _SCALE), -127, 127).astype(np.int8)


def fill_batch(base: KnowledgeBase, embed: EmbedAll, limit: int = BATCH) -> int:
    """Embed and store the next windows that lack a vector, and count them."""
    with base.reading() as snapshot:
        windows = snapshot.unembedded(limit)
    if windows:
        rows = quantize(embed([window.headed for window in windows]))
        base.add_vectors({window.id: row.tobytes() for window, row in zip(windows, rows, strict=True)})
    return len(windows)


def fill(base: KnowledgeBase, embed: EmbedAll, *, progress: bool = False) -> None:
    from tqdm import tqdm

    with base.reading() as snapshot:
        missing = snapshot.count_unembedded()
    with tqdm(desc="Embedding", total=missing, unit=" windows", disable=not progress, leave=False) as bar:
        while count := fill_batch(base, embed):
            bar.update(count)


class Vectors:
    """A base's vectors in memory, read again whenever it changes.

    Up to a `BATCH` of windows with no stored vector are embedded here, so a small base is whole at once,
    even if it is read-only.
    """

    def __init__(self, embed: EmbedAll) -> None:
        self.embed = embed
        self.revision: bytes | None = None
        self.ids = np.empty(0, np.int64)
        self.rows = np.empty((0, EMBEDDERS, WIDTH), np.int8)
        self.missing = 0  # windows that only their words can find

    def follow(self, snapshot: Snapshot) -> None:
        if snapshot.revision == self.revision:
            return
        ids, data = [], bytearray()
        for at, vector in snapshot.all_vectors():
            ids.append(at)
            data += vector
        if 0 < snapshot.size - len(ids) <= BATCH:
            windows = snapshot.unembedded(BATCH)
            ids += [window.id for window in windows]
            data += self._embedded(windows).tobytes()
        self.ids = np.array(ids, np.int64)
        self.rows = np.frombuffer(data, np.int8).reshape(-1, EMBEDDERS, WIDTH)
        self.missing = snapshot.size - len(ids)
        self.revision = snapshot.revision

    def nearest(self, embedder: int, queries: np.ndarray, limit: int) -> list[list[int]]:
        """For each query, the ids of the nearest windows, nearest first."""
        if not len(self.ids):
            return [[] for _ in queries]
        # SimSIMD shares OpenMP with PyTorch, so its default of one thread would leave every model with one.
        threads = torch.get_num_threads()
        products = simsimd.cdist(self.rows[:, embedder], quantize(queries), "dot", threads=threads, out_dtype="float32")
        found = []
        for column in np.asarray(products).T:
            best = np.argpartition(-column, min(limit, len(column)) - 1)[:limit]
            found.append(self.ids[best[np.lexsort((best, -column[best]))]].tolist())
        return found

    def of(self, windows: Sequence[Window]) -> np.ndarray:
        """[windows, EMBEDDERS, WIDTH]"""
        places = np.searchsorted(self.ids, [window.id for window in windows])
        held = places < len(self.ids)
        if held.all():
            return self.rows[places].astype(np.float32) / _SCALE
        fresh = iter(self._embedded([window for window, known in zip(windows, held, strict=True) if not known]))
        rows = [self.rows[place] if known else next(fresh) for place, known in zip(places, held, strict=True)]
        return np.array(rows, np.float32) / _SCALE

    def _embedded(self, windows: Sequence[Window]) -> np.ndarray:
        return quantize(self.embed([window.headed for window in windows]))
