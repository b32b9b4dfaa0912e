"""The options of a search, with the meaning that ParlAI gives to each."""

from dataclasses import dataclass
from typing import NamedTuple

from kg_bart_agent.errors import KgBartError

METHODS = ("greedy", "beam", "topk", "nucleus", "delayedbeam", "delayednucleusbeam")
COPY_BONUS = {"paper": 0.0, "fast": 2.0}  # the default for the models of each recipe


class Hypothesis(NamedTuple):
    tokens: list[int]  # without the closing </s>
    score: float  # the log-probability, after the length penalty


@dataclass(frozen=True)
class Decoding:
    """Named after ParlAI's options. Nothing is inherited from a hub config."""

    inference: str = "greedy"
    beam_size: int = 1
    beam_min_length: int = 1
    beam_length_penalty: float = 0.65
    beam_block_ngram: int = 3
    beam_context_block_ngram: int = -1
    beam_block_full_context: bool = True
    beam_delay: int = 30
    temperature: float = 1.0
    topk: int = 10
    topp: float = 0.9
    copy_bonus: float = 0.0  # added to the logit of each token of the top passage that the reply has not used
    max_length: int = 128
    block_list: tuple[tuple[int, ...], ...] = ()

    def __post_init__(self) -> None:
        if self.inference not in METHODS:
            raise KgBartError(f"--inference must be one of {', '.join(METHODS)}.")
        if self.beam_size < 1:
            raise KgBartError("--beam-size must be 1 or more.")
        if self.inference == "greedy" and self.beam_size > 1:
            raise KgBartError("--inference greedy has one beam: use --inference beam, or --beam-size 1.")
        if not self.temperature > 0:  # `<= 0` would let NaN through
            raise KgBartError("--temperature must be above 0.")
        if self.topk < 1:
            raise KgBartError("--topk must be 1 or more.")
        if not 0 < self.topp <= 1:
            raise KgBartError("--topp must be above 0 and at most 1.")

    def hypothesis(self, tokens: list[int], logprob: float) -> Hypothesis:
        """Apply ParlAI's length penalty."""
        length = len(tokens) + 2  # ParlAI counts the start and the end token
        penalty = ((1 + length) / 6) ** self.beam_length_penalty
        return Hypothesis(tokens, logprob / penalty)
