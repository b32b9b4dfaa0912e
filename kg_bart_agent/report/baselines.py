"""Two systems with no training. Each replies with the sentence that it selects."""

import math
import random
from collections import Counter
from collections.abc import Sequence

from kg_bart_agent.report.measure import GOLD, Outcome
from kg_bart_agent.report.splits import Case
from kg_bart_agent.values import NO_PASSAGE, Passage, Turn
from kg_bart_agent.words import stems

K1, B = 1.2, 0.75  # BM25's usual constants


def baselines(cases: Sequence[Case]) -> dict[str, list[Outcome]]:
    chance, bm25 = random.Random(0), Bm25(cases)
    found: dict[str, list[Outcome]] = {"Random": [], "BM25": []}
    for case in cases:
        turn = case.example.turn
        found["Random"].append(_recite(case, chance.sample(turn.candidates, len(turn.candidates))))
        found["BM25"].append(_recite(case, bm25.rank(turn)))
    return found


def _recite(case: Case, ranking: list[Passage]) -> Outcome:
    outcome = Outcome(case, ranking)
    outcome.score_reply(_sentence(ranking[0]))
    if case.example.gold:
        outcome.score_reply(_sentence(case.example.gold[0]), GOLD)
    return outcome


def _sentence(passage: Passage) -> str:
    return "" if passage == NO_PASSAGE else passage.text


class Bm25:
    """Searches titles and sentences for the topic and the last message. The split's passages give the statistics."""

    def __init__(self, cases: Sequence[Case]) -> None:
        self.term_counts: dict[Passage, Counter[str]] = {}
        for case in cases:
            for passage in case.example.turn.candidates:
                if passage not in self.term_counts:
                    self.term_counts[passage] = Counter(stems(f"{passage.title} {passage.text}"))
        self.document_frequency: Counter[str] = Counter()
        length = 0
        for counts in self.term_counts.values():
            self.document_frequency.update(counts.keys())
            length += counts.total()
        self.mean_length = max(1.0, length / max(1, len(self.term_counts)))

    def rank(self, turn: Turn) -> list[Passage]:
        query = {term: self._idf(term) for term in stems(f"{turn.topic} {turn.message}")}
        return sorted(turn.candidates, key=lambda passage: self._score(query, passage), reverse=True)

    def _idf(self, term: str) -> float:
        frequency = self.document_frequency[term]
        return math.log(1 + (len(self.term_counts) - frequency + 0.5) / (frequency + 0.5))

    def _score(self, query: dict[str, float], passage: Passage) -> float:
        counts = self.term_counts[passage]
        saturation = K1 * (1 - B + B * counts.total() / self.mean_length)
        return sum(idf * counts[term] / (counts[term] + saturation) for term, idf in query.items())
