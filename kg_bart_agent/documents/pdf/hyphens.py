"""Joins lines, and decides whether a hyphen at the end of one is the author's or the typesetter's."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import pairwise

from kg_bart_agent.documents.blocks import clean

_WORD = re.compile(r"[^\W\d_]+(?:-[^\W\d_]+)*")
_SUFFIX = re.compile(r"(?:[a-z]{0,2}[ts]ion|[a-z]?ing|ment|ness|[a-z]?ity|[a-z]?[ae]nce|[a-z]?ive|ture|ble|ly|ed)s?")
_LIGATURES = {code: unicodedata.normalize("NFKC", chr(code)) for code in range(0xFB00, 0xFB07)}
_PUNCTUATION = ".,;:!?()[]\"'“”‘’"


class Joiner:
    """The document's own spelling decides. In doubt a hyphen stays, as "re-sign" is not "resign"."""

    def __init__(self, lines: Sequence[str]) -> None:
        self._words: set[str] = set()
        for before, line in pairwise(["", *lines]):
            words = _WORD.findall(line.lower())
            self._words.update(words[before.endswith("-") : -1 if line.endswith("-") else None])
        breaks = [_halves(before, line) for before, line in pairwise(lines) if before.endswith("-")]
        proven = sum(head + tail in self._words or bool(_SUFFIX.fullmatch(tail)) for head, tail in breaks)
        self._hyphenates = proven >= max(2, len(breaks) / 3)

    def join(self, lines: Iterable[str]) -> str:
        parts: list[str] = []
        for line in lines:
            before = parts[-1] if parts else ""
            if before.endswith("\xad") or (before.endswith("-") and self._is_soft(before, line)):
                parts[-1] = before[:-1]
            elif before and not _runs_on(before, line):
                parts.append(" ")
            parts.append(line)
        return clean("".join(parts).translate(_LIGATURES))

    def _is_soft(self, before: str, line: str) -> bool:
        head, tail = _halves(before, line)
        if not (head.isalpha() and tail.isalpha() and line[0].islower()) or f"{head}-{tail}" in self._words:
            return False
        if head + tail in self._words or _SUFFIX.fullmatch(tail):
            return True
        return self._hyphenates and not (head in self._words and tail in self._words)


def _halves(before: str, line: str) -> tuple[str, str]:
    head = before[:-1].rpartition(" ")[2].strip(_PUNCTUATION)
    return head.lower(), line.partition(" ")[0].strip(_PUNCTUATION).lower()


def _runs_on(before: str, line: str) -> bool:
    """With no space: after a hyphen or a dash within a word, or a slash within an address."""
    word = before.rpartition(" ")[2]
    if word.endswith("-") and line.startswith(("and ", "or ")):  # "pre- and post-war"
        return False
    return len(word) > 1 and (
        word[-1] in "-–—" or ("://" in word and word[-1] == "/" and "/" in line.partition(" ")[0])
    )
