"""N-gram drafts for speculative decoding. A draft changes the speed of a search, never its result."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from cachetools import LRUCache

MIN_ACCEPTANCE = 0.15  # the chance at which one more token of a draft saves as much time as it costs
_LONGEST_NGRAM = 4  # tokens
_TABLE_CAPACITY = 20_000  # n-grams
_Ngram = tuple[int, ...]


class _Match(NamedTuple):
    length: int  # of the n-gram; 0 at the start of a reply
    next_token: int


class _GuessKind(NamedTuple):
    """Guesses of one kind share an acceptance rate."""

    from_source: bool  # or from earlier replies
    match_length: int
    both_agree: bool


class NgramDraftTable:
    """What outlives a turn: the token that the model last wrote after each n-gram, and recent acceptance rates."""

    def __init__(self) -> None:
        self.next_token: LRUCache[_Ngram, int] = LRUCache(_TABLE_CAPACITY)
        self._acceptance: dict[_GuessKind, float] = {}

    def acceptance(self, kind: _GuessKind) -> float:
        prior = (kind.match_length + 1) / (_LONGEST_NGRAM + 2)
        return self._acceptance.get(kind, prior)

    def update_acceptance(self, kind: _GuessKind, accepted: bool) -> None:
        """An exponential moving average."""
        self._acceptance[kind] = 0.95 * self.acceptance(kind) + 0.05 * accepted


class NgramDrafter:
    """Drafts for one turn, from its source, which grounded replies copy, and from the model's earlier replies."""

    def __init__(self, source: Sequence[int], table: NgramDraftTable) -> None:
        self.table = table
        self.next_in_source: dict[_Ngram, int] = {}
        source = tuple(source)
        for size in range(_LONGEST_NGRAM + 1):
            # Backwards, so that an n-gram's first occurrence wins: the source starts with the top passage.
            for end in reversed(range(size, len(source))):
                self.next_in_source[source[end - size : end]] = source[end]

    def draft(self, reply: Sequence[int], max_length: int) -> list[int]:
        tokens = list(reply)
        draft_acceptance = 1.0
        for _ in range(max_length):
            guesses = self._guesses(tokens)
            if not guesses:
                break
            acceptance, token = max((self.table.acceptance(kind), token) for kind, token in guesses)
            draft_acceptance *= acceptance
            if draft_acceptance < MIN_ACCEPTANCE:
                break
            tokens.append(token)
        return tokens[len(reply) :]

    def learn(self, reply: Sequence[int], token: int) -> None:
        """Record that the model wrote `token` after `reply`."""
        for kind, guess in self._guesses(reply):
            self.table.update_acceptance(kind, guess == token)
        for size in range(1, _LONGEST_NGRAM + 1):
            self.table.next_token[tuple(reply[-size:])] = token

    def _guesses(self, tokens: Sequence[int]) -> list[tuple[_GuessKind, int]]:
        in_source = _longest_match(self.next_in_source, tokens)
        in_replies = _longest_match(self.table.next_token, tokens)
        agree = in_source is not None and in_replies is not None and in_source.next_token == in_replies.next_token
        guesses = []
        for from_source, match in ((True, in_source), (False, in_replies)):
            if match is not None:
                guesses.append((_GuessKind(from_source, match.length, agree), match.next_token))
        return guesses


def _longest_match(next_token: Mapping[_Ngram, int], tokens: Sequence[int]) -> _Match | None:
    for size in range(_LONGEST_NGRAM, 0, -1):
        suffix = tuple(tokens[-size:])
        if suffix in next_token:
            return _Match(len(suffix), next_token[suffix])
    return None
