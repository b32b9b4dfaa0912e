"""The files of a training run: which to load, which to protect, and whether the run is over.

ParlAI's loop builds the agent twice, to train and then for the final evaluation, with the same
options. The second time must load the best model, whatever the first one resumed from.
"""

import json
import math
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from parlai.core.opt import Opt
from parlai.utils.distributed import is_primary_worker, sync_object

from kg_bart_agent.errors import KgBartError
from kg_bart_agent.files import write_whole
from kg_bart_agent.model.checkpoint import Checkpoint
from kg_bart_agent.plugin.options import is_training_script

_LIMITS = ("num_epochs", "max_train_steps", "max_train_time")
_TRAINED = "kg_bart_trained"


class Run:
    def __init__(self, opt: Opt) -> None:
        self.opt = opt
        self.model_file = opt.get("model_file") or ""
        # The one object that the loop hands to both agents uncopied.
        self.override = opt.get("override", {})
        self.ended = bool(self.override.pop(_TRAINED, False))
        opt.pop(_TRAINED, None)
        self.training = is_training_script(opt) and not self.ended
        self.checkpoint = f"{self.model_file}.checkpoint"
        self.marker = Path(f"{self.model_file}.finished")
        self.best: float | None = None  # the validation score of the model file
        self.beats_best = False
        self.checkpointed: dict[str, Any] = {}  # the progress that the checkpoint was last written at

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
            write_whole(self.marker, json.dumps(self._limits()).encode())
            print(f"Training has finished. The best model is at {self.model_file}")
        if not (self.training and saved and self.source()[1]):
            return
        if (trained_task := saved.options["task"]) != task_name(self.opt):
            raise KgBartError(
                f"{self.model_file} holds a model that was trained on {trained_task}. Choose another "
                "-mf; to start from this model, also give it as --init-model."
            )
        if self.marker.exists():
            reached = json.loads(self.marker.read_bytes())
            if any(0 < value <= reached[name] for name, value in self._limits().items()):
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

    def _mend_stats(self, updates: int) -> None:
        """The loop writes its statistics after the weights, and in place, so a kill can leave them behind or cut."""
        names = (f"{path}.trainstats{end}" for path in (self.checkpoint, self.model_file) for end in ("", ".previous"))
        found = [stats for name in names if (stats := _read_stats(name)) and stats["train_steps"] <= updates]
        stats = max(found, key=lambda stats: stats["train_steps"], default={})
        if steps := stats.get("train_steps"):
            stats["total_epochs"] *= updates / steps
        stats |= {"train_steps": updates, "parleys": updates * self.opt["update_freq"], "best_valid": self.best}
        write_whole(f"{self.source()[0]}.trainstats", json.dumps(stats).encode())

    def _limits(self) -> dict[str, float]:
        return {name: self.opt[name] for name in _LIMITS}

    def stepped(self) -> None:
        if self.training and _TRAINED not in self.override:
            self.override[_TRAINED] = True
            self.marker.unlink(missing_ok=True)
        self.beats_best = False

    def validated(self, report: Mapping[str, Any]) -> None:
        if self.training:
            sign = 1 if self.opt["validation_metric_mode"] == "max" else -1
            score = float(report.get(self.opt["validation_metric"], math.nan))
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
