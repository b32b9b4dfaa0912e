"""One turn over a knowledge base: retrieve, rank, quote, decide."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from kg_bart_agent.assistant import rank
from kg_bart_agent.assistant.acts import ASKING, SMALL_TALK, Act
from kg_bart_agent.assistant.decide import EVEN_ODDS, confidence
from kg_bart_agent.assistant.models import Models
from kg_bart_agent.assistant.more import go_on
from kg_bart_agent.assistant.query import Query, read_query
from kg_bart_agent.assistant.quote import Quote, choose_quotes, reply_text, surroundings
from kg_bart_agent.assistant.retrieve import retrieve
from kg_bart_agent.assistant.stock import STOCK_REPLIES, as_stock, introduction
from kg_bart_agent.assistant.vectors import Vectors
from kg_bart_agent.documents.indexing import add_sample
from kg_bart_agent.documents.snapshot import Snapshot
from kg_bart_agent.documents.store import KnowledgeBase
from kg_bart_agent.values import Passage, Reply, Turn, Utterance


class Occasion(Enum):
    """What a reply is for, which decides how freely it may be worded."""

    FIXED = auto()  # a refusal, or the bot's account of itself
    SMALL_TALK = auto()
    NOTHING_TO_ADD = auto()  # a remark on a subject that the base lacks
    REMARK = auto()  # a remark on one that it has, or "tell me more"
    QUESTION = auto()


@dataclass(frozen=True)
class Answer:
    turn: Turn
    reply: Reply  # quotations, or a stock line
    ranking: Sequence[Passage] = ()  # the pieces of the best windows, best first
    occasion: Occasion = Occasion.FIXED
    quotes: Sequence[Quote] = ()


class Assistant:
    """With no path, it answers from the built-in sample. The models are loaded when a turn first needs them."""

    def __init__(self, path: str | Path | None, models: Models, top_k: int = 5) -> None:
        self.models, self.top_k = models, top_k
        self.vectors = Vectors(models.embed_windows)
        if path:
            self.base = KnowledgeBase(path)

    @cached_property
    def base(self) -> KnowledgeBase:
        """A private copy of the sample, which goes when this object does."""
        self._folder = TemporaryDirectory(prefix="kg-bart-")
        base = KnowledgeBase(Path(self._folder.name, "sample.db"), create=True)
        add_sample(base)
        return base

    @cached_property
    def filter(self) -> rank.Filter:
        return rank.load_filter()

    def answer(self, turn: Turn) -> Answer:
        history = tuple(map(as_stock, turn.history))
        if not turn.message.strip():  # the bot is to speak first
            if not turn.topic:
                return Answer(turn, Reply(STOCK_REPLIES[Act.GREETING]))
            history = (*history, Utterance(f"Tell me about {turn.topic}."))
        self.models.load()
        with self.base.reading() as snapshot:
            answer = self._answer(snapshot, turn, read_query(snapshot, history, self.models, self.filter.acts))
            if answer.reply.text == STOCK_REPLIES[Act.ABOUT_BOT]:
                answer = Answer(turn, Reply(introduction(snapshot)))
        if self.vectors.missing:
            advice = f"`kg-bart index {self.base.path}` fills them in, unless it is already running"
            warnings.warn(
                f"Part of the base has no vectors yet, and is found by its words alone. {advice}.", stacklevel=2
            )
        return answer

    def _answer(self, snapshot: Snapshot, turn: Turn, query: Query) -> Answer:
        fitted = self.filter
        found = retrieve(snapshot, self.vectors, self.models, query)
        if not found.windows:
            return _uncited(turn, query)
        every = rank.candidates(found)
        if query.reply and query.acts[Act.MORE] > 0.5:
            return self._more(snapshot, turn, query, every)

        reranked = rank.reranked(found, every, fitted.shortlist, self.models, fitted.rerank_gap)
        best = reranked.best(fitted.windows, rank.READ, "window")
        kept = best.within(fitted.read_gap, "window")
        pieces = rank.read(found, kept, self.models)
        scores = rank.log_softmax(fitted.pieces(pieces))
        chances = np.exp(scores)
        around = surroundings(snapshot, kept.windows)
        quotes = choose_quotes(kept.windows, chances, around, fitted.word_cost, query.acts[Act.LIST])
        ranking = _ranking(best, len(kept.windows), scores)
        if confidence(fitted.decision, pieces, chances, quotes) >= EVEN_ODDS:
            if query.acts.argmax() != Act.CASUAL:
                return self._quoted(turn, quotes, ranking, Occasion.QUESTION)
            one_fact = choose_quotes(kept.windows, chances, around, math.inf)  # any fitting one will do for a remark
            return self._quoted(turn, one_fact, ranking, Occasion.REMARK)
        if query.reply and query.acts.argmax() == Act.MORE:
            return self._more(snapshot, turn, query, every)
        if query.acts[SMALL_TALK].sum() > 0.5:
            return _uncited(turn, query)
        return _uncited(turn, query, _nearest_sections(best)[: self.top_k], ranking)

    def _more(self, snapshot: Snapshot, turn: Turn, query: Query, every: rank.Candidates) -> Answer:
        last = every.windows[int(every.signals["echoes reply"].argmax())]
        quote = go_on(snapshot, last, query.told)
        if quote is None:
            return Answer(turn, Reply(STOCK_REPLIES[Act.MORE]))
        return self._quoted(turn, [quote], [quote.citation], Occasion.REMARK)

    def _quoted(self, turn: Turn, quotes: Sequence[Quote], ranking: Sequence[Passage], occasion: Occasion) -> Answer:
        reply = Reply(reply_text(quotes), tuple(ranking[: self.top_k]), tuple(quote.citation for quote in quotes))
        return Answer(turn, reply, ranking, occasion, quotes)


def _uncited(turn: Turn, query: Query, nearest: tuple[Passage, ...] = (), ranking: Sequence[Passage] = ()) -> Answer:
    act = Act.QUESTION if query.acts[ASKING].sum() > 1 / 3 else Act(int(query.acts.argmax()))
    occasion = Occasion.FIXED
    if act == Act.CASUAL:
        occasion = Occasion.NOTHING_TO_ADD
    elif act in SMALL_TALK and act != Act.ABOUT_BOT:
        occasion = Occasion.SMALL_TALK
    text = STOCK_REPLIES[Act.GREETING if act == Act.MORE else act]  # nothing has been told yet
    return Answer(turn, Reply(text, nearest), ranking, occasion)


def _ranking(best: rank.Candidates, read: int, piece_scores: np.ndarray) -> list[Passage]:
    """Only the first `read` windows have scores for their pieces. The pieces of any other share its own chance."""
    parts = [piece_scores]
    for window, score in zip(best.windows[read:], best.signals["window"][read:], strict=True):
        count = len(window.pieces)
        parts.append(np.full(count, score - math.log(count)))
    scores = iter(rank.log_softmax(np.concatenate(parts)).tolist())
    passages = []
    for window in best.windows:
        passages += [window.passage(piece.text, next(scores)) for piece in window.pieces]
    return list(dict.fromkeys(sorted(passages, key=lambda passage: -passage.score)))


def _nearest_sections(kept: rank.Candidates) -> tuple[Passage, ...]:
    nearest: dict[int, Passage] = {}
    for window, score in zip(kept.windows, kept.signals["window"].tolist(), strict=True):
        nearest.setdefault(window.section, window.passage(window.text, score))
    return tuple(nearest.values())
