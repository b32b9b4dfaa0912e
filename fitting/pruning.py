"""Choosing how far behind the best a window may be before the costlier models skip it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np

from fitting import validation
from fitting.cache import CachedModels
from kg_bart_agent.assistant.rank import Filter
from kg_bart_agent.model.bert import Reading

GAPS = (math.inf, 5.0, 4.0, 3.0)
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


def fit_gaps(fitted: Filter, folder: Path, scratch: Path) -> Filter:
    """The filter with the gaps that do the least work, of those that change hardly any reply."""
    models = CountingModels(scratch / "scores.db")
    unpruned = replace(fitted, rerank_gap=math.inf, read_gap=math.inf)
    assistants = validation.assistants(folder, scratch, models)
    for assistant in assistants.values():
        assistant.filter = unpruned
    cases = validation.record(folder, scratch, assistants)

    all_work = least_work = models.work
    chosen = unpruned
    for rerank_gap, read_gap in product(GAPS, GAPS):
        pruned = replace(fitted, rerank_gap=rerank_gap, read_gap=read_gap)
        models.work = 0
        for assistant in assistants.values():
            assistant.filter = pruned
        agreement, right = np.mean(validation.replay(cases, assistants), axis=0)
        figures = f"{models.work / all_work:.0%} of the work, {agreement:.1%} the same, {right:.1%} right"
        print(f"Gaps {rerank_gap} and {read_gap}: {figures}, of {len(cases)}", flush=True)
        if agreement >= LEAST_AGREEMENT and models.work < least_work:
            chosen, least_work = pruned, models.work
    return chosen
