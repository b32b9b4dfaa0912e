"""The model behind the support check: a public entailment model, with adapters from `python -m fitting.support`.

Plain entailment would pass "The drug is safe" for "The drug is safe for adults". The adapters teach it that a dropped
condition or hedge is a change, and that a reaction or a question back claims nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from tokenizers import Encoding
from torch import Tensor, nn

from kg_bart_agent.model.bert import ENTAILMENT, Bert
from kg_bart_agent.model.layers import Linear
from kg_bart_agent.runtime.precision import floating_point
from kg_bart_agent.words import stem

ADAPTERS = Path(__file__).parent.parent / "assistant" / "support.safetensors"
RANK = 16
SUPPORTED, NO_CLAIM, UNSUPPORTED = range(3)
_TYPES = "embeddings.token_type_embeddings.weight"


class Verdict(NamedTuple):
    """Probabilities. What the first two leave is that of an unsupported claim."""

    supported: float
    no_claim: float
    binding: float  # the evidence holds a condition or a prohibition


@dataclass(frozen=True)
class _Matched:
    """A pair's tokens. A token's type is 1 if the other text has it too, and 2 if after the same token there."""

    ids: list[int]
    type_ids: list[int]

    def __len__(self) -> int:
        return len(self.ids)


class Entailment(Bert):
    def __init__(
        self, precision: str | None, device: torch.device | None = None, adapters: Path | None = ADAPTERS
    ) -> None:
        """With no precision it is left unpacked, and `trained` can be trained."""
        super().__init__(ENTAILMENT, 256, None, device)
        for module in self.layers.requires_grad_(False).modules():
            if isinstance(module, Linear):
                module.adapt(RANK)
        self.trained = nn.ParameterDict(self._new_parameters()).to(self.device)
        self.layers.to(self.device)
        for name, parameter in self.layers.named_parameters():
            if parameter.requires_grad:
                self.trained[name.replace(".", "_")] = parameter
        if adapters is not None:
            stored = load_file(adapters)
            self.bar = stored.pop("bar").item()  # the least probability with which any sentence passes
            self.fact_bar = stored.pop("fact_bar").item()  # a higher one, for a fact in new words
            self.trained.load_state_dict(stored)
        self.weights[_TYPES] = self.trained["types"]
        self._stem = lru_cache(maxsize=16384)(self._stem_of)
        if precision is not None:
            self.pack(precision)

    def pack(self, precision: str) -> None:
        """Never in int8: the bars are fitted in floating point, and lie close to 1."""
        if precision in ("auto", "int8"):
            precision = floating_point(self.device, self.shape.width)
        super().pack(precision)

    def _new_parameters(self) -> dict[str, nn.Parameter]:
        weight, bias = self.affine("classifier.out_proj")  # contradiction, entailment, neutral
        head = torch.zeros(4, weight.size(1), device=self.device)
        head[SUPPORTED], head[UNSUPPORTED] = weight[1], weight[0] + weight[2]
        values = {"types": self.weights[_TYPES].repeat(3, 1), "head": head, "head_bias": bias.new_zeros(4)}
        return {name: nn.Parameter(value) for name, value in values.items()}

    def _stem_of(self, token: int) -> str:
        return stem(self.tokenizer.decode([token]).strip().casefold())

    def _match(self, tokens: Encoding) -> _Matched:
        stems, sides = list(map(self._stem, tokens.ids)), tokens.sequence_ids
        bigrams = list(pairwise(["", *stems]))
        singles, doubles = set(zip(sides, stems, strict=True)), set(zip(sides, bigrams, strict=True))
        types = []
        for side, own, bigram in zip(sides, stems, bigrams, strict=True):
            other = -1 if side is None else 1 - side
            types.append(((other, own) in singles) + ((other, bigram) in doubles))
        return _Matched(tokens.ids, types)

    def logits(self, pairs: Sequence[tuple[str, str]]) -> Tensor:
        """[pairs, 4]: of the three classes, and then of `binding`."""
        inputs = list(map(self._match, self.tokenize(pairs)))
        first = torch.cat([chunk.markers for chunk in self.encode(inputs, marker_only=True)])
        pooled = F.linear(first.float(), *self.affine("classifier.dense")).tanh()
        return F.linear(pooled, self.trained["head"], self.trained["head_bias"]).float()

    @torch.inference_mode()
    def __call__(self, pairs: Sequence[tuple[str, str]]) -> list[Verdict]:
        """For each pair of evidence and a sentence. To ask only whether evidence is binding, give an empty sentence."""
        if not pairs:
            return []
        logits = self.logits(pairs)
        classes, binding = logits[:, :3].softmax(-1).tolist(), logits[:, 3].sigmoid().tolist()
        return [Verdict(row[SUPPORTED], row[NO_CLAIM], own) for row, own in zip(classes, binding, strict=True)]
