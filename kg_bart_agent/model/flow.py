"""Dialogue flow: what a bi-encoder cannot see about a candidate.

Does it open its article? Was it just used, or does it follow the one that was? All of it comes
from the text of the history and the order of the pool, never from a label: a live chat has none.
Nothing counts from the end of an article or of the pool, where a missing gold passage is added.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from kg_bart_agent.model.bert import shared_embedder
from kg_bart_agent.runtime.gpu import send
from kg_bart_agent.values import Embed, Passage, Turn
from kg_bart_agent.words import share, terms, words

WIDTH = 64
FEATURES = 41
_LINES = 4  # of the history, that candidates are compared with in meaning
SIMILARITIES = 2 * _LINES
_USED = 0.2  # a sentence that is the best match of an earlier reply, by this much, was used
_REMEMBERED = 8  # earlier lines of each speaker
_ASKS = re.compile(r"\b(what|how|when|where|who|why|which|tell me|do you)\b")
_DEFINES = re.compile(r"\b(is|are) (a|an|the)\b")
_STANDS_OUT = re.compile(r"\b(most|first|largest|oldest|popular|best)\b")
_DIGIT = re.compile(r"\d")


class Flow(nn.Sequential):
    """A small network that scores each candidate. With an `embedder`, it also reads their similarities."""

    def __init__(self, embedder: str) -> None:
        inputs = FEATURES + (SIMILARITIES if embedder else 0)
        super().__init__(nn.Linear(inputs, WIDTH), nn.GELU(), nn.Linear(WIDTH, 1, bias=False))
        self.embedder = embedder

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def features(self, turns: Sequence[Turn], precision: str) -> list[np.ndarray]:
        """For each turn: [candidates, features]."""
        tables = [flow_features(turn) for turn in turns]
        if not self.embedder:
            return tables
        similarities = similarity_features(turns, shared_embedder(self.embedder, precision, self.device))
        return [np.hstack(pair) for pair in zip(tables, similarities, strict=True)]

    def scores(self, features: Sequence[np.ndarray]) -> Tensor:
        """[turns, most candidates], with minus infinity as padding."""
        sizes = np.array([len(table) for table in features])
        real = np.arange(sizes.max()) < sizes[:, None]
        scores = F.pad(self(send(np.concatenate(features), self.device))[:, 0], (1, 0), value=-torch.inf)
        return scores.gather(0, send(real.cumsum() * real.ravel(), self.device)).view(real.shape)


class _Pool:
    """The pool's sentences as terms, each weighed by how rare it is in this pool."""

    def __init__(self, passages: Sequence[Passage]) -> None:
        self.terms = [terms(passage.text) for passage in passages]
        counts = Counter(term for sentence in self.terms for term in sentence)
        self.idf = {t: math.log((len(passages) + 1) / (n + 0.5)) for t, n in counts.items()}
        self.totals = [self.weigh(sentence) + 1 for sentence in self.terms]

    def weigh(self, some: frozenset[str]) -> float:
        return math.fsum([self.idf.get(term, 0.0) for term in some])  # exact in any order

    def match(self, text: str) -> list[float]:
        """A cosine between the text and each sentence."""
        other = terms(text)
        size = self.weigh(other) + 1
        return [
            self.weigh(sentence & other) / math.sqrt(total * size)
            for sentence, total in zip(self.terms, self.totals, strict=True)
        ]


def flow_features(turn: Turn) -> np.ndarray:
    """[candidates, FEATURES], in the order of `turn.candidates`."""
    passages = turn.candidates[:-1]
    table = np.zeros((len(passages) + 1, FEATURES), dtype=np.float32)
    table[-1, 0] = 1  # the choice to use no passage
    if not passages:
        return table
    pool = _Pool(passages)
    replies, lines = (turn.said(wizard=wizard)[-_REMEMBERED:] for wizard in (True, False))
    topic, message = terms(turn.topic), terms(turn.message)
    last_reply = terms(replies[-1] if replies else "")
    line_before = terms(lines[-2] if len(lines) > 1 else "")
    told, asked = (frozenset[str]().union(*map(terms, said)) for said in (replies, lines))

    used, echo, last_used = [0.0] * len(passages), [0.0] * len(passages), None
    for reply in replies:
        echo = pool.match(reply)
        last_used = echo.index(max(echo))
        used[last_used] = max(used[last_used], echo[last_used])
    fit, sure = pool.match(turn.message), max(echo)
    best_fit = max(fit) + 1e-6

    articles: dict[str, list[int]] = defaultdict(list)
    for index, passage in enumerate(passages):
        articles[passage.title].append(index)
    for rank, (name, members) in enumerate(articles.items()):
        title = terms(name)
        current = last_used is not None and passages[last_used].title == name
        table[members, 1:11] = (
            name.casefold() == turn.topic.casefold(),
            1 / (1 + rank),
            share(title, message),
            share(title - topic, message),
            share(title, topic),
            share(title, told | asked),
            share(title - topic, last_reply),
            current * sure * 2,
            min(sum(used[index] for index in members), 1),
            max(fit[index] for index in members) * 3,
        )
        unused_before = 0
        for position, index in enumerate(members):
            text, sentence, total = passages[index].text, pool.terms[index], pool.totals[index]
            steps_on = index - last_used if current and last_used is not None else 0
            table[index, 11:33] = (
                # Its place in the article.
                1 / (1 + position),
                min(position, 10) / 10,
                position == 0 and not replies,
                1 / (1 + unused_before),
                # What the apprentice said.
                fit[index] * 3,
                fit[index] / best_fit,
                math.log1p(pool.weigh((sentence & message) - told - title - topic)) / 2,
                math.log1p(pool.weigh(sentence & line_before)) / 2,
                pool.weigh(sentence & asked) / total * 2,
                share(topic, sentence),
                # What the wizard said.
                pool.weigh(sentence & told) / total * 2,
                echo[index] * 2,
                used[index] * 2,
                index == last_used,
                steps_on == 1,
                1 / steps_on if steps_on > 0 else 0,
                # The sentence itself.
                math.log1p(len(text)) - 5,
                share(title, sentence),
                "(" in text,
                bool(_DIGIT.search(text)),
                bool(_DEFINES.search(text)),
                bool(_STANDS_OUT.search(text)),
            )
            unused_before += used[index] < _USED
    spoken = words(turn.message)
    table[:, 33:] = (  # the turn as a whole, which tells the network how to weigh the rest
        not replies,
        min(len(replies), 4) / 4,
        bool(_ASKS.search(" ".join(spoken))),
        "you" in spoken or "your" in spoken,
        min(len(message), 15) / 10,
        share(topic, message) if topic else -1,
        sure,
        best_fit,
    )
    return table


def similarity_features(turns: Sequence[Turn], embed: Embed) -> list[np.ndarray]:
    """For each turn, [candidates, SIMILARITIES]: how near each is in meaning to each of the last lines."""
    lines = [[line.text for line in reversed(turn.history[-_LINES:])] for turn in turns]
    pools = [[passage.text for passage in turn.candidates[:-1]] for turn in turns]
    vectors = embed([text for said, pool in zip(lines, pools, strict=True) if said and pool for text in (*said, *pool)])
    tables = []
    for turn, said, pool in zip(turns, lines, pools, strict=True):
        table = np.zeros((len(turn.candidates), 2, _LINES), dtype=np.float32)
        if said and pool:
            passages, spoken = ([vectors[text] for text in texts] for texts in (pool, said))
            cosines = np.einsum("pw,lw->pl", passages, spoken)
            odds = np.exp(12 * cosines)
            table[:-1, :, : len(said)] = np.stack([3 * cosines, 2 * odds / odds.sum(0)], axis=1)
        tables.append(table.reshape(len(table), -1))
    return tables
