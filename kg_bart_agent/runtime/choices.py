"""The tokens that a decoding step chooses among.

The output layer is 40% of the weights that a step reads. BART's ids run from common to rare, and a
grounded reply takes its rare tokens from its passages and context. So a step can score only the
first ids, and after them one column for each of the turn's own rare tokens.
"""

import torch
from torch import Tensor

from kg_bart_agent.model.layers import Linear
from kg_bart_agent.runtime import precision as precisions

COMMON = 16384
BLANK = -1  # pads a row of tokens, and matches none


class Choices:
    """Every token. `rare` is [rows, tokens]: those of each row's own that are not below `common`."""

    def __init__(self, output: Linear) -> None:
        self.output, self.common = output, len(output.bias)

    def logits(self, states: Tensor, rare: Tensor) -> Tensor:  # [turns, rows, width] -> [all rows, columns]
        return self.output(states.flatten(0, 1)).float()

    def columns(self, tokens: Tensor, rare: Tensor) -> Tensor:
        """A blank, or a token with no column, gets column 0: `<s>`, which is never a reply's."""
        return tokens.clamp(min=0)

    def tokens(self, columns: Tensor, rare: Tensor) -> Tensor:
        return columns


class FewerChoices(Choices):
    def __init__(self, output: Linear, precision: str, common: int = COMMON) -> None:
        self.output, self.common = output, common
        self.kernel = precisions.pack(output.weight.detach()[:common], output.bias.detach()[:common], precision)

    def logits(self, states: Tensor, rare: Tensor) -> Tensor:
        own = rare[:: states.size(1)]
        bias = self.output.bias[own].masked_fill(own == BLANK, -torch.inf)
        extra = torch.baddbmm(bias[:, None], states, self.output.weight[own].transpose(1, 2))
        return torch.cat([self.kernel(states.flatten(0, 1)), extra.flatten(0, 1)], dim=1)

    def columns(self, tokens: Tensor, rare: Tensor) -> Tensor:
        found, place = (tokens[..., None] == rare[:, None]).max(-1)
        return torch.where(tokens < self.common, tokens.clamp(min=0), (self.common + place) * found)

    def tokens(self, columns: Tensor, rare: Tensor) -> Tensor:
        return torch.where(columns < self.common, columns, rare.gather(1, (columns - self.common).clamp(min=0)))
