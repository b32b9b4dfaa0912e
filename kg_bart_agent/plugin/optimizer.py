"""The optimiser's life: building it, stepping it safely, and storing it without a pickle."""

from dataclasses import asdict

import torch
from parlai.core.metrics import SumMetric
from parlai.core.torch_agent import Batch, TorchAgent
from parlai.utils.distributed import is_distributed

from kg_bart_agent.errors import KgBartError
from kg_bart_agent.model.checkpoint import Checkpoint
from kg_bart_agent.model.training import Objective
from kg_bart_agent.plugin.schedule import Schedule, ScheduleState

PATIENCE = 5  # skipped batches in a row that stop the run
_NO_MEMORY = (
    "Training keeps running out of memory. Lower --batchsize and raise --update-freq to match, or "
    "set --checkpoint-activations true."
)
_NOT_FINITE = "The loss keeps coming out infinite or NaN. Lower --learningrate."


class Optimization:
    def __init__(self, agent: TorchAgent, objective: Objective, saved: Checkpoint) -> None:
        self.agent, self.skipped = agent, 0
        agent.init_optim(objective.parameter_groups(agent.opt["learningrate"]))
        self.optimizer = agent.optimizer
        groups = self.optimizer.param_groups
        for group in groups if isinstance(self.optimizer, torch.optim.AdamW) else ():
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
        self.optimizer.register_step_pre_hook(self._drop_bad_gradients)

    def step(self, batch: Batch) -> None:
        agent = self.agent
        agent.model.train()
        agent.zero_grad()
        try:
            agent.backward(agent.compute_loss(batch))
        except torch.OutOfMemoryError as error:
            if is_distributed():  # the other workers would wait for this one's gradients for ever
                raise KgBartError(_NO_MEMORY) from error
            self._skip(_NO_MEMORY)
        else:
            agent.update_params()

    def _drop_bad_gradients(self, *_: object) -> None:
        gradients = [parameter.grad for parameter in self.parameters if parameter.grad is not None]
        if torch.nn.utils.get_total_norm(gradients).isfinite():
            self.skipped = 0
        else:
            self._skip(_NOT_FINITE)

    def _skip(self, advice: str) -> None:
        self.optimizer.zero_grad()  # a parameter with no gradient is left alone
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
