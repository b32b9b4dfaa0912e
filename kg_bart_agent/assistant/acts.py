"""A fitted classifier of dialogue acts. It only informs the search, and never replaces it."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from kg_bart_agent.words import words


class Act(IntEnum):
    QUESTION = 0
    FOLLOW_UP = 1  # a question that depends on earlier lines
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
_LONG_MESSAGE = 12  # words. Longer messages all get the same length cue
_LENGTH_BUCKET = 2  # words
_VECTOR_SCALE = 3  # of a message's unit vector, beside cues that are 0 or 1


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
    cues = set(spoken)
    cues.add(f"<{min(len(spoken), _LONG_MESSAGE) // _LENGTH_BUCKET}>")
    if spoken:
        cues.add(f"^{spoken[0]}")
    if "?" in message:
        cues.add("?")
    return cues


def inputs(cues: Sequence[str], messages: Sequence[str], vectors: np.ndarray) -> np.ndarray:
    """[messages, inputs]: each message's vector, which of the cues it has, and a constant for the bias."""
    present = []
    for message in messages:
        own = cues_of(message)
        present.append([cue in own for cue in cues])
    bias = np.ones((len(messages), 1))
    return np.hstack([_VECTOR_SCALE * vectors, present, bias], dtype=np.float32)
