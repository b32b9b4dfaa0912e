"""Evaluate each model on each task, and write the report's files."""

import contextlib
import gc
import hashlib
import io
import json
import platform
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path

import parlai
from parlai.utils import logging
from tqdm import tqdm

from kg_bart_agent.errors import KgBartError
from kg_bart_agent.files import write_whole
from kg_bart_agent.plugin.metrics import turn_hash
from kg_bart_agent.report import page
from kg_bart_agent.report.judges import JUDGES, Exchange, Judge
from kg_bart_agent.report.measure import Outcome, Sweep
from kg_bart_agent.report.published import split_name
from kg_bart_agent.report.splits import Case, Listener
from kg_bart_agent.report.summary import Json, summarise
from kg_bart_agent.values import NO_PASSAGE

FORMAT = 1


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
    for model in models:
        if not (model.startswith("zoo:") or Path(model).is_file()):
            raise KgBartError(f"There is no model at {model}. Check the path, or train one first.")
    try:
        out.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=out).close()
    except OSError as error:
        raise KgBartError(f"Cannot write into {out} ({error.strerror}). Choose another --out.") from error
    logging.disable()
    judges = [JUDGES[name]() for name in dict.fromkeys(scores)]

    caveats: dict[str, str] = {}
    about: dict[str, Json] = {}
    found: dict[str, dict[str, list[Outcome]]] = {task: {} for task in tasks}
    met: dict[str, set[int]] = {task: set() for task in tasks}  # dialogues that any of the models trained on
    for name, model in _short_names(models).items():
        gc.collect()  # the last agent refers to itself
        agent = Listener.load_from(model, tasks, ["--datatype", datatype, *options])
        about[name] = {"file": model, **_describe(agent, ks)}
        with contextlib.redirect_stdout(io.StringIO()):  # teachers announce their files
            read = {task: agent.read(task) for task in found}  # all first, so that a wrong one costs no wait
        for task, batches in read.items():
            found[task][name] = _evaluate(agent, batches, ks, met[task], f"{name}, {split_name(task)}")
        caveats |= agent.caveats
        del agent

    splits = []
    for task, outcomes in found.items():
        kept = {name: [o for o in own if o.case.dialogue not in met[task]] for name, own in outcomes.items()}
        for judge in judges:
            for own in kept.values():
                _judge(judge, own)
        splits.append(summarise(task, datatype, kept, len(met[task]), about))
    libraries = {name: version(name) for name in ("kg_bart_agent", "torch", "transformers")}
    numbers: Json = {
        "format": FORMAT,
        "versions": libraries | {"parlai": parlai.__version__, "python": platform.python_version()},
        "datatype": datatype,
        "options": list(options),
        "warnings": [f"{task}: {caveat}" for task, caveat in caveats.items()],
        "judges": [name for judge in judges for name in judge.models],
        "models": about,
        "splits": splits,
    }
    for warning in numbers["warnings"]:
        print(f"warning: {warning}", file=sys.stderr)
    write_whole(out / "report.json", json.dumps(numbers, indent=1).encode())
    for name, text in page.render(numbers).items():
        write_whole(out / name, text.encode(errors="replace"))
    return out / page.NAME


def _short_names(models: Sequence[str]) -> dict[str, str]:
    """Each path without the folders and file name that they all have."""
    parts = {model: Path(model).parts for model in models}
    while len(parts) > 1 and min(map(len, parts.values())) > 1:
        if len({own[0] for own in parts.values()}) == 1:
            parts = {model: own[1:] for model, own in parts.items()}
        elif len({own[-1] for own in parts.values()}) == 1:
            parts = {model: own[:-1] for model, own in parts.items()}
        else:
            break
    return {str(Path(*own)): model for model, own in parts.items()}


def _describe(agent: Listener, ks: Sequence[int]) -> Json:
    pipeline, saved = agent.pipeline, agent.saved
    tokens = sorted(agent.network.vocabulary.tokenizer.get_vocab().items())
    return {
        "bart_model": saved.public_name,
        "vocabulary": hashlib.sha256(json.dumps(tokens).encode()).hexdigest()[:8],
        "architecture": asdict(saved.architecture),
        "training": {**saved.options, "updates": saved.progress.get("updates", 0)},
        "evaluation": {name: agent.opt[name] for name in ("knowledge_top_k", "batchsize", "precision")}
        | {"shortlist": pipeline.engine.shortlist, "device": agent.network.device.type},
        "decoding": asdict(pipeline.decoding) | {"block_list": agent.opt["beam_block_list_filename"]},
        "sweep": sorted({*ks, pipeline.top_k}),
    }


def _evaluate(
    agent: Listener, batches: list[list[Case]], ks: Sequence[int], met: set[int], label: str
) -> list[Outcome]:
    """Also adds to `met` the dialogues with a turn that this model trained on."""
    met |= {case.dialogue for batch in batches for case in batch if turn_hash(case.example) in agent.saved.trained_on}
    batches = [kept for batch in batches if (kept := [case for case in batch if case.dialogue not in met])]
    sweep, outcomes = Sweep(agent.pipeline, ks), []
    with tqdm(desc=label, total=sum(map(len, batches)), unit=" turns") as progress:
        for batch in batches:
            outcomes += sweep(batch)
            progress.update(len(batch))
    return outcomes


def _judge(judge: Judge, outcomes: Sequence[Outcome]) -> None:
    exchanges = [
        Exchange(
            [line.text for line in outcome.case.example.turn.history],
            [f"{p.title}: {p.text}" for p in outcome.reply.passages if p != NO_PASSAGE],
            outcome.reply.text,
        )
        for outcome in outcomes
    ]
    for name, values in judge(exchanges).items():
        for outcome, value in zip(outcomes, values, strict=True):
            outcome.scores[name] = (value, 1)
