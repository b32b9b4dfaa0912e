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


@dataclass(frozen=True)
class Retrieved:
    query: Query
    windows: list[Window]
    rankings: dict[str, list[int]]  # window ids, best first
    cosines: np.ndarray  # [windows, QUERIES, EMBEDDERS]; zero for a query that the chat does not have yet
    rarity: dict[str, float]  # of each term of the message and the earlier ones
    base_size: int  # in windows


def retrieve(snapshot: Snapshot, vectors: Vectors, models: Models, query: Query) -> Retrieved:
    vectors.follow(snapshot)
    earlier = " ".join(query.earlier)
    texts = [query.message, query.in_context, earlier, query.reply]
    embedded = models.embed_queries(texts) * np.array(list(map(bool, texts)))[:, None, None]

    rankings = {"words": lexical.search(snapshot, query.message, DEPTH)}
    context = f"{earlier} {query.reply}".strip()
    rankings["words in context"] = (
        lexical.search(snapshot, query.message, DEPTH, context) if context else rankings["words"]
    )
    # The last reply says which part of the base the chat is in.
    near_reply = embedded[0] + embedded[3]
    for at, name in enumerate(EMBEDDERS):
        searched = np.stack([embedded[0, at], embedded[1, at], near_reply[at] / 2])
        found = vectors.nearest(at, searched, DEPTH)
        rankings |= dict(zip([name, f"{name} in context", f"{name} near reply"], found, strict=True))

    ids = dict.fromkeys(at for ranking in rankings.values() for at in ranking)
    windows = snapshot.windows(ids)
    cosines = np.einsum("wed,qed->wqe", vectors.of(windows), embedded)
    rarity = lexical.rarity(snapshot, all_stems(query.in_context))
    return Retrieved(query, windows, rankings, cosines, rarity, snapshot.size)
