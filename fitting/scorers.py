"""Fitting one of the filter's networks."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from kg_bart_agent.assistant.rank import Scorer
from kg_bart_agent.assistant.signals import Signals

_BATCH = 128  # turns


class Settings(NamedTuple):
    """Each member is fitted on its own, and their mean is one wider network."""

    members: int = 4
    units: int = 16
    epochs: int = 12
    rate: float = 5e-3
    decay: float = 0.1
    dropout: float = 0.1


class Ranked(NamedTuple):
    """One turn's candidates, and for each part of its answer those that hold it."""

    signals: Signals
    gold: np.ndarray  # [parts, candidates]
    weight: float


Network = Callable[[Tensor], Tensor]  # [rows, inputs] -> [rows, members]


def fit_ranker(turns: Sequence[Ranked], settings: Settings) -> Scorer:
    """By the cross-entropy of a softmax over each turn's candidates."""
    blank = _standardiser([turn.signals for turn in turns])
    tables = [torch.from_numpy(blank.inputs(turn.signals)) for turn in turns]
    gold = torch.zeros(len(turns), max(len(turn.gold) for turn in turns), max(map(len, tables)), dtype=torch.bool)
    for row, turn in zip(gold, turns, strict=True):
        row[: turn.gold.shape[0], : turn.gold.shape[1]] = torch.from_numpy(turn.gold)
    parts = gold.any(2)
    weights = parts / parts.sum(1, keepdim=True) * torch.tensor([turn.weight for turn in turns])[:, None]
    sizes = torch.tensor(list(map(len, tables)))

    def loss(network: Network, batch: Tensor) -> Tensor:
        real = torch.arange(int(sizes[batch].max())) < sizes[batch, None]
        logits = network(torch.cat([tables[at] for at in batch]))
        padded = logits.new_full((*real.shape, settings.members), -1e4).index_put((real,), logits)
        held = gold[batch, :, : real.size(1)].float() @ padded.softmax(1)  # [turns, parts, members]
        return -((held + 1e-6).log().mean(2) * weights[batch]).sum() / len(batch)

    return _fit(blank, len(turns), loss, settings)


def fit_classifier(
    rows: Sequence[Signals], labels: Sequence[bool], weights: Sequence[float], settings: Settings
) -> Scorer:
    """By log loss, so that its sigmoid is a calibrated probability."""
    blank = _standardiser(rows)
    x = torch.from_numpy(np.concatenate([blank.inputs(row) for row in rows]))
    y = torch.tensor(labels).float()[:, None].expand(-1, settings.members)
    weight = torch.tensor(weights)[:, None]

    def loss(network: Network, batch: Tensor) -> Tensor:
        return F.binary_cross_entropy_with_logits(network(x[batch]), y[batch], weight[batch])

    return _fit(blank, len(rows), loss, settings)


def _standardiser(tables: Sequence[Signals]) -> Scorer:
    names = list(tables[0])
    table = np.stack([np.concatenate([signals[name] for signals in tables]) for name in names], 1).astype(np.float32)
    spread = np.maximum(table.std(0), np.ptp(table, axis=0) / 12)  # so that a rare flag is not clipped away
    return Scorer(names, table.mean(0), spread + 1e-6, np.empty(0), np.empty(0))


def _fit(blank: Scorer, count: int, loss: Callable[[Network, Tensor], Tensor], settings: Settings) -> Scorer:
    torch.manual_seed(0)
    width, members, units = len(blank.names) + 1, settings.members, settings.units
    linear = torch.zeros(width, members, requires_grad=True)
    hidden = (torch.randn(width, members * units) * 0.5 / width**0.5).requires_grad_()
    output = (torch.randn(members, units) * 0.1).requires_grad_()

    def network(x: Tensor) -> Tensor:
        x = x * F.dropout(torch.ones(width), settings.dropout)
        return x @ linear + ((x @ hidden).tanh().view(-1, members, units) * output).sum(2)

    optimizer = torch.optim.AdamW([linear, hidden, output], settings.rate, weight_decay=settings.decay)
    steps = settings.epochs * -(-count // _BATCH)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, steps)
    for _ in range(settings.epochs):
        for batch in torch.randperm(count).split(_BATCH):
            optimizer.zero_grad()
            loss(network, batch).backward()
            optimizer.step()
            schedule.step()
    merged = torch.cat([linear.mean(1), output.flatten() / members])
    return replace(blank, hidden=hidden.detach().numpy(), output=merged.detach().numpy())
