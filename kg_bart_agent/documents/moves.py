"""Telling files that were moved or copied from others that only have the same names."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path, PurePath
from typing import NamedTuple

from kg_bart_agent.documents.store import Document

_NAMESAKES = 50  # documents that one file is compared with

Alike = Callable[[Document, Path], bool]


class Move(NamedTuple):
    source: Path
    target: Path
    origins: dict[str, str]  # where each named document's file is now


def find_moves(root: Path, files: Sequence[Path], strangers: Sequence[Document], alike: Alike) -> Iterator[Move]:
    """The folders and files that these new files came from. `strangers` are the documents of any other place.

    Half of a place's documents must have a like file here. While the place still exists, only those documents follow.
    """
    left = {document.name: document for document in strangers}
    for (source, target), pairs in sorted(_by_place(root, files, strangers).items(), key=lambda item: -len(item[1])):
        is_copy = source.exists()
        if is_copy and target != root:
            continue
        held = under(list(left.values()), [source])
        if not held or 2 * len(pairs) < len(held):
            continue
        following = [document for document, file in pairs if document.name in left and alike(document, file)]
        if 2 * len(following) < len(held):
            continue
        if not is_copy and 2 * len(following) >= sum(file.is_relative_to(target) for file in files):
            following = held
        tails = {document.name: (document.origin or "").removeprefix(spelled(source)) for document in following}
        for name in tails:
            del left[name]
        yield Move(source, target, {name: spelled(target) + tail for name, tail in tails.items()})


def _by_place(
    root: Path, files: Sequence[Path], strangers: Sequence[Document]
) -> dict[tuple[Path, Path], list[tuple[Document, Path]]]:
    """Documents and files whose paths end alike, by the two places at which the paths part."""
    namesakes = defaultdict(list)
    for document in strangers:
        namesakes[PurePath(document.origin or "").name].append(document)
    places = defaultdict(list)
    for file in files:
        for document in namesakes.get(file.name, [])[:_NAMESAKES]:
            source, target = Path(document.origin or ""), file
            while target != root and source.name == target.name:
                source, target = source.parent, target.parent
            places[source, target].append((document, file))
    return places


def under(documents: Sequence[Document], places: Sequence[PurePath]) -> list[Document]:
    """The documents that came from these files or folders."""
    prefixes = tuple(spelled(place).rstrip(os.sep) + os.sep for place in places)
    return [document for document in documents if document.origin and (document.origin + os.sep).startswith(prefixes)]


def spelled(path: PurePath) -> str:
    """As text that a database can hold, whatever the bytes of the name."""
    return os.fsencode(path).decode(errors="backslashreplace")
