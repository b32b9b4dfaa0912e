"""Sequences that lie end to end in one [tokens, width] matrix, so that no matrix product reads padding."""

from collections import defaultdict
from collections.abc import Iterator, Sequence, Sized
from functools import cached_property
from itertools import accumulate, chain, repeat
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from kg_bart_agent.runtime.gpu import send

_Sized = TypeVar("_Sized", bound=Sized)


def round_up(size: int, steps: int) -> int:
    """The next of `steps` evenly spaced sizes between two powers of two, and a multiple of 8."""
    step = max(8, (1 << max(size.bit_length() - 1, 0)) // steps)
    return -(-size // step) * step


def chunks(sequences: Sequence[_Sized], device: torch.device) -> Iterator[list[_Sized]]:
    """Groups to encode together: on a CPU, few enough tokens to stay in its cache."""
    limit = 512 if device.type == "cpu" else 32768
    chunk: list[_Sized] = []
    size = 0
    for sequence in sequences:
        if chunk and size + len(sequence) > limit:
            yield chunk
            chunk, size = [], 0
        chunk.append(sequence)
        size += len(sequence)
    if chunk:
        yield chunk


class Groups(NamedTuple):
    """The sequences, padded to the next of a few lengths, for attention that needs rectangles."""

    spread: Tensor  # the packed token in each padded place
    gather: Tensor  # the padded place of each packed token
    masks: list[Tensor]  # for each length: [sequences, 1, 1, length]


class Encoded(NamedTuple):
    states: list[Tensor]  # [tokens, width] for each sequence whose states are all wanted
    markers: Tensor  # [sequences, width]: the state of the token that stands for each


class Packing:
    """Where each sequence lies, and which of its states are wanted.

    The token at place `marker` stands for its sequence. Of the last `marker_only` sequences only its state is
    wanted, so the last layer skips their others.
    """

    def __init__(self, lengths: Sequence[int], device: torch.device, marker_only: int = 0, marker: int = 0) -> None:
        self.lengths, self.device = list(lengths), device
        *self.starts, self.total = accumulate(lengths, initial=0)
        self.size = self._filled(self.total)
        self.longest = max(*lengths, self.size - self.total)
        self.positions = self.join([range(length) for length in lengths])
        self.whole, self.marker_only = self.lengths[: len(lengths) - marker_only], marker_only
        self.markers, self.wanted = [start + marker for start in self.starts], None
        if marker_only:
            rows = [range(sum(self.whole)), self.markers[-marker_only:]]
            self.wanted = self.join(rows, self._filled(sum(self.whole) + marker_only))

    def _filled(self, tokens: int) -> int:
        """With filler, because oneDNN compiles and keeps a kernel for each size."""
        return round_up(tokens, 8 if self.device.type == "cpu" else 256)

    def join(self, sequences: Sequence[Sequence[int]], size: int = 0) -> Tensor:
        return send(np.fromiter(chain(*sequences, repeat(0)), np.int64, size or self.size), self.device)

    def split(self, states: Tensor) -> "Encoded":
        """From the last layer's output."""
        whole = sum(self.whole)
        markers = np.r_[self.markers[: len(self.whole)], whole : whole + self.marker_only].astype(np.int64)
        parts = states.split([*self.whole, len(states) - whole])[:-1]
        return Encoded(list(parts), states.index_select(0, send(markers, self.device)))

    @cached_property
    def bounds(self) -> Tensor:
        """Where each sequence starts, and the last one ends. Any filler counts as one."""
        return send(np.unique([*self.starts, self.total, self.size]).astype(np.int32), self.device)

    @cached_property
    def groups(self) -> Groups:
        members = defaultdict(list)
        for start, length in zip(self.starts, self.lengths, strict=True):
            members[round_up(length, 2)].append((start, length))
        spread, real, masks = [], [], []
        for padded, pairs in members.items():
            starts, lengths = np.array(pairs).T[:, :, None]
            inside = np.arange(padded) < lengths  # [sequences, padded]
            spread.append((starts + np.arange(padded) * inside).ravel())
            real.append(inside.ravel())
            masks.append(send(np.where(inside, 0, -np.inf).astype(np.float32)[:, None, None], self.device))
        source, is_real = np.concatenate(spread), np.concatenate(real)
        gather = np.zeros(self.size, np.int64)
        gather[source[is_real]] = is_real.nonzero()[0]
        return Groups(send(source, self.device), send(gather, self.device), masks)
