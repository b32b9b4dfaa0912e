"""The flow network, whose score of each candidate is added to query . key."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from kg_bart_agent.model.bert import shared_embedder
from kg_bart_agent.model.flow_features import FEATURE_NAMES, SIMILARITY_FEATURES, flow_features, similarity_features
from kg_bart_agent.runtime.gpu import send
from kg_bart_agent.values import Turn

HIDDEN_WIDTH = 64


class Flow(nn.Sequential):
    """Scores each candidate by its flow features. With an `embedder`, it also reads their similarities."""

    def __init__(self, embedder: str) -> None:
        inputs = len(FEATURE_NAMES) + (SIMILARITY_FEATURES if embedder else 0)
        super().__init__(nn.Linear(inputs, HIDDEN_WIDTH), nn.GELU(), nn.Linear(HIDDEN_WIDTH, 1, bias=False))
        self.embedder = embedder

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def features(self, turns: Sequence[Turn], precision: str) -> list[np.ndarray]:
        """For each turn: [candidates, features]."""
        tables = [flow_features(turn) for turn in turns]
        if not self.embedder:
            return tables
        similarities = similarity_features(turns, shared_embedder(self.embedder, precision, self.device))
        return [np.hstack(pair) for pair in zip(tables, similarities, strict=True)]

    def scores(self, features: Sequence[np.ndarray]) -> Tensor:
        """[turns, most candidates], with minus infinity as padding."""
        scores = self(send(np.concatenate(features), self.device))[:, 0]  # [all candidates]
        scores = F.pad(scores, (1, 0), value=-torch.inf)  # index 0 is now the padding
        counts = np.array([len(table) for table in features])
        is_candidate = np.arange(counts.max()) < counts[:, None]  # [turns, most candidates]
        index = is_candidate.cumsum() * is_candidate.ravel()  # made on the host, as a boolean mask stalls a GPU
        return scores.gather(0, send(index, self.device)).view(is_candidate.shape)
