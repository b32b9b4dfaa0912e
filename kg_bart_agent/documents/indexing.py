"""Keeping a knowledge base in step with files and folders."""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from kg_bart_agent.documents import readers
from kg_bart_agent.documents.blocks import Section
from kg_bart_agent.documents.store import KnowledgeBase
from kg_bart_agent.errors import KgBartError

SAMPLE = Path(__file__).parent / "sample"


class UnreadableError(KgBartError):
    """One document cannot be read. The base is fine, and so may the other documents be."""


@dataclass
class Outcome:
    indexed: int = 0
    unchanged: int = 0
    removed: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # what was passed over, and why
    failures: list[str] = field(default_factory=list)


def add_document(base: KnowledgeBase, name: str, data: bytes, advance: Callable[[int], object] = int) -> list[str]:
    """Add or replace one document, and return notes on what it left out."""
    notes: list[str] = []

    def sections() -> Iterator[Section]:
        try:
            for section in readers.read(name, data, notes):
                yield section
                advance(sum(len(block.text) for block in section.blocks))
        except KgBartError as error:
            raise UnreadableError(str(error)) from error

    if not base.put(name, hashlib.sha256(data).digest(), sections()):
        notes.append("it holds no text")
    return notes


def add_sample(base: KnowledgeBase) -> None:
    for path in sorted(SAMPLE.iterdir()):
        add_document(base, f"sample/{path.name}", path.read_bytes())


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


def index(base: KnowledgeBase, paths: Iterable[str | Path], *, progress: bool = False) -> Outcome:
    """Read what is new or changed, and drop what has been deleted from these folders."""
    from tqdm import tqdm

    roots, outcome = existing(paths), Outcome()
    files = list(dict.fromkeys(file for root in roots for file in _files(root, base, outcome)))
    known = {document.name: document.digest for document in base.documents()}
    sizes = [file.stat().st_size if file.exists() else 0 for file in files]
    with tqdm(total=sum(sizes), unit="B", unit_scale=True, disable=not progress, leave=False) as bar:
        for file, size in zip(files, sizes, strict=True):
            name, done = _name(file), bar.n + size
            try:
                if size > readers.LARGEST_FILE:
                    raise UnreadableError(f"it is over {readers.LARGEST_FILE // 10**6} MB; split it")
                if file.exists() and not file.is_file():
                    raise UnreadableError("it is not a regular file")
                data = file.read_bytes()
                if known.get(name) == hashlib.sha256(data).digest():
                    outcome.unchanged += 1
                else:
                    notes = add_document(base, name, data, bar.update)
                    outcome.notes += [f"{name}: {note}" for note in notes]
                    outcome.indexed += 1
            except (UnreadableError, OSError) as error:
                kept = " (its earlier version stays in the base)" if name in known else ""
                outcome.failures.append(f"{name}: {getattr(error, 'strerror', error)}{kept}")
            bar.update(done - bar.n)
    present = set(map(_name, files))
    outcome.removed = [name for name in under(known, roots) if name not in present and _is_gone(name)]
    if outcome.removed:
        base.remove(outcome.removed)
    return outcome


def under(names: Iterable[str], paths: Sequence[Path]) -> list[str]:
    """The documents that are these files, or lie in these folders."""
    prefixes = tuple(_name(path).rstrip(os.sep) + os.sep for path in paths)
    return [name for name in names if (name + os.sep).startswith(prefixes)]


def _name(path: Path) -> str:
    return os.fsencode(path).decode(errors="backslashreplace")


def _is_gone(name: str) -> bool:
    """A file that merely cannot be reached has not been deleted."""
    try:
        os.lstat(name)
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
        outcome.notes += [f"{_name(link)}: skipped, as it is a link to a folder" for link in links]
        for path in (Path(folder, name) for name in sorted(names) if not name.startswith((".", "~$"))):
            if path.suffix.lower() in readers.EXTENSIONS:
                yield path
            elif not str(path).startswith(own):
                outcome.notes.append(f"{_name(path)}: skipped, as its kind cannot be read")
