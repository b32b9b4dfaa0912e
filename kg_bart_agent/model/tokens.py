"""Contexts, passages and replies as tokens."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from cachetools import LRUCache
from tokenizers import Tokenizer

from kg_bart_agent.model.bart import BartShape
from kg_bart_agent.values import Passage, Style, Turn

WIZARD, APPRENTICE, KNOWLEDGE = range(3)  # the segments
PASSAGE_LIMIT = 128  # tokens
_LONGEST_TEXT = 20_000  # characters; far more than 1,024 tokens, so the rest is never read


@dataclass(frozen=True)
class Tokens:
    ids: tuple[int, ...]
    segments: tuple[int, ...]
    dropped: int = 0  # how many were cut to fit

    def __len__(self) -> int:
        return len(self.ids)


def encodable(text: str) -> str:
    """A terminal can deliver lone surrogates, which a tokenizer refuses."""
    return text.encode(errors="replace").decode()


class Vocabulary:
    """BART's tokenizer, and after its last token the query, the key and any control tokens. No text can spell them."""

    def __init__(self, tokenizer_json: str, shape: BartShape, start_token: bool, control_tokens: bool = False) -> None:
        self.tokenizer = Tokenizer.from_str(tokenizer_json)
        self.tokenizer.encode_special_tokens = True  # a typed "</s>" is four characters of text
        self.tokenizer.no_truncation()
        self.tokenizer.no_padding()
        self.start, self.end = shape.bos_token_id, shape.eos_token_id
        self.query, self.key = shape.vocab_size, shape.vocab_size + 1
        self.controls = {style: self.key + 1 + at for at, style in enumerate(Style)} if control_tokens else {}
        self.opening = (self.start,) * start_token  # what comes before the query or the key
        self.positions = shape.max_position_embeddings
        self.encode = lru_cache(maxsize=8192)(self._encode)
        self._passages: LRUCache[Passage, Tokens] = LRUCache(8192)

    def _encode(self, text: str) -> tuple[int, ...]:
        return tuple(self.tokenizer.encode(encodable(text), add_special_tokens=False).ids)

    def decode(self, ids: list[int]) -> str:
        return self.tokenizer.decode(ids, skip_special_tokens=True).strip()

    def context(self, turn: Turn, limit: int) -> Tokens:
        """`<query> <style> topic </s> line </s> line </s>`; the oldest tokens go first, never the query."""
        lines = [(turn.topic, False)] if turn.topic else []
        ids: list[int] = []
        segments: list[int] = []
        for text, wizard in [*lines, *turn.history]:
            line = (*self.encode(" " + text[-_LONGEST_TEXT:]), self.end)
            ids += line
            segments += [WIZARD if wizard else APPRENTICE] * len(line)
        head = [*self.opening, self.query]
        if self.controls:
            head.append(self.controls[turn.style])
        dropped = max(0, len(ids) + len(head) - min(limit, self.positions))
        return Tokens((*head, *ids[dropped:]), (*[WIZARD] * len(head), *segments[dropped:]), dropped)

    def text(self, tokens: Tokens) -> tuple[int, ...]:
        """All that follows the query and its control token, or the key."""
        ids = tokens.ids[len(self.opening) :]
        return ids[2:] if self.controls and ids[0] == self.query else ids[1:]

    def passages(self, passages: Sequence[Passage]) -> list[Tokens]:
        """`<key> title / sentence </s>`. New ones are tokenised together, on every core."""
        found: dict[Passage, Any] = {passage: self._passages.get(passage) for passage in passages}
        new = [passage for passage, tokens in found.items() if tokens is None]
        texts = [encodable(f" {passage.title[:200]} / {passage.text[:_LONGEST_TEXT]}") for passage in new]
        for passage, text in zip(new, self.tokenizer.encode_batch_fast(texts, add_special_tokens=False), strict=True):
            kept = text.ids[: min(PASSAGE_LIMIT, self.positions) - 2 - len(self.opening)]
            ids = (*self.opening, self.key, *kept, self.end)
            found[passage] = self._passages[passage] = Tokens(ids, (KNOWLEDGE,) * len(ids), len(text) - len(kept))
        return [found[passage] for passage in passages]

    def sentence(self, passage: Passage) -> tuple[int, ...]:
        """A passage's text alone, as it would be spelled inside a reply."""
        return self.encode(f" {passage.text[:_LONGEST_TEXT]}")[:PASSAGE_LIMIT]

    def reply(self, text: str, limit: int) -> tuple[int, ...]:
        """The tokens to predict, `reply </s>`, which follow the decoder's `</s> <s>`."""
        return (*self.encode(text[:_LONGEST_TEXT]), self.end)[: min(limit, self.positions - 1)]
