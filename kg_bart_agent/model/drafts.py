"""Guessing a reply's next tokens, for search to verify. A guess changes the speed, never the result."""

from collections.abc import Sequence

from cachetools import LRUCache

_LONGEST_MATCH = 3  # tokens
_REMEMBERED = 20_000  # n-grams


class Habits:
    """What the model last wrote after each n-gram: it has its favourite phrases."""

    def __init__(self) -> None:
        self.after: LRUCache[tuple[int, ...], int] = LRUCache(_REMEMBERED)

    def learn(self, said: Sequence[int], token: int) -> None:
        for size in range(1, _LONGEST_MATCH + 1):
            self.after[tuple(said[-size:])] = token


class Drafter:
    """Grounded replies copy runs of words, so the source comes first among equally long matches."""

    def __init__(self, source: Sequence[int], habits: Habits) -> None:
        self.habits = habits.after
        self.after = {  # backwards, so that the best passage has the last word
            tuple(source[at - size : at]): source[at]
            for size in range(1, _LONGEST_MATCH + 1)
            for at in range(len(source) - 1, size - 1, -1)
        }

    def draft(self, said: Sequence[int], length: int) -> list[int]:
        line = list(said)
        while len(line) < len(said) + length:
            endings = (tuple(line[-size:]) for size in range(_LONGEST_MATCH, 0, -1))
            guesses = (table[end] for end in endings for table in (self.after, self.habits) if end in table)
            if (token := next(guesses, None)) is None:
                break
            line.append(token)
        return line[len(said) :]
