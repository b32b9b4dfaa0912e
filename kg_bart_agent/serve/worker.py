"""One thread owns the model, and answers the requests that are waiting together as one batch."""

import threading
from concurrent.futures import Future
from dataclasses import dataclass, field, replace

import torch

from kg_bart_agent.assistant.write import write
from kg_bart_agent.chat import Chat
from kg_bart_agent.runtime.search import Decoding
from kg_bart_agent.values import Passage, Reply, Turn, Utterance

BATCH = 16
QUEUE = 64


class QueueFullError(Exception):
    pass


@dataclass(eq=False)
class Job:
    history: tuple[Utterance, ...]
    decoding: Decoding
    seed: int | None = None
    result: Future[tuple[Reply, list[Passage]]] = field(default_factory=Future)  # with the whole ranking


class Worker:
    def __init__(self, chat: Chat) -> None:
        self.chat = chat
        self.waiting: list[Job] = []
        self._changed = threading.Condition()
        self._stopping = False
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
        self._thread.join()

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self.waiting or self._stopping)
                if self._stopping:
                    return
                first = self.waiting[0]
                alike = [job for job in self.waiting if job.decoding == first.decoding and job.seed is None]
                jobs = alike[:BATCH] if first.seed is None else [first]  # a seed must not depend on others
                self.waiting = [job for job in self.waiting if job not in jobs]
            self._answer([job for job in jobs if job.result.set_running_or_notify_cancel()])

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
            with torch.random.fork_rng(enabled=jobs[0].seed is not None):
                if jobs[0].seed is not None:
                    torch.manual_seed(jobs[0].seed)
                replies = write(list(answers.values()), lambda: replace(self.chat.pipeline, decoding=jobs[0].decoding))
        except Exception as error:
            for job in answers:
                job.result.set_exception(error)
        else:
            for (job, answer), reply in zip(answers.items(), replies, strict=True):
                job.result.set_result((reply, list(answer.ranking)))
