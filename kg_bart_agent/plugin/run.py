"""The files of a training run: which to load, which to protect, and whether the run is over.

ParlAI's loop builds the agent twice, to train and then for the final evaluation, with the same
options. The second time must load the best model, whatever the first one resumed from. The loop also
stops without validating, and would drop its last steps, so the second time begins by finishing the first.
"""

import gc
import json
import math
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

from parlai.core.metrics import aggregate_named_reports, aggregate_unnamed_reports
from parlai.core.opt import Opt
from parlai.core.torch_agent import TorchAgent
from parlai.utils import logging
from parlai.utils.distributed import all_gather_list, is_primary_worker, num_workers, sync_object

from kg_bart_agent.errors import KgBartError
from kg_bart_agent.files import write_whole
from kg_bart_agent.model.checkpoint import Checkpoint
from kg_bart_agent.plugin.options import is_training_script

_LIMITS = ("num_epochs", "max_train_steps", "max_train_time")
_TRAINED = "kg_bart_trained"
_FORCED_MODES = {"accuracy": "max", "f1": "max", "loss": "min", "ppl": "min"}  # by the loop, after it builds the agent


class _Handover(str):
    """Carries the first agent to the second among the options. A copy of it, deep or pickled, is plain text."""

    finish: Callable[[], None]

    def __reduce_ex__(self, protocol: object) -> tuple[type[str], tuple[str]]:
        return str, ("true",)


class Run:
    def __init__(self, opt: Opt) -> None:
        self.opt = opt
        self.model_file = opt.get("model_file") or ""
        # The one object that the loop hands to both agents uncopied.
        self.override = opt.get("override", {})
        handover = self.override.pop(_TRAINED, None)
        self.ended = handover is not None
        opt.pop(_TRAINED, None)
        self.training = is_training_script(opt) and not self.ended
        self.checkpoint = f"{self.model_file}.checkpoint"
        self.marker = Path(f"{self.model_file}.finished")
        self.best: float | None = None  # the validation score of the model file
        self.beats_best = False
        self.checkpointed: dict[str, Any] = {}  # the progress that the checkpoint was last written at
        self.unvalidated = False
        if isinstance(handover, _Handover):
            handover.finish()
            del handover.finish
            gc.collect()  # the agent that trained refers to itself, and still holds its optimiser

    def _finish(self, agent: TorchAgent) -> None:
        if self.unvalidated and self.best is not None:
            agent.receive_metrics(report := _validate(agent))
            metric = self.opt["validation_metric"]
            logging.info(f"The last weights have {metric} {report[metric]}, and the best is {self.best:.4g}.")
            agent.save(self.model_file) if is_primary_worker() else agent.save_nonprimary()
            sync_object(None)

    def source(self) -> tuple[str | None, bool]:
        """The file to load, if any, and whether it is this run's own."""
        start = self.opt.get("init_model")
        if self.training and start == self.checkpoint:
            return start, True
        if Path(self.model_file).is_file() or (self.model_file and not (self.training or start)):
            return self.model_file, True
        return start, False

    def open(self, saved: Checkpoint | None) -> None:
        """Stop if the run is over or the files are another run's. Otherwise, get ready to resume."""
        if self.ended and is_primary_worker():
            write_whole(self.marker, json.dumps({name: self.opt[name] for name in _LIMITS}).encode())
            print(f"Training has finished. The best model is at {self.model_file}")
        if not (self.training and self.model_file):
            return
        if not (saved and self.source()[1]):
            for name in self._stats_files():  # of a model that was deleted; the loop would count on from them
                Path(name).unlink(missing_ok=True)
            return
        if (trained_task := saved.options["task"]) != task_name(self.opt):
            raise KgBartError(
                f"{self.model_file} holds a model that was trained on {trained_task}. Choose another "
                "-mf; to start from this model, also give it as --init-model."
            )
        if self.marker.exists():
            reached = json.loads(self.marker.read_bytes())
            if all(value <= _limit(reached[name]) for name, value in self._limits().items()):
                print(
                    f"Training has already finished. The model is at {self.model_file}\n"
                    "To train it further, raise the limit; for a new model, choose another -mf."
                )
                raise SystemExit(0)
        if Path(self.model_file).is_file():
            own = saved if self.source()[0] == self.model_file else Checkpoint.read(self.model_file)
            self.best = own.progress.get("scores", {}).get(self.opt["validation_metric"])
        if is_primary_worker():
            self._mend_stats(saved.progress.get("updates", 0))
        sync_object(None)  # the other workers read them too

    def _stats_files(self) -> list[str]:
        return [f"{path}.trainstats{end}" for path in (self.checkpoint, self.model_file) for end in ("", ".previous")]

    def _mend_stats(self, updates: int) -> None:
        """The loop writes its statistics after the weights, and in place, so a kill can leave them behind or cut."""
        found = filter(None, map(_read_stats, self._stats_files()))
        stats = min(found, key=lambda stats: abs(stats["train_steps"] - updates), default={})
        if steps := stats.get("train_steps"):
            stats["total_epochs"] = stats.get("total_epochs", 0) * updates / steps
        stats |= {"train_steps": updates, "parleys": updates * self.opt["update_freq"], "best_valid": self.best}
        write_whole(f"{self.source()[0]}.trainstats", json.dumps(stats).encode())

    def _limits(self) -> dict[str, float]:
        return {name: _limit(self.opt[name]) for name in _LIMITS}

    def stepped(self, agent: TorchAgent) -> None:
        if self.training and _TRAINED not in self.override:
            self.override[_TRAINED] = handover = _Handover("true")
            handover.finish = partial(self._finish, agent)
            self.marker.unlink(missing_ok=True)
        self.beats_best, self.unvalidated = False, True

    def validated(self, report: Mapping[str, Any]) -> None:
        if self.training:
            metric, self.unvalidated = self.opt["validation_metric"], False
            sign = -1 if _FORCED_MODES.get(metric, self.opt["validation_metric_mode"]) == "min" else 1
            score = float(report.get(metric, math.nan))
            self.beats_best = self.best is None or sign * score > sign * self.best
            self.best = score if self.beats_best else self.best

    def write(self, path: str, saved: Checkpoint) -> None:
        """The checkpoint always goes first, so it is never behind the model. Only it keeps the optimiser."""
        if self.training and path in (self.model_file, self.checkpoint):
            if self.checkpointed != saved.progress:
                _write(self.checkpoint, saved)
                self.checkpointed = saved.progress
            # A resumed loop that finds no new best would save its last weights over the old best.
            if path == self.checkpoint or not (self.best is None or self.beats_best):
                return
        scores = {self.opt["validation_metric"]: self.best} if self.beats_best else {}
        _write(path, replace(saved, optimizer={}, progress=saved.progress | {"scores": scores}))


def _limit(value: float) -> float:
    return value if value > 0 else math.inf


def _validate(agent: TorchAgent) -> dict[str, Any]:
    """As the loop does."""
    from parlai.scripts.train_model import load_eval_worlds

    worlds = load_eval_worlds(agent, agent.opt, "valid")
    limit = _limit(agent.opt["validation_max_exs"]) / len(worlds) / num_workers()
    for world in worlds:
        while not world.epoch_done() and (world.report().get("exs") or 0) < limit:
            world.parley()
    reports = {world.getID(): world.report() for world in worlds}
    return aggregate_unnamed_reports(all_gather_list(aggregate_named_reports(reports, agent.opt["aggregate_micro"])))


def _write(path: str, saved: Checkpoint) -> None:
    if stats := _read_stats(f"{path}.trainstats"):
        write_whole(f"{path}.trainstats.previous", json.dumps(stats).encode())
    # ParlAI finds the agent by the first of these, and warns unless the second is there.
    record = {"model": "kg_bart_agent", "bart_model": saved.public_name, **saved.options, **asdict(saved.architecture)}
    write_whole(f"{path}.opt", json.dumps(record, indent=2).encode())
    write_whole(f"{path}.dict", b"The tokenizer is inside the model file.\n")
    saved.write(path)


def task_name(opt: Opt) -> str:
    """The tasks without their arguments, which may be private paths."""
    tasks = (opt.get("task") or "").split(",")
    return ",".join(task.partition(":")[0] for task in tasks)


def _read_stats(path: str) -> dict[str, Any]:
    try:
        return json.loads(Path(path).read_bytes())
    except (FileNotFoundError, ValueError):
        return {}
