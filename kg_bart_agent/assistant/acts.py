"""What a message is after: a fitted classifier of dialogue acts. It only informs the search, and never replaces it."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from kg_bart_agent.words import words


class Act(IntEnum):
    QUESTION = 0
    FOLLOW_UP = 1  # a question that leans on the chat
    LIST = 2  # a question whose answer is several things
    CASUAL = 3  # a remark on some subject
    MORE = 4
    GREETING = 5
    HOW_ARE_YOU = 6
    ABOUT_BOT = 7
    THANKS = 8
    FAREWELL = 9
    REMARK = 10


ASKING = [Act.QUESTION, Act.FOLLOW_UP, Act.LIST]
SMALL_TALK = [act for act in Act if act >= Act.GREETING]


@dataclass(frozen=True)
class ActClassifier:
    """Logistic regression on a message's vector and its commonest words."""

    cues: Sequence[str]
    weights: np.ndarray  # [inputs, acts]

    def __call__(self, messages: Sequence[str], vectors: np.ndarray) -> np.ndarray:
        """[messages, acts]: probabilities."""
        logits = inputs(self.cues, messages, vectors) @ self.weights
        odds = np.exp(logits - logits.max(1, keepdims=True))
        return odds / odds.sum(1, keepdims=True)


def cues_of(message: str) -> set[str]:
    """Its words, its first word, its length and whether it has a question mark."""
    spoken = words(message)
    shape = [f"<{min(len(spoken), 12) // 2}>", *(f"^{word}" for word in spoken[:1]), *"?" * ("?" in message)]
    return {*spoken, *shape}


def inputs(cues: Sequence[str], messages: Sequence[str], vectors: np.ndarray) -> np.ndarray:
    present = [[cue in own for cue in cues] for own in map(cues_of, messages)]
    return np.hstack([3 * vectors, present, np.ones((len(messages), 1))], dtype=np.float32)
