"""What the filter knows of a turn and its windows. A signal is a name, and a number for each candidate."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from itertools import pairwise

import numpy as np

from kg_bart_agent.assistant.acts import SMALL_TALK, Act
from kg_bart_agent.assistant.models import Models
from kg_bart_agent.assistant.query import Query
from kg_bart_agent.assistant.retrieve import DEPTH, EMBEDDERS, QUERIES, Retrieved
from kg_bart_agent.documents.blocks import Kind
from kg_bart_agent.documents.windows import Window
from kg_bart_agent.words import all_stems, share, stems, terms

Signals = dict[str, np.ndarray]

_K1, _B, _USUAL_TERMS = 1.2, 0.75, 80  # BM25's constants, and a window's usual length
_COLLECTIONS = (".json", ".jsonl", ".ndjson")
_FAR = 99  # windows; the distance to one in another article


def columns(rows: Sequence[dict[str, float]]) -> Signals:
    return {name: np.array([row[name] for row in rows], np.float32) for name in rows[0]}


def take(signals: Signals, rows: Sequence[int] | np.ndarray) -> Signals:
    return {name: values[rows] for name, values in signals.items()}


def with_gaps(signals: Signals) -> Signals:
    """Each signal, and how far it falls short of the best candidate's."""
    return signals | {f"{name}, from best": values - values.max() for name, values in signals.items()}


def best_in_group(values: np.ndarray, groups: Sequence[Hashable]) -> np.ndarray:
    best: dict[Hashable, float] = defaultdict(lambda: -math.inf)
    for group, value in zip(groups, values, strict=True):
        best[group] = max(best[group], value)
    return np.array([best[group] for group in groups], np.float32)


def coverage(weights: dict[str, float], present: Iterable[str]) -> float:
    """The share of a query's weight that these terms have."""
    return math.fsum(weights[term] for term in weights.keys() & present) / (math.fsum(weights.values()) or 1)


def weighed(text: str, rarity: dict[str, float]) -> dict[str, float]:
    return {term: rarity[term] for term in stems(text) or all_stems(text)}


def _article(window: Window) -> tuple[str, str]:
    """What a follow-up is likely to stay within: the document or, in a collection of records, those of one title."""
    is_collection = window.document.lower().endswith(_COLLECTIONS)
    return window.document, window.title if is_collection else ""


def retrieval_signals(found: Retrieved) -> Signals:
    """Those that need no model to read the windows, so that every candidate can have them."""
    windows = found.windows
    scores: Signals = {}
    for row, text in enumerate(QUERIES):
        for column, embedder in enumerate(EMBEDDERS):
            scores[f"{embedder} cosine, {text}"] = found.cosines[:, row, column]
    scores |= _word_signals(found)
    documents = list(map(_article, windows))
    for name in ("minilm cosine, message", "e5 cosine, in context", "e5 cosine, earlier", "bm25"):
        scores[f"{name}, best in document"] = best_in_group(scores[name], documents)

    signals = with_gaps(scores) | _continuity_signals(found) | columns(list(map(_shape_signals, windows)))
    signals["has a wanted list"] = np.maximum(signals["has list"], signals["has table"]) * found.query.acts[Act.LIST]
    for name, ranking in found.rankings.items():
        places = {at: place for place, at in enumerate(ranking)}
        signals[f"rank by {name}"] = np.log([1 + places.get(window.id, 2 * DEPTH) for window in windows])
    for name, value in _turn_signals(found).items():
        signals[name] = np.full(len(windows), value, np.float32)
    return signals


def reranker_signals(query: Query, windows: Sequence[Window], models: Models) -> Signals:
    texts = [window.headed for window in windows]
    alone = in_context = np.array(models.rerank([(query.message, text) for text in texts]), np.float32)
    if query.earlier:
        in_context = np.array(models.rerank([(query.in_context, text) for text in texts]), np.float32)
    return with_gaps({"reranker": alone, "reranker in context": in_context})


def _turn_signals(found: Retrieved) -> dict[str, float]:
    query = found.query
    own = weighed(query.message, found.rarity)
    return {
        "has earlier question": bool(query.earlier),
        "has reply": bool(query.reply),
        "was refused": query.was_refused,
        "is follow-up": query.acts[Act.FOLLOW_UP] * bool(query.earlier),
        "is question": query.acts[Act.QUESTION] + query.acts[Act.LIST],
        "wants a list": query.acts[Act.LIST],
        "is casual": query.acts[Act.CASUAL],
        "is small talk": query.acts[SMALL_TALK].sum(),
        "was corrected": query.was_corrected,
        "message terms": math.log1p(len(stems(query.message))),
        "message terms that the base lacks": coverage(own, (term for term, rarity in own.items() if rarity == 1)),
    }


def _word_signals(found: Retrieved) -> Signals:
    query = found.query
    own = weighed(query.message, found.rarity)
    earlier = weighed(" ".join(query.earlier), found.rarity)
    spoken = all_stems(query.message)
    pairs = {pair: found.rarity[pair[0]] + found.rarity[pair[1]] for pair in pairwise(spoken)}
    rows = []
    for window in found.windows:
        sequence = window.terms.split()
        counts = Counter(sequence)
        length = _K1 * (1 - _B + _B * len(sequence) / _USUAL_TERMS)
        saturated = sum(weight * counts[term] / (counts[term] + length) for term, weight in own.items())
        title = frozenset(all_stems(window.title))
        rows.append(
            {
                "bm25": saturated / (sum(own.values()) or 1),
                "words": coverage(own, counts),
                "all words": coverage({term: found.rarity[term] for term in spoken}, counts),
                "word pairs": sum(pairs[pair] for pair in pairs.keys() & pairwise(sequence))
                / (sum(pairs.values()) or 1),
                "words in headings": coverage(own, terms(window.heading)),
                "title in message": share(title, frozenset(spoken)),
                "earlier words": coverage(earlier, counts),
                "earlier words in headings": coverage(earlier, terms(window.heading)),
            }
        )
    return columns(rows)


def _continuity_signals(found: Retrieved) -> Signals:
    """How much of the last reply's wording a window has, and its section, its neighbours and its document."""
    windows = found.windows
    said = frozenset(map(" ".join, pairwise(all_stems(found.query.reply))))
    echo = np.zeros(len(windows), np.float32)
    if said:
        for at, window in enumerate(windows):
            echo[at] = share(said, frozenset(map(" ".join, pairwise(window.terms.split()))))
    last = windows[int(echo.argmax())]
    steps = np.array([window.id - last.id if _article(window) == _article(last) else _FAR for window in windows])
    same_document = best_in_group(echo, list(map(_article, windows)))
    return {
        "echoes reply": echo,
        "follows up in document": same_document * found.query.acts[Act.FOLLOW_UP] * (not found.query.was_refused),
        "section echoes reply": best_in_group(echo, [window.section for window in windows]),
        "document echoes reply": same_document,
        "follows echo": (steps == 1) * echo.max(),
        "near echo": (steps < _FAR) / (1 + np.abs(steps)) * echo.max(),
    }


def _shape_signals(window: Window) -> dict[str, float]:
    kinds = {piece.kind for piece in window.pieces}
    return {
        "window length": math.log1p(window.terms.count(" ")),
        "opens section": window.pieces[0].position == 0,
        "has code": Kind.CODE in kinds,
        "has list": bool(kinds & {Kind.ITEM, Kind.STEP}),
        "has table": Kind.ROW in kinds,
    }
