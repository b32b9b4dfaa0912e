"""The small public models of a chat: the filter's four, and the support check's. Each is loaded when first needed."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch

from kg_bart_agent.model.bert import EMBEDDER, RETRIEVER, Embedder, Reader, Reading, Reranker, shared_embedder
from kg_bart_agent.model.entailment import Entailment
from kg_bart_agent.runtime.precision import NARROW, resolve


class Models:
    def __init__(self, precision: str = "auto", device: torch.device | None = None) -> None:
        self.device = device or torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self.precision = resolve(precision, self.device, NARROW)

    @cached_property
    def _embedder(self) -> Embedder:
        return shared_embedder(EMBEDDER, self.precision, self.device)

    @cached_property
    def _retriever(self) -> Embedder:
        return Embedder(RETRIEVER, self.precision, self.device)

    @cached_property
    def _reranker(self) -> Reranker:
        return Reranker(self.precision, self.device)

    @cached_property
    def _reader(self) -> Reader:
        return Reader(self.precision, self.device)

    @cached_property
    def entailment(self) -> Entailment:
        return Entailment(self.precision, self.device)

    def load(self) -> None:
        """The filter's, now. A first download takes too long to make while holding the base's lock."""
        _ = self._embedder, self._retriever, self._reranker, self._reader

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
        return self._reranker(pairs)

    def read(self, pairs: Sequence[tuple[str, str]]) -> list[Reading]:
        return self._reader(pairs)
