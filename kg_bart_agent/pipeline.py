"""BART's one way through, for evaluation and chat: Turn -> select -> decode -> Reply."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from kg_bart_agent.citing import cite
from kg_bart_agent.model.memory import Memory
from kg_bart_agent.runtime.decoding import Decoding
from kg_bart_agent.runtime.drafts import NgramDraftTable
from kg_bart_agent.runtime.engine import Engine, Selection
from kg_bart_agent.values import Passage, Reply, Turn

_RANKED_AT_ONCE = 16  # label candidates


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
    decoding: Decoding = field(default_factory=Decoding)
    draft_table: NgramDraftTable = field(default_factory=NgramDraftTable)

    def plan(self, turns: Sequence[Turn], gold: Sequence[Sequence[Passage]] | None = None) -> Plan:
        """Rank the candidates, and choose the memory."""
        return self.choose(self.engine.select(turns, [self.top_k])[self.top_k], gold)

    def choose(self, selections: list[Selection], gold: Sequence[Sequence[Passage]] | None = None) -> Plan:
        """The top k. A turn's `gold` passage, if given, is its whole memory."""
        chosen = [selection.ranking for selection in selections]
        for row, passages in enumerate(gold or ()):
            chosen[row] = [passage.scored(0.0) for passage in passages[:1]] or chosen[row]
        return Plan(self.engine, selections, [tuple(row[: self.top_k]) for row in chosen])

    def given(self, turns: Sequence[Turn], memories: Sequence[Sequence[Passage]]) -> Plan:
        """With each turn's memory chosen elsewhere, so nothing is selected."""
        passages = [tuple(passage.scored(0.0) for passage in memory) for memory in memories]
        return Plan(self.engine, self.engine.unranked(turns), passages)

    def reply(self, plan: Plan) -> list[Reply]:
        turns = [selection.turn for selection in plan.selections]
        found = self.engine.generate(plan.memory, turns, plan.passages, self.decoding, self.draft_table)
        replies = []
        for passages, texts in zip(plan.passages, found, strict=True):
            text = texts[0][0]
            replies.append(Reply(text, passages, cite(text, passages), tuple(texts)))
        return replies

    def rank(self, plan: Plan, row: int, replies: Sequence[str]) -> dict[str, float]:
        """Each possible reply to one turn, with its loss per token, best first."""
        losses: list[float] = []
        for start in range(0, len(replies), _RANKED_AT_ONCE):
            some = replies[start : start + _RANKED_AT_ONCE]
            scored = self.engine.network.likelihood(plan.memory.select([row] * len(some)), some)
            totals = zip(scored.losses.sum(1).tolist(), scored.lengths, strict=True)
            losses += [total / length for total, length in totals]
        return dict(sorted(zip(replies, losses, strict=True), key=lambda pair: pair[1]))
