"""An LRU cache of tensors, all kept in one table.

Thousands of small, long-lived tensors would lie scattered among a turn's large, short-lived ones,
and the process would keep growing around the holes between them.
"""

from collections import OrderedDict
from collections.abc import Iterable, Mapping
from itertools import chain
from typing import Generic, TypeVar

import torch
from torch import Tensor

from kg_bart_agent.runtime.gpu import send

_Key = TypeVar("_Key")


class Cache(Generic[_Key]):
    """Holds [rows, width] entries, up to `capacity` rows in all. The least recently used are evicted first."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.rows: OrderedDict[_Key, list[int]] = OrderedDict()  # each entry's rows of the table, oldest use first
        self._free_rows = list(reversed(range(capacity)))  # a stack, so that the table fills from its start
        self._table = torch.empty(0)  # the first write gives it a width, a type and a device

    def read(self, keys: Iterable[_Key]) -> dict[_Key, Tensor]:
        """Copies of the entries that it holds."""
        hits = {key: self.rows[key] for key in keys if key in self.rows}
        if not hits:
            return {}
        for key in hits:
            self.rows.move_to_end(key)
        index = send(list(chain(*hits.values())), self._table.device)
        lengths = [len(rows) for rows in hits.values()]
        entries = self._table.index_select(0, index).split(lengths)
        return dict(zip(hits, entries, strict=True))

    def write(self, entries: Mapping[_Key, Tensor]) -> None:
        """Keeps as many of the first entries as fit."""
        for key in entries:
            self._free_rows += self.rows.pop(key, ())
        lengths = self._lengths_that_fit(entries)
        if not lengths:
            return
        values = torch.cat([entries[key] for key in lengths])  # [rows, width]
        if not len(self._table):
            self._table = values.new_empty(self.capacity, values.size(1))
        self._evict_until_free(len(values))
        index = self._free_rows[-len(values) :][::-1]
        # The rows are claimed only after the copy, so that a failed copy leaves no entry with stale values.
        self._table.index_copy_(0, send(index, values.device), values)
        del self._free_rows[-len(values) :]
        start = 0
        for key, length in lengths.items():
            self.rows[key] = index[start : start + length]
            start += length

    def _lengths_that_fit(self, entries: Mapping[_Key, Tensor]) -> dict[_Key, int]:
        lengths = {}
        total = 0
        for key, entry in entries.items():
            length = len(entry)
            total += length
            if total > self.capacity:
                break
            lengths[key] = length
        return lengths

    def _evict_until_free(self, count: int) -> None:
        while len(self._free_rows) < count:
            _, rows = self.rows.popitem(last=False)
            self._free_rows += rows
