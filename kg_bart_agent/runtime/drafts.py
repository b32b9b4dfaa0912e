"""Guessing a reply's next tokens, for search to verify. A guess changes the speed, never the result."""

from collections.abc import Mapping, Sequence

from cachetools import LRUCache

WORTHWHILE = 0.15  # the chance at which one more token of a draft saves as much time as it costs
_LONGEST_MATCH = 4  # tokens
_REMEMBERED = 20_000  # n-grams
_Kind = tuple[int, int, bool]  # which table a guess is from, the length of its match, and whether both agree


class Habits:
    """What the model last wrote after each n-gram, and how often each kind of guess has been right lately."""

    def __init__(self) -> None:
        self.after: LRUCache[tuple[int, ...], int] = LRUCache(_REMEMBERED)
        self.chances: dict[_Kind, float] = {}

    def chance(self, kind: _Kind) -> float:
        return self.chances.get(kind, (kind[1] + 1) / (_LONGEST_MATCH + 2))


class Drafter:
    """Grounded replies copy runs of words from their source, and a model has its favourite phrases."""

    def __init__(self, source: Sequence[int], habits: Habits) -> None:
        self.habits = habits
        self.after = {  # backwards, so that the best passage has the last word
            tuple(source[at - size : at]): source[at]
            for size in range(_LONGEST_MATCH + 1)
            for at in range(len(source) - 1, size - 1, -1)
        }

    def _guesses(self, line: Sequence[int]) -> list[tuple[_Kind, int]]:
        found = [_longest_match(table, line) for table in (self.after, self.habits.after)]
        agree = len({match and match[1] for match in found}) == 1
        return [((table, match[0], agree), match[1]) for table, match in enumerate(found) if match]

    def draft(self, said: Sequence[int], length: int) -> list[int]:
        line, chance = list(said), 1.0
        while len(line) < len(said) + length and (guesses := self._guesses(line)):
            likeliest, token = max((self.habits.chance(kind), token) for kind, token in guesses)
            if (chance := chance * likeliest) < WORTHWHILE:
                break
            line.append(token)
        return line[len(said) :]

    def learn(self, said: Sequence[int], token: int) -> None:
        for kind, guess in self._guesses(said):
            self.habits.chances[kind] = 0.95 * self.habits.chance(kind) + 0.05 * (guess == token)
        for size in range(1, _LONGEST_MATCH + 1):
            self.habits.after[tuple(said[-size:])] = token


def _longest_match(table: Mapping[tuple[int, ...], int], line: Sequence[int]) -> tuple[int, int] | None:
    """Its length, and the token that follows it. A reply's opening is the match of length 0."""
    endings = (tuple(line[-size:]) for size in range(_LONGEST_MATCH, 0, -1))
    return next(((len(ending), table[ending]) for ending in endings if ending in table), None)
