"""Transformer layers over packed tokens, with low-rank adapters."""

import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from kg_bart_agent.runtime import precision
from kg_bart_agent.runtime.dropout import dropout
from kg_bart_agent.runtime.packing import Packing

ADAPTER_SCALE = 2.0  # LoRA's alpha / rank
SPAN_STEP = 16  # tokens
FP32_ATTENTION_TOKENS = 80  # up to this length, a CPU attends sooner in fp32 than it can set up a product in bf16
SAMPLE_TEXT = "How long do cats live? Indoor cats often live for 12 to 18 years (see `cats.md`), and they eat meat."


class Linear(nn.Module):
    """A linear layer that can take a low-rank adapter (LoRA), and be packed for inference."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(outputs, inputs))
        self.bias = nn.Parameter(torch.empty(outputs))
        self.down: nn.Parameter | None = None  # LoRA's A: [rank, inputs]
        self.up: nn.Parameter | None = None  # LoRA's B: [outputs, rank]
        self.bf16_weight: Tensor | None = None  # a copy of a frozen weight
        self.kernel: precision.Kernel | None = None  # set by `pack`
        self.is_approximate = False  # whether that kernel is below fp32

    def adapt(self, rank: int) -> None:
        outputs, inputs = self.weight.shape
        self.down = nn.Parameter(torch.empty(rank, inputs).uniform_(-1, 1) * inputs**-0.5)
        self.up = nn.Parameter(torch.zeros(outputs, rank))

    def pack(self, precision_name: str, input_peaks: Tensor | None = None, *, release: bool = False) -> None:
        """Merge the adapter into a copy of the weight, laid out for inference.

        With `release`, drop the original weights: the layer can then no longer train.
        """
        weight = self.weight.detach().float()
        if self.up is not None and self.down is not None:
            weight = torch.addmm(weight, self.up.detach(), self.down.detach(), alpha=ADAPTER_SCALE)
        self.kernel = precision.pack(weight, self.bias.detach(), precision_name, input_peaks)
        self.is_approximate = precision_name != "fp32"
        if release:
            del self.weight, self.bias

    def unpack(self) -> None:
        self.kernel = None
        self.is_approximate = False

    def pack_when_used(self, precision_name: str) -> None:
        def first_call(x: Tensor) -> Tensor:
            self.pack(precision_name)
            return self(x)

        self.kernel = first_call

    def forward(self, x: Tensor) -> Tensor:
        if self.kernel is not None:
            return self.kernel(x)
        weight: Tensor = self.weight
        if not weight.requires_grad and torch.is_autocast_enabled(x.device.type):
            if self.bf16_weight is None:  # autocast would convert it again at every step
                self.bf16_weight = weight.bfloat16()
            x, weight = x.bfloat16(), self.bf16_weight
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

    @property
    def head_width(self) -> int:
        return self.width // self.heads


class Layer(nn.Module):
    """What encoder and decoder layers share: self-attention's weights and the feed-forward block."""

    def __init__(self, shape: LayerShape) -> None:
        super().__init__()
        self.shape = shape
        self.qkv = Linear(shape.width, 3 * shape.width)
        self.out = Linear(shape.width, shape.width)
        self.fc1 = Linear(shape.width, shape.hidden)
        self.fc2 = Linear(shape.hidden, shape.width)
        self.norm = nn.LayerNorm(shape.width, shape.epsilon)
        self.final_norm = nn.LayerNorm(shape.width, shape.epsilon)

    def split_heads(self, x: Tensor) -> Tensor:
        """[batch, length, parts * width] -> [parts, batch, heads, length, head width]. The parts are q, k or v."""
        batch, length, _ = x.shape
        return x.view(batch, length, -1, self.shape.heads, self.shape.head_width).permute(2, 0, 3, 1, 4)

    def attend(self, q: Tensor, k: Tensor, v: Tensor, mask: Tensor) -> Tensor:
        """[batch, heads, length, head width] -> [batch, length, width]. The mask is added to the scores."""
        rate = self.shape.attention_dropout if self.training else 0.0
        mask = mask.to(q.dtype)
        if q.is_cuda:  # cuDNN's kernel is left out, because it builds a plan for each new shape
            with sdpa_kernel([SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]):
                attended = F.scaled_dot_product_attention(q, k, v, mask, rate)
        elif q.dtype == torch.bfloat16:  # in bf16 on a CPU, the fused kernel takes three times as long
            scores = (q * q.size(-1) ** -0.5) @ k.transpose(2, 3) + mask
            attended = self.dropout(scores.softmax(-1), rate) @ v
        else:
            attended = F.scaled_dot_product_attention(q, k, v, mask, rate)
        return attended.transpose(1, 2).flatten(2)

    def dropout(self, x: Tensor, rate: float) -> Tensor:
        return dropout(x, rate) if self.training and rate else x

    def add_and_norm(self, residual: Tensor, update: Tensor, norm: nn.LayerNorm) -> Tensor:
        update = self.dropout(update, self.shape.dropout)
        if not (update.is_cuda and update.dtype == torch.bfloat16):
            return norm(residual + update)
        # Autocast would widen the sum to fp32, which doubles the bytes that these steps move.
        with torch.autocast("cuda", enabled=False):
            weight, bias = norm.weight.bfloat16(), norm.bias.bfloat16()
            return F.layer_norm(residual.bfloat16() + update, norm.normalized_shape, weight, bias, norm.eps)

    def feed_forward(self, x: Tensor) -> Tensor:
        hidden = self.fc1(x)
        # In place where it can be, as this is a layer's largest tensor.
        hidden = F.gelu(hidden) if hidden.requires_grad else torch.ops.aten.gelu_.default(hidden)
        hidden = self.dropout(hidden, self.shape.activation_dropout)
        return self.add_and_norm(x, self.fc2(hidden), self.final_norm)


def _flash_attention(q: Tensor, k: Tensor, v: Tensor, cu_seqlens: Tensor, max_seqlen: int, rate: float) -> Tensor:
    """Over [tokens, heads, head width], with no padding at all. PyTorch's public `varlen_attn` has no dropout."""
    is_causal = return_debug_mask = False
    outputs = torch.ops.aten._flash_attention_forward(
        q, k, v, cu_seqlens, cu_seqlens, max_seqlen, max_seqlen, rate, is_causal, return_debug_mask
    )
    return outputs[0]


@cache
def has_flash_attention(device: torch.device) -> bool:
    """The operator is private, and some builds and older cards lack it, so it is tried once."""
    tokens = torch.ones(8, 1, 8, dtype=torch.bfloat16, device=device)
    cu_seqlens = torch.arange(0, 9, 8, dtype=torch.int32, device=device)  # [0, 8], without waiting for a copy
    try:
        _flash_attention(tokens, tokens, tokens, cu_seqlens, 8, 0.0)
    except (AttributeError, RuntimeError, TypeError):
        return False
    return True


def _bf16_attention(parts: Tensor, length: int) -> Tensor:
    """On a CPU, over the first `length` of [3, heads, tokens, head width]. The fused kernel takes twice as long.

    oneDNN compiles a kernel for each size, so the span runs on up to a round length, and the extra keys are masked.
    """
    span = parts[:, :, : math.ceil(length / SPAN_STEP) * SPAN_STEP]
    q, k, v = span.to(torch.bfloat16, copy=True, memory_format=torch.contiguous_format)
    scores = torch.bmm(q.mul_(q.size(-1) ** -0.5), k.mT).float()  # softmax is slower in bf16
    scores[:, :, length:] = -torch.inf
    return torch.bmm(scores.softmax(-1).bfloat16(), v)[:, :length]


class EncoderLayer(Layer):
    def forward(self, x: Tensor, packing: Packing, last: bool) -> Tensor:
        """[tokens, width] -> the same, or only `packing.output_rows` from the last layer."""
        qkv = self.qkv(x)  # [tokens, 3 * width]
        if self._can_use_flash(qkv):
            attended = self._attend_packed(qkv, packing)  # [tokens, width]
        elif qkv.is_cpu and not (self.training or qkv.requires_grad):
            attended = self._attend_in_place(qkv, packing, last)
        else:
            attended = self._attend_in_buckets(qkv, packing)
        if last and packing.output_rows is not None:
            x = x.index_select(0, packing.output_rows)
            attended = attended.index_select(0, packing.output_rows)
        x = self.add_and_norm(x, self.out(attended), self.norm)
        return self.feed_forward(x)

    def _can_use_flash(self, qkv: Tensor) -> bool:
        supported = qkv.is_cuda and qkv.dtype == torch.bfloat16 and self.shape.head_width % 8 == 0
        return supported and has_flash_attention(qkv.device)

    def _attend_packed(self, qkv: Tensor, packing: Packing) -> Tensor:
        q, k, v = qkv.view(len(qkv), 3, self.shape.heads, -1).unbind(1)  # each [tokens, heads, head width]
        rate = self.shape.attention_dropout if self.training else 0.0
        return _flash_attention(q, k, v, packing.cu_seqlens, packing.max_seqlen, rate).flatten(1)

    def _attend_in_place(self, qkv: Tensor, packing: Packing, last: bool) -> Tensor:
        """One sequence at a time, where it lies, so that its scores stay in the processor's cache."""
        parts = self.split_heads(qkv[None])  # [3, 1, heads, tokens, head width]
        attended = parts.new_zeros(len(qkv), self.shape.heads, self.shape.head_width)
        outputs = attended.transpose(0, 1)
        in_bf16 = self.qkv.is_approximate and precision.fast_bf16(qkv.device)
        for number, (start, length) in enumerate(zip(packing.starts, packing.lengths, strict=True)):
            needs_marker_alone = last and number >= len(packing.full_lengths)
            if in_bf16 and length > FP32_ATTENTION_TOKENS and not needs_marker_alone:
                outputs[:, start : start + length] = _bf16_attention(parts[:, 0, :, start:], length)
                continue
            q, k, v = parts.narrow(3, start, length).float()
            if needs_marker_alone:
                q = q[:, :, : packing.marker_rows[number] - start + 1]
            outputs[:, start : start + q.size(2)] = F.scaled_dot_product_attention(q, k, v)
        return attended.flatten(1)

    def _attend_in_buckets(self, qkv: Tensor, packing: Packing) -> Tensor:
        pad_index, unpad_index, masks = packing.buckets
        padded = qkv.index_select(0, pad_index)  # [padded tokens, 3 * width]
        buckets = padded.split([mask.numel() for mask in masks])
        attended = []
        for bucket, mask in zip(buckets, masks, strict=True):
            sequences = bucket.unflatten(0, (len(mask), -1))  # [sequences, padded length, 3 * width]
            q, k, v = self.split_heads(sequences)
            attended.append(self.attend(q, k, v, mask).flatten(0, 1))
        return torch.cat(attended).index_select(0, unpad_index)


@torch.inference_mode()
def measure_input_peaks(model: nn.Module, read: Callable[[str], object]) -> dict[nn.Module, Tensor]:
    """The size of each input to the encoder's products that follow a layer norm, as `read` runs the model.

    The few inputs that stand out are the same on any text, so one line finds them.
    """
    peaks = {}

    def note(linear: nn.Module, arguments: tuple[Tensor]) -> None:
        peaks[linear] = arguments[0].abs().amax(0)

    with ExitStack() as hooks:
        for layer in model.modules():
            if isinstance(layer, EncoderLayer):
                hooks.enter_context(layer.qkv.register_forward_pre_hook(note))
                hooks.enter_context(layer.fc1.register_forward_pre_hook(note))
        read(SAMPLE_TEXT)
    return peaks


class LayerCache(NamedTuple):
    """One layer's part of the `KVCache`, for one step."""

    keys_and_values: Tensor  # [turns, slots, 2 * width]
    new_rows: Tensor  # [turns * new tokens]: where the new tokens go, with turns and slots flattened


class DecoderLayer(Layer):
    def __init__(self, shape: LayerShape) -> None:
        super().__init__(shape)
        self.cross_q = Linear(shape.width, shape.width)
        self.cross_kv = Linear(shape.width, 2 * shape.width)
        self.cross_out = Linear(shape.width, shape.width)
        self.cross_norm = nn.LayerNorm(shape.width, shape.epsilon)

    def forward(
        self,
        x: Tensor,  # [turns, new tokens, width]
        mask: Tensor,  # [turns or 1, 1, new tokens, slots]
        cache: LayerCache | None,
        memory: Sequence[Tensor],  # this layer's groups of the `Memory`
        biases: Sequence[Tensor],
    ) -> Tensor:
        x = self.add_and_norm(x, self._self_attention(x, mask, cache), self.norm)
        x = self.add_and_norm(x, self._cross_attention(x, memory, biases), self.cross_norm)
        return self.feed_forward(x)

    def _self_attention(self, x: Tensor, mask: Tensor, cache: LayerCache | None) -> Tensor:
        qkv = self.qkv(x)
        q, k, v = self.split_heads(qkv).unbind()
        if cache is not None:
            new_kv = qkv.flatten(0, 1)[:, self.shape.width :]  # [turns * new tokens, 2 * width]
            cache.keys_and_values.flatten(0, 1).index_copy_(0, cache.new_rows, new_kv)
            k, v = self.split_heads(cache.keys_and_values[:, : mask.size(-1)]).unbind()
        return self.out(self.attend(q, k, v, mask))

    def _cross_attention(self, x: Tensor, memory: Sequence[Tensor], biases: Sequence[Tensor]) -> Tensor:
        queries = self.split_heads(self.cross_q(x)).squeeze(0)  # [turns, heads, new tokens, head width]
        group_size = len(biases[0])
        groups = []
        for q, (k, v), bias in zip(queries.split(group_size), memory, biases, strict=True):
            groups.append(self.attend(q, k, v, bias))
        attended = torch.cat(groups) if len(groups) > 1 else groups[0]  # `cat` would copy a lone group
        return self.cross_out(attended)
