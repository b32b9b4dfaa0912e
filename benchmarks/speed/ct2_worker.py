"""The process that runs CTranslate2. `ct2.py` sends it a pickled call, and reads back the pickled result."""

import json
import math
import pickle
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import ctranslate2

from benchmarks.speed.jobs import FILLER, Job, Setting

# Those with int8 weights, which read the least memory. The processor decides which of them are supported.
COMPUTE_TYPES = ("int8_float32", "int8_bfloat16", "int8_float16")
ENCODER_BATCH = 12  # sequences; sorted by length, batches this small have little padding
BLOCKED_NGRAM = 3  # as in our search
TRIAL_ROUNDS = 2
TRIAL_TOKENS = 240  # a trial's replies are cut so that its beams generate about this many tokens in all
TRIAL_MIN_STEPS = 6


def _best_seconds(work: Callable[[], object], rounds: int) -> float:
    times = []
    for _ in range(rounds):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


class Runner:
    """The converted models under one setting. Each is loaded when a job first needs it."""

    def __init__(self, folder: Path, setting: Setting) -> None:
        self.folder = folder
        self.setting = setting
        self.pool = ThreadPoolExecutor(setting.workers)
        vocabulary = json.loads((folder / "translator" / "shared_vocabulary.json").read_bytes())
        self.filler = vocabulary[FILLER]

    def _load(self, kind: Any, name: str) -> Any:
        return kind(
            str(self.folder / name),
            compute_type=self.setting.compute_type,
            inter_threads=self.setting.workers,
            intra_threads=self.setting.threads,
        )

    @cached_property
    def encoder(self) -> Any:
        return self._load(ctranslate2.Encoder, "encoder")

    @cached_property
    def translator(self) -> Any:
        return self._load(ctranslate2.Translator, "translator")

    @cached_property
    def translator_encoder(self) -> Any:
        return self._load(ctranslate2.Encoder, "translator_encoder")

    def seconds(self, job: Job, rounds: int) -> float:
        """Decoding is a translation, less the encoding that it includes."""
        lengths = job.source_lengths
        share = math.ceil(len(lengths) / self.setting.workers)  # sequences for each worker
        if not job.reply_lengths:
            return _best_seconds(partial(self._encode, self.encoder, lengths, min(share, ENCODER_BATCH)), rounds)
        translation = _best_seconds(partial(self._translate, self.translator, job, share), rounds)
        encoding = _best_seconds(partial(self._encode, self.translator_encoder, lengths, share), rounds)
        return translation - encoding

    def _encode(self, encoder: Any, lengths: list[int], batch_size: int) -> None:
        sequences = [[FILLER] * length for length in sorted(lengths, reverse=True)]
        batches = [sequences[start : start + batch_size] for start in range(0, len(sequences), batch_size)]
        list(self.pool.map(encoder.forward_batch, batches))

    def _translate(self, translator: Any, job: Job, batch_size: int) -> None:
        """A forced token costs the same step as a chosen one. With no length penalty, search stops at the first end."""
        sources = [[self.filler] * length for length in job.source_lengths]
        prefixes = [[self.filler] * (length - 1) for length in job.reply_lengths]  # the last token is `</s>`
        results = translator.translate_batch(
            sources,
            prefixes,
            max_batch_size=batch_size,
            beam_size=job.beam_size,
            length_penalty=0,
            min_decoding_length=0,
            no_repeat_ngram_size=BLOCKED_NGRAM,
        )
        if [result.hypotheses[0] for result in results] != prefixes:
            raise RuntimeError("CTranslate2 did not write replies of our lengths.")


def _shortened(job: Job) -> Job:
    if not job.reply_lengths:
        return job
    beams = job.beam_size * len(job.reply_lengths)
    steps = max(TRIAL_MIN_STEPS, TRIAL_TOKENS // beams)
    return replace(job, reply_lengths=[min(length, steps) for length in job.reply_lengths])


def _settings(backend: str, cores: int) -> list[Setting]:
    """For each compute type: one worker on every core, and a worker on each core."""
    settings = []
    for compute_type in COMPUTE_TYPES:
        if compute_type in ctranslate2.get_supported_compute_types("cpu"):
            for workers in sorted({1, cores}):
                settings.append(Setting(backend, compute_type, workers, cores // workers))
    return settings


def trial(folder: Path, jobs: dict[str, Job], backend: str, cores: int) -> dict[str, dict[Setting, float]]:
    """Each job's seconds under each of this backend's settings."""
    times: dict[str, dict[Setting, float]] = {name: {} for name in jobs}
    for setting in _settings(backend, cores):
        runner = Runner(folder, setting)
        for name, job in jobs.items():
            if setting.workers <= len(job.source_lengths):  # or some workers would be idle
                times[name][setting] = runner.seconds(_shortened(job), TRIAL_ROUNDS)
    return times


def measure(folder: Path, tasks: dict[str, tuple[Setting, list[Job]]], rounds: int) -> dict[str, float]:
    """Each task's total seconds, from the best round of each job."""
    totals = {}
    for name, (setting, jobs) in tasks.items():
        runner = Runner(folder, setting)
        totals[name] = sum(runner.seconds(job, rounds) for job in jobs)
    return totals


def main() -> None:
    functions: dict[str, Callable[..., object]] = {"trial": trial, "measure": measure}
    name, arguments = pickle.load(sys.stdin.buffer)
    pickle.dump(functions[name](*arguments), sys.stdout.buffer)


if __name__ == "__main__":
    main()
