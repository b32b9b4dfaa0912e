"""BART's forward pass over packed tokens. The tests hold it equal to Hugging Face's."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from torch.utils.checkpoint import checkpoint

from kg_bart_agent.model.layers import (
    DecoderLayer,
    EncoderLayer,
    LayerShape,
    Linear,
    Packing,
    round_up,
)

POSITION_OFFSET = 2  # BART's position table starts with two unused rows


@dataclass(frozen=True)
class BartShape:
    """The fields of Hugging Face's `BartConfig` that shape the network. None is about decoding."""

    vocab_size: int
    d_model: int
    encoder_layers: int
    encoder_attention_heads: int
    encoder_ffn_dim: int
    decoder_layers: int
    decoder_attention_heads: int
    decoder_ffn_dim: int
    max_position_embeddings: int
    scale_embedding: bool
    dropout: float
    attention_dropout: float
    activation_dropout: float
    bos_token_id: int
    eos_token_id: int


@dataclass(frozen=True)
class Memory:
    """What the decoder attends to, projected once for each layer and shared by all beams."""

    layers: list[Tensor]  # each [2, batch, heads, tokens, head width]
    bias: Tensor  # [batch, 1, 1, tokens]; minus infinity on padding

    def select(self, rows: Tensor) -> "Memory":
        return Memory([layer[:, rows] for layer in self.layers], self.bias[rows])

    def empty_past(self, tokens: int) -> list[Tensor]:
        """Room for the keys and values of that many decoded tokens."""
        return [m.new_empty(*m.shape[:3], tokens, m.size(4)) for m in self.layers]


class Stack(nn.Module):
    """Position embeddings and layers: the encoder, or the decoder."""

    def __init__(self, shape: BartShape, layers: Sequence[nn.Module]) -> None:
        super().__init__()
        rows = shape.max_position_embeddings + POSITION_OFFSET
        self.positions = nn.Parameter(torch.empty(rows, shape.d_model))
        self.norm = nn.LayerNorm(shape.d_model)
        self.dropout = nn.Dropout(shape.dropout)
        self.layers = nn.ModuleList(layers)

    def embed(self, tokens: Tensor, positions: Tensor) -> Tensor:
        x = tokens + F.embedding(positions + POSITION_OFFSET, self.positions)
        return self.dropout(self.norm(x))


class Bart(nn.Module):
    def __init__(self, shape: BartShape) -> None:
        super().__init__()
        self.shape = shape
        self.checkpoint_activations = False
        self.scale = shape.d_model**0.5 if shape.scale_embedding else 1.0
        reads = LayerShape(
            shape.d_model,
            shape.encoder_attention_heads,
            shape.encoder_ffn_dim,
            shape.dropout,
            shape.attention_dropout,
            shape.activation_dropout,
        )
        writes = replace(reads, heads=shape.decoder_attention_heads, hidden=shape.decoder_ffn_dim)
        self.encoder = Stack(shape, [EncoderLayer(reads) for _ in range(shape.encoder_layers)])
        self.decoder = Stack(shape, [DecoderLayer(writes) for _ in range(shape.decoder_layers)])
        self.output = Linear(shape.d_model, shape.vocab_size)
        self.output.bias.requires_grad_(False)  # a buffer in Hugging Face's BART

    def embed(self, tokens: Tensor) -> Tensor:
        return F.embedding(tokens, self.output.weight) * self.scale

    def encode(self, embedded: Tensor, packing: Packing) -> Tensor:  # [tokens, width], both
        x = self.encoder.embed(embedded, packing.positions)
        for layer in self.encoder.layers:
            if self.checkpoint_activations and self.training:
                x = checkpoint(layer, x, packing, use_reentrant=False)
            else:
                x = layer(x, packing)
        return x

    def project(self, states: Sequence[Tensor], biases: Sequence[Tensor]) -> Memory:
        """One memory for each row, from its [tokens, width] states and [tokens] attention bias."""
        flat = torch.cat(list(states))
        flat = F.pad(flat, (0, 0, 0, round_up(len(flat), 8) - len(flat)))
        lengths = [len(row) for row in states]
        rows = torch.arange(sum(lengths), device=flat.device).split(lengths)
        index = pad_sequence(list(rows), batch_first=True)
        layers = []
        for layer in self.decoder.layers:
            assert isinstance(layer, DecoderLayer)
            padded = layer.cross_kv(flat).index_select(0, index.flatten()).unflatten(0, index.shape)
            layers.append(layer.heads(padded).contiguous())
        bias = pad_sequence(list(biases), batch_first=True, padding_value=-torch.inf)
        return Memory(layers, bias[:, None, None].to(layers[0].dtype))

    def decode(
        self,
        embedded: Tensor,  # [batch, new tokens, width]
        positions: Tensor,  # [new tokens]
        visible: Tensor,  # [batch or 1, new tokens, all tokens]: what each new token may see
        memory: Memory,
        past: Sequence[Tensor] | None = None,
    ) -> Tensor:
        x = self.decoder.embed(embedded, positions)
        mask = torch.where(visible[:, None], 0.0, -torch.inf).to(memory.bias.dtype)
        for depth, layer in enumerate(self.decoder.layers):
            own = None if past is None else past[depth][:, :, :, : visible.size(-1)]
            x = layer(x, mask, own, memory.layers[depth], memory.bias)
        return x
