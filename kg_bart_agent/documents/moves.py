"""Telling files that were moved or copied from others that only have the same names."""

import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path, PurePath

from kg_bart_agent.documents.store import Document

_COMPARED = 15  # files whose content is looked at
_TRIED = 5  # former places

Alike = Callable[[Document, Path], bool]


def former_place(root: Path, files: Sequence[Path], strangers: Sequence[Document], alike: Alike) -> PurePath | None:
    """Where this folder or file was when it was indexed, if most of what was there is here.

    `strangers` are the documents that came from anywhere else.
    """
    namesakes = defaultdict(list)
    for document in strangers:
        origin = PurePath(document.origin or "")
        namesakes[origin.name].append((document, origin))
    places: dict[PurePath, list[tuple[Document, Path]]] = defaultdict(list)
    for file in files:
        tail = file.relative_to(root).parts
        for document, origin in namesakes.get(file.name, ()):
            kept = len(origin.parts) - len(tail)
            if kept > 0 and origin.parts[kept:] == tail:
                places[PurePath(*origin.parts[:kept])].append((document, file))
    for place in sorted(places, key=lambda place: -len(places[place]))[:_TRIED]:
        pairs = places[place]
        held = len(under(strangers, [place]))
        sample = pairs[:: -(-len(pairs) // _COMPARED)]
        likeness = sum(alike(document, file) for document, file in sample) / len(sample)
        if not Path(place).exists() and likeness > 0:  # it cannot be a second folder beside the first
            likeness = 1
        if likeness * len(pairs) > held / 2:
            return place
    return None


def under(documents: Sequence[Document], places: Sequence[PurePath]) -> list[Document]:
    """The documents that came from these files or folders."""
    prefixes = tuple(spelled(place).rstrip(os.sep) + os.sep for place in places)
    return [document for document in documents if document.origin and (document.origin + os.sep).startswith(prefixes)]


def spelled(path: PurePath) -> str:
    """As text that a database can hold, whatever the bytes of the name."""
    return os.fsencode(path).decode(errors="backslashreplace")
