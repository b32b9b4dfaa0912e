"""Dropout. On a CPU, PyTorch draws its mask one number at a time, which takes a fifth of a training step."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

_LEVELS = 2**16  # of a uint16, four of which come from each random word


def dropout(x: Tensor, rate: float) -> Tensor:
    if not x.is_cpu:
        return F.dropout(x, rate)
    seed = int(torch.randint(2**62, ()))  # so that `manual_seed` and activation checkpointing still fix the mask
    draws = np.random.SFC64(seed).random_raw(math.ceil(x.numel() / 4)).view(np.uint16)[: x.numel()]
    is_kept = torch.from_numpy(draws >= int(rate * _LEVELS)).view(torch.int8)  # casts from bool are not vectorised
    return x * is_kept.to(x.dtype).div_(1 - rate).view(x.shape)
