"""Telling files that were moved or copied from others that only have the same names."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path, PurePath
from typing import NamedTuple

from kg_bart_agent.documents.store import Document

_MOST_NAMESAKES = 50  # documents of the same file name that one file is compared with

Alike = Callable[[Document, Path], bool]


class Move(NamedTuple):
    source: Path
    target: Path
    origins: dict[str, str]  # where each named document's file is now


def find_moves(root: Path, files: Sequence[Path], outside: Sequence[Document], alike: Alike) -> Iterator[Move]:
    """The folders and files that these new files came from. `outside` are the documents from any other place.

    At least half of a source's documents must have a similar file here. If the source still exists, it was copied,
    and only those documents move.
    """
    unmoved = {document.name: document for document in outside}
    candidates = _candidate_moves(root, files, outside)
    largest_first = sorted(candidates.items(), key=lambda candidate: -len(candidate[1]))
    for (source, target), pairs in largest_first:
        is_copy = source.exists()
        if is_copy and target != root:
            continue
        held = under(list(unmoved.values()), [source])
        if not held or len(pairs) < len(held) / 2:  # checked first, because `alike` reads the files
            continue
        moved = [document for document, file in pairs if document.name in unmoved and alike(document, file)]
        if len(moved) < len(held) / 2:
            continue
        if not is_copy and len(moved) >= _count_under(files, target) / 2:  # the whole folder moved
            moved = held
        origins = _new_origins(moved, source, target)
        for name in origins:
            del unmoved[name]
        yield Move(source, target, origins)


def _candidate_moves(
    root: Path, files: Sequence[Path], documents: Sequence[Document]
) -> dict[tuple[Path, Path], list[tuple[Document, Path]]]:
    """Documents and files with the same name, grouped by what is left of their paths without the common ending."""
    namesakes = defaultdict(list)
    for document in documents:
        namesakes[PurePath(document.origin or "").name].append(document)
    candidates = defaultdict(list)
    for file in files:
        for document in namesakes.get(file.name, [])[:_MOST_NAMESAKES]:
            source, target = Path(document.origin or ""), file
            while target != root and source.name == target.name:
                source, target = source.parent, target.parent
            candidates[source, target].append((document, file))
    return candidates


def _count_under(files: Sequence[Path], folder: Path) -> int:
    return sum(file.is_relative_to(folder) for file in files)


def _new_origins(documents: Sequence[Document], source: Path, target: Path) -> dict[str, str]:
    old_prefix, new_prefix = spelled(source), spelled(target)
    origins = {}
    for document in documents:
        origins[document.name] = new_prefix + (document.origin or "").removeprefix(old_prefix)
    return origins


def under(documents: Sequence[Document], places: Sequence[PurePath]) -> list[Document]:
    """The documents that came from these files or folders."""
    prefixes = tuple(spelled(place).rstrip(os.sep) + os.sep for place in places)
    return [document for document in documents if document.origin and (document.origin + os.sep).startswith(prefixes)]


def spelled(path: PurePath) -> str:
    """As text that a database can hold, whatever the bytes of the name."""
    return os.fsencode(path).decode(errors="backslashreplace")
