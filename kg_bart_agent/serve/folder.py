"""A folder that is chatted over: where its base lives, and whether its files have changed.

Changes are found by looking at sizes and times. Unlike the system's notifications, that works on a network
share, and on a folder that is replaced whole.
"""

import contextlib
import hashlib
import os
from pathlib import Path

from platformdirs import user_data_path

from kg_bart_agent.documents import indexing
from kg_bart_agent.documents.moves import spelled, under
from kg_bart_agent.documents.store import Document, KnowledgeBase
from kg_bart_agent.errors import KgBartError

Stamps = dict[Path, tuple[int, int, int]]  # each file's size and times


def default_base(root: Path) -> Path:
    """One for each folder, in the user's data directory."""
    home = user_data_path("kg-bart", appauthor=False)
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise KgBartError(f"Cannot create {home} ({error.strerror}). Name a file with --knowledge-base.") from error
    place = hashlib.sha256(os.fsencode(root)).hexdigest()[:10]
    return home / f"{root.name[:40]}-{place}.db"


class Folder:
    def __init__(self, root: Path, base: KnowledgeBase) -> None:
        self.root, self.base = root, base
        self._indexed: Stamps | None = None

    def has_changed(self) -> bool:
        return self._stamps() != self._indexed

    def index(self, *, progress: bool = False) -> indexing.Outcome:
        stamps = self._stamps()  # first, so that an edit during the run is seen next time
        if stamps:
            outcome = indexing.index(self.base, [self.root], progress=progress, remove_all=True)
        else:  # it may only be unmounted
            outcome = indexing.Outcome(failures=[f"{spelled(self.root)}: it has no documents, so nothing was changed"])
        self._indexed = stamps
        return outcome

    def has_file_of(self, document: Document) -> bool:
        return bool(under([document], [self.root])) and Path(document.origin or "").exists()

    def _stamps(self) -> Stamps:
        stamps: Stamps = {}
        for file in indexing.files_of(self.root, self.base):
            with contextlib.suppress(OSError):  # it has just gone, or is a broken link
                status = file.stat()
                stamps[file] = status.st_size, status.st_mtime_ns, status.st_ctime_ns
        return stamps
