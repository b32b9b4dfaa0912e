"""A bounded cache of tensors, all kept in one table.

Thousands of small, long-lived tensors would lie scattered among a turn's large, short-lived ones,
and the process would keep growing around the holes between them.
"""

from collections import OrderedDict
from collections.abc import Iterable, Mapping
from itertools import accumulate, chain, takewhile
from typing import Generic, TypeVar

import torch
from torch import Tensor

from kg_bart_agent.runtime.gpu import send

_Name = TypeVar("_Name")


class Cache(Generic[_Name]):
    """Holds [rows, width] entries, up to `capacity` rows in all. The least recently used go first."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.places: OrderedDict[_Name, list[int]] = OrderedDict()
        self._free = list(reversed(range(capacity)))
        self._table = torch.empty(0)

    def read(self, names: Iterable[_Name]) -> dict[_Name, Tensor]:
        """Copies of those that it holds."""
        found = {name: self.places[name] for name in names if name in self.places}
        if not found:
            return {}
        for name in found:
            self.places.move_to_end(name)
        rows = self._table.index_select(0, send(list(chain(*found.values())), self._table.device))
        return dict(zip(found, rows.split(list(map(len, found.values()))), strict=True))

    def write(self, entries: Mapping[_Name, Tensor]) -> None:
        """Keeps as many of the first entries as fit."""
        for name in entries:
            self._free += self.places.pop(name, ())
        ends = list(takewhile(lambda end: end <= self.capacity, accumulate(map(len, entries.values()))))
        if not ends:
            return
        rows = torch.cat(list(entries.values())[: len(ends)])
        if not len(self._table):
            self._table = rows.new_empty(self.capacity, rows.size(1))
        while len(self._free) < len(rows):
            self._free += self.places.popitem(last=False)[1]
        taken = self._free[: -len(rows) - 1 : -1]
        self._table.index_copy_(0, send(taken, rows.device), rows)
        del self._free[-len(rows) :]
        self.places |= {name: taken[start:end] for name, start, end in zip(entries, [0, *ends], ends, strict=False)}
