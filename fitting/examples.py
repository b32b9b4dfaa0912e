"""Each training turn's way through the filter, one stage at a time, on every core."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from fitting.cache import CachedModels
from fitting.data import Question
from kg_bart_agent.assistant import quote, rank, vectors
from kg_bart_agent.assistant.acts import ActClassifier
from kg_bart_agent.assistant.models import Models
from kg_bart_agent.assistant.query import read_query
from kg_bart_agent.assistant.retrieve import Retrieved, retrieve
from kg_bart_agent.assistant.signals import Signals
from kg_bart_agent.assistant.stock import UNKNOWN
from kg_bart_agent.assistant.whole import Surroundings, whole
from kg_bart_agent.documents import indexing
from kg_bart_agent.documents.store import KnowledgeBase
from kg_bart_agent.documents.windows import Window, numbered
from kg_bart_agent.values import Utterance


@dataclass
class Example:
    source: str
    fold: int
    is_training: bool
    base: Path
    question: Question
    previous: "Example | None" = None  # the turn before, whose `reply` is in this one's history
    reply: str = UNKNOWN
    found: Retrieved = field(init=False)
    candidates: rank.Candidates = field(init=False)
    pieces: Signals = field(init=False)
    around: dict[int, Surroundings] = field(init=False)

    def lines(self) -> tuple[Utterance, ...]:
        before = self.question.before or ()
        if self.previous:
            before = (*self.previous.lines(), Utterance(self.previous.reply, wizard=True))
        return (*before, Utterance(self.question.message))

    def gold_windows(self) -> np.ndarray:
        """[1, windows]"""
        return np.array([[self.question.is_evidence(w.headed, w.document) for w in self.candidates.windows]])

    def gold_pieces(self) -> np.ndarray:
        """[parts of the answer, pieces]"""
        rows = [np.concatenate([_holding(part, w) for w in self.candidates.windows]) for part in self.question.parts()]
        return np.array([row for row in rows if row.any()])


def _holding(part: Question, window: Window) -> np.ndarray:
    """A phrase may run over two pieces, or lie in the heading, which the first piece then stands for."""
    texts = list(map(numbered, window.pieces))
    held = np.array([part.is_evidence(text, window.document) for text in texts])
    if held.any() or not (part.phrases and part.is_evidence(window.headed, window.document)):
        return held
    for at in range(len(texts) - 1):
        if part.is_evidence(f"{texts[at]} {texts[at + 1]}", window.document):
            held[at : at + 2] = True
    held[0] |= not held.any()
    return held


class Workers:
    """One single-threaded process for each core, which is quicker than sharing each matrix product."""

    def __init__(self, scratch: Path) -> None:
        self.pool = get_context("spawn").Pool(os.cpu_count(), _start, [scratch])

    def map(self, work: Callable[..., Any], jobs: Sequence[tuple], chunk: int = 16) -> list[Any]:
        calls = self.pool.imap(_call, [(work, job) for job in jobs], chunk)
        return list(tqdm(calls, work.__name__, len(jobs), mininterval=20))


_models: CachedModels


def _start(scratch: Path) -> None:
    global _models
    torch.set_num_threads(1)
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    _models = CachedModels(scratch / "scores.db")


def _call(call: tuple[Callable[..., Any], tuple]) -> Any:
    return call[0](*call[1])


@cache
def _opened(path: Path) -> tuple[KnowledgeBase, vectors.Vectors]:
    return KnowledgeBase(path), vectors.Vectors(_models.embed_windows)


def build_base(path: Path, folder: Path, models: Models) -> None:
    base = KnowledgeBase(path, create=True)
    indexing.index(base, [folder])
    vectors.fill(base, models.embed_windows)


def index(path: Path, folder: Path) -> None:
    path.unlink(missing_ok=True)  # the readers may have changed
    build_base(path, folder, _models)


def ideal_replies(path: Path, questions: Sequence[Question]) -> list[str]:
    """The evidence as the bot would quote it, for the histories of the first round."""
    replies = []
    with KnowledgeBase(path).reading() as snapshot:
        windows = snapshot.windows(snapshot.ids())
        for question in questions:
            own = (w for w in windows if w.document == question.file and question.is_evidence(w.headed, w.document))
            window = next(own, None)
            if window is None:
                replies.append(UNKNOWN)
                continue
            around = quote.surroundings(snapshot, [window])[window.section]
            first = window.pieces[int(_holding(question, window).argmax())]
            replies.append(quote.make_quote(window, whole(first, around), around, 1.0).text)
    return replies


def first_stage(path: Path, history: Sequence[Utterance], acts: ActClassifier) -> tuple[Retrieved, rank.Candidates]:
    base, held = _opened(path)
    with base.reading() as snapshot:
        found = retrieve(snapshot, held, _models, read_query(snapshot, history, _models, acts))
    return found, rank.candidates(found)


def second_stage(found: Retrieved, every: rank.Candidates, shortlist: rank.Scorer) -> rank.Candidates:
    return rank.reranked(found, every, shortlist, _models)


def third_stage(path: Path, found: Retrieved, kept: rank.Candidates) -> tuple[Signals, dict[int, Surroundings]]:
    with _opened(path)[0].reading() as snapshot:
        return rank.read(found, kept, _models), quote.surroundings(snapshot, kept.windows)
