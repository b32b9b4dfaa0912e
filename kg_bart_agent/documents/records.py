"""JSON, JSON Lines, CSV and TSV: records with a title and a text, or a question and an answer."""

import csv
import io
import json
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from kg_bart_agent.documents.blocks import Outline, Section, clean
from kg_bart_agent.documents.plain import add_text
from kg_bart_agent.errors import KgBartError

_TITLES = ("title", "question", "heading", "name", "topic", "subject", "titles", "questions")
_TEXTS = ("text", "answer", "content", "body", "description", "texts", "answers")
_EXPECTED = "`title` and `text`, or `question` and `answer`"
_HEADER_WITHIN = 50  # rows

Record = tuple[str, Any]  # where it stands, and its fields


def json_lines(text: str) -> Iterator[Record]:
    """Each value of a JSON Lines text, or of a text that is one JSON list."""
    if text.lstrip()[:1] == "[":
        yield from json_list(text)
        return
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        if line.strip():
            try:
                yield f"line {number}", json.loads(line)
            except json.JSONDecodeError as error:
                raise KgBartError(f"line {number} is not valid JSON ({error.msg})") from error


def json_list(text: str) -> Iterator[Record]:
    """One record, a list of them, or an object that holds one such list."""
    try:
        value = json.loads(text)
    except json.JSONDecodeError as error:
        if error.msg == "Extra data" and text.lstrip()[0] == "{":
            yield from json_lines(text)
            return
        raise KgBartError(f"line {error.lineno} is not valid JSON ({error.msg})") from error
    if isinstance(value, dict) and not any(key.lower() in _TEXTS for key in value):
        lists = [inner for inner in value.values() if isinstance(inner, list)]
        if len(lists) == 1:  # the other fields go with each record, to be noted as not read
            rest = {f"{key} (outside the list)": inner for key, inner in value.items() if inner is not lists[0]}
            value = [record | rest if isinstance(record, dict) else record for record in lists[0]]
    for number, record in enumerate(value if isinstance(value, list) else [value], 1):
        yield f"record {number}", record


def table_rows(text: str) -> Iterator[Record]:
    """The separator is the one under which a row reads as the header."""
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    headers = []
    for separator in ",\t;|":
        rows = csv.reader(io.StringIO(text, newline=""), delimiter=separator)
        data_above = False
        for number, row in enumerate(islice(rows, _HEADER_WITHIN), 1):
            names = [cell.strip().lower() for cell in row]
            if not set(names).isdisjoint(_TEXTS):
                alone = sum(map(bool, names)) == 1  # may be a title above the real header
                if not (data_above and set(names).isdisjoint(_TITLES)):
                    headers.append((alone, number, separator, names))
            data_above |= sum(map(bool, names)) > 1
    if not headers:
        raise KgBartError(f"no header row names the columns {_EXPECTED}")
    _, start, separator, names = min(headers, key=lambda header: header[:2])
    if twice := [name for name in _TITLES + _TEXTS if names.count(name) > 1]:
        raise KgBartError(f"two columns are named `{twice[0]}`; rename one")
    rows = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=True)
    number = start
    try:
        for number, row in enumerate(islice(rows, start, None), start + 1):
            if "".join(row[len(names) :]).strip():
                raise KgBartError(f"row {number} has more cells than the header; quote any that hold {separator!r}")
            if "".join(row).strip() and [cell.strip().lower() for cell in row] != names:
                yield f"row {number}", dict(zip(names, [*row, *[""] * len(names)], strict=False))
    except csv.Error as error:
        raise KgBartError(f"row {number + 1} has a stray or unclosed quote ({error})") from error


def named_fields(place: str, record: Any) -> dict[str, Any]:
    if not isinstance(record, dict):
        raise KgBartError(f"{place} is not an object with named fields")
    return {clean(key).lower(): value for key, value in record.items()}


def read_records(records: Iterable[Record], name: str, notes: list[str]) -> Iterator[Section]:
    unread: set[str] = set()
    empty = []
    for place, record in records:
        fields = named_fields(place, record)
        title, text = (next((key for key in keys if key in fields), "") for keys in (_TITLES, _TEXTS))
        if not text:
            raise KgBartError(f"{place} needs the fields {_EXPECTED}")
        unread |= {key for key, value in fields.items() if key not in (title, text) and value}
        outline = Outline(str(fields.get(title) or "").strip()[:200] or name)
        outline.page = place
        for part in fields[text] if isinstance(fields[text], list) else [fields[text]]:
            if isinstance(part, dict | list):
                raise KgBartError(f"`{text}` of {place} is not text")
            add_text(outline, "" if part is None else str(part), headings=False)
        if not (sections := outline.sections()):
            empty.append(place)
        yield from sections
    if empty:
        notes.append(f"{len(empty)} with no text, first {empty[0]}")
    if unread:
        notes.append(f"fields not read: {', '.join(sorted(key or '(unnamed)' for key in unread)[:10])}")
