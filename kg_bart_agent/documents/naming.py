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
_MOST_CANDIDATES = 10  # fields that are tried as a record's title
_DISTINCT_SHARE = 0.8  # of the records; a field with more different values than this tells them apart
_NAME = re.compile(r"(?<!user)(?<!file)name$|^(question|heading)$")
_GIVEN_NAMES = ("firstname", "givenname", "forename", "first")
_FAMILY_NAMES = ("lastname", "familyname", "surname", "last")
_ADDRESS = re.compile(r"://|@")


def text_field(fields: dict[str, Any]) -> str | None:
    """The key of the field that holds the record's text, as a string or a list of strings."""
    keys = _by_plain_key(fields)
    names = (*_TEXTS, "a") if "q" in keys else _TEXTS
    for key in _keys_called(names, keys):
        value = fields[key]
        parts = value if isinstance(value, list) else [value]
        if all(isinstance(part, str) for part in parts):
            return key
    return None


class Naming:
    """Ranks the fields of records of one kind by how well they tell the records of a sample apart."""

    def __init__(self, sample: Sequence[dict[str, Any]], *, alone: bool = False) -> None:
        """A record that is `alone` is named only by a field that is called a name or a title."""
        columns: dict[str, list[str]] = {}
        for fields in sample:
            for key, value in fields.items():
                if key and isinstance(value, str) and 0 < len(value) <= _LONGEST_NAME:
                    columns.setdefault(key, []).append(value)
        keys = [key for key in columns if not alone or _plain(key) in _TITLES]
        keys.sort(key=lambda key: _rank(key, columns[key], len(sample)), reverse=True)
        self._ranked_keys = keys[:_MOST_CANDIDATES]

    def title(self, fields: dict[str, Any], text_key: str | None) -> tuple[str, str | None]:
        """The title, which may be empty, and the key of the field that it shows in full."""
        keys = _by_plain_key(fields)
        is_document = text_key is not None and _plain(text_key) != "description"
        title_keys = _keys_called(_TITLES, keys)
        is_titled_document = is_document and title_keys
        if not is_titled_document and (person := _person(fields, keys)):
            return person[:LONGEST_HEADING], None
        candidates = title_keys if is_document else self._ranked_keys + title_keys
        for key in candidates:
            if key != text_key and (value := _text(fields, key)):
                if not is_document and is_figure(value):  # "Order 1042" says more than "1042"
                    return f"{clean(key)} {value}"[:LONGEST_HEADING], None
                if len(value) > LONGEST_HEADING:
                    return value[:LONGEST_HEADING], None
                return value, key
        return "", None


def _rank(key: str, values: list[str], records: int) -> tuple[bool, ...]:
    """A sort key for a field as a title, with the weightiest test first. Of equal fields, the first is taken."""
    name = _plain(key)
    identifies = name == "name" or len(set(values)) > _DISTINCT_SHARE * records
    is_prose = name in _TEXTS
    is_name = bool(_NAME.search(name))
    holds_words = sum(map(_is_words, values)) > len(values) / 2
    is_title = name in _TITLES and holds_words
    return identifies, not is_prose, is_name, is_title, holds_words


def _is_words(value: str) -> bool:
    """As against a figure, a URL or an e-mail address."""
    return not is_figure(value) and not _ADDRESS.search(value)


def _person(fields: dict[str, Any], keys: dict[str, str]) -> str:
    """The full name, if the record has fields for both a given and a family name."""
    given_keys = _keys_called(_GIVEN_NAMES, keys)
    family_keys = _keys_called(_FAMILY_NAMES, keys)
    if not given_keys or not family_keys:
        return ""
    return f"{_text(fields, given_keys[0])} {_text(fields, family_keys[0])}".strip()


def _keys_called(names: Sequence[str], keys: dict[str, str]) -> list[str]:
    """The record's own spelling of each of these names that it has."""
    return [keys[name] for name in names if name in keys]


def _text(fields: dict[str, Any], key: str) -> str:
    value = fields.get(key)
    return clean(value) if isinstance(value, str) else ""


def _by_plain_key(fields: dict[str, Any]) -> dict[str, str]:
    """Each key under its spelling in lower case with no separators. Of two that share one, the first is kept."""
    return {_plain(key): key for key in reversed(fields)}


@lru_cache(maxsize=1024)
def _plain(key: str) -> str:
    return re.sub(r"[\s_-]", "", clean(key).lower())
