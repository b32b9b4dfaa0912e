"""Which passages of a pool a reply came from, judged by its words."""

from collections.abc import Sequence

from kg_bart_agent.values import NO_PASSAGE, Passage
from kg_bart_agent.words import share, terms


def best_match(reply: str, pool: Sequence[Passage]) -> Passage:
    """The passage that a reply most likely came from, for training turns with no gold label."""

    def overlap(passage: Passage) -> float:
        common = len(terms(reply) & terms(passage.text))
        return 2 * common / (len(terms(reply)) + len(terms(passage.text))) if common else 0.0

    best = max(pool, key=overlap, default=NO_PASSAGE)
    return best if overlap(best) >= 0.15 else NO_PASSAGE


def cite(reply: str, passages: Sequence[Passage]) -> tuple[Passage, ...]:
    """The passages that the reply took words from, each for words that no other supplied."""
    left = terms(reply)
    cited: list[Passage] = []
    options = [passage for passage in passages if passage != NO_PASSAGE]
    while options:
        best = max(options, key=lambda p: len(left & terms(p.text) - terms(p.title)))
        taken = left & terms(best.text) - terms(best.title)
        if len(taken) < 2 and (cited or not taken or share(left, terms(best.text)) < 0.5):
            break
        cited.append(best)
        left -= terms(best.text)
    return tuple(cited)
