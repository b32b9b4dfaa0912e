"""The base class for a reranker of your own."""

from abc import ABC, abstractmethod
from collections.abc import Sequence


class Reranker(ABC):
    """Stands in for the filter's cross-encoder: `--reranker module:Class`. It is built once, with no arguments."""

    @abstractmethod
    def __call__(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        """For each pair of a question and a text, in order, a logit of how well the text answers the question.

        The filter was fitted to the logits of `cross-encoder/ms-marco-MiniLM-L6-v2`: about -11 for an unrelated
        text, 0 for a doubtful one and 5 to 10 for an answer. It reads their size as well as their order, to decide
        whether to answer at all, so map probabilities or cosines onto that scale.
        """
