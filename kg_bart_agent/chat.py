"""Cited replies from Python, with no ParlAI in sight."""

from collections.abc import Sequence
from pathlib import Path

import torch

from kg_bart_agent.assistant.retrieval import Retriever
from kg_bart_agent.errors import KgBartError
from kg_bart_agent.model.checkpoint import SHIPPED, Checkpoint
from kg_bart_agent.pipeline import Pipeline
from kg_bart_agent.runtime.engine import Engine
from kg_bart_agent.runtime.search import COPY_BONUS, Decoding
from kg_bart_agent.values import SHIPPED_NAME, Reply, Turn, Utterance


class Chat:
    """A conversation over a knowledge base. It defaults to the built-in sample and the shipped model."""

    def __init__(
        self,
        knowledge_base: str | Path | None = None,
        model: str | Path = SHIPPED_NAME,
        *,
        top_k: int = 5,
        precision: str = "auto",
    ) -> None:
        if top_k < 0:
            raise KgBartError(f"top_k must be 0 or more, not {top_k}.")
        device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self.retriever = Retriever(knowledge_base, precision, device)
        saved = Checkpoint.read(SHIPPED if model == SHIPPED_NAME else model)
        decoding = Decoding(copy_bonus=COPY_BONUS[saved.options["recipe"]])
        self.pipeline = Pipeline(Engine(saved.build().to(device), precision, release=True), top_k, decoding)
        self.history: list[Utterance] = []

    def say(self, message: str) -> Reply:
        """Reply to the message, and remember both."""
        (reply,) = self.replies([[*self.history, Utterance(message)]])
        self.history += [Utterance(message), Utterance(reply.text, wizard=True)]
        return reply

    def reset(self) -> None:
        """Start a new conversation."""
        self.history = []

    def replies(self, histories: Sequence[Sequence[Utterance]]) -> list[Reply]:
        """The next line of each of these conversations, in one batch. Nothing is remembered."""
        turns = [self.retriever.fill(Turn(tuple(history))) for history in histories]
        return self.pipeline.reply(self.pipeline.plan(turns)) if turns else []
