"""Joins the filter, which knows no PyTorch, to its two small models and to the built-in sample."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from kg_bart_agent.assistant.filter import Filter, training_pool
from kg_bart_agent.documents.indexing import add_sample
from kg_bart_agent.documents.store import KnowledgeBase
from kg_bart_agent.model.bert import EMBEDDER, Reranker, shared_embedder
from kg_bart_agent.runtime.precision import NARROW, resolve
from kg_bart_agent.values import Turn


class Retriever:
    """The sample and the two small models are loaded when a turn first needs them."""

    def __init__(self, path: str | Path | None, precision: str, device: torch.device) -> None:
        self.precision, self.device = resolve(precision, device, NARROW), device
        self.filter = Filter(self._rerank, self.embed)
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

    def embed(self, texts: Sequence[str]) -> dict[str, np.ndarray]:
        return shared_embedder(EMBEDDER, self.precision, self.device)(texts)

    def fill(self, turn: Turn, *, training: bool = False) -> Turn:
        if training:
            return replace(turn, pool=training_pool(self.base, turn))
        return self.filter.fill(self.base, turn)
