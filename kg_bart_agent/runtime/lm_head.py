"""The output layer of a decoding step, over the whole vocabulary or over a shortlist of it.

The output layer is 40% of the weights that a step reads. BART's ids run from common to rare, and a
grounded reply takes its rare tokens from its passages and context. So a step can score only the
first ids, and after them one column for each of the turn's own rare tokens.
"""

import torch
from torch import Tensor

from kg_bart_agent.model.layers import Linear
from kg_bart_agent.runtime import precision as precisions

COMMON_TOKENS = 16384
NO_TOKEN = -1  # pads a row of token ids; unlike <pad>, it equals no real token


class LMHead:
    """Scores every token, so a token's column in the logits is its id.

    In each method, `rare` is [rows, tokens]: the ids from `common` up that each row may use.
    """

    def __init__(self, output: Linear) -> None:
        self.output = output
        self.common = len(output.bias)

    def logits(self, states: Tensor, rare: Tensor) -> Tensor:
        """[turns, rows a turn, width] -> [rows, columns]"""
        return self.output(states.flatten(0, 1)).float()

    def columns(self, tokens: Tensor, rare: Tensor) -> Tensor:
        """Padding, and any token without a column, maps to column 0. That is `<s>`, which no reply contains."""
        return tokens.clamp(min=0)

    def token_ids(self, columns: Tensor, rare: Tensor) -> Tensor:
        return columns


class ShortlistLMHead(LMHead):
    """Scores the first `common` ids, and then each row's rare tokens."""

    def __init__(self, output: Linear, precision: str, common: int = COMMON_TOKENS) -> None:
        self.output = output
        self.common = common
        weight = output.weight.detach()[:common]
        self.kernel = precisions.pack(weight, output.bias.detach()[:common], precision)

    def logits(self, states: Tensor, rare: Tensor) -> Tensor:
        turn_rare = rare[:: states.size(1)]  # [turns, tokens]: a turn's rows all have the same
        weight = self.output.weight[turn_rare]  # [turns, tokens, width]
        bias = self.output.bias[turn_rare].masked_fill(turn_rare == NO_TOKEN, -torch.inf)
        rare_logits = torch.baddbmm(bias[:, None], states, weight.transpose(1, 2))  # [turns, rows a turn, tokens]
        common_logits = self.kernel(states.flatten(0, 1))  # [rows, common]
        return torch.cat([common_logits, rare_logits.flatten(0, 1)], dim=1)

    def columns(self, tokens: Tensor, rare: Tensor) -> Tensor:
        is_listed, rare_index = (tokens[..., None] == rare[:, None]).max(-1)
        rare_columns = (self.common + rare_index) * is_listed
        return torch.where(tokens < self.common, tokens.clamp(min=0), rare_columns)

    def token_ids(self, columns: Tensor, rare: Tensor) -> Tensor:
        rare_index = (columns - self.common).clamp(min=0)
        return torch.where(columns < self.common, columns, rare.gather(1, rare_index))
