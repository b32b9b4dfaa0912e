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
from pathlib import Path
from typing import Any, NoReturn

from parlai.core.build_data import modelzoo_path
from parlai.core.metrics import aggregate_named_reports, aggregate_unnamed_reports
from parlai.core.opt import Opt
from parlai.core.torch_agent import TorchAgent
from parlai.utils import logging
from parlai.utils.distributed import all_gather_list, is_primary_worker, num_workers, sync_object

from kg_bart_agent.errors import KgBartError
from kg_bart_agent.files import write_whole
from kg_bart_agent.model.checkpoint import Checkpoint
from kg_bart_agent.plugin.identity import ADJUSTABLE, DEFINING, SCORING, Hashes, differences, digest, option_hashes
from kg_bart_agent.plugin.options import is_training_script
from kg_bart_agent.plugin.patches import HANDOVER, Handover

_LIMITS = ("num_epochs", "max_train_steps", "max_train_time")
_FORCED_MODES = {"accuracy": "max", "f1": "max", "loss": "min", "ppl": "min"}  # by the loop, after it builds the agent


class Run:
    def __init__(self, opt: Opt, hash_data: Callable[[Opt], Hashes]) -> None:
        self.opt, self.hash_data = opt, hash_data
        self.model_file = opt.get("model_file") or ""
        self.override = opt.get("override", {})
        self.ended = HANDOVER in self.override
        opt.pop(HANDOVER, None)
        self.training = is_training_script(opt) and not self.ended
        self.checkpoint = f"{self.model_file}.checkpoint"
        self.marker = Path(f"{self.model_file}.finished")
        self.identity: Hashes = {}
        self.best: float | None = None  # the validation score of the model file
        self.beats_best = False
        self.checkpointed: dict[str, Any] = {}  # the progress that the checkpoint was last written at
        self.unvalidated = False
        self.starts_over = False  # the files at this path are what a deleted model left behind

    def end_training(self) -> None:
        """In the final evaluation's agent, finish the work of the one that trained."""
        handover = self.override.pop(HANDOVER, None)
        if isinstance(handover, Handover):
            handover.agent.run.finish(handover.agent)
            del handover
            gc.collect()  # that agent refers to itself, and still holds its optimiser

    def finish(self, agent: TorchAgent) -> None:
        if self.unvalidated and self.best is not None:
            agent.receive_metrics(report := _validate(agent))
            metric = self.opt["validation_metric"]
            logging.info(f"The last weights have {metric} {report[metric]}, and the best is {self.best:.4g}.")
            agent.save(self.model_file) if is_primary_worker() else agent.save_nonprimary()
            sync_object(None)
        if is_primary_worker():
            limits = {name: self.opt[name] for name in _LIMITS}
            write_whole(self.marker, json.dumps({**limits, "identity": self.identity}).encode())
            print(f"Training has finished. The best model is at {self.model_file}")

    def source(self) -> tuple[str | None, bool]:
        """The file to load, if any, and whether it is this run's own."""
        start = self.opt.get("init_model")
        self.starts_over = self.training and self._was_deleted()
        if self.starts_over:
            logging.warning(f"{self.model_file} is gone, so training starts again.")
            return modelzoo_path(self.opt["datapath"], self.opt.get("first_model")), False
        if self.training and start == self.checkpoint:
            return start, True
        if Path(self.model_file).is_file() or (self.model_file and not (self.training or start)):
            return self.model_file, True
        return start, False

    def _was_deleted(self) -> bool:
        """Whether a finished model is gone. With the same data and a higher limit, it may only have been moved."""
        if Path(self.model_file).exists() or not self.marker.exists() or not Path(self.checkpoint).exists():
            return False
        stored = _read_json(self.marker).get("identity", {})
        return self._has_finished() or bool(differences(stored, self._data_hashes()))

    def _has_finished(self) -> bool:
        reached = _read_json(self.marker)
        return bool(reached) and all(_limit(self.opt[name]) <= _limit(reached[name]) for name in _LIMITS)

    def _data_hashes(self) -> Hashes:
        """To compare with a stored run's. A resume need not name the model that the run began from."""
        hashes = self.hash_data(self.opt)
        first = modelzoo_path(self.opt["datapath"], self.opt.get("first_model")) or ""
        is_own = Path(first).resolve() in (Path(self.model_file).resolve(), Path(self.checkpoint).resolve())
        if is_own or not Path(first).is_file():
            del hashes["--init-model"]
        return hashes

    def open(self, path: str | None, saved: Checkpoint | None) -> None:
        """`saved` is this run's own, if there is one. Stop if it is over, or is another run. Else get ready."""
        if not (self.training and self.model_file):
            return
        if saved is None:
            for name in self._stats_files():  # of a model that was deleted; the loop would count on from them
                Path(name).unlink(missing_ok=True)
            return
        self._check_identity(saved)
        if self._has_finished():
            self._stop()
        if Path(self.model_file).is_file():
            self.best = self._comparable_score(saved if path == self.model_file else Checkpoint.read(self.model_file))
        if is_primary_worker():
            self._mend_stats(f"{path}.trainstats", saved.progress.get("updates", 0))
        sync_object(None)  # the other workers read them too

    def _check_identity(self, saved: Checkpoint) -> None:
        stored = saved.progress.get("identity", {})
        given = self._data_hashes() | option_hashes(self.opt, DEFINING)
        holder = self.model_file if Path(self.model_file).exists() else self.checkpoint
        cure = "Choose another -mf; to start from this model, also give it as --init-model."
        if (trained_task := saved.options["task"]) != task_name(self.opt):
            raise KgBartError(f"{holder} holds a model that was trained on {trained_task}. {cure}")
        if changed := differences(stored, given):
            raise KgBartError(
                f"{holder} holds another run, which differs in its {', '.join(changed)}. "
                f"Give the same values and files as before to resume it. {cure}"
            )
        if not stored:
            logging.warning(f"{holder} is from a release that did not record its data. It is taken to be the same.")
        self.identity = stored | given

    def _stop(self) -> NoReturn:
        if changed := differences(self.identity, option_hashes(self.opt, ADJUSTABLE)):
            raise KgBartError(
                f"{self.model_file} finished training with a different {', '.join(changed)}. "
                "For a new model, choose another -mf; to train this one further, raise the limit."
            )
        print(
            f"Training has already finished. The model is at {self.model_file}\n"
            "To train it further, raise the limit; for a new model, choose another -mf."
        )
        raise SystemExit(0)

    def _comparable_score(self, model: Checkpoint) -> float | None:
        if model.progress.get("scoring") not in (None, self._scoring()):
            logging.warning(f"Validation's options have changed, so its next model replaces {self.model_file}.")
            return None
        return model.progress.get("scores", {}).get(self.opt["validation_metric"])

    def _scoring(self) -> str:
        return digest(option_hashes(self.opt, SCORING))

    def _stats_files(self) -> list[str]:
        return [f"{path}.trainstats{end}" for path in (self.checkpoint, self.model_file) for end in ("", ".previous")]

    def _mend_stats(self, path: str, updates: int) -> None:
        """The loop writes its statistics after the weights, and in place, so a kill can leave them behind or cut."""
        found = filter(None, map(_read_json, self._stats_files()))
        stats = min(found, key=lambda stats: abs(stats["train_steps"] - updates), default={})
        if steps := stats.get("train_steps"):
            stats["total_epochs"] = stats.get("total_epochs", 0) * updates / steps
        stats |= {"train_steps": updates, "parleys": updates * self.opt["update_freq"], "best_valid": self.best}
        write_whole(path, json.dumps(stats).encode())

    def _begin(self, agent: TorchAgent) -> None:
        """At the first step. The teachers have now downloaded and accepted their data."""
        self.override[HANDOVER] = Handover(agent)
        self.identity = self.identity or self.hash_data(self.opt)
        self.identity |= option_hashes(self.opt, (*DEFINING, *ADJUSTABLE))
        if is_primary_worker():
            if self.starts_over:
                Path(self.checkpoint).unlink(missing_ok=True)
            self.marker.unlink(missing_ok=True)

    def stepped(self, agent: TorchAgent) -> None:
        if self.training and HANDOVER not in self.override:
            self._begin(agent)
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
        if self.training:
            saved.progress |= {"identity": self.identity, "scoring": self._scoring()}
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
    if stats := _read_json(f"{path}.trainstats"):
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


def _read_json(path: str | Path) -> dict[str, Any]:
    try:
        return json.loads(Path(path).read_bytes())
    except (FileNotFoundError, ValueError):
        return {}
