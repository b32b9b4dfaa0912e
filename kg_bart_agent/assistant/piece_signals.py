"""What the filter knows of each sentence, row and stretch of code in the best windows."""

import math
from collections.abc import Sequence

import numpy as np

from kg_bart_agent.assistant.acts import Act
from kg_bart_agent.assistant.models import Models
from kg_bart_agent.assistant.retrieve import Retrieved
from kg_bart_agent.assistant.signals import Signals, best_in_group, columns, coverage, weighed, with_gaps
from kg_bart_agent.documents.blocks import Kind
from kg_bart_agent.documents.pieces import NO_LEAD, Piece
from kg_bart_agent.documents.windows import Window, numbered, size
from kg_bart_agent.model.bert import Reading
from kg_bart_agent.words import all_stems, terms, words

_LONGEST_SPAN = 30  # tokens of the reader's answer
_UNREAD = -25.0  # the reader's score for a piece past its last token, which is about the lowest that it gives
# Question words hint at the kind of piece that answers. How much is for the fit to say.
_OPENINGS = ("how do", "how can", "how much", "how many", "how long", "what is", "what are", "when", "who", "why")


def piece_signals(found: Retrieved, windows: Sequence[Window], models: Models) -> Signals:
    """One row for each piece of each window, in order."""
    query = found.query
    owners = [at for at, window in enumerate(windows) for _ in window.pieces]
    texts = [piece.text for window in windows for piece in window.pieces]
    vectors = models.embed_sentences([query.message, query.in_context, *texts])
    scores = {
        "piece cosine": np.einsum("pd,d->p", vectors[2:], vectors[0]),
        "piece cosine in context": np.einsum("pd,d->p", vectors[2:], vectors[1]),
    }
    alone = _read(query.message, windows, models)
    in_context = _read(query.standalone, windows, models) if query.standalone != query.message else alone
    scores |= alone | {f"{name} in context": values for name, values in in_context.items()}
    own = weighed(query.message, found.rarity)
    scores["piece words"] = np.array([coverage(own, all_stems(text)) for text in texts], np.float32)

    signals = with_gaps(scores)
    before, after, lead = _neighbours(windows)
    for name, values in scores.items():
        best = best_in_group(values, owners)
        signals[f"{name}, best in window"] = best
        signals[f"{name}, from best in window"] = values - best
        signals[f"{name}, piece before"] = values[before] - best
        signals[f"{name}, piece after"] = values[after] - best
        signals[f"{name}, lead"] = values[lead] - best
    signals |= columns([_shape(found, own, window, piece) for window in windows for piece in window.pieces])
    signals["follows what was said"] = signals["was just said"][before] * (1 - signals["was just said"])
    in_list = np.maximum(signals["is list item"], signals["is row"])
    signals["is of a wanted list"] = np.maximum(in_list, in_list[after]) * query.acts[Act.LIST]
    for opening in _OPENINGS:
        signals[f"asks {opening}"] = np.full(len(texts), f" {opening} " in _joined(query.message), np.float32)
    return signals


def _joined(text: str) -> str:
    return f" {' '.join(words(text))} "


def _read(question: str, windows: Sequence[Window], models: Models) -> Signals:
    titled = [f"{window.title}: {numbered(piece)}" for window in windows for piece in window.pieces]
    readings = models.read([(question, window.headed) for window in windows])
    return {
        "piece reranker": np.array(models.rerank([(question, text) for text in titled]), np.float32),
        "reader": np.concatenate(list(map(_span_scores, windows, readings))),
    }


def _span_scores(window: Window, reading: Reading) -> np.ndarray:
    """For each piece, the reader's best span that starts in it."""
    ends = np.pad(reading.ends, (0, _LONGEST_SPAN), constant_values=_UNREAD)
    spans = reading.starts + np.lib.stride_tricks.sliding_window_view(ends, _LONGEST_SPAN).max(1)[:-1]
    lengths = [len(numbered(piece)) + 1 for piece in window.pieces]
    bounds = np.searchsorted(reading.offsets, len(window.heading) + 1 + np.cumsum([0, *lengths]))
    return np.array([part.max(initial=_UNREAD) for part in np.split(spans, bounds)[1:-1]], np.float32)


def _neighbours(windows: Sequence[Window]) -> tuple[list[int], list[int], list[int]]:
    """The row of the piece before each one, after it, and of its lead. Where there is none, its own."""
    before: list[int] = []
    after: list[int] = []
    leads: list[int] = []
    for window in windows:
        rows = {piece.position: len(before) + at for at, piece in enumerate(window.pieces)}
        for piece in window.pieces:
            own = rows[piece.position]
            before.append(rows.get(piece.position - 1, own))
            after.append(rows.get(piece.position + 1, own))
            leads.append(rows.get(piece.lead, own))
    return before, after, leads


def _shape(found: Retrieved, own: dict[str, float], window: Window, piece: Piece) -> dict[str, float]:
    beyond_headings = {term: weight for term, weight in own.items() if term not in terms(window.heading)}
    return {
        "piece words beyond headings": coverage(beyond_headings, all_stems(piece.text)),
        "piece earlier words": coverage(weighed(" ".join(found.query.earlier), found.rarity), all_stems(piece.text)),
        "number is asked for": piece.kind == Kind.STEP and _joined(piece.marker) in _joined(found.query.message),
        "piece length": math.log(size(piece)),
        "pieces in window": math.log(len(window.pieces)),
        "place in section": 1 / (1 + piece.position),
        "opens block": piece.position == piece.block,
        "is list item": piece.kind in (Kind.ITEM, Kind.STEP),
        "is row": piece.kind == Kind.ROW,
        "is code": piece.kind == Kind.CODE,
        "is label": piece.kind == Kind.LABEL,
        "has lead": piece.lead != NO_LEAD,
        "ends in colon": piece.text.endswith(":"),
        "ends in question mark": piece.text.endswith("?"),
        "has figure": any(map(str.isdigit, piece.text)),
        "has name": any(word[0].isupper() for word in piece.text.split()[1:]),
        "was just said": piece.text.strip() in found.query.reply,
    }
