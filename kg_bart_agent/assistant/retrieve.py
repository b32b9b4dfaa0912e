"""The first stage: a few dozen candidate windows, found by words and by meaning, with and without the chat."""

from dataclasses import dataclass

import numpy as np

from kg_bart_agent.assistant import lexical
from kg_bart_agent.assistant.models import Models
from kg_bart_agent.assistant.query import Query
from kg_bart_agent.assistant.vectors import Vectors
from kg_bart_agent.documents.snapshot import Snapshot
from kg_bart_agent.documents.windows import Window
from kg_bart_agent.words import all_stems

DEPTH = 16  # of each ranking
QUERIES = ("message", "in context", "earlier", "reply")
EMBEDDERS = ("minilm", "e5")
_BY_MEANING = [(name, f"{name} in context", f"{name} near reply") for name in EMBEDDERS]


@dataclass(frozen=True)
class Retrieved:
    query: Query
    windows: list[Window]
    rankings: dict[str, list[int]]  # window ids, best first
    cosines: np.ndarray  # [windows, QUERIES, EMBEDDERS]; zero for a query that the chat does not have yet
    rarity: dict[str, float]  # of each term of the message and the earlier ones


def retrieve(snapshot: Snapshot, vectors: Vectors, models: Models, query: Query) -> Retrieved:
    vectors.follow(snapshot)
    earlier = " ".join(query.earlier)
    texts = [query.message, query.in_context, earlier, query.reply]
    embedded = models.embed_queries(texts) * np.array(list(map(bool, texts)))[:, None, None]

    rankings = dict.fromkeys(["words", "words in context"], lexical.search(snapshot, query.message, DEPTH))
    if context := f"{earlier} {query.reply}".strip():
        rankings["words in context"] = lexical.search(snapshot, query.message, DEPTH, context)
    # The last reply says which part of the base the chat is in.
    searched = np.stack([embedded[0], embedded[1], (embedded[0] + embedded[3]) / 2])
    for at, names in enumerate(_BY_MEANING):
        rankings |= zip(names, vectors.nearest(at, searched[:, at], DEPTH), strict=True)

    windows = snapshot.windows(dict.fromkeys(at for ranking in rankings.values() for at in ranking))
    held = vectors.of(windows)
    if vectors.missing:  # a window that only its words could find still gets its rank by meaning
        for at, names in enumerate(_BY_MEANING):
            orders = np.argsort(-np.einsum("wd,qd->qw", held[:, at], searched[:, at]))[:, :DEPTH]
            rankings |= {name: [windows[n].id for n in order] for name, order in zip(names, orders, strict=True)}
    cosines = np.einsum("wed,qed->wqe", held, embedded)
    rarity = lexical.rarity(snapshot, all_stems(query.in_context))
    return Retrieved(query, windows, rankings, cosines, rarity)
