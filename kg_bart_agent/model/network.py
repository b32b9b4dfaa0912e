"""The model of "BART for Knowledge Grounded Conversations", sections 4.1 to 4.3, in order."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from kg_bart_agent.model.bart import Bart
from kg_bart_agent.model.flow import Flow
from kg_bart_agent.model.layers import Linear
from kg_bart_agent.model.memory import Memory, Past
from kg_bart_agent.model.tokens import WIZARD, Tokens, Vocabulary
from kg_bart_agent.runtime.gpu import send
from kg_bart_agent.runtime.packing import Encoded, Packing, round_up
from kg_bart_agent.values import Turn

KEY_WIDTH = 512


@dataclass(frozen=True)
class Architecture:
    """What is built on BART, and how much it reads. A stored model that lacks a field has its default."""

    lora_rank: int = 0
    flow_features: bool = False
    embedder: str = ""  # a sentence embedder whose similarities join the flow features
    ranked_memory: bool = False
    text_truncate: int = 1024
    label_truncate: int = 128
    start_token: bool = False  # <s> goes before the query or key: a BART's first state hardly depends on the text
    separate_encoder: bool = False  # for selection: the comparison that the paper did not run
    control_tokens: bool = False  # the context names the style of the reply
    key_weight: float = 1.0  # of query . key beside the flow score


@dataclass(frozen=True)
class Recalled:
    """One turn's memory: the token states of its passages and context, and the passages' scores."""

    context: Tensor  # [tokens, width]
    passages: Sequence[Tensor]  # each [tokens, width]
    scores: Sequence[float]


@dataclass(frozen=True)
class Likelihood:
    """How well replies were predicted. Both are [replies, longest reply], with zeros as padding."""

    losses: Tensor
    correct: Tensor
    lengths: list[int]


class KgBart(nn.Module):
    def __init__(self, bart: Bart, vocabulary: Vocabulary, architecture: Architecture) -> None:
        super().__init__()
        self.bart, self.vocabulary, self.architecture = bart, vocabulary, architecture
        self.selector = copy.deepcopy(bart.encoder) if architecture.separate_encoder else None
        width = bart.shape.d_model
        if architecture.lora_rank:
            self.requires_grad_(False)
            for layer in self.linear_layers():
                if layer is not bart.output:
                    layer.adapt(architecture.lora_rank)
        self.query_and_key = nn.Parameter(bart.output.weight.detach()[[self._initial_marker()] * 2])
        self.controls: nn.Parameter | None = None
        if vocabulary.controls:  # each starts as the first token of its name
            names = [vocabulary.encode(f" {style}")[0] for style in vocabulary.controls]
            self.controls = nn.Parameter(bart.output.weight.detach()[names])
        self.segments = nn.Parameter(torch.zeros(3, width))
        self.query_projection = nn.Linear(width, KEY_WIDTH)
        self.key_projection = nn.Linear(width, KEY_WIDTH)
        if architecture.start_token:  # equal projections score by likeness from the first step, and learn far sooner
            self.key_projection.weight.data.copy_(nn.init.orthogonal_(self.query_projection.weight, 1.5))
        self.flow = Flow(architecture.embedder) if architecture.flow_features else None

    def _initial_marker(self) -> int:
        """The token that the query and key tokens start as: <mask>, which gathers its surroundings, or else <s>."""
        mask = self.vocabulary.tokenizer.token_to_id("<mask>")
        if not self.architecture.start_token or mask is None:
            return self.vocabulary.start
        has_embedding = mask < self.bart.shape.vocab_size  # bart-large-cnn's has none
        return mask if has_embedding else self.vocabulary.start

    @property
    def device(self) -> torch.device:
        return self.segments.device

    def linear_layers(self) -> list[Linear]:
        return [module for module in self.modules() if isinstance(module, Linear)]

    # 4.1 Encoder

    def context(self, turn: Turn) -> Tokens:
        return self.vocabulary.context(turn, self.architecture.text_truncate)

    def encode(self, sequences: Sequence[Tokens], *, key_only: int = 0, selecting: bool = False) -> Encoded:
        """One encoder reads each context and each passage on its own. The last `key_only` need only a key."""
        lengths = [len(sequence) for sequence in sequences]
        packing = Packing(lengths, self.device, key_only, len(self.vocabulary.opening))
        ids = packing.join([sequence.ids for sequence in sequences])
        segments = packing.join([sequence.segments for sequence in sequences])
        new = ids - self.vocabulary.query  # 0 for the query token, 1 for the key token, then the control tokens
        added = self.query_and_key if self.controls is None else torch.cat([self.query_and_key, self.controls])
        embedded = torch.where(
            new[:, None] < 0,
            self.bart.embed(ids * (new < 0)),
            F.embedding(new.clamp(min=0), added) * self.bart.scale,
        )
        embedded = embedded + F.embedding(segments, self.segments)
        return self.bart.encode(embedded, packing, self.selector if selecting else None)

    # 4.2 Knowledge selection. Its losses are in selection.py.

    def queries(self, query_tokens: Tensor) -> Tensor:  # [contexts, width] -> [contexts, KEY_WIDTH]
        return self.query_projection(query_tokens.float())

    def keys(self, key_tokens: Tensor) -> Tensor:  # [passages, width] -> [passages, KEY_WIDTH]
        return self.key_projection(key_tokens.float())

    def products(self, queries: Tensor, keys: Tensor) -> Tensor:  # [contexts, passages]
        return queries @ keys.T

    def scores(self, products: Tensor, flow: Tensor) -> Tensor:
        """What candidates are ranked by, in training and in inference. The paper has no flow score."""
        return products if self.flow is None else self.architecture.key_weight * products + flow

    # 4.3 Decoder

    def memory(self, turns: Sequence[Recalled]) -> Memory:
        """Every token state of the passages, concatenated with the context's.

        Attention ignores order. With `ranked_memory`, a passage is therefore dimmed by as much as
        its score falls short of the best one's.
        """
        states: list[Tensor] = []
        biases = []
        for turn in turns:
            parts = [*turn.passages, turn.context]
            states += parts
            best = max(turn.scores, default=0.0)
            shortfall = [(s - best) * self.architecture.ranked_memory for s in turn.scores]
            biases.append(np.repeat(np.array([*shortfall, 0], np.float32), [len(part) for part in parts]))
        return self.bart.project(torch.cat(states), biases)

    def decode(
        self,
        tokens: Tensor,  # [batch, new tokens]
        positions: Tensor,
        visible: Tensor,
        memory: Memory,
        past: Past | None = None,
        slots: Tensor | None = None,
    ) -> Tensor:
        """The decoder writes the wizard's next line, so it reads the wizard's segment."""
        embedded = self.bart.embed(tokens) + self.segments[WIZARD]
        return self.bart.decode(embedded, positions, visible, memory, past, slots)

    def likelihood(self, memory: Memory, replies: Sequence[str]) -> Likelihood:
        """Read `</s> <s> reply` and predict `reply </s>`. The `<s>` is given, so it is not scored."""
        words = self.vocabulary
        labels = [words.reply(reply, self.architecture.label_truncate) for reply in replies]
        lengths = [len(label) for label in labels]
        longest = max(lengths)
        rows = [[words.end, words.start, *ids, *[0] * (longest - len(ids))] for ids in labels]
        tokens = send(rows, self.device)
        positions = torch.arange(longest + 1, device=self.device)
        causal = positions[None, :, None] >= positions
        states = self.decode(tokens[:, :-1], positions, causal, memory)[:, 1:].flatten(0, 1)

        real = [row * longest + at for row, length in enumerate(lengths) for at in range(length)]
        filler = [0] * (round_up(len(real), 8) - len(real))
        index = send(real + filler, self.device)
        logits = self.bart.output(states[index])[: len(real)].float()  # the widest product by far
        index = index[: len(real)]
        targets = tokens[:, 2:].flatten()[index]
        losses = F.cross_entropy(logits, targets, reduction="none")
        blank = losses.new_zeros(len(labels) * longest)
        return Likelihood(
            blank.scatter(0, index, losses).view(-1, longest),
            blank.scatter(0, index, (logits.argmax(-1) == targets).float()).view(-1, longest),
            lengths,
        )
