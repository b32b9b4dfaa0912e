"""One thread owns the models. It answers the waiting requests as one batch, and embeds new text when none waits."""

import logging
import threading
import time
from concurrent.futures import Future
from dataclasses import dataclass, field, replace

import torch

from kg_bart_agent.assistant import vectors
from kg_bart_agent.assistant.assistant import Answer
from kg_bart_agent.chat import Chat
from kg_bart_agent.pipeline import Pipeline
from kg_bart_agent.runtime.decoding import Decoding
from kg_bart_agent.serve.library import Library
from kg_bart_agent.values import Passage, Reply, Turn, Utterance

BATCH = 16
QUEUE = 64
_IDLE_BATCH = 8  # windows, which is the most that a new request waits behind
_IDLE_SECONDS = 0.5  # between looks for text to embed
_RETRY_SECONDS = 60.0  # after embedding has failed
_STOP_SECONDS = 2.0

_log = logging.getLogger(__name__)


class QueueFullError(Exception):
    pass


@dataclass(eq=False)
class Job:
    history: tuple[Utterance, ...]
    decoding: Decoding | None  # with none, BART rewords nothing
    seed: int | None = None
    result: Future[tuple[Reply, list[Passage]]] = field(default_factory=Future)  # with the whole ranking


class Worker:
    def __init__(self, chat: Chat, library: Library) -> None:
        self.chat, self.library = chat, library
        self.waiting: list[Job] = []
        self._changed = threading.Condition()
        self._stopping = False
        self._embed_after = 0.0
        self._thread = threading.Thread(target=self._run, name="kg-bart model", daemon=True)
        self._thread.start()

    def submit(self, job: Job) -> None:
        """Cancelling the job's result frees its place."""
        with self._changed:
            self.waiting = [other for other in self.waiting if not other.result.cancelled()]
            if len(self.waiting) >= QUEUE:
                raise QueueFullError
            self.waiting.append(job)
            self._changed.notify()

    def stop(self) -> None:
        with self._changed:
            self._stopping = True
            self._changed.notify()
        self._thread.join(_STOP_SECONDS)

    def _run(self) -> None:
        pause = 0.0
        while not self._stopping:
            if jobs := self._next_batch(pause):
                self._embed(vectors.BATCH, only_if_all=True)
                self._answer(jobs)
            elif not self._stopping:
                pause = 0.0 if self._embed(_IDLE_BATCH) else _IDLE_SECONDS

    def _next_batch(self, patience: float) -> list[Job]:
        with self._changed:
            self._changed.wait_for(lambda: self.waiting or self._stopping, patience)
            if not self.waiting:
                return []
            first = self.waiting[0]
            alike = [job for job in self.waiting if job.decoding == first.decoding and job.seed is None]
            jobs = alike[:BATCH] if first.seed is None else [first]  # a seed must not depend on others
            self.waiting = [job for job in self.waiting if job not in jobs]
        return [job for job in jobs if job.result.set_running_or_notify_cancel()]

    def _embed(self, limit: int, *, only_if_all: bool = False) -> int:
        """Store up to `limit` missing vectors, and count them.

        A search embeds the last few missing ones itself, again after every change. So before a search,
        `only_if_all` stores them, at no further cost.
        """
        if time.monotonic() < self._embed_after:
            return 0
        try:
            if only_if_all and self.library.count_unembedded() > limit:
                return 0
            return self.library.fill_vectors(self.chat.assistant.models.embed_windows, limit)
        except Exception as error:  # the base still answers by words, so this thread must live
            _log.warning("Some vectors are missing for now. %s", error)
            self._embed_after = time.monotonic() + _RETRY_SECONDS
            return 0

    def _answer(self, jobs: list[Job]) -> None:
        answers = {}
        for job in jobs:
            try:
                answers[job] = self.chat.assistant.answer(Turn(job.history))
            except Exception as error:  # goes to its own client, and spares the others
                job.result.set_exception(error)
        if not answers:
            return
        try:
            replies = self._write(list(answers.values()), jobs[0].decoding, jobs[0].seed)
        except Exception as error:
            for job in answers:
                job.result.set_exception(error)
        else:
            for (job, answer), reply in zip(answers.items(), replies, strict=True):
                job.result.set_result((reply, list(answer.ranking)))

    def _write(self, answers: list[Answer], decoding: Decoding | None, seed: int | None) -> list[Reply]:
        if decoding is None:
            return [answer.reply for answer in answers]

        def seeded_pipeline() -> Pipeline:
            pipeline = replace(self.chat.pipeline, decoding=decoding)  # first, as building it draws random numbers
            if seed is not None:
                torch.manual_seed(seed)
            return pipeline

        with torch.random.fork_rng(enabled=seed is not None):
            return replace(self.chat.writer, pipeline=seeded_pipeline)(answers)
