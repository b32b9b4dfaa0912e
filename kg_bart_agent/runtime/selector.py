"""The base class of a researcher's own selector. docs/extending.md has an example."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from kg_bart_agent.values import Turn


class Selector(ABC):
    """Ranks a turn's candidates in place of query . key and flow. It is built with no arguments."""

    @abstractmethod
    def __call__(self, turn: Turn) -> Sequence[float]:
        """A logit for each of `turn.candidates`, whose last is the choice to use no passage. Higher is better."""
