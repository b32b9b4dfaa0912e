"""95% bootstrap intervals, from resampling whole groups: the turns of one dialogue are not independent."""

from collections.abc import Hashable, Sequence
from typing import TypedDict

import numpy as np

DRAWS = 2000
MIN_GROUPS = 5  # fewer give no interval, as theirs would be far too narrow


class Estimate(TypedDict):
    value: float
    low: float | None
    high: float | None


class Resampler:
    """Every score gets the same draws, so the difference of two is a paired comparison."""

    def __init__(self, groups: Sequence[Hashable]) -> None:
        numbers = {group: number for number, group in enumerate(dict.fromkeys(groups))}
        self.groups = np.array([numbers[group] for group in groups])
        size = len(numbers)
        draws = DRAWS if size >= MIN_GROUPS else 0
        drawn = np.random.default_rng(0).multinomial(size, np.full(size, 1 / size), draws)
        self.counts = np.vstack([np.ones(size), drawn])  # [1 + draws, groups]

    def means(self, totals: Sequence[float], weights: Sequence[float] | None = None) -> np.ndarray:
        """The weighted mean of the data itself, and then of each draw. It is NaN where there is no weight."""
        with np.errstate(invalid="ignore"):
            return (self.counts @ np.bincount(self.groups, totals)) / (self.counts @ np.bincount(self.groups, weights))


def estimate(means: np.ndarray) -> Estimate:
    low, high = np.nanpercentile(means[1:], [2.5, 97.5]).tolist() if len(means) > 1 else (None, None)
    return {"value": means[0].item(), "low": low, "high": high}


def describe(found: Estimate, scale: float = 100, digits: int = 1) -> str:
    def show(number: float) -> str:
        return f"{scale * number:z.{digits}f}"

    if found["low"] is None or found["high"] is None:
        return show(found["value"])
    return f"{show(found['value'])} ({show(found['low'])} to {show(found['high'])})"
