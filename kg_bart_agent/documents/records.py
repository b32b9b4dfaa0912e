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
    keys, values = zip(*pairs, strict=True)
    return dict(zip(unique(keys), values, strict=True))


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
    """Records of one kind, which share a naming field. `unnamed` is the title of a record that no field names."""
    records = iter(records)
    sample = list(islice(records, SAMPLED_RECORDS))
    naming = Naming([_as_fields(value) for _, value in sample])
    for place, value in chain(sample, records):
        yield from _record(_as_fields(value), naming, Section(unnamed, above, place))


def _as_fields(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {"": value}


def _record(fields: dict[str, Any], naming: Naming | None, section: Section) -> Iterator[Section]:
    """Fills `section`, and follows it with the records that are nested in this one."""
    text_key = text_field(fields)
    title, title_key = naming.title(fields, text_key) if naming else ("", None)
    if text_key is not None:
        section.blocks += _text_field_blocks(fields[text_key])
    shown_keys = {text_key, title_key} if section.blocks else {text_key}  # a title alone would never be quoted
    values: list[tuple[str, str]] = []
    groups: list[tuple[str, Any]] = []
    for key, value in fields.items():
        if key not in shown_keys:
            _flatten(_split_camel_case(key), value, values, groups)
    section.blocks += _field_blocks(values)
    section.title = title or section.title
    is_unnamed_root = not title and not section.place  # its title is only the file's name
    path = _join_headings(section.above, "" if is_unnamed_root else section.title)[-LONGEST_HEADING:]
    if section.blocks:
        yield section
    for key, group in groups:
        yield from _group(group, _split_camel_case(key), path, section)


def _join_headings(above: str, heading: str) -> str:
    return " > ".join(filter(None, [above, heading]))


def _group(group: Any, key: str, above: str, parent: Section) -> Iterator[Section]:
    """The records, or the rows of a table, in one field."""
    title = key or parent.title
    path = _join_headings(above, key)
    if isinstance(group, dict):
        yield from _keyed_records(group, path, parent)
    elif all(map(_is_list_of_scalars, group)):
        if rows := table(map(_as_texts, group)):
            yield Section(title, above, parent.place, rows)
    else:
        records = ((parent.place or f"record {number}", value) for number, value in enumerate(group, 1))
        yield from _sections(records, title, path)


def _keyed_records(records: dict[str, Any], above: str, parent: Section) -> Iterator[Section]:
    for number, (key, fields) in enumerate(records.items(), 1):
        title = clean(key)[:LONGEST_HEADING] or parent.title
        section = Section(title, above, parent.place or f"record {number}")
        if any(map(str.isdigit, key)):  # a code, so a field may name the record better
            yield from _record({"key": key} | fields, Naming([fields], alone=True), section)
        else:
            yield from _record(fields, None, section)


def _flatten(key: str, value: Any, values: list[tuple[str, str]], groups: list[tuple[str, Any]]) -> None:
    """Nested values go into `values` under their keys joined up, and nested records into `groups`."""
    if _is_scalar(value):
        values.append((key, _as_text(value)))
    elif _is_list_of_scalars(value):
        parts = list(filter(None, _as_texts(value)))
        joined = ", ".join(parts)
        if key and len(joined) <= _LONGEST_VALUE:
            values.append((key, joined))
        else:
            values += [(key, part) for part in parts]
    elif isinstance(value, list) or _is_keyed(value):
        groups.append((key, value))
    else:
        for inner_key, inner in value.items():
            joined_key = f"{key[-LONGEST_HEADER:]} {_split_camel_case(inner_key)}".strip()
            _flatten(joined_key, inner, values, groups)


def _is_scalar(value: Any) -> bool:
    return not isinstance(value, dict | list)


def _is_list_of_scalars(value: Any) -> bool:
    return isinstance(value, list) and all(map(_is_scalar, value))


def _is_keyed(value: dict[str, Any]) -> bool:
    """Whether it holds records under their names."""
    return len(value) > 1 and all(isinstance(inner, dict) and inner for inner in value.values())


def _as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    return "" if value is None else json.dumps(value)


def _as_texts(values: list[Any]) -> list[str]:
    return [_as_text(value) for value in values]


@lru_cache(maxsize=1024)
def _split_camel_case(key: str) -> str:
    """`unitPrice` as two words, so that a search for either finds it."""
    key = clean(key)
    return _CAMEL_HUMP.sub(lambda hump: f" {hump[0].lower()}", key) if key[:1].islower() else key


def _prose(text: str) -> list[Block]:
    if "\n" not in text and "\r" not in text:
        block = paragraph(text)
        return [block] if block.text else []
    return text_blocks(text)


def _text_field_blocks(value: str | list[str]) -> list[Block]:
    if isinstance(value, str):
        return _prose(value)
    blocks = []
    for part in value:
        blocks += _prose(part)
    return blocks


def _field_blocks(values: list[tuple[str, str]]) -> list[Block]:
    """The short values packed into rows, and then the long or unnamed ones as prose."""
    rows: list[list[tuple[str, str]]] = []
    prose_blocks: list[Block] = []
    room = 0  # characters left in the last row
    for key, value in values:
        if not key or len(value) > _LONGEST_VALUE:
            prose = _prose(value)
            prose_blocks += [label(key, prose)] if key and prose else prose
        elif value := clean(value):
            size = len(key) + len(value) + len(": ; ")
            if size > room or len(values) > _MOST_FIELDS:
                rows.append([])
                room = _LONGEST_ROW
            rows[-1].append((key, value))
            room -= size
    return [*map(row, rows), *prose_blocks]
