"""ParlAI's learning rate schedules, as a function of the step.

ParlAI's own classes crash on current PyTorch, can stop warming up one step short, and skip the
warm-up under `none`. Their state would also need a pickle.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from parlai.core.opt import Opt
from torch.optim import Optimizer

from kg_bart_agent.errors import KgBartError


@dataclass
class ScheduleState:
    decays: int = 0
    waited: int = 0  # validations since the last decay or, on a plateau, the last best loss
    best_loss: float | None = None


class Schedule:
    def __init__(self, opt: Opt, optimizer: Optimizer, state: ScheduleState, steps: int) -> None:
        self.opt, self.optimizer, self.state = opt, optimizer, state
        self.kind, self.warmup = opt["lr_scheduler"], max(0, opt["warmup_updates"])
        self.length = opt.get("max_train_steps", -1) - self.warmup
        if self.kind in ("linear", "cosine") and self.length <= 0:
            raise KgBartError(f"--lr-scheduler {self.kind} needs a --max-train-steps above --warmup-updates.")
        self.rates = [group["lr"] for group in optimizer.param_groups]
        self.step(steps)

    def _factor(self) -> float:
        opt, after = self.opt, self.steps - self.warmup
        if after < 0:
            return opt["warmup_rate"] + (1 - opt["warmup_rate"]) * self.steps / self.warmup
        if self.kind == "invsqrt":
            gamma = opt["invsqrt_lr_decay_gamma"]
            gamma = max(1, gamma if gamma > 0 else self.warmup)
            return math.sqrt(gamma / (gamma + after))
        if self.kind == "linear":
            return max(0.0, 1 - after / self.length)
        if self.kind == "cosine":
            return math.cos(math.pi / 2 * min(1.0, after / self.length))
        return opt["lr_scheduler_decay"] ** self.state.decays

    def step(self, steps: int) -> None:
        self.steps = steps
        for group, rate in zip(self.optimizer.param_groups, self.rates, strict=True):
            group["lr"] = rate * self._factor()

    def valid_step(self, report: Mapping[str, Any]) -> None:
        if self.steps < self.warmup or self.kind not in ("fixed", "reduceonplateau"):
            return
        state, patience = self.state, self.opt["lr_scheduler_patience"]
        state.waited += 1
        if self.kind == "reduceonplateau":
            patience += 1
            if state.best_loss is None or float(report["loss"]) < state.best_loss:
                state.best_loss, state.waited = float(report["loss"]), 0
        if state.waited >= patience:
            state.decays, state.waited = state.decays + 1, 0
        self.step(self.steps)

    def get_last_lr(self) -> float:
        return self.optimizer.param_groups[0]["lr"]
