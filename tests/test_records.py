"""CSV, TSV and JSON to a section for each record."""

import csv
import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kg_bart_agent import KgBartError
from kg_bart_agent.documents.pieces import pieces, render
from kg_bart_agent.documents.readers import read


def records(name, text, notes=None):
    text = text if isinstance(text, str) else json.dumps(text)
    sections = read(name, text.encode(), [] if notes is None else notes)
    return [(" > ".join(filter(None, [s.above, s.title])), render(pieces(s.blocks))) for s in sections]


BOATS = [("Tern", "- Berth: 4; Boat: Tern; Fee: 9,50"), ("Auk", "- Berth: 5; Boat: Auk; Fee: 12")]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", 'Berth,Boat,Fee\n4,Tern,"9,50"\n5,Auk,12\n'),
        ("a.csv", "Berth;Boat;Fee\r\n4;Tern;9,50\r\n;;\r\nBerth;Boat;Fee\r\n5;Auk;12"),
        ("a.csv", "sep=|\nBerth | Boat | Fee\n4 | Tern | 9,50\n5 | Auk | 12"),
        ("a.csv", ',Berth,Boat,Fee,\n,4,Tern,"9,50",\n,5,Auk,12,\n'),
        ("a.tsv", 'Berth\tBoat\tFee\r4\t"Tern"\t9,50\r5\tAuk\t12\r'),
        ("a.jsonl", '{"Berth": 4, "Boat": "Tern", "Fee": "9,50"}\n\n{"Berth": 5, "Boat": "Auk", "Fee": 12}'),
        ("a.json", '[{"Berth": 4, "Boat": "Tern", "Fee": "9,50"}, {"Berth": 5, "Boat": "Auk", "Fee": 12}]'),
    ],
)
def test_any_records_keep_every_column(name, text):
    assert records(name, text) == BOATS


def test_rows_above_the_header_are_kept_apart():
    text = 'Harbour list,,\nPrinted:,1 May,\n\nBerth,Boat,Fee\n4,Tern,"9,50"\n5,Auk,12\n'
    assert records("a.csv", text) == [("a", "Harbour list\nPrinted: 1 May"), *BOATS]
    assert [section.place for section in read("a.csv", text.encode(), [])] == ["", "row 5", "row 6"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("question,answer\nIs it far?,No. It is near.", ("Is it far?", "No. It is near.")),
        ("id,Title,Text\n7,Oars,Two each.", ("Oars", "Two each.\n- id: 7")),
        ("Code,Name,Description,Cost\nB-1,Oar,Of ash.,$9.10", ("Oar", "Of ash.\n- Code: B-1; Cost: $9.10")),
        ("text\nOne, and two.\nThree.", ("a", "One, and two.")),
        ("title,text,owner\nOars,,Al", ("Oars", "- title: Oars; owner: Al")),
        ("Title,First name,Surname\nDr,Al,Roe", ("Al Roe", "- Title: Dr; First name: Al; Surname: Roe")),
        ("Team,Member\nHR,Al\nHR,Bo", ("Al", "- Team: HR; Member: Al")),
        ("Order,State\n1001,sent\n1002,sent", ("Order 1001", "- Order: 1001; State: sent")),
        ("Who,Phone,Phone\nAl,1,2", ("Al", "- Who: Al; Phone: 1; Phone (2): 2")),
        ("Boat,Fee,\n,Day,Week\nTern,5,20", ("Tern", "- Boat: Tern; Fee, Day: 5; Fee, Week: 20")),
        (",Fee,\nBoat,Day,Week\nTern,5,20", ("Tern", "- Boat: Tern; Fee, Day: 5; Fee, Week: 20")),
        ("Hull,,Fee\nBoat,Kind,Day\nTern,tug,5", ("Tern", "- Hull, Boat: Tern; Hull, Kind: tug; Fee, Day: 5")),
        ("Boat,Kind,Length\n,,m\nTern,tug,5", ("Tern", "- Boat: Tern; Kind: tug; Length, m: 5")),
        ("Boat,2023,2024\nTern,5,20", ("Tern", "- Boat: Tern; 2023: 5; 2024: 20")),
        ("Boat,1 day,7 days\nTern,$5,$20\nAuk,$6,$9", ("Tern", "- Boat: Tern; 1 day: $5; 7 days: $20")),
    ],
)
def test_a_record_stands_under_the_field_that_best_names_it(text, expected):
    assert records("a.csv", text)[0] == expected


def test_a_table_with_no_header_loses_no_row():
    notes = []
    assert [title for title, _ in records("a.csv", "Tern,4\nAuk,5", notes)] == ["Tern", "Auk"]
    assert "header" in notes[0]


def test_a_tsv_cell_may_start_with_a_quote_or_hold_lines():
    assert records("a.tsv", 'title\ttext\nA\t"Big one\nB\tIt is 5"') == [("A", '"Big one'), ("B", 'It is 5"')]
    assert records("a.tsv", 'title\ttext\nA\t"Take:\n- oars"') == [("A", "Take:\n- oars")]


def test_nested_values_and_records_are_kept_as_written():
    text = """{"port": "Oban", "piers": [{"name": "North", "size": {"lengthMetres": 31.50}, "uses": ["fish", "mail"],
        "boats": [{"boat": "Tern", "ready": false, "crew": null}]}],
        "tides": {"May": {"high": 4}, "June": {"high": 3}}}"""
    assert records("a.json", text) == [
        ("a", "- port: Oban"),
        ("piers > North", "- name: North; size length metres: 31.50; uses: fish, mail"),
        ("piers > North > boats > Tern", "- boat: Tern; ready: false"),
        ("tides > May", "- high: 4"),
        ("tides > June", "- high: 3"),
    ]


def test_an_object_with_many_keys_has_a_row_for_each():
    [(_, text)] = records("a.json", {f"key{number}": number for number in range(20_000)})
    assert text.splitlines()[-1] == "- key19999: 19999"


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.csv", "title,text\nA,one, two", "row 2 has more cells"),
        ("a.csv", "Boat,Fee\nTern,5\nAuk,1,200\nGull,7", "row 3 has more cells"),
        ("a.csv", 'title,text\nA,"one\nB,two', "row 2 has a stray or unclosed quote"),
        ("a.jsonl", '{"text": "a"}\n{"text": ', "line 2 is not valid JSON"),
        ("a.json", "[" * 100_000, "nested"),
    ],
    ids=lambda value: value[:25],
)
def test_a_broken_file_names_its_place(name, text, cause):
    with pytest.raises(KgBartError, match=cause):
        records(name, text)


WORDS = st.sampled_from(["oar", "keel", "17", "mast"])
KEYS = st.sampled_from(["", "name", "text", "title", "description", "first", "last", "q", "a", "7"])
VALUES = st.recursive(WORDS | st.none(), lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner), max_leaves=8)


def leaves(value):
    if isinstance(value, dict | list):
        return [leaf for inner in (value.values() if isinstance(value, dict) else value) for leaf in leaves(inner)]
    return [value] if value else []


@settings(derandomize=True, max_examples=200, deadline=None)
@given(VALUES)
def test_no_json_value_is_lost(value):
    text = str(records("a.json", json.dumps(value)))
    assert all(leaf in text for leaf in leaves(value))


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.lists(WORDS | KEYS, min_size=3, max_size=3), max_size=5))
def test_no_cell_under_a_header_is_lost(rows):
    csv.writer(file := io.StringIO()).writerows([["Part", "Text", "Size"], *rows])
    text = str(records("a.csv", file.getvalue()))
    assert all(cell in text for cells in rows for cell in cells if cell in ("oar", "keel", "17", "mast"))
