"""BART's forward pass over packed tokens. The tests hold it equal to Hugging Face's."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from kg_bart_agent.model.layers import DecoderLayer, EncoderLayer, LayerShape, Linear
from kg_bart_agent.model.memory import Memory, Past
from kg_bart_agent.runtime.gpu import send
from kg_bart_agent.runtime.packing import Encoded, Packing, round_up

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
        self.pad_memory = False  # as a GPU always does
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

    def encode(self, embedded: Tensor, packing: Packing, encoder: Stack | None = None) -> Encoded:
        """From [tokens, width] embeddings."""
        encoder = encoder or self.encoder
        x = encoder.embed(embedded, packing.positions)
        for layer in encoder.layers:
            inputs = x, packing, layer is encoder.layers[-1]
            recompute = self.checkpoint_activations and self.training
            x = checkpoint(layer, *inputs, use_reentrant=False) if recompute else layer(*inputs)
        return packing.split(x)

    def project(self, states: Tensor, biases: Sequence[np.ndarray]) -> Memory:
        """A memory for each attention bias, from all their [tokens, width] states, end to end."""
        lengths = [len(bias) for bias in biases]
        layers = [layer for layer in self.decoder.layers if isinstance(layer, DecoderLayer)]
        if self.pad_memory or not states.is_cpu:
            inside = np.arange(round_up(max(lengths), 16)) < np.array(lengths)[:, None]  # [turns, tokens]
            padded = np.full(inside.shape, -np.inf, np.float32)
            padded[inside] = np.concatenate(biases)
            rows = F.embedding(send(inside.cumsum().reshape(inside.shape) - 1, states.device), states)
            groups = [[layer.heads(layer.cross_kv(rows)).contiguous()] for layer in layers]
            return Memory(groups, [send(padded[:, None, None], states.device)])
        filler = round_up(len(states), 8) - len(states)
        states = F.pad(states, (0, 0, 0, filler))
        groups = [
            [layer.heads(row[None]).contiguous() for row in layer.cross_kv(states).split([*lengths, filler])[:-1]]
            for layer in layers
        ]
        return Memory(groups, [torch.from_numpy(bias)[None, None, None] for bias in biases])

    def decode(
        self,
        embedded: Tensor,  # [turns, new tokens, width]
        positions: Tensor,  # [turns or 1, new tokens]
        visible: Tensor,  # [turns or 1, new tokens, slots]: what each new token may see
        memory: Memory,
        past: Past | None = None,
        slots: Tensor | None = None,  # where in `past` the new tokens go, if not at their positions
    ) -> Tensor:
        x = self.decoder.embed(embedded, positions)
        mask = torch.where(visible[:, None], 0.0, -torch.inf)
        stores: list[tuple[Tensor, Tensor] | None] = [None] * len(memory.layers)
        if past is not None:
            rows = past.rows(positions if slots is None else slots, visible.size(-1))
            stores = [(layer, rows) for layer in past.layers]
        for layer, store, groups in zip(self.decoder.layers, stores, memory.layers, strict=True):
            x = layer(x, mask, store, groups, memory.biases)
        return x
