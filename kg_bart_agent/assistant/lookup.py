"""Finding passages by their words, at a cost that does not grow with the base.

FTS5's own ranking reads every passage that holds any word of the query. Here a word gives at most
`POSTINGS` of them, and a commoner word is then looked up only together with the rarer ones.
"""

import math
import re
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from kg_bart_agent.documents.store import SECTION, Row, Snapshot, title_key
from kg_bart_agent.words import stems, terms

POSTINGS = 1500
MOST_WORDS = 16
# How much a word counts when the nearest sentence that has it is 0, 1, 2... before, or after.
_BEFORE = np.array([1, 0.7, 0.6, *np.linspace(0.55, 0.35, 20), *np.linspace(0.35, 0.3, 200), 0])
_AFTER = np.array([1, 0.55, *np.linspace(0.5, 0.3, 20), *[0.3] * 200, 0])
_HEADING = 0.75  # and when only a heading above it has it
_PHRASES = 0.3  # the worth of having all of the query's pairs of words side by side


@dataclass(frozen=True)
class Hit:
    row: Row
    score: float  # the share of the query's weight that it has; a word nearby counts in part


@dataclass(frozen=True)
class Found:
    hits: list[Hit]  # best first
    weights: dict[str, float]  # each stem's share of the query's weight


def _ids(snapshot: Snapshot, expression: str) -> np.ndarray:
    return np.fromstring(snapshot.matches(expression, POSTINGS), dtype=np.int64, sep=",")


def look_up(snapshot: Snapshot, query: str, limit: int) -> Found:
    # Each word is quoted and has only letters and digits, so none is an operator to FTS5.
    phrases = {found[0]: f'"{word}"' for word in re.findall(r"[^\W_]+", query) if (found := stems(word))}
    phrases = dict(list(phrases.items())[-MOST_WORDS:])
    postings = {stem: _ids(snapshot, phrase) for stem, phrase in phrases.items()}
    size, last, weights = snapshot.size() + 100, snapshot.last_id(), {}
    for stem, ids in postings.items():
        count = len(ids) if len(ids) < POSTINGS else min(size, POSTINGS * last / ids[-1])
        weights[stem] = math.log(1 + size / (count + 1))
    total = sum(weights.values())
    weights = {stem: weight / total for stem, weight in weights.items()}

    rare = [stem for stem, ids in postings.items() if 0 < len(ids) < POSTINGS]
    common = sorted((s for s, ids in postings.items() if len(ids) == POSTINGS), key=lambda s: -weights[s])
    pools = [postings[stem] for stem in rare]
    if len(common) > 1:
        pools.append(_ids(snapshot, " AND ".join(phrases[stem] for stem in common[:3])))
    rarest = " OR ".join(phrases[stem] for stem in sorted(rare, key=lambda s: -weights[s])[:3])
    for stem in common:
        together = [_ids(snapshot, f"{phrases[stem]} AND ({rarest})")] if rare else []
        extra = pools[-1:] if len(common) > 1 and stem in common[:3] else []
        postings[stem] = np.unique(np.concatenate([postings[stem], *together, *extra]))
    if not rare:
        pools += [postings[stem] for stem in common[:2]]
    if not pools or not (ids := np.unique(np.concatenate(pools))).size:
        return Found([], weights)

    # Score each match and the sentence after it, which may go on with "It ...".
    ids = np.union1d(ids[ids % SECTION > 0], ids + 1)
    scores, headings = np.zeros(len(ids)), ids - ids % SECTION
    for stem, having in postings.items():
        fenced = np.concatenate([[0], having, [last + SECTION]])
        after = np.searchsorted(fenced, ids)
        headed = fenced[np.searchsorted(fenced, headings)] == headings
        nearby = np.maximum(
            _BEFORE.take(ids - fenced[after - 1], mode="clip"),
            _AFTER.take(fenced[after] - ids, mode="clip"),
        )
        scores += weights[stem] * np.maximum(nearby, headed * _HEADING)
    best = np.argsort(-scores, kind="stable")[: limit * 3 // 2]
    score = dict(zip(ids[best].tolist(), scores[best].tolist(), strict=True))
    rows = snapshot.rows(score)
    pairs = set(pairwise(stems(query)))
    hits = []
    for row in (rows[at] for at in score if at in rows):
        in_order = len(pairs.intersection(pairwise(stems(row.passage.text)))) / (len(pairs) + 1)
        hits.append(Hit(row, score[row.id] + _PHRASES * in_order))
    hits.sort(key=lambda hit: (-hit.score / (1 + len(hit.row.passage.text) / 3000), hit.row.id % SECTION))
    return Found(hits[:limit], weights)


def named(snapshot: Snapshot, text: str) -> list[int]:
    """The sections whose whole title the text spells, the longest and then the latest first."""
    spoken = stems(text)[-MOST_WORDS:]
    sections: list[int] = []
    taken: set[int] = set()
    for length in range(min(len(spoken), 6), 0, -1):
        for start in reversed(range(len(spoken) - length + 1)):
            span = range(start, start + length)
            if taken.isdisjoint(span) and (found := snapshot.titled(title_key(spoken[start : span.stop]))):
                sections += found
                taken.update(span)
    return sections


def weight_in(weights: dict[str, float], text: str) -> float:
    """The share of a query's weight that the text has."""
    return math.fsum(weights[stem] for stem in terms(text) & weights.keys())
