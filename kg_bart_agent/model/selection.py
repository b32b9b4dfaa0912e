"""The selection losses: the paper's, and ours for a selector that also has flow features."""

import math
import random
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from kg_bart_agent.model.flow import Flow
from kg_bart_agent.runtime.gpu import send
from kg_bart_agent.values import NO_PASSAGE, Example, Passage

REPLAY_BATCH = 56  # earlier turns that the flow network sees again in each step
REPLAY_CAPACITY = 8192


@dataclass(frozen=True)
class Draw:
    """The candidates that BART reads in a step. The tables are [examples, passages]."""

    own: list[dict[Passage, float]]  # each example's, with their flow log-probabilities
    column: dict[Passage, int]  # each distinct passage's place in the tables
    device: torch.device

    def gold(self, examples: Sequence[Example]) -> Tensor:
        places = [[self.column[p] for p in example.gold if p in self.column] for example in examples]
        return _marks(places, len(self.column), self.device)

    def table(self, rows: Sequence[dict[Passage, float]]) -> Tensor:
        """Minus infinity wherever a row has no value."""
        table = np.full((len(rows), len(self.column)), -np.inf, np.float32)
        for row, values in zip(table, rows, strict=True):
            row[[self.column[passage] for passage in values]] = list(values.values())
        return send(table, self.device)


def paper_loss(scores: Tensor, gold: Tensor) -> Tensor:
    """Each row's cross-entropy on the gold passage. Where several are marked, any would be right."""
    return scores.logsumexp(-1) - scores.masked_fill(~gold, -torch.inf).logsumexp(-1)


def residual_loss(products: Tensor, flow: Tensor, gold: Tensor, drawn: int) -> Tensor:
    """The loss of query . key + flow over candidates drawn by flow, so query . key learns what flow misses."""
    # Sampled-softmax correction: clamp the log-probability of the draw.
    corrected = torch.where(flow.isfinite(), flow.clamp(min=-math.log(drawn)), flow)
    return paper_loss(products + corrected, gold)


def spread_penalty(products: Tensor, flow: Tensor) -> Tensor:
    """How far query . key varies within each example's own candidates. Left free, it memorises a small data set."""
    is_own = flow.isfinite()
    mean = (products * is_own).sum(1, keepdim=True) / is_own.sum(1, keepdim=True)
    return ((products - mean) * is_own).square().sum(1).mean()


def distillation_loss(products: Tensor, teacher: Tensor) -> Tensor:
    """Each row's cross-entropy on a teacher's scores. A row of minus infinity has no teacher, and no loss."""
    targets = teacher.softmax(-1).nan_to_num(0.0)
    return -(targets * products.log_softmax(-1)).sum(-1)


def draw_candidates(example: Example, odds: Sequence[float], count: int, chance: random.Random) -> list[Passage]:
    """The gold passages, then others without replacement. `odds` are log-probabilities: with none, the draw is even.

    An even draw always offers the choice to use no passage.
    """
    candidates = example.turn.candidates
    always = [*example.gold] if odds else [*example.gold, NO_PASSAGE]
    # The Gumbel top-k trick.
    noise = [math.log(chance.expovariate(1.0) + 1e-30) for _ in candidates]
    order = np.argsort(np.subtract(noise, odds or 0.0), kind="stable")
    others = [candidates[at] for at in order]
    return list(dict.fromkeys([*always, *others]))[:count]


class FlowReplay:
    """The flow network's own loss, over whole pools. It needs many passes, so earlier turns are replayed."""

    def __init__(self, chance: random.Random) -> None:
        self.chance = chance
        self.earlier: deque[tuple[np.ndarray, list[int]]] = deque(maxlen=REPLAY_CAPACITY)

    def loss(self, flow: Flow, examples: Sequence[Example], features: Sequence[np.ndarray]) -> Tensor:
        places = [list(map(example.turn.candidates.index, example.gold)) for example in examples]
        new = list(zip(features, places, strict=True))
        replayed = self.chance.sample(self.earlier, min(len(self.earlier), REPLAY_BATCH))
        self.earlier += new
        tables, gold_places = zip(*new, *replayed, strict=True)
        scores = flow.scores(tables)
        return paper_loss(scores, _marks(gold_places, scores.size(1), scores.device)).mean()


def _marks(rows: Sequence[Sequence[int]], width: int, device: torch.device) -> Tensor:
    """[rows, width], true at each row's columns."""
    marks = np.zeros((len(rows), width), bool)
    for mark, columns in zip(marks, rows, strict=True):
        mark[columns] = True
    return send(marks, device)
