"""Joins lines, and decides whether a hyphen at the end of one is the author's or the typesetter's."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import pairwise

from kg_bart_agent.documents.blocks import clean

_WORD = re.compile(r"[^\W\d_]+(?:-[^\W\d_]+)*")
_SUFFIX = re.compile(r"(?:[a-z]{0,2}[ts]ion|[a-z]?ing|ment|ness|[a-z]?ity|[a-z]?[ae]nce|[a-z]?ive|ture|ble|ly|ed)s?")
_LIGATURES = {code: unicodedata.normalize("NFKC", chr(code)) for code in range(0xFB00, 0xFB07)}  # "ﬁ" -> "fi"
_PUNCTUATION = ".,;:!?()[]\"'“”‘’"
_SOFT_HYPHEN = "\xad"


class Joiner:
    """The document's own spelling decides. In doubt a hyphen stays, as "re-sign" is not "resign"."""

    def __init__(self, lines: Sequence[str]) -> None:
        self._words = _unbroken_words(lines)
        breaks = split_words = 0
        for before, line in pairwise(lines):
            if before.endswith("-"):
                breaks += 1
                split_words += self._is_one_word(*_halves(before, line))
        self._typesetter_hyphenates = split_words >= max(2, breaks / 3)

    def join(self, lines: Iterable[str]) -> str:
        parts: list[str] = []
        for line in lines:
            before = parts[-1] if parts else ""
            if before.endswith(_SOFT_HYPHEN) or (before.endswith("-") and self._is_typesetters_hyphen(before, line)):
                parts[-1] = before[:-1]
            elif before and not _joins_without_space(before, line):
                parts.append(" ")
            parts.append(line)
        return clean("".join(parts).translate(_LIGATURES))

    def _is_typesetters_hyphen(self, before: str, line: str) -> bool:
        head, tail = _halves(before, line)
        if not (head.isalpha() and tail.isalpha() and line[0].islower()) or f"{head}-{tail}" in self._words:
            return False
        if self._is_one_word(head, tail):
            return True
        both_are_words = head in self._words and tail in self._words
        return self._typesetter_hyphenates and not both_are_words

    def _is_one_word(self, head: str, tail: str) -> bool:
        return head + tail in self._words or bool(_SUFFIX.fullmatch(tail))


def _unbroken_words(lines: Sequence[str]) -> set[str]:
    """The document's words in lower case, without those on either side of a hyphen that ends a line."""
    vocabulary: set[str] = set()
    for before, line in pairwise(["", *lines]):
        words = _WORD.findall(line.lower())
        if before.endswith("-"):
            words = words[1:]
        if line.endswith("-"):
            words = words[:-1]
        vocabulary.update(words)
    return vocabulary


def _halves(before: str, line: str) -> tuple[str, str]:
    """The words on each side of the hyphen that ends `before`."""
    head = before[:-1].rpartition(" ")[2]
    tail = line.partition(" ")[0]
    return head.strip(_PUNCTUATION).lower(), tail.strip(_PUNCTUATION).lower()


def _joins_without_space(before: str, line: str) -> bool:
    """After a hyphen or a dash within a word, or a slash within a URL."""
    word = before.rpartition(" ")[2]
    if len(word) <= 1:
        return False
    if word.endswith("-") and line.startswith(("and ", "or ")):  # "pre- and post-war"
        return False
    continues_url = "://" in word and word.endswith("/") and "/" in line.partition(" ")[0]
    return word[-1] in "-–—" or continues_url
