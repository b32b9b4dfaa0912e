"""BART's forward pass over packed tokens. The tests hold it equal to Hugging Face's."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from kg_bart_agent.model.layers import DecoderLayer, EncoderLayer, LayerCache, LayerShape, Linear
from kg_bart_agent.model.memory import KVCache, Memory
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
        self.pad_memory = False  # if true, a CPU pads the memory as a GPU does
        self.scale = shape.d_model**0.5 if shape.scale_embedding else 1.0
        encoder_shape = LayerShape(
            shape.d_model,
            shape.encoder_attention_heads,
            shape.encoder_ffn_dim,
            shape.dropout,
            shape.attention_dropout,
            shape.activation_dropout,
        )
        decoder_shape = replace(encoder_shape, heads=shape.decoder_attention_heads, hidden=shape.decoder_ffn_dim)
        self.encoder = Stack(shape, [EncoderLayer(encoder_shape) for _ in range(shape.encoder_layers)])
        self.decoder = Stack(shape, [DecoderLayer(decoder_shape) for _ in range(shape.decoder_layers)])
        self.output = Linear(shape.d_model, shape.vocab_size)  # its weight is also the embedding table
        self.output.bias.requires_grad_(False)  # a buffer in Hugging Face's BART

    def embed(self, tokens: Tensor) -> Tensor:
        return F.embedding(tokens, self.output.weight) * self.scale

    def encode(self, embedded: Tensor, packing: Packing, encoder: Stack | None = None) -> Encoded:
        """From [tokens, width] embeddings."""
        encoder = encoder or self.encoder
        x = encoder.embed(embedded, packing.positions)
        for layer in encoder.layers:
            is_last = layer is encoder.layers[-1]
            if self.checkpoint_activations and self.training:
                x = checkpoint(layer, x, packing, is_last, use_reentrant=False)
            else:
                x = layer(x, packing, is_last)
        return packing.split(x)

    def project_memory(self, states: Tensor, biases: Sequence[np.ndarray]) -> Memory:
        """Cross-attention's keys and values, from all turns' [tokens, width] states end to end.

        Each turn has an attention bias, with a number for each of its tokens.
        """
        if self.pad_memory or not states.is_cpu:
            return self._padded_memory(states, biases)
        return self._unpadded_memory(states, biases)

    def _decoder_layers(self) -> list[DecoderLayer]:
        return [layer for layer in self.decoder.layers if isinstance(layer, DecoderLayer)]

    def _padded_memory(self, states: Tensor, biases: Sequence[np.ndarray]) -> Memory:
        """All turns in one group."""
        lengths = np.array([len(bias) for bias in biases])
        padded_length = round_up(int(lengths.max()), 16)
        is_token = np.arange(padded_length) < lengths[:, None]  # [turns, padded length]
        padded_bias = np.full(is_token.shape, -np.inf, np.float32)
        padded_bias[is_token] = np.concatenate(biases)
        rows = is_token.cumsum().reshape(is_token.shape) - 1  # padding repeats a turn's last token
        padded_states = F.embedding(send(rows, states.device), states)  # [turns, padded length, width]
        layers = []
        for layer in self._decoder_layers():
            group = layer.split_heads(layer.cross_kv(padded_states)).contiguous()
            layers.append([group])
        return Memory(layers, [send(padded_bias[:, None, None], states.device)])

    def _unpadded_memory(self, states: Tensor, biases: Sequence[np.ndarray]) -> Memory:
        """Each turn in a group of its own."""
        lengths = [len(bias) for bias in biases]
        filler = round_up(len(states), 8) - len(states)  # oneDNN compiles and keeps a kernel for each size
        states = F.pad(states, (0, 0, 0, filler))
        layers = []
        for layer in self._decoder_layers():
            turns = layer.cross_kv(states).split([*lengths, filler])[:-1]  # each [tokens, 2 * width]
            layers.append([layer.split_heads(turn[None]).contiguous() for turn in turns])
        return Memory(layers, [torch.from_numpy(bias)[None, None, None] for bias in biases])

    def decode(
        self,
        embedded: Tensor,  # [turns, new tokens, width]
        positions: Tensor,  # [turns or 1, new tokens]
        visible: Tensor,  # [turns or 1, new tokens, slots]: what each new token may see
        memory: Memory,
        cache: KVCache | None = None,
        slots: Tensor | None = None,  # where in `cache` the new tokens go, if not at their positions
    ) -> Tensor:
        x = self.decoder.embed(embedded, positions)
        mask = torch.where(visible[:, None], 0.0, -torch.inf)
        caches: list[LayerCache | None] = [None] * len(memory.layers)
        if cache is not None:
            new_rows = cache.reserve(positions if slots is None else slots, visible.size(-1))
            caches = [LayerCache(keys_and_values, new_rows) for keys_and_values in cache.layers]
        for layer, layer_cache, groups in zip(self.decoder.layers, caches, memory.layers, strict=True):
            x = layer(x, mask, layer_cache, groups, memory.biases)
        return x
