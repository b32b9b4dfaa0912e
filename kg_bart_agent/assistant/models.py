"""The small public models of a chat: the filter's four, and the support check's. Each is loaded when first needed."""

import inspect
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch

from kg_bart_agent import extensions
from kg_bart_agent.errors import KgBartError
from kg_bart_agent.model.bert import EMBEDDER, RETRIEVER, Embedder, Reader, Reading, Reranker, shared_embedder
from kg_bart_agent.model.entailment import Entailment
from kg_bart_agent.runtime.devices import choose_device
from kg_bart_agent.runtime.precision import NARROW, has_amx, resolve


def _reranker_class(name: str) -> type:
    found = extensions.load(name, "--reranker")
    cure = "Name a subclass of kg_bart_agent.Reranker that is built with no arguments and has __call__(pairs)."
    if not inspect.isclass(found) or inspect.isabstract(found) or "__call__" not in dir(found):
        raise KgBartError(f"{name!r} is not a reranker. {cure}")
    try:
        inspect.signature(found).bind()
    except TypeError as error:
        raise KgBartError(f"Cannot build the reranker {name!r} ({error}). {cure}") from error
    return found


def _checked(scores: Any, pairs: int) -> list[float]:
    """A user's reranker may return anything, and a NaN would spoil the ranking silently."""
    cure = "It must return a list with one finite logit for each pair."
    try:
        logits = [float(score) for score in scores]
    except (TypeError, ValueError) as error:
        raise KgBartError(f"The reranker did not return numbers ({error}). {cure}") from error
    if len(logits) != pairs:
        raise KgBartError(f"The reranker returned {len(logits)} scores for {pairs} pairs. {cure}")
    if not np.isfinite(logits).all():
        raise KgBartError(f"The reranker returned a score that is NaN or infinite. {cure}")
    return logits


class Models:
    def __init__(
        self, precision: str = "auto", device: torch.device | str | None = None, reranker: str | None = None
    ) -> None:
        """`reranker` names a `kg_bart_agent.Reranker` as `module:Class`, to stand in for the shipped one."""
        self.device = choose_device(device or "auto")
        if precision == "auto" and self.device.type == "cpu" and has_amx():
            precision = "bf16"  # int8 gains little over plain bf16, and AMX speeds only the products; not timed
        self.precision = resolve(precision, self.device, NARROW)
        self._own_reranker = _reranker_class(reranker) if reranker else None

    @cached_property
    def _embedder(self) -> Embedder:
        return shared_embedder(EMBEDDER, self.precision, self.device)

    @cached_property
    def _retriever(self) -> Embedder:
        return Embedder(RETRIEVER, self.precision, self.device)

    @cached_property
    def _reranker(self) -> Callable[[Sequence[tuple[str, str]]], list[float]]:
        if self._own_reranker:
            return self._own_reranker()
        return Reranker(self.precision, self.device)

    @cached_property
    def _reader(self) -> Reader:
        return Reader(self.precision, self.device)

    @cached_property
    def entailment(self) -> Entailment:
        return Entailment(self.precision, self.device)

    def load(self) -> None:
        """The filter's, now. A first download takes too long to make while holding the base's lock."""
        _ = self._reader, self._retriever, self._embedder, self._reranker

    def embed_windows(self, texts: Sequence[str]) -> np.ndarray:
        """[texts, 2, width]. Knowledge bases store these, so other embedders would be another format."""
        passages = self._retriever.embed([f"passage: {text}" for text in texts])
        return np.stack([self._embedder.embed(texts).numpy(), passages.numpy()], axis=1)

    def embed_queries(self, texts: Sequence[str]) -> np.ndarray:
        """[texts, 2, width]"""
        queries = self._retriever([f"query: {text}" for text in texts])
        return np.stack([self.embed_sentences(texts), [queries[f"query: {text}"] for text in texts]], axis=1)

    def embed_sentences(self, texts: Sequence[str]) -> np.ndarray:
        """[texts, width]"""
        found = self._embedder(texts)
        return np.array([found[text] for text in texts])

    def embed_words(self, words: Sequence[str]) -> np.ndarray:
        return self._embedder.word_vectors(words)

    def is_word(self, word: str) -> bool:
        """Whether it is among the 20,000 or so words and names that the embedder has a token for."""
        return self._embedder.tokenizer.token_to_id(word) is not None

    def rerank(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        return _checked(self._reranker(pairs), len(pairs)) if pairs else []

    def read(self, pairs: Sequence[tuple[str, str]]) -> list[Reading]:
        return self._reader(pairs)
