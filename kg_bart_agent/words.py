"""Text as words: what the filter, the flow features and the support check compare."""

import re
import unicodedata
from functools import lru_cache

import Stemmer

WORD = re.compile(r"[^\W_]+(?:(?:\+\+|#)(?!\w))?")  # C, C++ and C# are three words
_ACCENT = re.compile("[\u0300-\u036f]")
_STEMMER = Stemmer.Stemmer("english", 0)  # no cache of its own, so threads can share it


def word_set(text: str) -> frozenset[str]:
    """A list of words, written as one string."""
    return frozenset(text.split())


FUNCTION_WORDS = word_set("""
    a about after again all also am an and any are aren as at be because been before being both but
    by can cannot could couldn d did didn do does doesn doing don down during each for from had
    hadn has hasn have haven having he her here hers herself him himself his how i if im in into is
    isn it its itself just ll m many me might more most much my myself no nor not of off on once
    only or other our ours out over own re s same shall she should shouldn so some such t than that
    thats the their theirs them themselves then there these they this those through to too until up
    us ve very was wasn we were weren what whats when where which while who whom whose why will
    with would wouldn you your yours yourself dont didnt doesnt isnt ive
""")


def words(text: str) -> list[str]:
    """Lower-case words without accents."""
    if not text.isascii():
        text = _ACCENT.sub("", unicodedata.normalize("NFKD", text))
    return WORD.findall(text.casefold())


def stem(word: str) -> str:
    return _STEMMER.stemWord(word)


def all_stems(text: str) -> list[str]:
    """Of every word, in order: to a search, the "A" of "Vitamin A" matters."""
    return _STEMMER.stemWords(words(text))


def stems(text: str) -> list[str]:
    """The stems of the words that carry content, in order."""
    return _STEMMER.stemWords([word for word in words(text) if word not in FUNCTION_WORDS])


@lru_cache(maxsize=4096)
def terms(text: str) -> frozenset[str]:
    """The distinct stems of a text."""
    return frozenset(stems(text))


def share(part: frozenset[str], whole: frozenset[str]) -> float:
    """How much of `part` is found in `whole`, from 0 to 1."""
    return len(part & whole) / len(part) if part else 0.0
