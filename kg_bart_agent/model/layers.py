"""Transformer layers over packed tokens, with low-rank adapters.

Sequences lie end to end in one [tokens, width] matrix, so no matrix product reads padding. Only
attention, a few percent of the work, pads, and only to the next of a few lengths.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence, Sized
from dataclasses import dataclass
from itertools import accumulate
from typing import TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from kg_bart_agent.model import precision

ADAPTER_SCALE = 2.0  # LoRA's alpha / rank
_Sized = TypeVar("_Sized", bound=Sized)


class Linear(nn.Module):
    """A linear layer that can take a low-rank adapter, and be packed for inference."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(outputs, inputs))
        self.bias = nn.Parameter(torch.empty(outputs))
        self.down: nn.Parameter | None = None
        self.up: nn.Parameter | None = None
        self.frozen: Tensor | None = None
        self.kernel: precision.Kernel | None = None

    def adapt(self, rank: int) -> None:
        outputs, inputs = self.weight.shape
        self.down = nn.Parameter(torch.empty(rank, inputs).uniform_(-1, 1) * inputs**-0.5)
        self.up = nn.Parameter(torch.zeros(outputs, rank))

    def pack(self, precision_name: str, *, release: bool = False) -> None:
        """With `release`, drop the original weights: the layer can no longer train or be saved."""
        weight = self.weight.detach()
        if self.up is not None and self.down is not None:
            weight = torch.addmm(weight, self.up.detach(), self.down.detach(), alpha=ADAPTER_SCALE)
        self.kernel = precision.pack(weight, self.bias.detach(), precision_name)
        if release:
            del self.weight, self.bias

    def forward(self, x: Tensor) -> Tensor:
        if self.kernel is not None:
            return self.kernel(x)
        weight: Tensor = self.weight
        if not weight.requires_grad and torch.is_autocast_enabled(x.device.type):
            if self.frozen is None:  # autocast would convert it again at every step
                self.frozen = weight.bfloat16()
            x, weight = x.bfloat16(), self.frozen
        rows = x.flatten(0, -2)
        y = precision.linear(rows, weight, self.bias)
        if self.up is not None and self.down is not None:
            y.addmm_(F.linear(rows, self.down), self.up.T.to(y.dtype), alpha=ADAPTER_SCALE)
        return y.unflatten(0, x.shape[:-1])


@dataclass(frozen=True)
class LayerShape:
    width: int
    heads: int
    hidden: int
    dropout: float = 0.0
    attention_dropout: float = 0.0
    activation_dropout: float = 0.0
    epsilon: float = 1e-5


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


class Packing:
    """Where each sequence lies among the packed tokens, and how attention groups them.

    The token count is rounded up with filler: oneDNN compiles and keeps a kernel for each size.
    """

    def __init__(self, lengths: Sequence[int], device: torch.device) -> None:
        self.lengths, self.device = list(lengths), device
        *self.starts, total = accumulate(lengths, initial=0)
        self.size = round_up(total, 8)
        groups = defaultdict(list)
        for start, length in zip(self.starts, lengths, strict=True):
            groups[round_up(length, 2)].append((start, length))
        spread, real, self.masks = [], [], []
        for padded, members in groups.items():
            start_of, length_of = torch.tensor(members).T[:, :, None]
            inside = torch.arange(padded) < length_of  # [sequences, padded]
            spread.append((start_of + torch.arange(padded) * inside).flatten())
            real.append(inside.flatten())
            self.masks.append(torch.where(inside, 0.0, -torch.inf)[:, None, None].to(device))
        source, is_real = torch.cat(spread), torch.cat(real)
        gather = torch.zeros(self.size, dtype=torch.long)
        gather[source[is_real]] = is_real.nonzero()[:, 0]
        self.spread, self.gather = source.to(device), gather.to(device)
        self.positions = self.join([range(length) for length in lengths])

    def join(self, sequences: Sequence[Sequence[int]]) -> Tensor:
        flat = [value for sequence in sequences for value in sequence]
        return torch.tensor(flat + [0] * (self.size - len(flat)), device=self.device)

    def split(self, states: Tensor) -> list[Tensor]:
        return list(states.split([*self.lengths, self.size - sum(self.lengths)])[:-1])


class Layer(nn.Module):
    """What encoder and decoder layers share: self-attention's weights and the feed-forward block."""

    def __init__(self, shape: LayerShape) -> None:
        super().__init__()
        self.shape, width = shape, shape.width
        self.qkv, self.out = Linear(width, 3 * width), Linear(width, width)
        self.fc1, self.fc2 = Linear(width, shape.hidden), Linear(shape.hidden, width)
        self.norm = nn.LayerNorm(width, shape.epsilon)
        self.final_norm = nn.LayerNorm(width, shape.epsilon)

    def heads(self, x: Tensor) -> Tensor:
        """[batch, length, parts * width] -> [parts, batch, heads, length, head width]"""
        head = self.shape.width // self.shape.heads
        return x.view(x.size(0), x.size(1), -1, self.shape.heads, head).permute(2, 0, 3, 1, 4)

    def attend(self, q: Tensor, k: Tensor, v: Tensor, mask: Tensor) -> Tensor:
        rate = self.shape.attention_dropout if self.training else 0.0
        if q.dtype == torch.bfloat16 and q.is_cpu:  # where the fused kernel takes three times as long
            scores = (q * q.size(-1) ** -0.5) @ k.transpose(2, 3) + mask.to(q.dtype)
            read = self.drop(scores.softmax(-1), rate) @ v
        else:
            read = F.scaled_dot_product_attention(q, k, v, mask.to(q.dtype), rate)
        return read.transpose(1, 2).flatten(2)

    def drop(self, x: Tensor, rate: float) -> Tensor:
        return F.dropout(x, rate) if self.training and rate else x

    def feed_forward(self, x: Tensor) -> Tensor:
        hidden = self.drop(F.gelu(self.fc1(x)), self.shape.activation_dropout)
        return self.final_norm(x + self.drop(self.fc2(hidden), self.shape.dropout))


class EncoderLayer(Layer):
    def forward(self, x: Tensor, packing: Packing) -> Tensor:  # x: [tokens, width]
        groups = self.qkv(x).index_select(0, packing.spread)
        attended = []
        sizes = [mask.numel() for mask in packing.masks]
        for group, mask in zip(groups.split(sizes), packing.masks, strict=True):
            q, k, v = self.heads(group.unflatten(0, (len(mask), -1)))
            attended.append(self.attend(q, k, v, mask).flatten(0, 1))
        update = self.out(torch.cat(attended).index_select(0, packing.gather))
        return self.feed_forward(self.norm(x + self.drop(update, self.shape.dropout)))


class DecoderLayer(Layer):
    def __init__(self, shape: LayerShape) -> None:
        super().__init__(shape)
        width = shape.width
        self.cross_q, self.cross_kv = Linear(width, width), Linear(width, 2 * width)
        self.cross_out, self.cross_norm = Linear(width, width), nn.LayerNorm(width, shape.epsilon)

    def forward(
        self,
        x: Tensor,  # [turns, new tokens, width]
        visible: Tensor,  # [turns or 1, 1, new tokens, slots]
        store: tuple[Tensor, Tensor] | None,  # this layer's `Past`, and the new tokens' rows in it
        memory: Sequence[Tensor],  # this layer's groups of the `Memory`
        biases: Sequence[Tensor],
    ) -> Tensor:
        qkv, rate = self.qkv(x), self.shape.dropout
        q, k, v = self.heads(qkv).unbind()
        if store is not None:
            past, rows = store
            past.flatten(0, 1).index_copy_(0, rows, qkv.flatten(0, 1)[:, x.size(2) :])
            k, v = self.heads(past[:, : visible.size(-1)]).unbind()
        x = self.norm(x + self.drop(self.out(self.attend(q, k, v, visible)), rate))
        queries = self.heads(self.cross_q(x))[0].split(len(biases[0]))
        reads = [self.attend(q, kv[0], kv[1], bias) for q, kv, bias in zip(queries, memory, biases, strict=True)]
        read = torch.cat(reads) if len(reads) > 1 else reads[0]
        return self.feed_forward(self.cross_norm(x + self.drop(self.cross_out(read), rate)))
