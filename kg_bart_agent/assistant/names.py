"""What a message names that a window lacks: the sign of a question about something absent."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from kg_bart_agent.assistant.models import Models
from kg_bart_agent.assistant.retrieve import Retrieved
from kg_bart_agent.assistant.signals import Signals, columns
from kg_bart_agent.documents.windows import Window
from kg_bart_agent.words import FUNCTION_WORDS, WORD, all_stems, stem, words

RIVAL = "has a rival for a name or code that the base lacks"
_COMPOUND = re.compile(r"\b[^\W_]+(?:(?:_|[.-](?=\d))[^\W_]+)+")
_SENTENCE_END = re.compile(r"[.!?]\s")


class Token(NamedTuple):
    word: str
    term: str
    is_code: bool  # it has a digit
    is_name: bool  # it has a capital that no sentence start explains
    is_capital: bool
    neighbours: frozenset[tuple[int, str]]  # the content word on each side, with that side

    @property
    def shape(self) -> str:
        return re.sub(r"\d", "0", self.word)


def tokens(text: str) -> list[Token]:
    found = []
    for sentence in _SENTENCE_END.split(text):
        typed = [word for word in WORD.findall(sentence) if words(word)]
        plain = [words(word)[0] for word in typed]
        content = {at: stem(word) for at, word in enumerate(plain) if word not in FUNCTION_WORDS and len(word) > 1}
        for at, (word, lower) in enumerate(zip(typed, plain, strict=True)):
            is_capital = word[0].isupper() and word != "I"
            neighbours = frozenset((side, content[at + side]) for side in (-1, 1) if at + side in content)
            is_code = any(map(str.isdigit, lower))
            found.append(Token(lower, stem(lower), is_code, is_capital and at > 0, is_capital, neighbours))
    return found


def name_signals(found: Retrieved, windows: Sequence[Window], models: Models) -> Signals:
    spoken = [token for token in tokens(found.query.message) if token.word not in FUNCTION_WORDS or token.is_name]
    signals = columns([_lacking(spoken, window, found.rarity, models) for window in windows])
    return signals | columns([_lacking_codes(found.query.message, window) for window in windows])


def _lacking_codes(message: str, window: Window) -> dict[str, float]:
    """Codes that are several terms, each of which the window may have apart: "2.3", "max_age", "stage 6"."""
    held = f" {window.terms} "
    compounds = (" ".join(all_stems(found[0])) for found in _COMPOUND.finditer(message))
    numbers = {term for piece in window.pieces for term in all_stems(piece.marker)}  # "clause 3" is written "3."
    labelled = [pair for pair in pairwise(all_stems(message)) if _is_short_code(pair[1]) and pair[1] not in numbers]
    others = {pair[0] for pair in pairwise(held.split()) if _is_short_code(pair[1])} - FUNCTION_WORDS
    return {
        "lacks a compound": any(f" {compound} " not in held for compound in compounds),
        "has a rival number": any(name in others and f" {name} {code} " not in held for name, code in labelled),
    }


def _is_short_code(term: str) -> bool:
    return term.isdigit() or (len(term) <= 2 and term not in FUNCTION_WORDS)


def _lacking(spoken: Sequence[Token], window: Window, rarity: dict[str, float], models: Models) -> dict[str, float]:
    present = set(window.terms.split())
    missing = [token for token in spoken if token.term not in present]
    weights = np.array([rarity.get(token.term, 1.0) for token in missing])
    absent = weights == 1  # from the whole base
    own = tokens(window.headed)
    said = {token.term for token in spoken}
    others = [token for token in own if (token.is_code or token.is_capital) and token.term not in said]
    others = [token for token in others if token.word not in FUNCTION_WORDS or len(token.word) == 1]

    is_code = np.array([token.is_code for token in missing], bool)
    is_name = np.array([token.is_name for token in missing], bool)
    has_rival = np.array([any(_rivals(token, other) for other in others) for token in missing], bool)
    distance = 1 - _likeness(missing, own, models)

    def worst(values: np.ndarray) -> float:
        return float(values.max(initial=0))

    return {
        "lacks a word": worst(weights),
        "lacks words": float(np.log1p(weights.sum())),
        "lacks a meaning": worst(weights * distance),
        "lacks meanings": float((weights * distance).sum()) / (1 + len(spoken)),
        "lacks a code": worst(is_code),
        "lacks a name": worst(is_name * weights),
        "base lacks a code or name": worst((is_code | is_name) & absent),
        "has a rival word": worst(has_rival * weights),
        "has a rival name": worst(has_rival & is_name),
        "has a rival code": worst(has_rival & is_code),
        "has a rival for what the base lacks": worst(has_rival & absent),
        RIVAL: worst(has_rival & absent & (is_code | is_name)),
        "base lacks an unusual word": worst(absent & np.array([not models.is_word(t.word) for t in missing], bool)),
        "base lacks a short word": worst(absent & np.array([len(token.word) <= 2 for token in missing], bool)),
        "has a like word for what the base lacks": worst(absent * (1 - distance)),
    }


def _rivals(asked: Token, other: Token) -> bool:
    """Whether `other` stands where `asked` would: "London office" for "Paris office", "2022" for "2023"."""
    if asked.is_code != other.is_code:
        return False
    return bool(asked.neighbours & other.neighbours) or (len(asked.word) > 3 and asked.shape == other.shape)


def _likeness(missing: Sequence[Token], own: Sequence[Token], models: Models) -> np.ndarray:
    """For each missing word, its cosine with the nearest of the window's."""
    vocabulary = sorted({token.word for token in own} - FUNCTION_WORDS)
    if not (missing and vocabulary):
        return np.zeros(len(missing))
    vectors = models.embed_words([*(token.word for token in missing), *vocabulary])
    return np.einsum("md,wd->mw", vectors[: len(missing)], vectors[len(missing) :]).max(1)
