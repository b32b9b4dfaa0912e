"""The optimiser's life: building it, stepping it safely, and storing it without a pickle."""

import math
from collections import deque
from dataclasses import asdict

import torch
from parlai.core.metrics import GlobalAverageMetric, GlobalTimerMetric, SumMetric
from parlai.core.torch_agent import Batch, TorchAgent
from parlai.utils.distributed import is_distributed, is_primary_worker
from torch.nn.utils import clip_grads_with_norm_, get_total_norm

from kg_bart_agent.errors import KgBartError
from kg_bart_agent.model.checkpoint import Checkpoint
from kg_bart_agent.model.training import Losses, Objective
from kg_bart_agent.plugin.schedule import Schedule, ScheduleState
from kg_bart_agent.runtime.gpu import AsyncHostCopy

PATIENCE = 5  # skipped batches in a row that stop the run
_NO_MEMORY = (
    "Training keeps running out of memory. Lower --batchsize and raise --update-freq to match, or "
    "set --checkpoint-activations true."
)
_NOT_FINITE = "The loss keeps coming out infinite or NaN. Lower --learningrate."


class Optimization:
    def __init__(self, agent: TorchAgent, objective: Objective, saved: Checkpoint) -> None:
        self.agent, self.skipped = agent, 0
        self.norms: deque[AsyncHostCopy] = deque()  # of the updates that have not been counted yet
        agent.init_optim(objective.parameter_groups(agent.opt["learningrate"]))
        self.optimizer = agent.optimizer
        groups = self.optimizer.param_groups
        self.fused = isinstance(self.optimizer, torch.optim.AdamW)
        for group in groups if self.fused else ():
            # ParlAI hands these two to Adam, but not to AdamW.
            group.update(fused=True, betas=tuple(agent.opt["betas"]), eps=agent.opt["adam_eps"])
            group["weight_decay"] = agent.opt["weight_decay"]
        self.parameters = [parameter for group in groups for parameter in group["params"]]
        if saved.progress.get("optimizer") == agent.opt["optimizer"]:
            for key, value in saved.optimizer.items():
                index, name = key.split("/")
                parameter = self.parameters[int(index)]
                self.optimizer.state[parameter][name] = value.to(parameter.device)
        saved.optimizer = {}
        state = ScheduleState(**saved.progress.get("schedule", {}))
        self.schedule = Schedule(agent.opt, self.optimizer, state, agent._number_training_updates)

    def step(self, batch: Batch) -> Losses | None:
        """Nothing here waits for a GPU, so the next batch is prepared while this one's gradients flow."""
        agent = self.agent
        agent.zero_grad()
        try:
            total, losses = agent.compute_loss(batch, return_output=True)
            agent.backward(total)
        except torch.OutOfMemoryError as error:
            if is_distributed():  # the other workers would wait for this one's gradients for ever
                raise KgBartError(_NO_MEMORY) from error
            self.optimizer.zero_grad()
            self._count_skipped(_NO_MEMORY)
            return None
        if agent._number_grad_accum == 0:
            self._update()
        return losses

    def _update(self) -> None:
        """ParlAI's `update_params`, which would wait for the gradient's norm, and apply a non-finite one."""
        agent, limit = self.agent, self.agent.opt["gradient_clip"]
        norm = get_total_norm([parameter.grad for parameter in self.parameters if parameter.grad is not None])
        if limit > 0:
            clip_grads_with_norm_(self.parameters, limit, norm)
        if self.fused:  # as `GradScaler` tells a fused step to do nothing
            self.optimizer.found_inf = (~norm.isfinite()).float()
        if self.fused or norm.isfinite():
            self.optimizer.step()
        agent._number_training_updates += 1
        self.schedule.step(agent._number_training_updates)
        if is_primary_worker():
            agent.global_metrics.add("ups", GlobalTimerMetric(1))
        self.norms.append(AsyncHostCopy(norm))
        while self.norms and self.norms[0].ready():
            self._count(self.norms.popleft().wait()[0].item(), limit)

    def _count(self, norm: float, limit: float) -> None:
        if not math.isfinite(norm):
            self._count_skipped(_NOT_FINITE)
            return
        self.skipped = 0
        self.agent.global_metrics.add("gnorm", GlobalAverageMetric(norm))
        if limit > 0:
            self.agent.global_metrics.add("clip", GlobalAverageMetric(float(norm > limit)))

    def _count_skipped(self, advice: str) -> None:
        self.agent.global_metrics.add("skipped_batches", SumMetric(1))
        self.skipped += 1
        if self.skipped >= PATIENCE:
            raise KgBartError(advice)

    def store(self, saved: Checkpoint) -> None:
        saved.progress |= {"optimizer": self.agent.opt["optimizer"], "schedule": asdict(self.schedule.state)}
        saved.optimizer = {
            f"{index}/{name}": torch.as_tensor(value)
            for index, parameter in enumerate(self.parameters)
            for name, value in self.optimizer.state.get(parameter, {}).items()
            if value is not None
        }
