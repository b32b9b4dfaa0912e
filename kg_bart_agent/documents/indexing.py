"""Keeping a knowledge base in step with files and folders."""

import hashlib
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePath

from kg_bart_agent.documents import readers
from kg_bart_agent.documents.blocks import Section
from kg_bart_agent.documents.isolation import Isolated
from kg_bart_agent.documents.moves import find_moves, spelled, under
from kg_bart_agent.documents.pieces import pieces
from kg_bart_agent.documents.schema import Version
from kg_bart_agent.documents.store import Document, KnowledgeBase
from kg_bart_agent.errors import KgBartError
from kg_bart_agent.words import share, stems

SAMPLE = Path(__file__).parent / "sample"
UPLOADS = "uploads/"
_COMMIT_EVERY = 1.0  # seconds. A commit waits for the disk, which takes longer than reading a small file
_ALIKE = 0.6  # the share of their words that two versions of one document have in common
_OPENING = 50  # windows that stand for a document in that comparison

Read = Callable[[str, bytes, list[str]], Iterable[Section]]


class UnreadableError(KgBartError):
    """One document cannot be read. The base is fine, and so may the other documents be."""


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
    """Add or replace a document that is no file of ours, and return notes on what it left out.

    If it `replaces` an indexed file's document, it keeps that file's digest, so that `index` lets it
    stand until the file changes.
    """
    notes: list[str] = []
    digest = replaces.digest if replaces and replaces.origin else _digest(data)
    base.put([Version(name, digest, _sections(read, name, data, notes))])
    base.scrub()
    return notes


def add_sample(base: KnowledgeBase) -> None:
    files = {f"sample/{path.name}": path.read_bytes() for path in sorted(SAMPLE.iterdir())}
    base.put(Version(name, _digest(data), readers.read(name, data, [])) for name, data in files.items())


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
    return _files(root, base, Outcome())


def index(
    base: KnowledgeBase, paths: Iterable[str | Path], *, progress: bool = False, remove_all: bool = False
) -> Outcome:
    """Read what is new or changed, and drop what has been deleted from these folders.

    Only with `remove_all` does a folder lose every one of its documents.
    """
    roots = existing(paths)
    with Isolated() as isolated:
        run = _Run(base, isolated.read)
        files = {root: list(_files(root, base, run.outcome)) for root in roots}
        for root in roots:
            run.follow_moves(root, files[root], roots)
        gone = [document for root in roots for document in run.gone(root, files[root], remove_all)]
        run.store(files, progress)
    run.outcome.removed = list(dict.fromkeys(document.name for document in gone))
    if gone:
        base.remove(run.outcome.removed)
    base.scrub()
    return run.outcome


class _Run:
    def __init__(self, base: KnowledgeBase, read: Read) -> None:
        self.base, self.read, self.outcome = base, read, Outcome()
        self.documents = base.documents()

    def follow_moves(self, root: Path, files: Sequence[Path], roots: Sequence[Path]) -> None:
        """Have the documents of a folder that was moved or copied into `root` belong to it."""
        named = set(under(self.documents, roots))
        known = {document.origin for document in named}
        strangers = [document for document in self.documents if document.origin and document not in named]
        new = [file for file in files if spelled(file) not in known]
        for move in find_moves(root, new, strangers, self._alike):
            self.base.move({name: origin for name, origin in move.origins.items() if origin not in known})
            if move.source.exists():
                note = f"{len(move.origins)} taken as copies from {move.source}. To keep both, name both in one command"
                self.outcome.notes.append(f"{move.target}: {note}")
            self.documents = self.base.documents()

    def gone(self, root: Path, files: Sequence[Path], remove_all: bool) -> list[Document]:
        held = under(self.documents, [root])
        present = set(map(spelled, files))
        gone = [document for document in held if document.origin not in present and _is_gone(document.origin or "")]
        if remove_all or not gone:
            return gone
        advice = "If it is not just unmounted, add --remove-all"
        if len(gone) == len(held) and not _renamed(gone, files):
            raise KgBartError(f"{root} has none of its {len(held):,} indexed files, so nothing was changed. {advice}.")
        spared: set[Document] = set()
        for folder in _empty_folders(gone):
            if len(own := under(gone, [folder])) > 1 and not _renamed(own, files):
                self.outcome.failures.append(f"{folder}: it is empty, so its {len(own):,} documents stay. {advice}")
                spared.update(own)
        return [document for document in gone if document not in spared]

    def store(self, files: dict[Path, list[Path]], progress: bool) -> None:
        from tqdm import tqdm

        known = {document.origin: document for document in self.documents}
        taken = {document.name for document in self.documents}
        roots = {file: root for root in sorted(files, key=lambda root: -len(root.parts)) for file in files[root]}
        batch: list[Version] = []
        committed = time.monotonic()
        for file, root in tqdm(roots.items(), "Reading", unit=" files", disable=not progress, leave=False):
            old = known.get(spelled(file))
            # Format 1 named a document by its whole path.
            name = old.name if old and not PurePath(old.name).is_absolute() else _free_name(file, root, taken)
            if version := self._version(file, name, old):
                batch.append(version)
                taken.add(name)
            if batch and time.monotonic() - committed > _COMMIT_EVERY:
                self.base.put(batch)
                batch, committed = [], time.monotonic()
        if batch:
            self.base.put(batch)

    def _version(self, file: Path, name: str, old: Document | None) -> Version | None:
        """None if the file is unchanged or unreadable."""
        notes: list[str] = []
        try:
            data = _content(file)
            digest = _digest(data)
            if old and old.digest == digest:
                self.outcome.unchanged += 1
                return None
            sections = _sections(self.read, name, data, notes)
        except (UnreadableError, OSError) as error:
            if isinstance(error, _NoTextError) and not old:  # nothing is stale, so the run has not failed
                self.outcome.notes.append(f"{spelled(file)}: skipped, as {error}")
            else:
                kept = " (its earlier version stays in the base)" if old else ""
                self.outcome.failures.append(f"{spelled(file)}: {getattr(error, 'strerror', error)}{kept}")
            return None
        self.outcome.notes += [f"{spelled(file)}: {note}" for note in notes]
        self.outcome.indexed += 1
        return Version(name, digest, sections, spelled(file))

    def _alike(self, document: Document, file: Path) -> bool:
        """Whether the file is a version of the document. Figures are left out, as an edit so often changes them."""
        try:
            data = _content(file)
            if _digest(data) == document.digest:
                return True
            sections = _sections(self.read, file.name, data, [])
        except (UnreadableError, OSError):
            return False
        with self.base.reading() as snapshot:
            old = _wording(
                piece.text for window in snapshot.opening(document.name, _OPENING) for piece in window.pieces
            )
        new = _wording(piece.text for section in sections for piece in pieces(section.blocks))
        return share(old, new) >= _ALIKE


class _NoTextError(UnreadableError):
    pass


def _sections(read: Read, name: str, data: bytes, notes: list[str]) -> list[Section]:
    try:
        sections = list(read(name, data, notes))
    except KgBartError as error:
        raise UnreadableError(str(error)) from error
    if not sections:
        raise _NoTextError("; ".join(["it holds no text", *notes]))
    return sections


def _content(file: Path) -> bytes:
    if file.stat().st_size > readers.LARGEST_FILE:
        raise UnreadableError(f"it is over {readers.LARGEST_FILE // 10**6} MB; split it")
    if not file.is_file():
        raise UnreadableError("it is not a regular file")
    return file.read_bytes()


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


def _wording(texts: Iterable[str]) -> frozenset[str]:
    return frozenset(stem for text in texts for stem in stems(text) if stem.isalpha())


def _renamed(gone: Sequence[Document], files: Sequence[Path]) -> bool:
    """Whether any of these documents is still there under another name."""
    digests = {document.digest for document in gone}
    for file in files:
        try:
            if _digest(_content(file)) in digests:
                return True
        except (UnreadableError, OSError):
            continue
    return False


def _free_name(file: Path, root: Path, taken: set[str]) -> str:
    """Its path from the folder that was indexed. If another document has that, the folder's name goes first."""
    folder = root if root != file else file.parent
    own = "/".join(spelled(Path(part)) for part in file.relative_to(folder).parts)
    name, number = own, 1
    while name in taken or name.startswith(UPLOADS):
        name = f"{spelled(Path(folder.name))} ({number})/{own}" if number > 1 else f"{spelled(Path(folder.name))}/{own}"
        number += 1
    return name


def _empty_folders(gone: Sequence[Document]) -> list[Path]:
    """Those that held these documents and are still there, as a mount point is."""
    above = {folder for document in gone for folder in Path(document.origin or "").parents}
    return [
        folder
        for folder in sorted(above)
        if os.access(folder, os.R_OK) and folder.is_dir() and not any(folder.iterdir())
    ]


def _is_gone(origin: str) -> bool:
    """A file that merely cannot be reached has not been deleted."""
    try:
        os.lstat(origin)
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False


def _files(root: Path, base: KnowledgeBase, outcome: Outcome) -> Iterator[Path]:
    if not root.is_dir():
        yield root

    def unreachable(error: OSError) -> None:
        if root.is_dir():
            outcome.failures.append(f"{error.filename}: {error.strerror}")

    own = str(base.path.resolve())
    for folder, inner, names in os.walk(root, onerror=unreachable):
        inner[:] = sorted(name for name in inner if not name.startswith("."))
        links = [Path(folder, name) for name in inner if Path(folder, name).is_symlink()]
        outcome.notes += [f"{spelled(link)}: skipped, as it is a link to a folder" for link in links]
        for path in (Path(folder, name) for name in sorted(names) if not name.startswith((".", "~$"))):
            if path.suffix.lower() in readers.EXTENSIONS:
                yield path
            elif not str(path).startswith(own):
                outcome.notes.append(f"{spelled(path)}: skipped, as its kind cannot be read")
