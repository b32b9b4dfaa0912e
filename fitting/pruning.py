"""Choosing how far behind the best a window may be before the costlier models skip it."""

import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import numpy as np

from fitting import data
from fitting.cache import CachedModels
from fitting.data import Collection, Question
from fitting.examples import build_base
from kg_bart_agent.assistant.assistant import Assistant
from kg_bart_agent.assistant.rank import Filter
from kg_bart_agent.model.bert import Reading
from kg_bart_agent.values import Reply, Turn, Utterance

GAPS = (math.inf, 5.0, 4.0, 3.0)
TURNS = 64  # from each source
MANUALS = ("click-manual", "mkdocs-manual")
RECORDED = ("doc2dial", "clapnq")  # their validation splits
LEAST_AGREEMENT = 0.98  # with the replies of the filter that skips nothing
READER_COST = 4  # for each word, as a multiple of the reranker's


class CountingModels(CachedModels):
    work = 0  # words read

    def rerank(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        self.work += _words(pairs)
        return super().rerank(pairs)

    def read(self, pairs: Sequence[tuple[str, str]]) -> list[Reading]:
        self.work += READER_COST * _words(pairs)
        return super().read(pairs)


def _words(pairs: Sequence[tuple[str, str]]) -> int:
    return sum(len(f"{question} {text}".split()) for question, text in pairs)


@dataclass(frozen=True)
class Case:
    assistant: Assistant
    turn: Turn
    question: Question
    unpruned: Reply


def fit_gaps(fitted: Filter, folder: Path, scratch: Path) -> Filter:
    """The filter with the gaps that do the least work, of those that change hardly any reply."""
    models = CountingModels(scratch / "scores.db")
    unpruned = replace(fitted, rerank_gap=math.inf, read_gap=math.inf)
    collections = [collection for collection in data.written(folder) if collection.source in MANUALS]
    collections += [data.recorded(folder, name, "valid", scratch) for name in RECORDED]
    cases: list[Case] = []
    for collection in collections:
        cases += _cases(collection, _assistant(collection, scratch, models), unpruned)

    all_work = least_work = models.work
    chosen = unpruned
    for rerank_gap, read_gap in product(GAPS, GAPS):
        pruned = replace(fitted, rerank_gap=rerank_gap, read_gap=read_gap)
        models.work = 0
        agreement, right = _score(pruned, cases)
        figures = f"{models.work / all_work:.0%} of the work, {agreement:.1%} the same, {right:.1%} right"
        print(f"Gaps {rerank_gap} and {read_gap}: {figures}, of {len(cases)}", flush=True)
        if agreement >= LEAST_AGREEMENT and models.work < least_work:
            chosen, least_work = pruned, models.work
    return chosen


def _assistant(collection: Collection, scratch: Path, models: CachedModels) -> Assistant:
    path = collection.base_path(scratch)
    build_base(path, collection.folder, models)
    return Assistant(path, models)


def _cases(collection: Collection, assistant: Assistant, unpruned: Filter) -> Iterator[Case]:
    """Whole conversations, drawn at random, with the unpruned filter's replies in their histories."""
    assistant.filter = unpruned
    count = 0
    for conversation in random.Random(0).sample(collection.conversations, len(collection.conversations)):
        history = conversation[0].before or ()
        for question in conversation:
            turn = Turn((*history, Utterance(question.message)))
            reply = assistant.answer(turn).reply
            history = (*turn.history, Utterance(reply.text, wizard=True))
            yield Case(assistant, turn, question, reply)
        count += len(conversation)
        if count >= TURNS:
            return


def _score(pruned: Filter, cases: Sequence[Case]) -> tuple[float, float]:
    """The shares of replies that are the unpruned ones, and that are right."""
    same, right = [], []
    for case in cases:
        case.assistant.filter = pruned
        reply = case.assistant.answer(case.turn).reply
        same.append(reply.text == case.unpruned.text)
        right.append(case.question.is_right(reply.text, reply.citations))
    return float(np.mean(same)), float(np.mean(right))
