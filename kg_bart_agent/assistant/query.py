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

_EARLIER_MESSAGES = 6
_EARLIER_REPLIES = 20
_READ_WORDS = 60  # of a message. A longer one is read from its end, where the question tends to be
_LIKELY = 0.5  # the probability from which a message is taken to be a given act


@dataclass(frozen=True)
class Query:
    message: str  # with its typos corrected
    earlier: tuple[str, ...]  # the last question, after the one that it follows up, if any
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
        """The message, with the earlier questions only if it is likely to be a follow-up."""
        is_follow_up = self.acts[Act.FOLLOW_UP] > self.acts[ASKING].sum() / 2
        return self.in_context if is_follow_up else self.message


def read_query(snapshot: Snapshot, history: Sequence[Utterance], models: Models, classify: ActClassifier) -> Query:
    """The history ends with the user's message."""
    check_length(history[-1].text)
    user_places = [at for at, line in enumerate(history) if not line.wizard]
    places = user_places[-_EARLIER_MESSAGES - 1 :]  # where in the history each message is
    typed, messages = [], []
    for at in places:
        text = " ".join(history[at].text.split()[-_READ_WORDS:])
        typed.append(text)
        messages.append(lexical.corrected(snapshot, text, models.is_word))
    acts = classify(typed, models.embed_sentences(typed))

    questions = _earlier_questions(acts[:-1])
    answers = _answer_places(history, places, acts)
    told = tuple(history[at].text[:LONGEST_MESSAGE] for at in answers[-_EARLIER_REPLIES:])
    last_answer = max(answers, default=-1)
    return Query(
        message=messages[-1],
        earlier=tuple(messages[row] for row in questions),
        reply=told[-1] if told else "",
        told=told,
        was_refused=bool(questions) and last_answer < places[questions[-1]],
        acts=acts[-1],
        was_corrected=messages[-1] != typed[-1],
    )


def _earlier_questions(acts: np.ndarray) -> list[int]:
    """The rows of the last question that opened a subject, and of the last follow-up after it."""
    opener: list[int] = []
    follow_up: list[int] = []
    for row, chances in enumerate(acts):
        if chances[[*SMALL_TALK, Act.MORE]].sum() >= _LIKELY:
            continue  # small talk is skipped, so that "thanks" does not end a subject
        if chances[Act.FOLLOW_UP] < _LIKELY:
            opener, follow_up = [row], []
        else:
            follow_up = [row]
    return opener + follow_up


def _answer_places(history: Sequence[Utterance], places: Sequence[int], acts: np.ndarray) -> list[int]:
    """Where the bot's lines are in the history, apart from stock lines and replies to small talk."""
    small_talk_replies = set()
    for at, chances in zip(places, acts, strict=True):
        if chances.argmax() in SMALL_TALK:
            small_talk_replies.add(at + 1)
    answers = []
    for at, line in enumerate(history):
        if line.wizard and at not in small_talk_replies and not is_stock(line.text):
            answers.append(at)
    return answers
