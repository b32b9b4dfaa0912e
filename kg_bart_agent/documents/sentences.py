"""A paragraph's sentences."""

import re
from collections.abc import Iterator

import sentencex

LONGEST_PASSAGE = 480  # characters, which is about as many tokens as BART reads of a passage
_SPLIT_AT_ONCE = 20_000  # characters that the sentence splitter sees together


def sentences(paragraph: str) -> Iterator[str]:
    """A sentence over `LONGEST_PASSAGE` comes in parts."""
    for part in cut(paragraph, _SPLIT_AT_ONCE, r"(?<=[.!?]) "):
        for sentence in sentencex.segment("en", part):
            yield from cut(sentence.strip(), LONGEST_PASSAGE, r"(?<=[,;:]) ")


def cut(text: str, limit: int, pause: str) -> Iterator[str]:
    """Pieces of at most `limit` characters, cut at a pause or else a space, and none a stub."""
    start = 0
    while len(text) - start > limit:
        window = text[start : start + min(limit, (len(text) - start) * 2 // 3)]
        pauses = [found.start() for found in re.finditer(pause, window)]
        good = [at for at in (*pauses[-1:], window.rfind(" ")) if at > len(window) // 3]
        size = good[0] if good else len(window)
        if piece := window[:size].strip():
            yield piece
        start += size
    if rest := text[start:].strip():
        yield rest
