"""The keys and values that the decoder attends to: the memory's, and those of its own tokens."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor


@dataclass(frozen=True)
class Memory:
    """Projected once for each layer, and shared by all of a turn's beams.

    Turns come in groups that are attended to together. A GPU gets one padded group. On a CPU each
    turn is its own: reading these costs more than reading the weights, and padding would add to it.
    """

    layers: list[list[Tensor]]  # for each layer and group: [2, turns, heads, tokens, head width]
    biases: list[Tensor]  # for each group: [turns, 1, 1, tokens]; minus infinity on padding

    def select(self, rows: Sequence[int]) -> "Memory":
        if len(self.biases) == 1:
            index = torch.tensor(rows, device=self.biases[0].device)
            return Memory([[layer[0][:, index]] for layer in self.layers], [self.biases[0][index]])
        return Memory([[layer[row] for row in rows] for layer in self.layers], [self.biases[r] for r in rows])


class Past:
    """Slots for the keys and values of decoded tokens. They grow on demand."""

    def __init__(self, memory: Memory) -> None:
        turns, first = sum(map(len, memory.biases)), memory.layers[0][0]
        width = 2 * first.size(2) * first.size(4)
        self.layers = [first.new_zeros(turns, 0, width) for _ in memory.layers]  # [turns, slots, width]

    def reserve(self, slots: int) -> None:
        if slots > (held := self.layers[0].size(1)):
            self.layers = [F.pad(layer, (0, 0, 0, max(slots, 2 * held, 40) - held)) for layer in self.layers]

    def rows(self, slots: Tensor) -> Tensor:
        """[turns or 1, tokens] slots, as rows of a layer's flattened turns."""
        turns, held, _ = self.layers[0].shape
        return (torch.arange(0, turns * held, held, device=slots.device)[:, None] + slots).flatten()

    def keep(self, turns: Sequence[int]) -> None:
        index = torch.tensor(turns, device=self.layers[0].device)
        self.layers = [layer.index_select(0, index) for layer in self.layers]
