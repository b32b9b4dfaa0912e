"""The keys and values that the decoder attends to: the memory's, and those of its own tokens."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from kg_bart_agent.runtime.gpu import send


@dataclass(frozen=True)
class Memory:
    """Cross-attention's keys and values: projected once for each layer, and shared by all of a turn's beams.

    Turns come in groups that are attended to together. A GPU gets one padded group. On a CPU each turn
    is a group: reading the memory costs more than reading the weights, and padding would add to it.
    """

    layers: list[list[Tensor]]  # for each layer and group: [2, turns, heads, tokens, head width]
    biases: list[Tensor]  # for each group: [turns, 1, 1, tokens]; minus infinity on padding

    @property
    def turns(self) -> int:
        return sum(map(len, self.biases))

    def select(self, turns: Sequence[int]) -> "Memory":
        """The memory of these turns, which may repeat."""
        if len(self.biases) == 1:
            (bias,) = self.biases
            index = send(turns, bias.device)
            return Memory([[group[:, index]] for (group,) in self.layers], [bias[index]])
        layers = []
        for groups in self.layers:
            layers.append([groups[turn] for turn in turns])
        return Memory(layers, [self.biases[turn] for turn in turns])


class KVCache:
    """Self-attention's keys and values for the decoded tokens: [turns, slots, 2 * width] for each layer.

    Unless `zeroed`, a slot is first touched when it is used, so the unused ones take no real memory on a CPU.
    """

    def __init__(self, memory: Memory, slots: int, *, zeroed: bool = False) -> None:
        group = memory.layers[0][0]
        _, _, heads, _, head_width = group.shape
        shape = (memory.turns, slots, 2 * heads * head_width)
        allocate = group.new_zeros if zeroed else group.new_empty
        self.layers = [allocate(shape) for _ in memory.layers]
        self.used = 0

    def reserve(self, slots: Tensor, used: int) -> Tensor:
        """Put the first `used` slots in use. Returns [turns or 1, tokens] `slots` as rows of a flattened layer."""
        turns, capacity, _ = self.layers[0].shape
        each_turn_has_its_own = turns > 1 and slots.dim() == 2 and len(slots) == turns
        if each_turn_has_its_own:  # a shorter turn leaves slots unwritten, and a mask does not hide a NaN in them
            for layer in self.layers:
                layer[:, self.used : used] = 0
        self.used = max(self.used, used)
        first_rows = torch.arange(0, turns * capacity, capacity, device=slots.device)  # [turns]
        return (first_rows[:, None] + slots).flatten()

    def keep(self, turns: Sequence[int]) -> None:
        """Drop the other turns. `turns` ascend, so each can move forward in place."""
        for layer in self.layers:
            for row, turn in enumerate(turns):
                if row != turn:
                    layer[row, : self.used] = layer[turn, : self.used]
        self.layers = [layer[: len(turns)] for layer in self.layers]
