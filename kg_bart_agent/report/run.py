"""Check every model, score each on each task, and write the report's files."""

import gc
import json
import platform
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from itertools import chain
from pathlib import Path

import parlai
from parlai.core.opt import Opt
from parlai.utils import logging
from tqdm import tqdm

from kg_bart_agent.errors import KgBartError
from kg_bart_agent.files import write_whole
from kg_bart_agent.report import page
from kg_bart_agent.report.judges import JUDGES, Exchange, Judge
from kg_bart_agent.report.measure import Outcome, Outcomes, Score
from kg_bart_agent.report.models import Model, load, parse_models, short_names
from kg_bart_agent.report.published import split_name
from kg_bart_agent.report.splits import OUR_AGENT, Case, Split
from kg_bart_agent.report.summary import Json, summarise
from kg_bart_agent.values import NO_PASSAGE

FORMAT = 1


@dataclass
class Task:
    """One task's turns and outcomes, by the name of the model."""

    name: str
    splits: dict[str, Split] = field(default_factory=dict)
    left_out: set[int] = field(default_factory=set)  # dialogues that any of the models trained on
    outcomes: dict[str, Outcomes] = field(default_factory=dict)

    def read(self, name: str, model: Model) -> None:
        split = model.read(self.name)
        for other, known in self.splits.items():
            if _turn_identities(known) != _turn_identities(split):
                raise KgBartError(f"{self.name} gives {name} and {other} different turns. Report on each alone.")
        self.splits[name] = split
        for case in chain(*split.batches):
            if model.trained_on(case):
                self.left_out.add(case.dialogue)

    def score(self, name: str, model: Model) -> None:
        batches: list[list[Case]] = []
        for batch in self.splits[name].batches:
            if kept := [case for case in batch if case.dialogue not in self.left_out]:
                batches.append(kept)
        turns = sum(map(len, batches))
        with tqdm(desc=f"{name}, {split_name(self.name)}", total=turns, unit=" turns") as progress:
            self.outcomes[name] = model.score(batches, progress)


def _turn_identities(split: Split) -> list[tuple[int, int, tuple[str, ...]]]:
    """What must agree between two models' readings of a task, for their scores to be paired."""
    return [(case.dialogue, case.number, tuple(case.labels)) for case in chain(*split.batches)]


def report(
    out: Path,
    models: Sequence[str],
    tasks: Sequence[str],
    datatype: str,
    ks: Sequence[int],
    scores: Sequence[str] = (),
    options: Sequence[str] = (),
) -> Path:
    """`options` are any of `eval_model`'s. Returns the page."""
    if min(ks) < 0:
        raise KgBartError(f"--sweep takes numbers of passages, from 0 up, not {min(ks)}.")
    if not tasks:
        raise KgBartError("-t names no task.")
    logging.disable()
    parsed = parse_models(models, tasks, ["--datatype", datatype, *options])
    check_writable(out)
    judges = [JUDGES[name]() for name in dict.fromkeys(scores)]

    names = short_names(models)
    work = [Task(task) for task in dict.fromkeys(tasks)]
    options_by_name = {names[model]: opt for model, opt in parsed.items()}
    described = _evaluate(options_by_name, work, ks)
    about = {}
    for model, name in names.items():
        about[name] = {"file": model, **described[name]}
    for task in work:
        for name, outcomes in task.outcomes.items():
            if about[name]["agent"] == OUR_AGENT:  # a judge needs the passages behind a reply
                _judge(judges, outcomes.as_given)

    judge_models: list[str] = []
    for judge in judges:
        judge_models += judge.models
    numbers: Json = {
        "format": FORMAT,
        "versions": _versions(),
        "datatype": datatype,
        "options": list(options),
        "warnings": _warnings(work),
        "judges": judge_models,
        "models": about,
        "splits": [summarise(task.name, datatype, task.outcomes, len(task.left_out), about) for task in work],
    }
    return _write(out, numbers)


def check_writable(out: Path) -> None:
    try:
        out.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=out).close()
    except OSError as error:
        raise KgBartError(f"Cannot write into {out} ({error.strerror}). Choose another --out.") from error


def _evaluate(options: Mapping[str, Opt], tasks: list[Task], ks: Sequence[int]) -> dict[str, Json]:
    """Fill in the tasks, with one model in memory at a time. Returns each model's description."""
    loaded: dict[str, Model] = {}

    def get(name: str) -> Model:
        if name not in loaded:
            loaded.clear()
            gc.collect()  # an agent refers to itself
            loaded[name] = load(options[name], ks)
        return loaded[name]

    # Every model and task is checked before any is scored. Backwards, so that the first is still loaded afterwards.
    described = {}
    for name in reversed(list(options)):
        described[name] = get(name).describe()
        for task in tasks:
            task.read(name, get(name))
    for name in options:
        for task in tasks:
            task.score(name, get(name))
    return described


def _judge(judges: Sequence[Judge], outcomes: Sequence[Outcome]) -> None:
    exchanges = list(map(_exchange, outcomes))
    for judge in judges:
        for name, values in judge(exchanges).items():
            for outcome, value in zip(outcomes, values, strict=True):
                outcome.scores[name] = Score(value)


def _exchange(outcome: Outcome) -> Exchange:
    context = [line.text for line in outcome.case.example.turn.history]
    passages = []
    for passage in outcome.reply.passages:
        if passage != NO_PASSAGE:
            passages.append(f"{passage.title}: {passage.text}")
    return Exchange(context, passages, outcome.reply.text)


def _warnings(tasks: Sequence[Task]) -> list[str]:
    warnings = []
    for task in tasks:
        first_split = next(iter(task.splits.values()))
        if first_split.caveat:
            warnings.append(f"{task.name}: {first_split.caveat}")
        for name, outcomes in task.outcomes.items():
            answered = outcomes.as_given or outcomes.gold_added
            if answered and not any(outcome.scores for outcome in answered):
                warnings.append(f"{task.name}: {name} has no scores, as it gave no reply or the task has no labels.")
    return warnings


def _versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("kg_bart_agent", "torch", "transformers")}
    return libraries | {"parlai": parlai.__version__, "python": platform.python_version()}


def _write(out: Path, numbers: Json) -> Path:
    for warning in numbers["warnings"]:
        print(f"warning: {warning}", file=sys.stderr)
    write_whole(out / "report.json", json.dumps(numbers, indent=1).encode())
    for name, text in page.render(numbers).items():
        write_whole(out / name, text.encode(errors="replace"))
    return out / page.NAME
