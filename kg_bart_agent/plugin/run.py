"""The files of a training run: which to load, which to protect, and whether the run is over.

ParlAI's loop builds the agent twice, to train and then for the final evaluation, with the same
options. The second time must load the best model, whatever the first one resumed from.
"""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from parlai.core.opt import Opt
from parlai.utils.distributed import is_primary_worker

from kg_bart_agent.errors import KgBartError
from kg_bart_agent.files import write_whole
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
        self.best: float | None = None  # the score of a best model that an earlier process saved
        self.beats_best = False

    def source(self) -> tuple[str | None, bool]:
        """The file to load, if any, and whether it is this run's own."""
        start = self.opt.get("init_model")
        if self.training and start == self.checkpoint:
            return start, True
        if Path(self.model_file).is_file() or (self.model_file and not (self.training or start)):
            return self.model_file, True
        return start, False

    def open(self, trained_task: str | None) -> None:
        """Stop if the run is over or the files are another run's. Otherwise, get ready to resume."""
        if self.ended and is_primary_worker():
            write_whole(self.marker, json.dumps(self._limits()).encode())
            print(f"Training has finished. The best model is at {self.model_file}")
        if not self.training or not self.source()[1]:
            return
        if trained_task != task_name(self.opt):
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
        for path in (self.checkpoint, self.model_file):
            self.best = _mend_stats(path).get("best_valid")

    def _limits(self) -> dict[str, float]:
        return {name: self.opt[name] for name in _LIMITS}

    def stepped(self) -> None:
        if self.training and _TRAINED not in self.override:
            self.override[_TRAINED] = True
            self.marker.unlink(missing_ok=True)
        self.beats_best = False

    def validated(self, report: Mapping[str, Any]) -> None:
        if self.best is not None:
            sign = 1 if self.opt["validation_metric_mode"] == "max" else -1
            score = float(report.get(self.opt["validation_metric"], math.nan))
            self.beats_best = sign * score > sign * self.best
            self.best = score if self.beats_best else self.best

    def destination(self, path: str) -> str:
        """A resumed loop that finds no new best would save its last weights over the old best."""
        spared = path == self.model_file and self.best is not None and not self.beats_best
        if stats := _read_stats(Path(f"{path}.trainstats")):
            write_whole(f"{path}.trainstats.previous", json.dumps(stats).encode())
        return self.checkpoint if spared else path


def task_name(opt: Opt) -> str:
    """The tasks without their arguments, which may be private paths."""
    tasks = (opt.get("task") or "").split(",")
    return ",".join(task.partition(":")[0] for task in tasks)


def _read_stats(path: Path) -> dict[str, Any]:
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return {}


def _mend_stats(model: str) -> dict[str, Any]:
    """The loop writes its statistics in place, so a kill can cut them short. Use the last copy."""
    path = Path(f"{model}.trainstats")
    stats = _read_stats(path)
    if path.exists() and not stats:
        stats = _read_stats(Path(f"{path}.previous"))
        if is_primary_worker():
            write_whole(path, json.dumps(stats).encode())
    return stats
