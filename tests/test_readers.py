"""What holds for every format: encodings, limits, and a named reason for each refusal."""

import json
from importlib import import_module
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kg_bart_agent import KgBartError
from kg_bart_agent.documents.pieces import pieces
from kg_bart_agent.documents.readers import READERS, read


def passages(name, data):
    data = data.encode() if isinstance(data, str) else data
    return [(section.title, piece.text) for section in read(name, data, []) for piece in pieces(section.blocks)]


def test_every_extension_has_its_reader_and_is_in_the_manual():
    manual = (Path(__file__).parent.parent / "docs/formats.md").read_text(encoding="utf-8")
    for extension, reader in READERS.items():
        assert callable(getattr(import_module(f"kg_bart_agent.documents.{reader.module}"), reader.function))
        assert f"`{extension}`" in manual


CAFE = [("Café Zoë", "It opens at 8, and costs €3.")]
ROW = 'Café Zoë,"It opens at 8, and costs €3."'
RECORD = {"Title": "Café Zoë", "TEXT": "It opens at 8, and costs €3."}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", f"title,text\n{ROW}\n"),
        ("a.csv", f",\r\n Question , ANSWER\r\n\r\n{ROW}\r\n,\r\n"),
        ("a.csv", "sep=;\nTitle;Text\nCafé Zoë;It opens at 8, and costs €3."),
        ("a.tsv", "text\ttitle\rIt opens at 8, and costs €3.\tCafé Zoë\r"),
        ("a.jsonl", f"\r\n{json.dumps(RECORD, ensure_ascii=False)}\r\n\r\n"),
        ("a.json", json.dumps({"documents": [RECORD]}, ensure_ascii=False, indent=2)),
        ("a.md", "# Café Zoë\r\n\r\nIt opens at 8,\r\nand costs €3.\r\n"),
        ("a.txt", "Café Zoë\r\n========\r\nIt opens at 8, and costs €3."),
        ("a.HTML", "<h1>Café Zoë</h1>It opens at 8, and costs €3."),
    ],
)
def test_files_as_people_save_them_read_the_same(name, text, encoding):
    assert passages(name, text.encode(encoding)) == CAFE


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.txt", b"\x89PNG\0\0", "not text"),
        ("a.json", "[" * 5000, "nested"),
        ("a.md", "a" * 20_000_001, "over 20 MB"),
        ("a.txt", "Café “au lait”".encode() + b" it\x92s", "mixes encodings"),
        ("a.txt", "Café".encode() + b" it\x92s", "mixes encodings"),
        ("a.exe", "x", "kind"),
    ],
    ids=lambda value: value if len(value) < 25 else "",
)
def test_an_unreadable_file_names_its_reason(name, data, cause):
    with pytest.raises(KgBartError, match=cause):
        passages(name, data)


PARTS = [
    *'\n\r\t",;|#-{}[]:1',
    "text",
    "<table><tr><td>",
    "<li>",
    "<h1>",
    "\n\n",
    "- ",
    "A b.",
    "Q: ",
    "?",
    "  ",
    "1. ",
]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(
    st.sampled_from([extension for extension, reader in READERS.items() if reader.content != "bytes"]),
    st.lists(st.sampled_from(PARTS)),
)
def test_any_text_reads_or_gets_a_named_reason(extension, parts):
    try:
        assert all(text for _, text in passages("a" + extension, "".join(parts)))
    except KgBartError as error:
        assert "it is broken" not in str(error)
