"""Signals for the words, names and codes of a message that a window lacks. They mark unanswerable questions."""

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
_SHORT_WORD = 2  # characters, at most
_SHORTEST_SHAPE = 4  # characters. Shorter codes share a shape by chance
_ABSENT_RARITY = 1.0  # of a term that the whole base lacks


class Token(NamedTuple):
    word: str
    term: str
    is_code: bool  # it has a digit
    is_name: bool  # it is capitalised, and does not start a sentence
    is_capital: bool
    neighbours: frozenset[tuple[int, str]]  # each adjacent content word, as (offset, stem)

    @property
    def shape(self) -> str:
        """The word with every digit as 0, so that "2022" and "2023" have the same shape."""
        return re.sub(r"\d", "0", self.word)


def tokens(text: str) -> list[Token]:
    found = []
    for sentence in _SENTENCE_END.split(text):
        found += _sentence_tokens(sentence)
    return found


def _sentence_tokens(sentence: str) -> list[Token]:
    spellings: list[tuple[str, str]] = []  # each word as typed, and normalised
    content_stems = {}  # by the word's index
    for typed in WORD.findall(sentence):
        normalised = words(typed)
        if not normalised:
            continue
        word = normalised[0]
        if word not in FUNCTION_WORDS and len(word) > 1:
            content_stems[len(spellings)] = stem(word)
        spellings.append((typed, word))

    found = []
    for at, (typed, word) in enumerate(spellings):
        is_code = any(map(str.isdigit, word))
        is_capital = typed[0].isupper() and typed != "I"
        is_name = is_capital and at > 0
        neighbours = set()
        for offset in (-1, 1):
            if at + offset in content_stems:
                neighbours.add((offset, content_stems[at + offset]))
        found.append(Token(word, stem(word), is_code, is_name, is_capital, frozenset(neighbours)))
    return found


def name_signals(found: Retrieved, windows: Sequence[Window], models: Models) -> Signals:
    message = found.query.message
    asked = [token for token in tokens(message) if token.word not in FUNCTION_WORDS or token.is_name]
    rows = []
    for window in windows:
        row = _missing_word_signals(asked, window, found.rarity, models)
        row["lacks a compound"] = _lacks_compound(message, window)
        row["has a rival number"] = _has_rival_number(message, window)
        rows.append(row)
    return columns(rows)


def _has_phrase(window: Window, phrase: Sequence[str]) -> bool:
    """Whether the window has these terms side by side."""
    return f" {' '.join(phrase)} " in f" {window.terms} "


def _lacks_compound(message: str, window: Window) -> bool:
    """A code such as "2.3" or "max_age" is several terms, which the window may have only apart."""
    return any(not _has_phrase(window, all_stems(compound)) for compound in _COMPOUND.findall(message))


def _has_rival_number(message: str, window: Window) -> bool:
    """Whether the message has "stage 6", say, and the window has only other stages."""
    list_numbers = set()  # "clause 3" is written "3."
    for piece in window.pieces:
        list_numbers.update(all_stems(piece.marker))
    labels = set()  # the window's words that have a number after them
    for label, code in pairwise(window.terms.split()):
        if _is_short_code(code) and label not in FUNCTION_WORDS:
            labels.add(label)

    for label, code in pairwise(all_stems(message)):
        is_numbered = _is_short_code(code) and code not in list_numbers
        if is_numbered and label in labels and not _has_phrase(window, (label, code)):
            return True
    return False


def _is_short_code(term: str) -> bool:
    return term.isdigit() or (len(term) <= _SHORT_WORD and term not in FUNCTION_WORDS)


def _missing_word_signals(
    asked: Sequence[Token], window: Window, rarity: dict[str, float], models: Models
) -> dict[str, float]:
    window_terms = set(window.terms.split())
    window_tokens = tokens(window.headed)
    missing = [token for token in asked if token.term not in window_terms]
    other_names = _other_names(window_tokens, asked)

    # Each array has one value for each missing word.
    weights = np.zeros(len(missing))
    is_code, is_name, is_unusual, is_short, has_rival = np.zeros((5, len(missing)), bool)
    for at, token in enumerate(missing):
        weights[at] = rarity.get(token.term, _ABSENT_RARITY)
        is_code[at] = token.is_code
        is_name[at] = token.is_name
        is_unusual[at] = not models.is_word(token.word)
        is_short[at] = len(token.word) <= _SHORT_WORD
        has_rival[at] = any(_is_rival(token, other) for other in other_names)
    is_absent = weights == _ABSENT_RARITY
    distance = 1 - _nearest_cosines(missing, window_tokens, models)

    def largest(values: np.ndarray) -> float:
        return float(values.max(initial=0))

    return {
        "lacks a word": largest(weights),
        "lacks words": float(np.log1p(weights.sum())),
        "lacks a meaning": largest(weights * distance),
        "lacks meanings": float((weights * distance).sum()) / (1 + len(asked)),
        "lacks a code": largest(is_code),
        "lacks a name": largest(is_name * weights),
        "base lacks a code or name": largest((is_code | is_name) & is_absent),
        "has a rival word": largest(has_rival * weights),
        "has a rival name": largest(has_rival & is_name),
        "has a rival code": largest(has_rival & is_code),
        "has a rival for what the base lacks": largest(has_rival & is_absent),
        RIVAL: largest(has_rival & is_absent & (is_code | is_name)),
        "base lacks an unusual word": largest(is_absent & is_unusual),
        "base lacks a short word": largest(is_absent & is_short),
        "has a like word for what the base lacks": largest(is_absent * (1 - distance)),
    }


def _other_names(window_tokens: Sequence[Token], asked: Sequence[Token]) -> list[Token]:
    """The window's codes and capitalised words that the message does not have."""
    asked_terms = {token.term for token in asked}
    names = []
    for token in window_tokens:
        if token.term in asked_terms or not (token.is_code or token.is_capital):
            continue
        if token.word not in FUNCTION_WORDS or len(token.word) == 1:  # the "A" of "Plan A" is a name
            names.append(token)
    return names


def _is_rival(asked: Token, other: Token) -> bool:
    """Whether `other` stands where `asked` would: "London office" for "Paris office", "2022" for "2023"."""
    if asked.is_code != other.is_code:
        return False
    if asked.neighbours & other.neighbours:
        return True
    return len(asked.word) >= _SHORTEST_SHAPE and asked.shape == other.shape


def _nearest_cosines(missing: Sequence[Token], window_tokens: Sequence[Token], models: Models) -> np.ndarray:
    """For each missing word, its cosine with the nearest of the window's."""
    vocabulary = sorted({token.word for token in window_tokens} - FUNCTION_WORDS)
    if not (missing and vocabulary):
        return np.zeros(len(missing))
    missing_words = [token.word for token in missing]
    vectors = models.embed_words([*missing_words, *vocabulary])
    return np.einsum("md,wd->mw", vectors[: len(missing)], vectors[len(missing) :]).max(1)
