"""The training objective: selection loss + reply loss."""

import math
import random
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice

import numpy as np
import torch
from torch import Tensor, nn

from kg_bart_agent.model.flow import Flow
from kg_bart_agent.model.network import KgBart, Likelihood, Recalled
from kg_bart_agent.runtime.gpu import Fetch, send
from kg_bart_agent.values import NO_PASSAGE, Example, Passage

GOLD_ALONE = 0.3  # how often a ranked memory holds the gold alone, as it nearly does when sure
REPLAYED, REMEMBERED = 56, 8192  # earlier turns that the flow network sees again in a step, and keeps
FLOW_RATE, PROJECTION_RATE = 10.0, 0.1  # learning rates beside the adapters' own


@dataclass(frozen=True)
class Losses:
    total: Tensor
    _details: Fetch
    _lengths: list[int]

    def details(self) -> tuple[list[float], list[int], Likelihood]:
        """For each example: its selection loss, its gold's rank among the drawn (0 is best), and its reply."""
        selection, gold_ranks, losses, correct = self._details.wait()
        return selection.tolist(), gold_ranks.tolist(), Likelihood(losses, correct, self._lengths)


def with_gold(example: Example) -> Example:
    """Add the gold passages that the pool lacks."""
    return replace(example, turn=replace(example.turn, pool=(*example.turn.pool, *example.gold)))


def forced_memory(example: Example, size: int) -> list[Passage]:
    """Teacher forcing: the gold passage, then the first other passages of its article."""
    gold = example.gold[0]
    article = [p for p in example.turn.candidates if p.title == gold.title and p != gold]
    return [gold, *article][:size]


class Objective(nn.Module):
    """A module, because DistributedDataParallel only syncs the gradients of a `forward`."""

    def __init__(self, network: KgBart, max_knowledge: int, top_k: int, key_penalty: float = 0.0) -> None:
        super().__init__()
        self.key_penalty = key_penalty  # on query . key beside flow, or a few thousand turns are memorised
        self.network, self.max_knowledge, self.top_k = network, max_knowledge, top_k
        self.precision = "fp32"
        self.random = random.Random(torch.initial_seed())
        self.earlier: deque[tuple[np.ndarray, list[int]]] = deque(maxlen=REMEMBERED)

    def parameter_groups(self, rate: float) -> list[dict[str, object]]:
        """Adapters take a rate that would shake the projections and barely move the flow network."""
        groups: dict[float, list[Tensor]] = {1.0: []}
        for name, parameter in self.network.named_parameters():
            if not parameter.requires_grad:
                continue
            adapters = self.network.architecture.lora_rank > 0
            scale = PROJECTION_RATE if adapters and "_projection" in name else 1.0
            if name.startswith("flow."):
                scale = FLOW_RATE if adapters else FLOW_RATE / PROJECTION_RATE
            groups.setdefault(scale, []).append(parameter)
        return [{"params": members, "lr": rate * scale} for scale, members in groups.items()]

    def draw(self, example: Example, flow: Sequence[float]) -> dict[Passage, float]:
        """The gold passages and others, `max_knowledge` in all, each as likely as the flow score that it maps to.

        Without flow scores that is a uniform draw, and it always offers the no-passage choice.
        """
        scores = dict(zip(example.turn.candidates, flow, strict=False))
        always = [*example.gold, *([] if self.network.flow else [NO_PASSAGE])]
        others = sorted(scores.items(), key=lambda pair: math.log(self.random.expovariate(1.0) + 1e-30) - pair[1])
        return dict(
            islice(({passage: scores[passage] for passage in always} | dict(others)).items(), self.max_knowledge)
        )

    def ranked_memory(self, example: Example, scores: dict[Passage, float]) -> list[Passage]:
        """The gold passage among the selector's real best, so the decoder learns how far to trust it."""
        gold = example.gold[0]
        if gold == NO_PASSAGE or self.random.random() < GOLD_ALONE:
            return [gold][: self.top_k]
        rivals = sorted(scores.keys() - {gold}, key=lambda p: (-scores[p], p.title, p.text))
        return [gold, *rivals][: self.top_k]

    def flow_loss(self, flow: Flow, examples: Sequence[Example], features: Sequence[np.ndarray]) -> Tensor:
        """The flow network costs next to nothing and needs many passes, so it also replays earlier turns."""
        places = [[example.turn.candidates.index(gold) for gold in example.gold] for example in examples]
        new = list(zip(features, places, strict=True))
        batch = new + self.random.sample(self.earlier, min(len(self.earlier), REPLAYED))
        self.earlier += new
        scores = flow.scores([table for table, _ in batch])
        gold = _marks([places for _, places in batch], scores.size(1), scores.device)
        return self.network.selection_loss(scores, gold).mean()

    def forward(self, examples: Sequence[Example]) -> Losses:
        network = self.network
        examples = [with_gold(example) for example in examples]
        flow = [[0.0] * len(example.turn.candidates) for example in examples]
        if network.flow is not None:
            features = network.flow.features([example.turn for example in examples], self.precision)
            with torch.no_grad():
                flow = network.flow.scores(features).log_softmax(-1).tolist()
        drawn = [self.draw(example, row) for example, row in zip(examples, flow, strict=True)]
        ranked = network.architecture.ranked_memory
        memories = [[] if ranked else forced_memory(example, self.top_k) for example in examples]

        column = {passage: at for at, passage in enumerate(dict.fromkeys(chain(*drawn)))}
        recallable = () if network.selector is not None else column if ranked else chain(*memories)
        contexts, states, markers = self._read(examples, recallable, list(column))
        products = network.scores(network.queries(markers[: len(examples)]), network.keys(markers[len(examples) :]))
        gold = _marks([[column[p] for p in e.gold if p in column] for e in examples], len(column), network.device)
        scores = contest = products  # the paper pools the negatives of the whole batch
        flow_loss: Tensor | float = 0.0
        if network.flow is not None:
            # Flow is trained on the whole pool, and query . key on what flow cannot tell apart. A
            # candidate that was drawn against the odds stands for many like it: hence the floor.
            table = np.full(products.shape, -np.inf, np.float32)
            for row, own in zip(table, drawn, strict=True):
                row[[column[passage] for passage in own]] = list(own.values())
            prior = send(table, network.device)
            mine = prior.isfinite()
            spread = (products - (products * mine).sum(1, keepdim=True) / mine.sum(1, keepdim=True)) * mine
            flow_loss = (
                self.flow_loss(network.flow, examples, features) + self.key_penalty * spread.square().sum(1).mean()
            )
            scores = products + prior
            contest = products + torch.where(mine, prior.clamp(min=-math.log(self.max_knowledge)), prior)
        selection = network.selection_loss(contest, gold)
        gold_ranks = (scores > scores.masked_fill(~gold, -torch.inf).amax(-1, keepdim=True)).sum(-1)

        known: list[dict[Passage, float]] = [{} for _ in examples]
        if ranked:
            known = [{p: row[column[p]] for p in own} for own, row in zip(drawn, scores.tolist(), strict=True)]
            memories = list(map(self.ranked_memory, examples, known))
        if network.selector is not None:
            contexts, states, _ = self._read(examples, chain(*memories), [])
        recalled = [
            Recalled(context, [states[p] for p in memory], [score.get(p, 0.0) for p in memory])
            for context, memory, score in zip(contexts, memories, known, strict=True)
        ]
        with self._autocast():
            replies = network.likelihood(network.memory(recalled), [e.reply or "" for e in examples])
        total = selection.mean() + flow_loss + replies.losses.sum() / sum(replies.lengths)
        return Losses(total, Fetch(selection, gold_ranks, replies.losses, replies.correct), replies.lengths)

    def _autocast(self) -> torch.autocast:
        return torch.autocast(self.network.device.type, torch.bfloat16, enabled=self.precision == "bf16")

    def _read(
        self, examples: Sequence[Example], recallable: Iterable[Passage], contending: list[Passage]
    ) -> tuple[list[Tensor], dict[Passage, Tensor], Tensor]:
        """Encode each distinct passage once.

        Gives the states of each context, those of each recallable passage, and the state of
        each context's query token and then of each contending passage's key token.
        """
        network, count, whole = self.network, len(examples), dict.fromkeys(recallable)
        place = {passage: at for at, passage in enumerate(whole | dict.fromkeys(contending), count)}
        sequences = [*(network.context(e.turn) for e in examples), *network.vocabulary.passages(list(place))]
        with self._autocast():
            states, markers = network.encode(sequences, brief=len(place) - len(whole), selecting=bool(contending))
        rows = send([*range(count), *(place[passage] for passage in contending)], network.device)
        return states[:count], dict(zip(whole, states[count:], strict=True)), markers.index_select(0, rows)


def _marks(rows: Sequence[Sequence[int]], width: int, device: torch.device) -> Tensor:
    """[rows, width], true at each row's columns."""
    marks = np.zeros((len(rows), width), bool)
    for mark, columns in zip(marks, rows, strict=True):
        mark[columns] = True
    return send(marks, device)
