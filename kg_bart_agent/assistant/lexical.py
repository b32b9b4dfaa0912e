"""Finding windows by their words, at a cost that does not grow with the base."""

import math
import re
import string
from collections.abc import Callable, Iterable, Sequence

from kg_bart_agent.documents.snapshot import Snapshot
from kg_bart_agent.words import FUNCTION_WORDS, all_stems, stem, stems

POSTINGS = 6000  # that one search may rank: BM25 reads every window that holds any of its terms
_MOST_TERMS = 24  # of a message
_CONTEXT_TERMS = 8  # of the chat before it
_COMMON_TERMS = 3  # beyond those that are ranked, which a full match must also have
_SHORT_TERM = 2  # characters, at most
_SMOOTHING = 0.5  # added to each document frequency, as in BM25
_MOST_CORRECTED = 4  # words of a message
_CORRECTABLE = re.compile(r"\b[^\W\d_]{4,24}\b")


def rarity(snapshot: Snapshot, terms: Iterable[str]) -> dict[str, float]:
    """Each term's inverse document frequency, scaled so that a term that the base lacks has 1."""
    wanted = set(terms)
    frequencies = snapshot.frequencies(wanted)

    def idf(frequency: int) -> float:
        return math.log((snapshot.size + 1) / (frequency + _SMOOTHING))

    highest = idf(0)
    return {term: idf(frequencies.get(term, 0)) / highest for term in wanted}


def search(snapshot: Snapshot, message: str, limit: int, context: str = "") -> list[int]:
    """The best windows by BM25. The rarest words of the `context` count half as much as the message's."""
    message_terms = stems(message) or all_stems(message)
    # A short function word may be a name: "vitamin A", "size S", "IT".
    message_terms += [term for term in all_stems(message) if len(term) <= _SHORT_TERM]
    context_terms = set(stems(context)).difference(message_terms)
    frequencies = snapshot.frequencies([*message_terms, *context_terms])
    terms = _rarest_first(message_terms, frequencies)[:_MOST_TERMS]
    ranked = _within_budget(terms, frequencies, POSTINGS)
    if context:
        rarest = _rarest_first(context_terms, frequencies)[:_CONTEXT_TERMS]
        extra = _within_budget(rarest, frequencies, POSTINGS // 2)
        found = snapshot.best_matches([*ranked, *ranked, *extra], limit)  # a repeated term counts twice
    else:
        found = snapshot.best_matches(ranked, limit)
    if ranked == terms:
        return found
    # Commoner terms are too costly to rank by, but a window that has them all is quick to find.
    full_matches = snapshot.full_matches(terms[: len(ranked) + _COMMON_TERMS], limit // 2)
    return list(dict.fromkeys([*full_matches, *found]))[:limit]


def _rarest_first(terms: Iterable[str], frequencies: dict[str, int]) -> list[str]:
    """Without those that the base lacks."""
    return sorted(frequencies.keys() & terms, key=lambda term: (frequencies[term], term))


def _within_budget(terms: Sequence[str], frequencies: dict[str, int], budget: int) -> list[str]:
    """The first terms, for as long as their postings fit in the budget."""
    chosen = []
    for term in terms:
        budget -= frequencies[term]
        if budget < 0:
            break
        chosen.append(term)
    return chosen


def corrected(snapshot: Snapshot, message: str, is_word: Callable[[str], bool]) -> str:
    """The message with its typos corrected.

    A typo is in neither the base nor English, and one keystroke from a word that is in the base. So a code
    or a common name is never turned into its neighbour.
    """
    spoken = {word.lower() for word in _CORRECTABLE.findall(message)}
    frequencies = snapshot.frequencies(map(stem, spoken))
    typos = []
    for word in sorted(spoken - FUNCTION_WORDS):
        if word.isascii() and stem(word) not in frequencies and not is_word(word):
            typos.append(word)
    corrections = {}
    for typo in typos[:_MOST_CORRECTED]:
        if correction := _best_edit(snapshot, typo, is_word):
            corrections[typo] = correction
    return _CORRECTABLE.sub(lambda found: corrections.get(found[0].lower(), found[0]), message)


def _best_edit(snapshot: Snapshot, typo: str, is_word: Callable[[str], bool]) -> str | None:
    """Of the edits that the base has, prefer an English word, then the commonest, then the shortest."""
    stem_of = {edit: stem(edit) for edit in _edits(typo)}
    frequencies = snapshot.frequencies(set(stem_of.values()))
    options = [edit for edit, term in stem_of.items() if term in frequencies]

    def preference(edit: str) -> tuple[bool, int, int, str]:
        return is_word(edit), frequencies[stem_of[edit]], -len(edit), edit

    return max(options, key=preference, default=None)


def _edits(word: str) -> set[str]:
    """Every string that is one deletion, swap, change or insertion away."""
    edits = set()
    for at in range(len(word) + 1):
        left, right = word[:at], word[at:]
        edits.add(left + right[1:])
        edits.add(left + right[1:2] + right[:1] + right[2:])
        for letter in string.ascii_lowercase:
            edits.add(left + letter + right[1:])
            edits.add(left + letter + right)
    return edits
