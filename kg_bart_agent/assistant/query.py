"""A chat as a search query: the message, and the little of the history that bears on it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kg_bart_agent.assistant import lexical
from kg_bart_agent.assistant.acts import ASKING, SMALL_TALK, Act, ActClassifier
from kg_bart_agent.assistant.models import Models
from kg_bart_agent.assistant.stock import is_stock
from kg_bart_agent.documents.snapshot import Snapshot
from kg_bart_agent.values import LONGEST_MESSAGE, Utterance, check_length

_REMEMBERED = 6  # earlier messages
_READ_WORDS = 60  # of a message. A longer one is read from its end, where the question tends to be


@dataclass(frozen=True)
class Query:
    message: str  # with its typos mended
    earlier: tuple[str, ...]  # the question before, and the one that that leaned on, oldest first
    reply: str  # the bot's last line, if it said anything
    told: tuple[str, ...]  # all of its recent lines
    was_refused: bool  # the question before got no answer, so `reply` is about something earlier
    acts: np.ndarray  # the probability of each
    was_corrected: bool

    @cached_property
    def in_context(self) -> str:
        return " ".join([*self.earlier, self.message])

    @property
    def standalone(self) -> str:
        """The message, in context only if it is likely to lean on it."""
        return self.in_context if self.acts[Act.FOLLOW_UP] > self.acts[ASKING].sum() / 2 else self.message


def read_query(snapshot: Snapshot, history: Sequence[Utterance], models: Models, classify: ActClassifier) -> Query:
    """The history ends with the user's message."""
    check_length(history[-1].text)
    places = [at for at, line in enumerate(history) if not line.wizard][-_REMEMBERED - 1 :]
    typed = [" ".join(history[at].text.split()[-_READ_WORDS:]) for at in places]
    messages = [lexical.corrected(snapshot, text, models.is_word) for text in typed]
    acts = classify(typed, models.embed_sentences(typed))

    # Small talk is passed over, so that "thanks" does not end a subject.
    asked = [n for n in range(len(places) - 1) if acts[n, [*SMALL_TALK, Act.MORE]].sum() < 0.5]
    opened = [n for n in asked if acts[n, Act.FOLLOW_UP] < 0.5]
    earlier = sorted({*opened[-1:], *asked[-1:]})
    pleasantries = {at + 1 for n, at in enumerate(places) if acts[n].argmax() in SMALL_TALK}
    replies = [at for at, line in enumerate(history) if line.wizard and at not in pleasantries]
    answered = [at for at in replies if not is_stock(history[at].text)]
    told = [history[at].text for at in answered]
    return Query(
        message=messages[-1],
        earlier=tuple(messages[n] for n in earlier),
        reply=told[-1][:LONGEST_MESSAGE] if told else "",
        told=tuple(text[:LONGEST_MESSAGE] for text in told[-20:]),
        was_refused=bool(asked) and max(answered, default=-1) < places[asked[-1]],
        acts=acts[-1],
        was_corrected=messages[-1] != typed[-1],
    )
