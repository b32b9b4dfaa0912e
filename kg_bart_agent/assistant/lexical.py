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
_MOST_CORRECTED = 4  # words of a message
_CORRECTABLE = re.compile(r"\b[^\W\d_]{4,24}\b")


def rarity(snapshot: Snapshot, terms: Iterable[str]) -> dict[str, float]:
    """Each term's inverse document frequency, scaled so that a term that the base lacks has 1."""
    wanted = set(terms)
    held = snapshot.frequencies(wanted)
    most = math.log((snapshot.size + 1) / 0.5)
    return {term: math.log((snapshot.size + 1) / (held.get(term, 0) + 0.5)) / most for term in wanted}


def search(snapshot: Snapshot, message: str, limit: int, context: str = "") -> list[int]:
    """The best windows by BM25. The rarest words of the `context` count half as much as the message's."""
    own = stems(message) or all_stems(message)
    own += [term for term in all_stems(message) if len(term) <= 2]  # "vitamin A", "size S", "IT"
    others = set(stems(context)).difference(own)
    held = snapshot.frequencies([*own, *others])
    terms = _rarest(own, held)[:_MOST_TERMS]
    ranked = _affordable(terms, held, POSTINGS)
    if context:
        extra = _affordable(_rarest(others, held)[:_CONTEXT_TERMS], held, POSTINGS // 2)
        found = snapshot.best_matches([*ranked, *ranked, *extra], limit)
    else:
        found = snapshot.best_matches(ranked, limit)
    if ranked == terms:
        return found
    # Commoner terms are too costly to rank by, but a window that has them all is quick to find.
    together = snapshot.full_matches(terms[: len(ranked) + 3], limit // 2)
    return list(dict.fromkeys([*together, *found]))[:limit]


def _rarest(terms: Iterable[str], held: dict[str, int]) -> list[str]:
    return sorted(held.keys() & terms, key=lambda term: (held[term], term))


def _affordable(terms: Sequence[str], held: dict[str, int], budget: int) -> list[str]:
    chosen = []
    for term in terms:
        budget -= held[term]
        if budget < 0:
            break
        chosen.append(term)
    return chosen


def corrected(snapshot: Snapshot, message: str, is_word: Callable[[str], bool]) -> str:
    """The message with its typos mended.

    A typo is in neither the base nor English, and one keystroke from a word that is in the base. So a code
    or a common name is never turned into its neighbour.
    """
    spoken = {word.lower() for word in _CORRECTABLE.findall(message)}
    held = snapshot.frequencies(map(stem, spoken))
    unknown = sorted(w for w in spoken if w.isascii() and stem(w) not in held and w not in FUNCTION_WORDS)
    mended = {}
    for word in [word for word in unknown if not is_word(word)][:_MOST_CORRECTED]:
        edits = {edit: stem(edit) for edit in _edits(word)}
        counts = snapshot.frequencies(set(edits.values()))
        options = [edit for edit, term in edits.items() if term in counts]
        if options:
            mended[word] = max(options, key=lambda edit: (is_word(edit), counts[edits[edit]], -len(edit), edit))
    return _CORRECTABLE.sub(lambda found: mended.get(found[0].lower(), found[0]), message)


def _edits(word: str) -> set[str]:
    """All that is one deletion, swap, change or insertion away."""
    edits = set()
    for at in range(len(word) + 1):
        left, right = word[:at], word[at:]
        edits.add(left + right[1:])
        edits.add(left + right[1:2] + right[:1] + right[2:])
        for letter in string.ascii_lowercase:
            edits.add(left + letter + right[1:])
            edits.add(left + letter + right)
    return edits
