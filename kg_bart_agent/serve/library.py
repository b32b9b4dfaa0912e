"""Every change that the server makes to its base. They take turns, and a chat never waits for one."""

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from kg_bart_agent.assistant import vectors
from kg_bart_agent.documents.indexing import UPLOADS, add_document
from kg_bart_agent.documents.isolation import Isolated
from kg_bart_agent.documents.store import Document, KnowledgeBase
from kg_bart_agent.serve.folder import Folder
from kg_bart_agent.serve.guard import ApiError

LOOK_SECONDS = 1.0  # between looks at the folder
_REST = 20  # times as long as a look took, if that is longer: a large folder must not keep a core busy
_RETRY_SECONDS = 30.0

_log = logging.getLogger(__name__)


class Library:
    def __init__(self, base: KnowledgeBase, folder: Folder | None = None) -> None:
        self.base, self.folder = base, folder
        self._isolated = Isolated()
        self._turn = threading.Lock()  # held by a change, also while it waits for `_writing`
        self._writing = threading.Lock()
        self._stopped = threading.Event()
        if folder:
            threading.Thread(target=self._follow, args=[folder], name="kg-bart folder", daemon=True).start()

    def stop(self) -> None:
        """A change that is under way is not waited for: each write is all or nothing."""
        self._stopped.set()
        self._isolated.close()

    def is_indexing(self) -> bool:
        return self._turn.locked() or (self.base.writable and self.count_unembedded() > 0)

    def count_unembedded(self) -> int:
        with self.base.reading() as snapshot:
            return snapshot.count_unembedded()

    def upload(self, filename: str, data: bytes, *, may_replace: bool) -> dict[str, Any]:
        with self._changing():
            old = same_document(filename, self.base.documents())
            if old and not may_replace:
                raise ApiError(412, f"The base already holds {old.name}.", "name_taken", existing=old.name)
            name = old.name if old else UPLOADS + filename
            notes = add_document(self.base, name, data, self._isolated.read, replaces=old)
        return {"name": name, "replaced": old is not None, "notes": notes}

    def remove(self, name: str) -> None:
        with self._changing():
            document = next((held for held in self.base.documents() if held.name == name), None)
            if document is None:
                raise ApiError(404, "The base holds no document of that name.", "document_not_found")
            if self.folder and self.folder.has_file_of(document):
                message = f"{name} is in the folder that the server follows. Take the file out of that folder instead."
                raise ApiError(409, message, "document_in_folder")
            self.base.remove([name])

    def fill_vectors(self, embed: vectors.EmbedAll, limit: int) -> int:
        """Store up to `limit` missing vectors, and count them. It gives way to any change."""
        if self._turn.locked() or not self.base.writable or not self._writing.acquire(blocking=False):
            return 0
        try:
            return vectors.fill_batch(self.base, embed, limit)
        finally:
            self._writing.release()

    @contextmanager
    def _changing(self) -> Iterator[None]:
        with self._turn, self._writing:
            yield

    def _follow(self, folder: Folder) -> None:
        pause = LOOK_SECONDS
        while not self._stopped.wait(pause):
            try:
                started = time.monotonic()
                has_changed = folder.has_changed()
                pause = max(LOOK_SECONDS, _REST * (time.monotonic() - started))
                if has_changed:
                    self._index(folder)
            except Exception as error:  # a full disk may pass, so this thread must live
                _log.warning("The folder's changes are not in the base yet. %s", error)
                pause = _RETRY_SECONDS

    def _index(self, folder: Folder) -> None:
        with self._changing():
            outcome = folder.index()
        for failure in outcome.failures:
            _log.warning("failed: %s", failure)


def same_document(filename: str, documents: Sequence[Document]) -> Document | None:
    """The document that an upload of this name is a version of."""
    named = {document.name: document for document in documents}
    if exact := named.get(UPLOADS + filename) or named.get(filename):
        return exact
    indexed = [document for document in documents if not document.name.startswith(UPLOADS)]
    namesakes = [document for document in indexed if _ends_alike(document.name, filename)]
    return namesakes[0] if len(namesakes) == 1 else None


def _ends_alike(name: str, other: str) -> bool:
    """Whether one path is the end of the other. Two files in folders of different names are two documents."""
    return f"/{name}".endswith(f"/{other}") or f"/{other}".endswith(f"/{name}")
