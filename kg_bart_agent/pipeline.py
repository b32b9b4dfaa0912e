"""The one way through, for evaluation, chat and the server: Turn -> select -> decode -> Reply."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import torch

from kg_bart_agent.model.bart import Memory
from kg_bart_agent.model.engine import Engine, Selection
from kg_bart_agent.model.search import Decoding
from kg_bart_agent.values import Passage, Reply, Turn

_RANKED_AT_ONCE = 16

class Retriever:
    def __init__(self,*a): pass

@dataclass(frozen=True)
class Plan:
    """A batch of turns after selection. Scoring and writing replies share it, and so one encoding."""

    engine: Engine
    selections: list[Selection]
    passages: list[tuple[Passage, ...]]  # those in each turn's memory

    @property
    def rankings(self) -> list[list[Passage]]:
        return [selection.ranking for selection in self.selections]

    @cached_property
    def memory(self) -> Memory:
        return self.engine.recall(self.selections, self.passages)


@dataclass(frozen=True)
class Pipeline:
    engine: Engine
    top_k: int = 5
    decoding: Decoding = Decoding()

    def plan(self, turns: Sequence[Turn], gold: Sequence[Sequence[Passage]] | None = None) -> Plan:
        """Rank the candidates. A turn's `gold` passage, if given, is its whole memory."""
        selections = self.engine.select(turns, self.top_k)
        chosen = [selection.ranking for selection in selections]
        for row, passages in enumerate(gold or ()):
            chosen[row] = [replace(passage, score=0.0) for passage in passages[:1]] or chosen[row]
        return Plan(self.engine, selections, [tuple(row[: self.top_k]) for row in chosen])

    def reply(self, plan: Plan, *, full_context: bool = True) -> list[Reply]:
        network = self.engine.network
        turns = [selection.turn for selection in plan.selections]
        contexts: list[Sequence[int]] = [() for _ in turns]
        if self.decoding.beam_context_block_ngram > 0:
            contexts = [network.context(turn).ids[1:] for turn in turns]
        replies = []
        found = self.engine.generate(plan.memory, plan.passages, self.decoding, contexts)
        for turn, passages, hypotheses in zip(turns, plan.passages, found, strict=True):
            texts = tuple((network.vocabulary.decode(h.tokens), h.score) for h in hypotheses)
            replies.append(Reply(texts[0][0], passages, (), texts))
        return replies
