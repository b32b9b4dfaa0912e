"""Sequences that lie end to end in one [tokens, width] matrix, so that no matrix product reads padding."""

from collections import defaultdict
from collections.abc import Iterator, Sequence, Sized
from functools import cache, cached_property
from itertools import accumulate, chain, repeat
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from kg_bart_agent.runtime.gpu import send

CPU_CHUNK_TOKENS = 512  # few enough that a layer's activations stay in the processor's cache
GPU_CHUNK_TOKENS = 32768
_Sized = TypeVar("_Sized", bound=Sized)


@cache
def keep_freed_memory() -> None:
    """glibc gives a layer's activations back to the system, and faults them in again for the next layer.

    Its thresholds for that rise to the size of the largest block freed so far, up to 32 MiB. This frees such a block.
    """
    torch.empty(32_000_000, dtype=torch.uint8)


def round_up(size: int, steps: int) -> int:
    """The next of `steps` evenly spaced sizes between two powers of two, and a multiple of 8."""
    power_of_two = 1 << max(size.bit_length() - 1, 0)  # the largest that is not above `size`
    step = max(8, power_of_two // steps)
    return (size + step - 1) // step * step


def chunks(sequences: Sequence[_Sized], device: torch.device) -> Iterator[list[_Sized]]:
    """Consecutive sequences to encode together."""
    limit = CPU_CHUNK_TOKENS if device.type == "cpu" else GPU_CHUNK_TOKENS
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


class Buckets(NamedTuple):
    """The sequences, padded to the next of a few lengths, for attention kernels that cannot read packed tokens."""

    pad_index: Tensor  # [padded tokens]: the packed row of each
    unpad_index: Tensor  # [packed tokens]: the padded row of each
    masks: list[Tensor]  # for each bucket: [sequences, 1, 1, padded length]; minus infinity on padding


class Encoded(NamedTuple):
    states: list[Tensor]  # [tokens, width] for each sequence that is not `marker_only`
    markers: Tensor  # [sequences, width]: the state of each one's marker


class Packing:
    """Where each sequence lies, and which rows the encoder must output.

    A sequence's marker is the token that stands for it, at index `marker`: the query, the key or BERT's [CLS].
    The last `marker_only` sequences need no other state, so the last layer skips their other tokens.
    """

    def __init__(self, lengths: Sequence[int], device: torch.device, marker_only: int = 0, marker: int = 0) -> None:
        keep_freed_memory()
        self.lengths = list(lengths)
        self.device = device
        *self.starts, self.total = accumulate(lengths, initial=0)
        self.size = self._with_filler(self.total)
        self.max_seqlen = max(*lengths, self.size - self.total)  # the filler counts as a sequence
        self.positions = self.join([range(length) for length in lengths])

        self.marker_only = marker_only
        self.marker_rows = [start + marker for start in self.starts]
        self.full_lengths = self.lengths[: len(lengths) - marker_only]  # of the sequences that output every state
        self.output_rows: Tensor | None = None  # None for all
        if marker_only:
            full_tokens = sum(self.full_lengths)
            rows = [range(full_tokens), self.marker_rows[-marker_only:]]
            self.output_rows = self.join(rows, self._with_filler(full_tokens + marker_only))

    def _with_filler(self, tokens: int) -> int:
        """Sizes are rounded up because oneDNN compiles and keeps a kernel for each."""
        return round_up(tokens, 8 if self.device.type == "cpu" else 256)

    def join(self, sequences: Sequence[Sequence[int]], size: int = 0) -> Tensor:
        """[size]: the sequences end to end, and then zeros as filler."""
        values = chain(*sequences, repeat(0))
        return send(np.fromiter(values, np.int64, size or self.size), self.device)

    def split(self, states: Tensor) -> Encoded:
        """From the last layer's [output rows, width] states."""
        full_tokens = sum(self.full_lengths)
        *sequences, _ = states.split([*self.full_lengths, len(states) - full_tokens])
        full_markers = self.marker_rows[: len(self.full_lengths)]
        lone_markers = range(full_tokens, full_tokens + self.marker_only)
        marker_rows = np.array([*full_markers, *lone_markers], np.int64)
        return Encoded(sequences, states.index_select(0, send(marker_rows, self.device)))

    @cached_property
    def cu_seqlens(self) -> Tensor:
        """FlashAttention's cumulative lengths: where each sequence starts, and where the last one ends."""
        bounds = np.unique([*self.starts, self.total, self.size])  # `total` is `size` when there is no filler
        return send(bounds.astype(np.int32), self.device)

    @cached_property
    def buckets(self) -> Buckets:
        spans_by_length = defaultdict(list)
        for start, length in zip(self.starts, self.lengths, strict=True):
            spans_by_length[round_up(length, 2)].append((start, length))

        packed_rows, token_flags, masks = [], [], []
        for padded_length, spans in spans_by_length.items():
            starts, lengths = np.array(spans).T[:, :, None]  # each [sequences, 1]
            offsets = np.arange(padded_length)
            is_token = offsets < lengths  # [sequences, padded length]
            packed_rows.append((starts + offsets * is_token).ravel())  # padding repeats the first token
            token_flags.append(is_token.ravel())
            mask = np.where(is_token, 0, -np.inf).astype(np.float32)
            masks.append(send(mask[:, None, None], self.device))

        pad_index = np.concatenate(packed_rows)
        token_rows = np.concatenate(token_flags).nonzero()[0]
        unpad_index = np.zeros(self.size, np.int64)
        unpad_index[pad_index[token_rows]] = token_rows
        return Buckets(send(pad_index, self.device), send(unpad_index, self.device), masks)
