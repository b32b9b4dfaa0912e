"""The values that travel between the stages, from a Turn to its Reply."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import Any, NamedTuple

from kg_bart_agent.errors import KgBartError

Embed = Callable[[Sequence[str]], Mapping[str, Any]]  # each text's unit vector, as a NumPy array


@dataclass(frozen=True, slots=True)
class Passage:
    """A sentence, row or quotation of knowledge. Passages with the same title and text are the same passage.

    `score` is its log-probability in a ranking. `window` is where a knowledge base holds it, if one does.
    """

    title: str
    text: str
    source: str = field(default="", compare=False)
    score: float = field(default=0.0, compare=False)
    window: int = field(default=0, compare=False)

    def scored(self, score: float) -> "Passage":
        return Passage(self.title, self.text, self.source, score, self.window)


LONGEST_MESSAGE = 10_000  # characters
SHIPPED_NAME = "zoo:kg_bart/base/model"
SEEN, UNSEEN = "wizard_of_wikipedia:Default:random_split", "wizard_of_wikipedia:Default:topic_split"
NO_PASSAGE = Passage("no_passages_used", "no_passages_used")


class Style(StrEnum):
    """The sources of training replies. Each has a control token, and stored models hold them in this order."""

    WIZARD = "wizard"  # Wizard of Wikipedia's crowd workers
    VOICE = "voice"  # chat over documents: a reaction, one fact, and sometimes a question back
    QUOTE = "quote"  # the passage itself
    INTERNET = "internet"  # Wizard of the Internet's crowd workers
    HELP_DESK = "help_desk"  # doc2dial's agents
    FAQ = "faq"  # DSTC9's agents


class Replies(StrEnum):
    """Whose words a reply over a knowledge base is in."""

    AUTO = "auto"  # BART's where that is safe and they pass the support check; otherwise the documents'
    QUOTED = "quoted"
    WRITTEN = "written"  # BART's, unchecked


REPLIES_HELP = "over documents: BART's words where they are supported (auto), only quotations, or BART's unchecked"


class Utterance(NamedTuple):
    """One line of a chat. The wizard is the bot and the apprentice is the user."""

    text: str
    wizard: bool = False


@dataclass(frozen=True)
class Turn:
    """All that a prediction may depend on. It holds no label, so none can leak."""

    history: tuple[Utterance, ...] = ()
    pool: tuple[Passage, ...] = ()
    topic: str = ""
    style: Style = Style.WIZARD  # of the reply that is wanted

    @cached_property
    def candidates(self) -> list[Passage]:
        """The distinct passages of the pool, in order, and last the choice to use none."""
        return [*(p for p in dict.fromkeys(self.pool) if p != NO_PASSAGE), NO_PASSAGE]

    def said(self, *, wizard: bool) -> list[str]:
        """One speaker's lines, oldest first."""
        return [line.text for line in self.history if line.wizard == wizard]

    @property
    def message(self) -> str:
        """The apprentice's line that awaits a reply; empty when the wizard is to speak unasked."""
        return self.history[-1].text if self.history and not self.history[-1].wizard else ""


@dataclass(frozen=True)
class Example:
    """A turn with its labels. Every gold passage is a right choice; the reply rests on the first."""

    turn: Turn
    reply: str | None = None
    gold: tuple[Passage, ...] = ()
    distil: bool = False  # the selector also learns the reranker's scores of this turn's candidates


@dataclass(frozen=True)
class Reply:
    """A reply, the top passages behind it (best first), and those of them that it rests on."""

    text: str
    passages: tuple[Passage, ...] = ()
    citations: tuple[Passage, ...] = ()
    alternatives: tuple[tuple[str, float], ...] = ()  # what search found, with scores


def check_length(message: str) -> None:
    if len(message) > LONGEST_MESSAGE:
        raise KgBartError(
            f"The message has {len(message):,} characters, and the limit is "
            f"{LONGEST_MESSAGE:,}. Ask something shorter, and index long texts instead."
        )


def as_dicts(passages: Sequence[Passage]) -> list[dict[str, Any]]:
    """Ranked passages for a message or an API. `score` is a probability."""
    return [{"title": p.title, "text": p.text, "score": math.exp(p.score), "source": p.source} for p in passages]
