"""How well a base answers one query.

Evidence is the reranker's logit plus a reward for the query's own words. The weights and the bar
were chosen on SQuAD training questions and on model-written chats.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from kg_bart_agent.assistant.lookup import look_up, named, weight_in
from kg_bart_agent.assistant.nearest import Nearest
from kg_bart_agent.documents.store import Row, Snapshot, opening

Rerank = Callable[[str, Sequence[str]], list[float]]

POOL = 59  # with the no-passage choice, 60 candidates
RERANKED = 16
NEAREST = 5  # of those, found by meaning
WORDS = 5.0  # for having all of the query's words, in or near the passage
COMPLETE = 3.0  # more, for having them all in the passage or its headings
RELATED, UNRELATED = 0.35, 30.0  # the best passage loses this much for each unit of cosine that it falls short


def enough(passages: int) -> float:
    """The least evidence that counts as an answer. A larger base holds more chance matches."""
    return min(max(2.4 * math.log10(passages + 1) - 7.8, -4.0), 4.0)


@dataclass(frozen=True)
class Evidence:
    query: str
    rows: list[Row]  # the first few have scores
    scores: dict[int, float]  # by id
    best: Row | None
    strength: float  # of the best


def weigh(snapshot: Snapshot, query: str, rerank: Rerank, nearest: Nearest, wanted: Callable[[Row], bool]) -> Evidence:
    """Rerank the best matches by words, the nearest by meaning, and the opening of a named article."""
    found = look_up(snapshot, query, POOL)
    shares = {hit.row.id: hit.score for hit in found.hits}
    openings = snapshot.rows(opening(section, 1)[0] for section in named(snapshot, query)[:2])
    others = [*nearest(snapshot, query, NEAREST), *openings.values()]
    by_words = [hit.row for hit in found.hits]
    ordered = [*by_words[: RERANKED - len(others)], *others, *by_words]
    rows = list(filter(wanted, {row.id: row for row in ordered}.values()))[:POOL]
    top, scores = rows[:RERANKED], {}
    for row, logit in zip(top, rerank(query, [row.headed for row in top]) if top else [], strict=True):
        own = weight_in(found.weights, row.headed)
        scores[row.id] = logit + WORDS * shares.get(row.id, own) + COMPLETE * (own > 0.999)
    if not top:
        return Evidence(query, rows, scores, None, -math.inf)
    best = max(top, key=lambda row: scores[row.id])
    vectors = nearest.embed([query, best.headed])
    distance = max(0.0, RELATED - float(vectors[query] @ vectors[best.headed]))
    return Evidence(query, rows, scores, best, scores[best.id] - UNRELATED * distance)
