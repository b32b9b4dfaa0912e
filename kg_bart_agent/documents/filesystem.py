"""What indexing asks of the file system: which files a folder has, their bytes, and whether they are gone."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from kg_bart_agent.documents import readers
from kg_bart_agent.documents.moves import spelled
from kg_bart_agent.errors import KgBartError

_IGNORED_PREFIXES = (".", "~$")  # hidden files, and Office's lock files


class UnreadableError(KgBartError):
    """One document cannot be read. The base is fine, and so may the other documents be."""


def walk(root: Path, base_path: Path, notes: list[str], failures: list[str]) -> Iterator[Path]:
    """The readable kinds of file under `root`, in order. The base and its side files are skipped without a note."""
    if not root.is_dir():
        yield root

    def report_unreachable(error: OSError) -> None:
        if root.is_dir():
            failures.append(f"{error.filename}: {error.strerror}")

    base_prefix = str(base_path.resolve())
    for folder, subfolders, names in os.walk(root, onerror=report_unreachable):
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        for name in subfolders:
            subfolder = Path(folder, name)
            if subfolder.is_symlink():
                notes.append(f"{spelled(subfolder)}: skipped, as it is a link to a folder")
        for name in sorted(names):
            if name.startswith(_IGNORED_PREFIXES):
                continue
            file = Path(folder, name)
            if file.suffix.lower() in readers.EXTENSIONS:
                yield file
            elif not str(file).startswith(base_prefix):
                notes.append(f"{spelled(file)}: skipped, as its kind cannot be read")


def read_bytes(file: Path) -> bytes:
    if file.stat().st_size > readers.LARGEST_FILE:
        raise UnreadableError(f"it is over {readers.LARGEST_FILE // 10**6} MB; split it")
    if not file.is_file():
        raise UnreadableError("it is not a regular file")
    return file.read_bytes()


def is_gone(origin: str) -> bool:
    """A file that merely cannot be reached has not been deleted."""
    try:
        os.lstat(origin)
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False


def empty_folders(origins: Iterable[str]) -> list[Path]:
    """The folders above these files that are still there but empty, as a mount point is after unmounting."""
    ancestors: set[Path] = set()
    for origin in origins:
        ancestors.update(Path(origin).parents)
    return [folder for folder in sorted(ancestors) if _is_empty_folder(folder)]


def _is_empty_folder(path: Path) -> bool:
    return os.access(path, os.R_OK) and path.is_dir() and not any(path.iterdir())
