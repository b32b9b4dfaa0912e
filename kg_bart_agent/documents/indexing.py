"""Keeping a knowledge base in step with files and folders."""

import hashlib
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path, PurePath

from kg_bart_agent.documents import readers
from kg_bart_agent.documents.blocks import Section
from kg_bart_agent.documents.filesystem import UnreadableError, empty_folders, is_gone, read_bytes, walk
from kg_bart_agent.documents.isolation import Isolated
from kg_bart_agent.documents.moves import find_moves, spelled, under
from kg_bart_agent.documents.pieces import Piece, pieces
from kg_bart_agent.documents.schema import Version
from kg_bart_agent.documents.store import Document, KnowledgeBase
from kg_bart_agent.errors import KgBartError
from kg_bart_agent.words import share, stems

SAMPLE = Path(__file__).parent / "sample"
UPLOADS = "uploads/"
_COMMIT_EVERY = 1.0  # seconds. A commit waits for the disk, which takes longer than reading a small file
_LEAST_SHARED_WORDS = 0.6  # the share of their words that two versions of one document have in common
_COMPARED_WINDOWS = 50  # the opening windows that stand for a document in that comparison

Read = Callable[[str, bytes, list[str]], Iterable[Section]]


class _NoTextError(UnreadableError):
    pass


@dataclass
class Outcome:
    indexed: int = 0
    unchanged: int = 0
    removed: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # what was passed over, and why
    failures: list[str] = field(default_factory=list)


def add_document(
    base: KnowledgeBase, name: str, data: bytes, read: Read = readers.read, replaces: Document | None = None
) -> list[str]:
    """Add or replace a document that has no file, such as an upload, and return notes on what it left out.

    If it `replaces` an indexed file's document, it keeps that file's digest, so that `index` lets it
    stand until the file changes.
    """
    notes: list[str] = []
    digest = replaces.digest if replaces and replaces.origin else _digest(data)
    base.put([Version(name, digest, _sections(read, name, data, notes))])
    base.scrub()
    return notes


def add_sample(base: KnowledgeBase) -> None:
    versions = []
    for path in sorted(SAMPLE.iterdir()):
        name, data = f"sample/{path.name}", path.read_bytes()
        versions.append(Version(name, _digest(data), readers.read(name, data, [])))
    base.put(versions)


def locate(path: str | Path) -> Path:
    """One spelling for a path. A link to a file keeps its own name, as it does in a folder."""
    path = Path(os.path.expanduser(path))  # noqa: PTH111 (pathlib's raises on an unknown user)
    return path.resolve() if path.is_dir() else path.parent.resolve() / path.name


def existing(paths: Iterable[str | Path]) -> list[Path]:
    found = [locate(path) for path in paths]
    if missing := [str(path) for path in found if not path.exists()]:
        raise KgBartError(
            f"There is nothing at {', '.join(missing)}, so nothing was changed. "
            "If it is gone for good, take it out with `kg-bart remove`."
        )
    return found


def files_of(root: Path, base: KnowledgeBase) -> Iterator[Path]:
    """The files that `index` would read."""
    return walk(root, base.path, notes=[], failures=[])


def index(
    base: KnowledgeBase, paths: Iterable[str | Path], *, progress: bool = False, remove_all: bool = False
) -> Outcome:
    """Read what is new or changed, and drop what has been deleted from these folders.

    Only with `remove_all` does a folder lose every one of its documents.
    """
    roots = existing(paths)
    with Isolated() as isolated:
        run = _Run(base, isolated.read)
        outcome = run.outcome
        files = {root: list(walk(root, base.path, outcome.notes, outcome.failures)) for root in roots}
        for root in roots:
            run.follow_moves(root, files[root], roots)
        gone: list[Document] = []
        for root in roots:
            gone += run.gone(root, files[root], remove_all)
        run.store(files, progress)
    outcome.removed = list(dict.fromkeys(document.name for document in gone))
    if gone:
        base.remove(outcome.removed)
    base.scrub()
    return outcome


class _Run:
    """The state of one call to `index`."""

    def __init__(self, base: KnowledgeBase, read: Read) -> None:
        self.base = base
        self.read = read
        self.outcome = Outcome()
        self.documents = base.documents()

    def follow_moves(self, root: Path, files: Sequence[Path], roots: Sequence[Path]) -> None:
        """Point the documents of a folder that was moved or copied into `root` at their new files."""
        inside = set(under(self.documents, roots))
        outside = [document for document in self.documents if document.origin and document not in inside]
        known_origins = {document.origin for document in inside}
        new_files = [file for file in files if spelled(file) not in known_origins]
        for move in find_moves(root, new_files, outside, self._alike):
            self.base.move({name: origin for name, origin in move.origins.items() if origin not in known_origins})
            if move.source.exists():
                note = f"{len(move.origins)} taken as copies from {move.source}. To keep both, name both in one command"
                self.outcome.notes.append(f"{move.target}: {note}")
            self.documents = self.base.documents()

    def gone(self, root: Path, files: Sequence[Path], remove_all: bool) -> list[Document]:
        """The documents to remove. A folder that has lost all of its files may only be unmounted, so its own stay."""
        held = under(self.documents, [root])
        gone = _deleted(held, files)
        if remove_all or not gone:
            return gone
        advice = "If it is not just unmounted, add --remove-all"
        if len(gone) == len(held) and not _any_renamed(gone, files):
            raise KgBartError(f"{root} has none of its {len(held):,} indexed files, so nothing was changed. {advice}.")
        kept: set[Document] = set()
        for folder in empty_folders(document.origin or "" for document in gone):
            lost = under(gone, [folder])
            if len(lost) > 1 and not _any_renamed(lost, files):
                self.outcome.failures.append(f"{folder}: it is empty, so its {len(lost):,} documents stay. {advice}")
                kept.update(lost)
        return [document for document in gone if document not in kept]

    def store(self, files: dict[Path, list[Path]], progress: bool) -> None:
        from tqdm import tqdm

        by_origin = {document.origin: document for document in self.documents}
        taken_names = {document.name for document in self.documents}
        roots = _outermost_roots(files)
        batch: list[Version] = []
        last_commit = time.monotonic()
        for file, root in tqdm(roots.items(), "Reading", unit=" files", disable=not progress, leave=False):
            old = by_origin.get(spelled(file))
            # Format 1 named a document by its whole path.
            name = old.name if old and not PurePath(old.name).is_absolute() else _free_name(file, root, taken_names)
            if version := self._version(file, name, old):
                batch.append(version)
                taken_names.add(name)
            if batch and time.monotonic() - last_commit > _COMMIT_EVERY:
                self.base.put(batch)
                batch = []
                last_commit = time.monotonic()
        if batch:
            self.base.put(batch)

    def _version(self, file: Path, name: str, old: Document | None) -> Version | None:
        """None if the file is unchanged or unreadable."""
        origin = spelled(file)
        notes: list[str] = []
        try:
            data = read_bytes(file)
            digest = _digest(data)
            if old and old.digest == digest:
                self.outcome.unchanged += 1
                return None
            sections = _sections(self.read, name, data, notes)
        except (UnreadableError, OSError) as error:
            if isinstance(error, _NoTextError) and not old:  # nothing is stale, so the run has not failed
                self.outcome.notes.append(f"{origin}: skipped, as {error}")
            else:
                kept = " (its earlier version stays in the base)" if old else ""
                self.outcome.failures.append(f"{origin}: {getattr(error, 'strerror', error)}{kept}")
            return None
        for note in notes:
            self.outcome.notes.append(f"{origin}: {note}")
        self.outcome.indexed += 1
        return Version(name, digest, sections, origin)

    def _alike(self, document: Document, file: Path) -> bool:
        """Whether the file is a version of the document."""
        try:
            data = read_bytes(file)
            if _digest(data) == document.digest:
                return True
            sections = _sections(self.read, file.name, data, [])
        except (UnreadableError, OSError):
            return False
        old_pieces: list[Piece] = []
        with self.base.reading() as snapshot:
            for window in snapshot.opening(document.name, _COMPARED_WINDOWS):
                old_pieces += window.pieces
        new_pieces = chain.from_iterable(pieces(section.blocks) for section in sections)
        return share(_word_stems(old_pieces), _word_stems(new_pieces)) >= _LEAST_SHARED_WORDS


def _sections(read: Read, name: str, data: bytes, notes: list[str]) -> list[Section]:
    try:
        sections = list(read(name, data, notes))
    except KgBartError as error:
        raise UnreadableError(str(error)) from error
    if not sections:
        raise _NoTextError("; ".join(["it holds no text", *notes]))
    return sections


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


def _word_stems(document_pieces: Iterable[Piece]) -> frozenset[str]:
    """Figures are left out, as an edit so often changes them."""
    found: set[str] = set()
    for piece in document_pieces:
        found.update(filter(str.isalpha, stems(piece.text)))
    return frozenset(found)


def _deleted(documents: Sequence[Document], files: Sequence[Path]) -> list[Document]:
    present = set(map(spelled, files))
    return [document for document in documents if document.origin not in present and is_gone(document.origin or "")]


def _any_renamed(gone: Sequence[Document], files: Sequence[Path]) -> bool:
    """Whether any of these documents is still there under another name."""
    digests = {document.digest for document in gone}
    for file in files:
        try:
            if _digest(read_bytes(file)) in digests:
                return True
        except (UnreadableError, OSError):
            continue
    return False


def _outermost_roots(files: dict[Path, list[Path]]) -> dict[Path, Path]:
    """Each file once, with the outermost of the roots that hold it."""
    roots: dict[Path, Path] = {}
    innermost_first = sorted(files, key=lambda root: -len(root.parts))
    for root in innermost_first:
        roots.update(dict.fromkeys(files[root], root))
    return roots


def _free_name(file: Path, root: Path, taken: set[str]) -> str:
    """Its path from the folder that was indexed. If another document has that, the folder's name goes first."""
    folder = root if root != file else file.parent
    relative = "/".join(spelled(Path(part)) for part in file.relative_to(folder).parts)
    name, number = relative, 1
    while name in taken or name.startswith(UPLOADS):
        counter = f" ({number})" if number > 1 else ""
        name = f"{spelled(Path(folder.name))}{counter}/{relative}"
        number += 1
    return name
