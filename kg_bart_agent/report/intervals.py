"""95% intervals, from resampling whole groups: the turns of one dialogue are not independent."""

from collections.abc import Hashable, Sequence
from typing import TypedDict

import numpy as np

DRAWS = 2000
FEWEST = 5  # groups; fewer give no interval, as theirs would be far too narrow


class Estimate(TypedDict):
    value: float
    low: float | None
    high: float | None


class Resampler:
    """Every score gets the same draws, so the difference of two is a paired comparison."""

    def __init__(self, groups: Sequence[Hashable]) -> None:
        numbers = {group: number for number, group in enumerate(dict.fromkeys(groups))}
        self.groups, size = np.array([numbers[group] for group in groups]), len(numbers)
        drawn = np.random.default_rng(0).multinomial(size, np.full(size, 1 / size), DRAWS if size >= FEWEST else 0)
        self.counts = np.vstack([np.ones(size), drawn])  # [1 + draws, groups]

    def means(self, totals: Sequence[float], weights: Sequence[float] | None = None) -> np.ndarray:
        """The weighted mean of the data itself, and then of each draw. It is NaN where there is no weight."""
        with np.errstate(invalid="ignore"):
            return (self.counts @ np.bincount(self.groups, totals)) / (self.counts @ np.bincount(self.groups, weights))


def estimate(means: np.ndarray) -> Estimate:
    low, high = np.nanpercentile(means[1:], [2.5, 97.5]).tolist() if len(means) > 1 else (None, None)
    return {"value": means[0].item(), "low": low, "high": high}


def describe(found: Estimate, scale: float = 100, digits: int = 1) -> str:
    value, low, high = (
        None if number is None else f"{scale * number:z.{digits}f}"
        for number in (found["value"], found["low"], found["high"])
    )
    return f"{value} ({low} to {high})" if low else f"{value}"
