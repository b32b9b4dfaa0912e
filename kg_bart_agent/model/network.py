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
from kg_bart_agent.model.memory import KVCache, Memory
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
    start_token: bool = False  # <s> precedes the query or key, as BART's first state hardly depends on the text
    separate_encoder: bool = False  # selection has its own copy of the encoder's layers
    control_tokens: bool = False  # the context names the style of the reply
    key_weight: float = 1.0  # of query . key beside the flow score


@dataclass(frozen=True)
class MemoryStates:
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
        self.bart = bart
        self.vocabulary = vocabulary
        self.architecture = architecture
        self.selector = copy.deepcopy(bart.encoder) if architecture.separate_encoder else None
        if architecture.lora_rank:
            self._freeze_and_add_adapters(architecture.lora_rank)

        embeddings = bart.output.weight.detach()
        marker = self._initial_marker()
        self.query_and_key = nn.Parameter(embeddings[[marker, marker]])
        self.controls: nn.Parameter | None = None
        if vocabulary.controls:  # each starts as the first token of its name
            first_tokens = [vocabulary.encode(f" {style}")[0] for style in vocabulary.controls]
            self.controls = nn.Parameter(embeddings[first_tokens])

        width = bart.shape.d_model
        self.segments = nn.Parameter(torch.zeros(3, width))  # wizard, apprentice and knowledge
        self.query_projection = nn.Linear(width, KEY_WIDTH)
        self.key_projection = nn.Linear(width, KEY_WIDTH)
        if architecture.start_token:  # equal projections score by similarity from the first step, so they learn sooner
            nn.init.orthogonal_(self.query_projection.weight, gain=1.5)
            self.key_projection.weight.data.copy_(self.query_projection.weight)
        self.flow = Flow(architecture.embedder) if architecture.flow_features else None

    def _freeze_and_add_adapters(self, rank: int) -> None:
        self.requires_grad_(False)
        for layer in self.linear_layers():
            if layer is not self.bart.output:
                layer.adapt(rank)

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
        packing = Packing(lengths, self.device, marker_only=key_only, marker=len(self.vocabulary.opening))
        ids = packing.join([sequence.ids for sequence in sequences])
        segments = packing.join([sequence.segments for sequence in sequences])
        embedded = self._embed(ids) + F.embedding(segments, self.segments)
        return self.bart.encode(embedded, packing, self.selector if selecting else None)

    def _embed(self, ids: Tensor) -> Tensor:  # [tokens] -> [tokens, width]
        """The added tokens have their own table, so that they can train while BART's is frozen."""
        added_table: Tensor = self.query_and_key
        if self.controls is not None:
            added_table = torch.cat([self.query_and_key, self.controls])
        added_ids = ids - self.vocabulary.query  # 0 for the query token, 1 for the key token, then the control tokens
        is_barts = added_ids < 0
        barts = self.bart.embed(ids * is_barts)
        added = F.embedding(added_ids.clamp(min=0), added_table) * self.bart.scale
        return torch.where(is_barts[:, None], barts, added)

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

    def memory(self, turns: Sequence[MemoryStates]) -> Memory:
        """Every token state of the passages, concatenated with the context's.

        Attention ignores order. With `ranked_memory`, a passage's attention is therefore biased by
        as much as its score falls short of the best one's.
        """
        states: list[Tensor] = []
        biases = []
        for turn in turns:
            states += [*turn.passages, turn.context]
            biases.append(self._attention_bias(turn))
        return self.bart.project_memory(torch.cat(states), biases)

    def _attention_bias(self, turn: MemoryStates) -> np.ndarray:
        """[tokens], for the passages and then the context."""
        lengths = [len(states) for states in (*turn.passages, turn.context)]
        best = max(turn.scores, default=0.0)
        shortfalls = [(score - best) * self.architecture.ranked_memory for score in turn.scores]
        return np.repeat(np.array([*shortfalls, 0], np.float32), lengths)

    @property
    def decoder_prompt(self) -> list[int]:
        """`</s> <s>`, which BART was pre-trained to start from."""
        return [self.vocabulary.end, self.vocabulary.start]

    def decode(
        self,
        tokens: Tensor,  # [turns, new tokens]; `Bart.decode` describes the rest
        positions: Tensor,
        visible: Tensor,
        memory: Memory,
        cache: KVCache | None = None,
        slots: Tensor | None = None,
    ) -> Tensor:
        """The decoder writes the wizard's next line, so it reads the wizard's segment."""
        embedded = self.bart.embed(tokens) + self.segments[WIZARD]
        return self.bart.decode(embedded, positions, visible, memory, cache, slots)

    def likelihood(self, memory: Memory, replies: Sequence[str]) -> Likelihood:
        """Read `</s> <s> reply` and predict `reply </s>`. The `<s>` is given, so it is not scored."""
        labels = [self.vocabulary.reply(reply, self.architecture.label_truncate) for reply in replies]
        lengths = [len(label) for label in labels]
        longest = max(lengths)
        states, targets = self._teacher_force(memory, labels)

        real_rows: list[int] = []
        for row, length in enumerate(lengths):
            real_rows += range(row * longest, row * longest + length)
        count = len(real_rows)
        filler = [0] * (round_up(count, 8) - count)  # oneDNN compiles and keeps a kernel for each size
        index = send(real_rows + filler, self.device)
        # The output layer is the widest product by far, so it skips the padding.
        logits = self.bart.output(states[index])[:count].float()  # [real tokens, vocabulary]
        index = index[:count]
        targets = targets[index]

        losses = F.cross_entropy(logits, targets, reduction="none")
        correct = (logits.argmax(-1) == targets).float()
        zeros = losses.new_zeros(len(labels) * longest)
        return Likelihood(
            losses=zeros.scatter(0, index, losses).view(-1, longest),
            correct=zeros.scatter(0, index, correct).view(-1, longest),
            lengths=lengths,
        )

    def _teacher_force(self, memory: Memory, labels: Sequence[Sequence[int]]) -> tuple[Tensor, Tensor]:
        """[replies * longest reply, width] states, and the token that each should predict."""
        prompt = self.decoder_prompt
        longest = max(map(len, labels))
        rows = []
        for label in labels:
            padding = [0] * (longest - len(label))
            rows.append([*prompt, *label, *padding])
        tokens = send(rows, self.device)
        inputs = tokens[:, :-1]
        positions = torch.arange(inputs.size(1), device=self.device)
        causal = positions[None, :, None] >= positions
        states = self.decode(inputs, positions, causal, memory)
        return states[:, len(prompt) - 1 :].flatten(0, 1), tokens[:, len(prompt) :].flatten()
