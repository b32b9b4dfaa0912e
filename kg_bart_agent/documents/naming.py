"""Which field of a record names it, and which holds its text."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from kg_bart_agent.documents.blocks import LONGEST_HEADING, clean
from kg_bart_agent.documents.tables import is_figure

SAMPLED_RECORDS = 200
_TITLES = ("title", "question", "heading", "name", "topic", "subject", "titles", "questions", "q")
_TEXTS = ("text", "answer", "content", "body", "description", "texts", "answers")
_LONGEST_NAME = 100  # characters
_NAME = re.compile(r"(?<!user)(?<!file)name$|^(question|heading)$")
_GIVEN_NAMES = ("firstname", "givenname", "forename", "first")
_FAMILY_NAMES = ("lastname", "familyname", "surname", "last")
_ADDRESS = re.compile(r"://|@")


def text_field(fields: dict[str, Any]) -> str | None:
    keys = _by_plain_key(fields)
    for name in (*_TEXTS, "a") if "q" in keys else _TEXTS:
        if name in keys:
            value = fields[keys[name]]
            if all(isinstance(part, str) for part in (value if isinstance(value, list) else [value])):
                return keys[name]
    return None


class Naming:
    """Ranks the fields of like records by how well they tell the records of a sample apart."""

    def __init__(self, sample: Sequence[dict[str, Any]], *, alone: bool = False) -> None:
        """A record that is `alone` is named only by a field that is called a name or a title."""
        columns: dict[str, list[str]] = {}
        for fields in sample:
            for key, value in fields.items():
                if key and isinstance(value, str) and 0 < len(value) <= _LONGEST_NAME:
                    columns.setdefault(key, []).append(value)
        keys = [key for key in columns if not alone or _plain(key) in _TITLES]
        keys.sort(key=lambda key: _merit(key, columns[key], len(sample)), reverse=True)
        self._keys = keys[:10]

    def title(self, fields: dict[str, Any], text_key: str | None) -> tuple[str, str | None]:
        """The title, which may be empty, and the key of the field that it shows in full."""
        keys = _by_plain_key(fields)
        is_document = text_key is not None and _plain(text_key) != "description"
        titles = [keys[name] for name in _TITLES if name in keys]
        if not (is_document and titles) and (person := _person(fields, keys)):
            return person[:LONGEST_HEADING], None
        for key in titles if is_document else [*self._keys, *titles]:
            if key != text_key and (value := _text(fields, key)):
                if not is_document and is_figure(value):
                    return f"{clean(key)} {value}"[:LONGEST_HEADING], None
                return value[:LONGEST_HEADING], key if len(value) <= LONGEST_HEADING else None
        return "", None


def _merit(key: str, values: list[str], records: int) -> tuple[bool, ...]:
    """Of fields with equal merit, the first is taken."""
    distinct = len(set(values)) > 0.8 * records
    is_name = bool(_NAME.search(_plain(key)))
    wordy = sum(not (is_figure(value) or _ADDRESS.search(value)) for value in values) > len(values) / 2
    is_prose = _plain(key) in _TEXTS
    return distinct or _plain(key) == "name", not is_prose, is_name, _plain(key) in _TITLES and wordy, wordy


def _person(fields: dict[str, Any], keys: dict[str, str]) -> str:
    given = next((keys[name] for name in _GIVEN_NAMES if name in keys), None)
    family = next((keys[name] for name in _FAMILY_NAMES if name in keys), None)
    return f"{_text(fields, given)} {_text(fields, family)}".strip() if given and family else ""


def _text(fields: dict[str, Any], key: str) -> str:
    value = fields.get(key)
    return clean(value) if isinstance(value, str) else ""


def _by_plain_key(fields: dict[str, Any]) -> dict[str, str]:
    return {_plain(key): key for key in reversed(fields)}


@lru_cache(maxsize=1024)
def _plain(key: str) -> str:
    return re.sub(r"[\s_-]", "", clean(key).lower())
