"""Joins the filter, which knows no PyTorch, to its reranker and to the built-in sample."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from kg_bart_agent.knowledge.filter import Filter, training_pool
from kg_bart_agent.knowledge.indexing import add_sample
from kg_bart_agent.knowledge.store import KnowledgeBase
from kg_bart_agent.model.bert import Reranker
from kg_bart_agent.values import Turn


class Retriever:
    """The sample and the reranker are loaded when a turn first needs them."""

    def __init__(self, path: str | Path | None, precision: str = "auto", device: torch.device | None = None) -> None:
        self.precision, self.device = precision, device
        if path:
            self.base = KnowledgeBase(path)

    @cached_property
    def base(self) -> KnowledgeBase:
        """A private copy of the sample, which goes when this object does."""
        self._folder = TemporaryDirectory(prefix="kg-bart-")
        base = KnowledgeBase(Path(self._folder.name, "sample.db"), create=True)
        add_sample(base)
        return base

    @cached_property
    def reranker(self) -> Reranker:
        return Reranker(self.precision, self.device)

    def _rerank(self, question: str, passages: Sequence[str]) -> list[float]:
        return self.reranker(question, passages)

    def fill(self, turn: Turn, *, training: bool = False) -> Turn:
        if training:
            return replace(turn, pool=training_pool(self.base, turn))
        return Filter(self.base, self._rerank).fill(turn)
