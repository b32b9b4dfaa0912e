"""The keys and values that the decoder attends to: the memory's, and those of its own tokens."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from kg_bart_agent.runtime.gpu import send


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
            index = send(rows, self.biases[0].device)
            return Memory([[layer[0][:, index]] for layer in self.layers], [self.biases[0][index]])
        return Memory([[layer[row] for row in rows] for layer in self.layers], [self.biases[r] for r in rows])


class Past:
    """Slots for the keys and values of decoded tokens: [turns, slots, width] for each layer.

    Unless `cleared`, slots are touched only once in use, so the unused ones take no real memory on a CPU.
    """

    def __init__(self, memory: Memory, slots: int, *, cleared: bool = False) -> None:
        turns, first = sum(map(len, memory.biases)), memory.layers[0][0]
        new = first.new_zeros if cleared else first.new_empty
        self.layers = [new(turns, slots, 2 * first.size(2) * first.size(4)) for _ in memory.layers]
        self.used = 0

    def rows(self, slots: Tensor, used: int) -> Tensor:
        """[turns or 1, tokens] slots, all below `used`, as rows of a layer's flattened turns."""
        turns, held, _ = self.layers[0].shape
        if len(slots) == turns > 1 and slots.dim() == 2:  # a turn that lags leaves slots unwritten
            for layer in self.layers:
                layer[:, self.used : used] = 0
        self.used = max(self.used, used)
        return (torch.arange(0, turns * held, held, device=slots.device)[:, None] + slots).flatten()

    def keep(self, turns: Sequence[int]) -> None:
        """`turns` ascend, so each can move forward in place."""
        for layer in self.layers:
            for row, turn in enumerate(turns):
                if row != turn:
                    layer[row, : self.used] = layer[turn, : self.used]
        self.layers = [layer[: len(turns)] for layer in self.layers]
