"""Fitting the filter's stages in order. Each turn is scored by networks that never saw its manual."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import numpy as np

from fitting import data, examples
from fitting.acts import fit_acts, general_messages, of_questions
from fitting.examples import Example, Workers
from fitting.scorers import Ranked, Settings, fit_ranker
from kg_bart_agent.assistant import rank
from kg_bart_agent.assistant.acts import ActClassifier
from kg_bart_agent.assistant.models import Models

FOLDS = range(len(data.MANUALS))
ALL = len(FOLDS)  # the fold that no turn is in, whose networks ship
RECORDED = {"doc2dial": 600, "selqa": 300, "clapnq": 300}  # training turns taken from each
WEIGHT = {"doc2dial": 0.5}  # its spans are noisy
SETTINGS = {"shortlist": Settings(), "windows": Settings(epochs=20), "pieces": Settings(units=32, epochs=30)}

_Fitted = TypeVar("_Fitted")


def load_examples(folder: Path, scratch: Path, workers: Workers) -> list[Example]:
    written = list(data.written(folder))
    written += data.with_strangers([collection for collection in written if collection.source == "small"], scratch)
    collections = [(collection, True) for collection in written]
    for name, most in RECORDED.items():
        collections.append((data.recorded(folder, name, "train", scratch, most), True))
        collections.append((data.recorded(folder, name, "valid", scratch), False))
    bases = {c.folder: c.base_path(scratch) for c, _ in collections}
    workers.map(examples.index, [(path, documents) for documents, path in reversed(bases.items())], 1)

    made: list[Example] = []
    for collection, is_training in collections:
        own: list[Example] = []
        for conversation in collection.conversations:
            previous = None
            for question in conversation:
                fold = _fold(collection, question)
                previous = Example(collection.source, fold, is_training, bases[collection.folder], question, previous)
                own.append(previous)
        if collection.source not in RECORDED:
            replies = examples.ideal_replies(bases[collection.folder], [example.question for example in own])
            for example, reply in zip(own, replies, strict=True):
                example.reply = reply
        made += own
    return made


def _fold(collection: data.Collection, question: data.Question) -> int:
    if collection.source in data.MANUALS:
        return data.MANUALS.index(collection.source)
    opening = question.before[0].text if question.before else question.message
    return zlib.crc32((opening if collection.source in RECORDED else collection.folder.name).encode()) % len(FOLDS)


def cross_fit(turns: Sequence[Example], fit: Callable[[list[Example]], _Fitted]) -> list[_Fitted]:
    """For each fold, what the other folds give; and last, what all of them do."""
    return [fit([turn for turn in turns if turn.is_training and turn.fold != fold]) for fold in (*FOLDS, ALL)]


def act_classifiers(turns: Sequence[Example], folder: Path, models: Models) -> list[ActClassifier]:
    general = general_messages(folder)
    written = [turn for turn in turns if turn.source not in (*RECORDED, "lines") and turn.question.kind != "elsewhere"]
    return cross_fit(written, lambda some: fit_acts([*general, *of_questions(t.question for t in some)], models))


def rankers(turns: Sequence[Example], stage: str, workers: Workers) -> list[rank.Scorer]:
    labelled = []
    for turn in turns:
        if turn.is_training and turn.question.answerable:
            signals = turn.pieces if stage == "pieces" else turn.candidates.signals
            gold = turn.gold_pieces() if stage == "pieces" else turn.gold_windows()
            if gold.any():
                labelled.append((turn.fold, Ranked(signals, gold, WEIGHT.get(turn.source, 1.0))))
    jobs = [([one for own, one in labelled if own != fold], SETTINGS[stage]) for fold in (*FOLDS, ALL)]
    return workers.map(fit_ranker, jobs, 1)


def fit_rankers(
    turns: Sequence[Example], acts: Sequence[ActClassifier], workers: Workers
) -> dict[str, list[rank.Scorer]]:
    fitted = {}
    found = workers.map(examples.first_stage, [(turn.base, turn.lines(), acts[turn.fold]) for turn in turns])
    for turn, result in zip(turns, found, strict=True):
        turn.found, turn.candidates = result
    report_recall("retrieved", turns)

    fitted["shortlist"] = rankers(turns, "shortlist", workers)
    jobs = [(turn.found, turn.candidates, fitted["shortlist"][turn.fold]) for turn in turns]
    for turn, kept in zip(turns, workers.map(examples.second_stage, jobs), strict=True):
        turn.candidates, turn.found = kept, replace(turn.found, windows=[])
    report_recall(f"best {rank.RERANKED}", turns)

    fitted["windows"] = rankers(turns, "windows", workers)
    for turn in turns:
        turn.candidates = turn.candidates.best(fitted["windows"][turn.fold], rank.READ, "window")
    report_recall(f"best {rank.READ}", turns)
    report_recall("best window", turns, 1)

    read = workers.map(examples.third_stage, [(turn.base, turn.found, turn.candidates) for turn in turns])
    for turn, result in zip(turns, read, strict=True):
        turn.pieces, turn.around = result
    fitted["pieces"] = rankers(turns, "pieces", workers)
    return fitted


def report_recall(name: str, turns: Sequence[Example], depth: int | None = None) -> None:
    by_source: dict[str, list[bool]] = {}
    for turn in turns:
        if turn.question.answerable:
            by_source.setdefault(turn.source, []).append(turn.gold_windows()[0, :depth].any())
    print(
        f"Evidence in {name}:", ", ".join(f"{s} {100 * np.mean(hits):.1f}" for s, hits in by_source.items()), flush=True
    )
