"""A zip archive whose XML parts can be changed before anydoc reads it."""

import io
import re
import zipfile
from typing import TypeAlias

from lxml import etree

from kg_bart_agent.errors import KgBartError

LARGEST_UNPACKED = 500_000_000  # bytes
ENCRYPTED = "it is encrypted; save it without a password"
_MOST_TAGS = 4_000_000  # in one part; anydoc stops at half as many nodes
_MEDIA = (".png", ".jpg", ".jpeg", ".gif", ".bmp", ".tif", ".tiff", ".emf", ".wmf", ".mp3", ".mp4", ".mov", ".wav")

Element: TypeAlias = etree._Element


class Archive:
    def __init__(self, data: bytes) -> None:
        self._zip = zipfile.ZipFile(io.BytesIO(data))
        self._trees: dict[str, Element] = {}
        self._replaced: dict[str, bytes] = {}
        self._parts = {part.filename: part for part in self._zip.infolist()}
        if sum(part.file_size for part in self._zip.infolist()) > LARGEST_UNPACKED:
            raise KgBartError(f"it unpacks to more than {LARGEST_UNPACKED // 10**6} MB; split it")
        if any(part.flag_bits & 1 for part in self._parts.values()):
            raise KgBartError(ENCRYPTED)

    def names(self, pattern: str) -> list[str]:
        return [name for name in self._parts if re.fullmatch(pattern, name)]

    def read(self, name: str) -> bytes:
        with self._zip.open(name) as file:
            return file.read(self._parts[name].file_size)  # with no size, zipfile unpacks before it checks

    def replace(self, name: str, content: bytes) -> None:
        self._replaced[name] = content

    def trees(self, pattern: str) -> list[Element]:
        """Changes to them go into `packed`. A part that is not XML is left for anydoc to judge."""
        names = self.names(pattern)
        for name in names:
            if name not in self._trees and (tree := _parse(self.read(name))) is not None:
                self._trees[name] = tree
        return [self._trees[name] for name in names if name in self._trees]

    def packed(self) -> bytes:
        """With the pictures emptied, as anydoc would hold them all in memory."""
        file = io.BytesIO()
        with zipfile.ZipFile(file, "w") as copy:
            for name in self._parts:
                if name in self._trees:
                    copy.writestr(name, etree.tostring(self._trees.pop(name), encoding="utf-8"))
                elif name in self._replaced:
                    copy.writestr(name, self._replaced[name])
                else:
                    copy.writestr(name, b"" if name.lower().endswith(_MEDIA) else self.read(name))
        return file.getvalue()


def _parse(xml: bytes) -> Element | None:
    if xml.count(b"<") > _MOST_TAGS:
        raise KgBartError("it is too large to read; split it")
    parser = etree.XMLParser(resolve_entities=False, no_network=True, remove_comments=True, remove_pis=True)
    try:
        return etree.fromstring(xml, parser)
    except etree.XMLSyntaxError:
        return None


def prefix(element: Element) -> str:
    """Its namespace, in braces. Strict and ordinary Office files have different ones."""
    return element.tag[: element.tag.find("}") + 1]


def empty(element: Element) -> None:
    """Take it out of the document, and keep the text that follows it."""
    element.clear(keep_tail=True)
    element.tag = prefix(element) + "span"
