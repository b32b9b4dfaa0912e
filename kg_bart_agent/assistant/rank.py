"""The fitted filter: three small networks, each ranking what the one before kept, on costlier signals."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save

from kg_bart_agent.assistant.acts import ActClassifier
from kg_bart_agent.assistant.models import Models
from kg_bart_agent.assistant.names import name_signals
from kg_bart_agent.assistant.piece_signals import piece_signals
from kg_bart_agent.assistant.retrieve import Retrieved
from kg_bart_agent.assistant.signals import Signals, reranker_signals, retrieval_signals, take
from kg_bart_agent.documents.windows import Window

WEIGHTS = Path(__file__).with_name("filter.safetensors")
RERANKED = 10  # the most windows that the reranker reads
READ = 4  # and that are then read piece by piece
STAGES = ("shortlist", "windows", "pieces", "decision")


@dataclass(frozen=True)
class Scorer:
    """A linear model plus one hidden layer, over standardised signals."""

    names: Sequence[str]
    mean: np.ndarray
    scale: np.ndarray
    hidden: np.ndarray  # [signals + 1, units]
    output: np.ndarray  # [signals + 1 + units]

    def inputs(self, signals: Signals) -> np.ndarray:
        table = np.stack([signals[name] for name in self.names], axis=1)
        standard = np.clip((table - self.mean) / self.scale, -6, 6)
        return np.hstack([standard, np.ones((len(table), 1))], dtype=np.float32)

    def __call__(self, signals: Signals) -> np.ndarray:
        """A logit for each candidate."""
        x = self.inputs(signals)
        hidden = np.tanh(np.einsum("cs,su->cu", x, self.hidden))  # not BLAS, whose threads would fight PyTorch's
        return np.einsum("cs,s->c", np.hstack([x, hidden]), self.output)


@dataclass(frozen=True)
class Filter:
    """Every fitted number. `python -m fitting` writes them."""

    acts: ActClassifier
    shortlist: Scorer
    windows: Scorer
    pieces: Scorer
    decision: Scorer
    word_cost: float  # the chance of holding the answer that each word added to a quotation must bring
    # A window whose log-probability is this far behind the best one's is spared the next, costlier stage.
    rerank_gap: float = math.inf
    read_gap: float = math.inf

    def to_bytes(self) -> bytes:
        arrays = {"acts": self.acts.weights}
        about: dict[str, object] = {"cues": self.acts.cues}
        about["numbers"] = {"word_cost": self.word_cost, "rerank_gap": self.rerank_gap, "read_gap": self.read_gap}
        for stage in STAGES:
            scorer = vars(getattr(self, stage)).copy()
            about[stage] = scorer.pop("names")
            arrays |= {f"{stage}.{name}": array for name, array in scorer.items()}
        return save({name: np.ascontiguousarray(a) for name, a in arrays.items()}, {"about": json.dumps(about)})


@cache
def load_filter(path: Path = WEIGHTS) -> Filter:
    with safe_open(path, "numpy") as file:
        about = json.loads(file.metadata()["about"])
        scorers: dict[str, Any] = {}
        for stage in STAGES:
            arrays = [file.get_tensor(f"{stage}.{name}") for name in ("mean", "scale", "hidden", "output")]
            scorers[stage] = Scorer(about[stage], *arrays)
        acts = ActClassifier(about["cues"], file.get_tensor("acts"))
    return Filter(acts, **about["numbers"], **scorers)


@dataclass(frozen=True)
class Candidates:
    windows: list[Window]
    signals: Signals  # a row for each window

    def best(self, scorer: Scorer, count: int, name: str) -> "Candidates":
        """The best few, in order. Their log-probabilities become a signal."""
        scores = log_softmax(scorer(self.signals))
        order = np.argsort(-scores, kind="stable")[:count]
        return Candidates([self.windows[at] for at in order], take(self.signals | {name: scores}, order))

    def within(self, gap: float, name: str, at_least: int = 1) -> "Candidates":
        """Of candidates in the order of that signal, those that are no further behind the first."""
        scores = self.signals[name]
        count = max(at_least, int((scores >= scores[0] - gap).sum()))
        return Candidates(self.windows[:count], take(self.signals, np.arange(len(self.windows))[:count]))


def log_softmax(logits: np.ndarray) -> np.ndarray:
    return logits - np.logaddexp.reduce(logits)


def candidates(found: Retrieved) -> Candidates:
    return Candidates(found.windows, retrieval_signals(found))


def reranked(
    found: Retrieved, every: Candidates, shortlist: Scorer, models: Models, gap: float = math.inf
) -> Candidates:
    kept = every.best(shortlist, RERANKED, "shortlist").within(gap, "shortlist", at_least=READ)
    return Candidates(kept.windows, kept.signals | reranker_signals(found.query, kept.windows, models))


def read(found: Retrieved, kept: Candidates, models: Models) -> Signals:
    """A row for each piece of these windows, with its window's signals beside its own."""
    owners = [at for at, window in enumerate(kept.windows) for _ in window.pieces]
    of_windows = kept.signals | name_signals(found, kept.windows, models)
    return take(of_windows, owners) | piece_signals(found, kept.windows, models)
