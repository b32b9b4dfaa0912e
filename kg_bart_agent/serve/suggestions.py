"""Questions for a newcomer. Each is made from a heading, and is offered only if the bot has answered it."""

import asyncio

from kg_bart_agent.documents.store import KnowledgeBase
from kg_bart_agent.documents.windows import Window
from kg_bart_agent.serve.worker import Job, QueueFullError, Worker
from kg_bart_agent.values import Utterance

_OFFERED = 3
_TRIED = 8
_LONGEST_TITLE = 100  # characters


class Suggestions:
    def __init__(self, base: KnowledgeBase, worker: Worker) -> None:
        self.base, self.worker = base, worker
        self._windows: list[Window] = []  # that the questions were made from
        self._questions: list[str] = []
        self._turn = asyncio.Lock()

    async def questions(self) -> list[str]:
        async with self._turn:
            windows = await asyncio.to_thread(self._spread)
            if windows != self._windows:
                try:
                    self._questions = await self._answered(windows)
                except QueueFullError:  # real questions come first
                    return []
                self._windows = windows
            return self._questions

    def _spread(self) -> list[Window]:
        with self.base.reading() as snapshot:
            return snapshot.spread(_TRIED)

    async def _answered(self, windows: list[Window]) -> list[str]:
        titles = dict.fromkeys(window.title for window in windows if 0 < len(window.title) <= _LONGEST_TITLE)
        answered: list[str] = []
        for title in titles:
            question = title if title.endswith("?") else f"Tell me about {title}"
            job = Job((Utterance(question),), decoding=None)
            self.worker.submit(job)
            reply, _ = await asyncio.wrap_future(job.result)
            if any(citation.title == title for citation in reply.citations):
                answered.append(question)
            if len(answered) == _OFFERED:
                break
        return answered
