"""CSV, TSV, JSON and JSON Lines. Each record is a section of its own, under the field that best names it."""

import io
import json
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain, islice
from typing import Any

from kg_bart_agent.documents.blocks import LONGEST_HEADING, Block, Section, clean, label, paragraph
from kg_bart_agent.documents.delimited import read_sheet, unique
from kg_bart_agent.documents.naming import SAMPLED_RECORDS, Naming, text_field
from kg_bart_agent.documents.plain import text_blocks
from kg_bart_agent.documents.tables import LONGEST_HEADER, row, table
from kg_bart_agent.errors import KgBartError

_LONGEST_VALUE = 240  # characters; a longer one is prose under its field's name
_LONGEST_ROW = 480  # characters; a record's other fields go on in another row
_MOST_FIELDS = 40  # with more it is a look-up table, and each field is a row
_CAMEL_HUMP = re.compile(r"(?<=[a-z]{2})[A-Z](?=[a-z])")

Record = tuple[str, Any]  # where it stands, and its fields


def _keep_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) == len(pairs):
        return fields
    return dict(zip(unique(key for key, _ in pairs), (value for _, value in pairs), strict=True))


_TYPED = json.JSONDecoder()
_AS_WRITTEN = json.JSONDecoder(  # 31.50 stays 31.50
    parse_float=str, parse_int=str, parse_constant=str, object_pairs_hook=_keep_repeated_keys, strict=False
)


def read_csv(text: str, name: str, notes: list[str], separators: str = ",;\t|") -> Iterator[Section]:
    sheet = read_sheet(text, separators, notes)
    if sheet.titles:
        yield Section(clean(name), blocks=[paragraph(title) for title in sheet.titles])
    yield from _sections(sheet.records, clean(name))


def read_tsv(text: str, name: str, notes: list[str]) -> Iterator[Section]:
    return read_csv(text, name, notes, "\t,;|")


def read_json_lines(text: str, name: str, notes: list[str]) -> Iterator[Section]:
    if text.lstrip().startswith(("[", "{\n", "{\r")):  # it may be one value
        return read_json(text, name, notes)
    return _sections(_lines(text, _AS_WRITTEN), clean(name))


def read_json(text: str, name: str, notes: list[str]) -> Iterator[Section]:
    try:
        value = _AS_WRITTEN.decode(text)
    except json.JSONDecodeError as error:
        if error.msg == "Extra data":
            return _sections(_lines(text, _AS_WRITTEN), clean(name))
        raise KgBartError(f"line {error.lineno} is not valid JSON ({error.msg})") from error
    fields = value if isinstance(value, dict) and not _is_keyed(value) else {"": value}
    return _record(fields, Naming([fields], alone=True), Section(clean(name)))


def json_lines(text: str) -> Iterator[Record]:
    """Each value of a JSON Lines text, or of a text that is one JSON list."""
    if text.lstrip()[:1] != "[":
        yield from _lines(text, _TYPED)
        return
    try:
        values = json.loads(text)
    except json.JSONDecodeError as error:
        raise KgBartError(f"line {error.lineno} is not valid JSON ({error.msg})") from error
    for number, value in enumerate(values, 1):
        yield f"record {number}", value


def named_fields(place: str, record: Any) -> dict[str, Any]:
    if not isinstance(record, dict):
        raise KgBartError(f"{place} is not an object with named fields")
    return {clean(key).lower(): value for key, value in record.items()}


def _lines(text: str, decoder: json.JSONDecoder) -> Iterator[Record]:
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        if line.strip():
            try:
                yield f"line {number}", decoder.decode(line)
            except json.JSONDecodeError as error:
                raise KgBartError(f"line {number} is not valid JSON ({error.msg})") from error


def _sections(records: Iterable[Record], unnamed: str, above: str = "") -> Iterator[Section]:
    """Like records. `unnamed` is the title of one that no field names."""
    objects = ((place, value if isinstance(value, dict) else {"": value}) for place, value in records)
    sample = list(islice(objects, SAMPLED_RECORDS))
    naming = Naming([fields for _, fields in sample])
    for place, fields in chain(sample, objects):
        yield from _record(fields, naming, Section(unnamed, above, place))


def _record(fields: dict[str, Any], naming: Naming | None, section: Section) -> Iterator[Section]:
    """Fills `section`, and follows it with the records that are nested in this one."""
    text_key = text_field(fields)
    title, title_key = naming.title(fields, text_key) if naming else ("", None)
    if text_key is not None:
        for part in fields[text_key] if isinstance(fields[text_key], list) else [fields[text_key]]:
            section.blocks += _prose(_written(part))
    shown = {text_key, title_key} if section.blocks else {text_key}
    values: list[tuple[str, str]] = []
    groups: list[tuple[str, Any]] = []
    for key, value in fields.items():
        if key not in shown:
            _flatten(_spoken(key), value, values, groups)
    section.blocks += _field_blocks(values)
    path = [section.above, title or (section.title if section.place else "")]
    section.title = title or section.title
    if section.blocks:
        yield section
    for key, group in groups:
        yield from _group(group, _spoken(key), " > ".join(filter(None, path))[-LONGEST_HEADING:], section)


def _group(group: Any, key: str, above: str, parent: Section) -> Iterator[Section]:
    """The records, or the rows, in one field."""
    inner = " > ".join(filter(None, [above, key]))
    if isinstance(group, dict):
        for number, (title, fields) in enumerate(group.items(), 1):
            section = Section(clean(title)[:LONGEST_HEADING] or parent.title, inner, parent.place or f"record {number}")
            if any(map(str.isdigit, title)):  # a code, so a field may name the record better
                yield from _record({"key": title} | fields, Naming([fields], alone=True), section)
            else:
                yield from _record(fields, None, section)
    elif all(isinstance(cells, list) and all(map(_is_plain, cells)) for cells in group):
        if rows := table([_written(cell) for cell in cells] for cells in group):
            yield Section(key or parent.title, above, parent.place, rows)
    else:
        records = ((parent.place or f"record {number}", value) for number, value in enumerate(group, 1))
        yield from _sections(records, key or parent.title, inner)


def _flatten(key: str, value: Any, values: list[tuple[str, str]], groups: list[tuple[str, Any]]) -> None:
    """Nested values go into `values` under their keys joined up, and nested records into `groups`."""
    if _is_plain(value):
        values.append((key, _written(value)))
    elif isinstance(value, list) and all(map(_is_plain, value)):
        parts = list(filter(None, map(_written, value)))
        joined = ", ".join(parts)
        values += [(key, joined)] if key and len(joined) <= _LONGEST_VALUE else [(key, part) for part in parts]
    elif isinstance(value, list) or _is_keyed(value):
        groups.append((key, value))
    else:
        for inner_key, inner in value.items():
            _flatten(f"{key[-LONGEST_HEADER:]} {_spoken(inner_key)}".strip(), inner, values, groups)


def _is_plain(value: Any) -> bool:
    return not isinstance(value, dict | list)


def _is_keyed(value: dict[str, Any]) -> bool:
    """Whether it holds records under their names."""
    return len(value) > 1 and all(isinstance(inner, dict) and inner for inner in value.values())


def _written(value: Any) -> str:
    return value if isinstance(value, str) else "" if value is None else json.dumps(value)


@lru_cache(maxsize=1024)
def _spoken(key: str) -> str:
    """`unitPrice` as two words, so that a search for either finds it."""
    key = clean(key)
    return _CAMEL_HUMP.sub(lambda hump: f" {hump[0].lower()}", key) if key[:1].islower() else key


def _prose(text: str) -> list[Block]:
    if "\n" not in text and "\r" not in text:
        block = paragraph(text)
        return [block] if block.text else []
    return text_blocks(text)


def _field_blocks(values: list[tuple[str, str]]) -> list[Block]:
    rows: list[list[tuple[str, str]]] = []
    long: list[Block] = []
    room = 0
    for key, value in values:
        if not key or len(value) > _LONGEST_VALUE:
            prose = _prose(value)
            long += [label(key, prose)] if key and prose else prose
        elif value := clean(value):
            size = len(key) + len(value) + len(": ; ")
            if size > room or len(values) > _MOST_FIELDS:
                rows.append([])
                room = _LONGEST_ROW
            rows[-1].append((key, value))
            room -= size
    return [*map(row, rows), *long]
