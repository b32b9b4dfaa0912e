"""Cited replies from Python, with no ParlAI in sight."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from kg_bart_agent.assistant.assistant import Assistant
from kg_bart_agent.assistant.models import Models
from kg_bart_agent.assistant.write import Writer
from kg_bart_agent.errors import KgBartError
from kg_bart_agent.model.checkpoint import SHIPPED, Checkpoint
from kg_bart_agent.model.tokens import Vocabulary
from kg_bart_agent.pipeline import Pipeline
from kg_bart_agent.runtime.decoding import COPY_BONUS, Decoding
from kg_bart_agent.runtime.engine import Engine, drop_training_weights
from kg_bart_agent.values import SHIPPED_NAME, Replies, Reply, Turn, Utterance


class Chat:
    """A conversation over a knowledge base. It defaults to the built-in sample and the shipped model."""

    def __init__(
        self,
        knowledge_base: str | Path | None = None,
        model: str | Path = SHIPPED_NAME,
        *,
        top_k: int = 5,
        precision: str = "auto",
        replies: str = "auto",
        device: str = "auto",
        reranker: str | None = None,
    ) -> None:
        if top_k < 0:
            raise KgBartError(f"top_k must be 0 or more, not {top_k}.")
        if replies not in list(Replies):
            raise KgBartError(f"replies must be one of {', '.join(Replies)}, not {replies!r}.")
        self.assistant = Assistant(knowledge_base, Models(precision, device, reranker), top_k)
        self.writer = Writer(Replies(replies), self.assistant.models, lambda: self.pipeline)
        self.saved = Checkpoint.read(SHIPPED if model == SHIPPED_NAME else model)
        self.decoding = Decoding(copy_bonus=COPY_BONUS[self.saved.options["recipe"]])
        self.precision = precision
        self.uses_sample = not knowledge_base
        self.history: list[Utterance] = []

    @cached_property
    def vocabulary(self) -> Vocabulary:
        """BART's, without waiting for its weights."""
        return self.saved.vocabulary()

    @cached_property
    def pipeline(self) -> Pipeline:
        """BART, which is loaded when a reply first needs it."""
        network = self.saved.build()
        self.saved.weights = {}  # the network has them now
        network = drop_training_weights(network.to(self.assistant.models.device), self.precision)
        return Pipeline(Engine(network, self.precision), decoding=self.decoding)

    def load(self) -> None:
        """Load the models now, and not when a reply first needs each. The largest go first, to keep the peak low."""
        self.writer.load()
        self.assistant.models.load()

    def say(self, message: str) -> Reply:
        """Reply to the message, and remember both."""
        (reply,) = self.replies([[*self.history, Utterance(message)]])
        self.history += [Utterance(message), Utterance(reply.text, wizard=True)]
        return reply

    def reset(self) -> None:
        """Start a new conversation."""
        self.history = []

    def replies(self, histories: Sequence[Sequence[Utterance]]) -> list[Reply]:
        """The next line of each of these conversations. Nothing is remembered."""
        answers = [self.assistant.answer(Turn(tuple(history))) for history in histories]
        return self.writer(answers)
