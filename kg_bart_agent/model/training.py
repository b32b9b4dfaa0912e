"""The training objective: selection loss + reply loss."""

import math
import random
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn

from kg_bart_agent.model.network import KgBart, Likelihood, Recalled
from kg_bart_agent.values import NO_PASSAGE, Example, Passage

GOLD_ALONE = 0.3  # how often a ranked memory holds the gold alone, as it nearly does when sure
REPLAYED, REMEMBERED = 56, 8192  # earlier turns that the flow network sees again in a step, and keeps
FLOW_RATE, PROJECTION_RATE = 10.0, 0.1  # learning rates beside the adapters' own


@dataclass(frozen=True)
class Losses:
    total: Tensor
    selection: Tensor  # [examples]
    gold_ranks: Tensor  # [examples]; among the drawn candidates, 0 for the best
    replies: Likelihood


def with_gold(example: Example) -> Example:
    """Add the gold passages that the pool lacks."""
    return replace(example, turn=replace(example.turn, pool=(*example.turn.pool, *example.gold)))


def forced_memory(example: Example, size: int) -> list[Passage]:
    """Teacher forcing: the gold passage, then the first other passages of its article."""
    gold = example.gold[0]
    article = [p for p in example.turn.candidates if p.title == gold.title and p != gold]
    return [gold, *article][:size]


def cross_entropy(scores: Tensor, gold: Tensor) -> Tensor:
    """The loss of each row when any of its gold columns would be right."""
    return scores.logsumexp(-1) - scores.masked_fill(~gold, -torch.inf).logsumexp(-1)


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

    def draw(self, example: Example, flow: Sequence[float]) -> list[Passage]:
        """The gold passages and others, `max_knowledge` in all, each as likely as its flow score.

        Without flow scores that is a uniform draw, and it always offers the no-passage choice.
        """
        always = dict.fromkeys([*example.gold, *([] if self.network.flow else [NO_PASSAGE])])
        others = [
            (score - math.log(self.random.expovariate(1.0) + 1e-30), passage)
            for passage, score in zip(example.turn.candidates, flow, strict=False)
            if passage not in always
        ]
        others.sort(key=lambda pair: -pair[0])
        return [*always, *(passage for _, passage in others)][: self.max_knowledge]

    def ranked_memory(self, example: Example, scores: dict[Passage, float]) -> list[Passage]:
        """The gold passage among the selector's real best, so the decoder learns how far to trust it."""
        gold = example.gold[0]
        if gold == NO_PASSAGE or self.random.random() < GOLD_ALONE:
            return [gold][: self.top_k]
        rivals = sorted(scores.keys() - {gold}, key=lambda p: (-scores[p], p.title, p.text))
        return [gold, *rivals][: self.top_k]

    def flow_loss(self, examples: Sequence[Example], features: Sequence[np.ndarray]) -> Tensor:
        """The flow network costs next to nothing and needs many passes, so it also replays earlier turns."""
        places = [[example.turn.candidates.index(gold) for gold in example.gold] for example in examples]
        new = list(zip(features, places, strict=True))
        batch = new + self.random.sample(self.earlier, min(len(self.earlier), REPLAYED))
        self.earlier += new
        scores = self.network.flow_scores([table for table, _ in batch])
        return cross_entropy(scores, _marks([gold for _, gold in batch], scores.size(1), scores.device)).mean()

    def forward(self, examples: Sequence[Example]) -> Losses:
        network, device = self.network, self.network.device
        autocast = torch.autocast(device.type, torch.bfloat16, enabled=self.precision == "bf16")
        examples = [with_gold(example) for example in examples]
        features = network.features([example.turn for example in examples], self.precision)
        with torch.no_grad():
            flow_rows = network.flow_scores(features).log_softmax(-1).tolist()
        drawn = [self.draw(example, row) for example, row in zip(examples, flow_rows, strict=True)]
        ranked = network.architecture.ranked_memory
        forced = [[] if ranked else forced_memory(example, self.top_k) for example in examples]

        # Each distinct passage is encoded once. Those that were drawn are the first columns.
        pooled = list(dict.fromkeys(passage for row in drawn for passage in row))
        passages = list(dict.fromkeys([*pooled, *(passage for row in forced for passage in row)]))
        column = {passage: index for index, passage in enumerate(passages)}
        with autocast:
            states = network.encode(
                [network.vocabulary.passage(passage) for passage in passages]
                + [network.context(example.turn) for example in examples]
            )
        contexts = states[len(passages) :]
        scores = network.queries(contexts) @ network.keys(states[: len(pooled)]).T
        gold = _marks([[column.get(p) for p in e.gold] for e in examples], len(pooled), device)

        flow_loss: Tensor | float = 0.0
        contest = scores  # the paper pools the negatives of the whole batch
        if network.flow is not None:
            # Flow is trained on the whole pool, and query . key on what flow cannot tell apart. A
            # candidate that was drawn against the odds stands for many like it: hence the floor.
            prior = torch.full(scores.shape, -torch.inf)
            for row, example in enumerate(examples):
                place = {p: index for index, p in enumerate(example.turn.candidates)}
                own = [flow_rows[row][place[passage]] for passage in drawn[row]]
                prior[row, [column[passage] for passage in drawn[row]]] = torch.tensor(own)
            prior = prior.to(device)
            mine = prior.isfinite()
            spread = (scores - (scores * mine).sum(1, keepdim=True) / mine.sum(1, keepdim=True)) * mine
            flow_loss = self.flow_loss(examples, features) + self.key_penalty * spread.square().sum(1).mean()
            floor = -math.log(self.max_knowledge)
            contest = scores + torch.where(prior.isinf(), prior, prior.clamp(min=floor))
            scores = scores + prior
        selection = cross_entropy(contest, gold)
        best_gold = scores.masked_fill(~gold, -torch.inf).amax(-1, keepdim=True)

        recalled = []
        for row, values in enumerate(scores.tolist()):
            score = {passage: values[column[passage]] for passage in drawn[row]}
            memory = self.ranked_memory(examples[row], score) if ranked else forced[row]
            recalled.append(
                Recalled(
                    contexts[row],
                    [states[column[passage]] for passage in memory],
                    [score.get(passage, 0.0) for passage in memory],
                )
            )
        with autocast:
            replies = network.likelihood(network.memory(recalled), [e.reply or "" for e in examples])
        total = selection.mean() + flow_loss + replies.losses.sum() / sum(replies.lengths)
        return Losses(total, selection.detach(), (scores > best_gold).sum(-1), replies)


def _marks(rows: Sequence[Sequence[int | None]], width: int, device: torch.device) -> Tensor:
    """[rows, width], true at each row's columns."""
    return torch.tensor([[at in row for at in range(width)] for row in rows], device=device)
