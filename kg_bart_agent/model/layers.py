"""Transformer layers over packed tokens, with low-rank adapters."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from kg_bart_agent.runtime import precision
from kg_bart_agent.runtime.packing import Packing

ADAPTER_SCALE = 2.0  # LoRA's alpha / rank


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
        if self.up is None or self.down is None:
            return precision.linear(x, weight, self.bias)
        rows = x.flatten(0, -2)
        y = precision.linear(rows, weight, self.bias)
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
        if q.is_cuda:  # not cuDNN's kernel, which builds a plan for each new shape
            with sdpa_kernel([SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]):
                read = F.scaled_dot_product_attention(q, k, v, mask.to(q.dtype), rate)
        elif q.dtype == torch.bfloat16:  # where the fused kernel takes three times as long
            scores = (q * q.size(-1) ** -0.5) @ k.transpose(2, 3) + mask.to(q.dtype)
            read = self.drop(scores.softmax(-1), rate) @ v
        else:
            read = F.scaled_dot_product_attention(q, k, v, mask.to(q.dtype), rate)
        return read.transpose(1, 2).flatten(2)

    def drop(self, x: Tensor, rate: float) -> Tensor:
        return F.dropout(x, rate) if self.training and rate else x

    def add(self, x: Tensor, update: Tensor, norm: nn.LayerNorm) -> Tensor:
        update = self.drop(update, self.shape.dropout)
        if not (update.is_cuda and update.dtype == torch.bfloat16):
            return norm(x + update)
        # Autocast would widen the sum to fp32, which doubles the bytes that these steps move.
        with torch.autocast("cuda", enabled=False):
            affine = norm.weight.bfloat16(), norm.bias.bfloat16()
            return F.layer_norm(x.bfloat16() + update, norm.normalized_shape, *affine, norm.eps)

    def feed_forward(self, x: Tensor) -> Tensor:
        hidden = self.drop(F.gelu(self.fc1(x)), self.shape.activation_dropout)
        return self.add(x, self.fc2(hidden), self.final_norm)


def _flash_attention(q: Tensor, k: Tensor, v: Tensor, bounds: Tensor, longest: int, dropout: float) -> Tensor:
    """Over [tokens, heads, head width], with no padding at all. PyTorch's public `varlen_attn` has no dropout."""
    return torch.ops.aten._flash_attention_forward(q, k, v, bounds, bounds, longest, longest, dropout, False, False)[0]


@cache
def has_flash_attention(device: torch.device) -> bool:
    """The operator is private, and some builds and older cards lack it, so it is tried once."""
    tokens = torch.ones(8, 1, 8, dtype=torch.bfloat16, device=device)
    bounds = torch.arange(0, 9, 8, dtype=torch.int32, device=device)  # [0, 8], without waiting for a copy
    try:
        _flash_attention(tokens, tokens, tokens, bounds, 8, 0.0)
    except (AttributeError, RuntimeError, TypeError):
        return False
    return True


class EncoderLayer(Layer):
    def forward(self, x: Tensor, packing: Packing, last: bool) -> Tensor:  # x: [tokens, width]
        qkv = self.qkv(x)
        head = self.shape.width // self.shape.heads
        flash = qkv.is_cuda and qkv.dtype == torch.bfloat16 and head % 8 == 0 and has_flash_attention(qkv.device)
        read = self._attend_packed(qkv, packing) if flash else self._attend_in_groups(qkv, packing)
        if last and packing.wanted is not None:
            x, read = x.index_select(0, packing.wanted), read.index_select(0, packing.wanted)
        return self.feed_forward(self.add(x, self.out(read), self.norm))

    def _attend_packed(self, qkv: Tensor, packing: Packing) -> Tensor:
        q, k, v = qkv.view(len(qkv), 3, self.shape.heads, -1).unbind(1)
        rate = self.shape.attention_dropout if self.training else 0.0
        return _flash_attention(q, k, v, packing.bounds, packing.longest, rate).flatten(1)

    def _attend_in_groups(self, qkv: Tensor, packing: Packing) -> Tensor:
        spread, gather, masks = packing.groups
        reads = []
        for group, mask in zip(qkv.index_select(0, spread).split([m.numel() for m in masks]), masks, strict=True):
            q, k, v = self.heads(group.unflatten(0, (len(mask), -1)))
            reads.append(self.attend(q, k, v, mask).flatten(0, 1))
        return torch.cat(reads).index_select(0, gather)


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
        qkv = self.qkv(x)
        q, k, v = self.heads(qkv).unbind()
        if store is not None:
            past, rows = store
            past.flatten(0, 1).index_copy_(0, rows, qkv.flatten(0, 1)[:, x.size(2) :])
            k, v = self.heads(past[:, : visible.size(-1)]).unbind()
        x = self.add(x, self.out(self.attend(q, k, v, visible)), self.norm)
        queries = self.heads(self.cross_q(x)).squeeze(0).split(len(biases[0]))
        reads = [self.attend(q, k, v, bias) for q, (k, v), bias in zip(queries, memory, biases, strict=True)]
        read = torch.cat(reads) if len(reads) > 1 else reads[0]
        return self.feed_forward(self.add(x, self.cross_out(read), self.cross_norm))
