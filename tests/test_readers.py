"""Files, as people have them, to passages."""

import io
import json

import docx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reportlab.pdfgen.canvas import Canvas

from kg_bart_agent import KgBartError
from kg_bart_agent.documents.blocks import LONGEST_PASSAGE, Section, clean
from kg_bart_agent.documents.readers import EXTENSIONS, read


def passages(name, data, notes=None):
    data = data.encode() if isinstance(data, str) else data
    return [(s.title, text) for s in read(name, data, [] if notes is None else notes) for text in s.sentences()]


def pdf(pages, **options):
    file = io.BytesIO()
    canvas = Canvas(file, **options)
    for number, lines in enumerate(pages, 1):
        margins = [(810, 9, "Acme confidential"), (30, 9, f"Page {number} of {len(pages)}")] if lines else []
        for height, size, text in [*((700 - 22 * n, *line) for n, line in enumerate(lines)), *margins]:
            canvas.setFont("Helvetica", size)
            canvas.drawString(70, height, text)
        canvas.showPage()
    canvas.save()
    return file.getvalue()


def test_markdown_has_titles_whole_items_and_no_code():
    text = """---
tags: hr
---
# Handbook

Dr. Lee wrote
this in *2020*. It costs $3.50.

## Leave

You may take:

- 25 days of holiday
- parental leave
  - 16 weeks

```
rm -rf secret
```

| Plan | Price |
|---|---|
| Basic | 5 euros |
"""
    assert passages("a.md", text) == [
        ("Handbook", "Dr. Lee wrote this in 2020."),
        ("Handbook", "It costs $3.50."),
        ("Leave", "You may take: 25 days of holiday."),
        ("Leave", "You may take: parental leave."),
        ("Leave", "You may take: parental leave: 16 weeks."),
        ("Leave", "Plan: Basic; Price: 5 euros."),
    ]
    assert [s.place for s in read("a.md", text.encode(), [])] == ["Handbook", "Handbook > Leave"]


def test_html_leaves_out_menus_and_furniture():
    page = """<?xml version="1.0" encoding="utf-8"?><!doctype html><html><head><title>Site</title>
    <style>p{}</style></head><body><nav>Home</nav><ul><li><a href=/>About</a></li></ul>
    <div class="cookie-banner">We use cookies.</div><main><h1>Ferries</h1>
    <div>Ferries leave <b>hourly</b>.<br>Bikes &amp; dogs go free.</div><script>alert(1)</script>
    <table><tr><th>Pier</th><th>Day</th></tr><tr><td rowspan=2>North</td><td>Monday</td></tr>
    <tr><td>Friday</td></tr></table></main><footer>Copyright</footer></body></html>"""
    assert [text for _, text in passages("a.HTML", page)] == [
        "Ferries leave hourly.",
        "Bikes & dogs go free.",
        "Pier: North; Day: Monday.",
        "Pier: North; Day: Friday.",
    ]


def test_plain_text_joins_wrapped_lines_and_keeps_short_ones_apart():
    text = "Office Guide\n\nThe office on the corner of Mill Lane was opened by\nAnna Berg in 2019.\n\n"
    text += "Wifi: guest\nPrinter: second floor\n\nClosed On Sundays"
    assert passages("notes.txt", text) == [
        ("Office Guide", "The office on the corner of Mill Lane was opened by Anna Berg in 2019."),
        ("Office Guide", "Wifi: guest"),
        ("Office Guide", "Printer: second floor"),
        ("Office Guide", "Closed On Sundays"),
    ]


def test_word_keeps_headings_lists_and_tables():
    document, file = docx.Document(), io.BytesIO()
    document.add_heading("Travel", 1)
    document.add_paragraph("Book these early:")
    document.add_paragraph("trains", "List Bullet")
    for row, values in zip(document.add_table(2, 3).rows, ["City Limit Unit", "Oslo 900 kroner"], strict=True):
        for cell, value in zip(row.cells, values.split(), strict=True):
            cell.text = value
    document.save(file)
    assert passages("a.docx", file.getvalue()) == [
        ("Travel", "Book these early: trains."),
        ("Travel", "City: Oslo; Limit: 900; Unit: kroner."),
    ]


def test_pdf_has_headings_and_pages_and_no_running_heads():
    first = [(18, "Safety"), (11, "Helmets must be worn in the yard by every visitor to"), (11, "Acme. Boots are")]
    data, notes = pdf([first, [(11, "free."), (11, "Gloves cost 4 euros.")], []]), []
    assert [(s.title, s.place, list(s.sentences())) for s in read("a.pdf", data, notes)] == [
        ("Safety", "page 1", ["Helmets must be worn in the yard by every visitor to Acme.", "Boots are free."]),
        ("Safety", "page 2", ["Gloves cost 4 euros."]),
    ]
    assert "page 3" in notes[0]


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.html", "<table><tr><td>Al<td>HR<td>1<tr><td>Bo<td>IT<td>2</table>", ["Al; HR; 1.", "Bo; IT; 2."]),
        ("a.html", "<table><tr><td>City<td>Limit<tr><td>Leeds<td>£110</table>", ["Leeds: £110 (City: Limit)."]),
        ("a.html", "<table><tr><td>Age<td>30<tr><td>Name<td>Al</table>", ["Age: 30.", "Name: Al."]),
        ("a.html", f"<table><tr><th>A<th>{'b' * 201}<tr><td>C<td>1</table>", [f"A: {'b' * 201}.", "C: 1."]),
        ("a.html", "Take 10<sup>3</sup> mg<sup><a href=#n>1</a></sup>.", ["Take 10^3 mg."]),
        ("a.html", "<title>T</title><section><p>One.</p></section></html><p>Two.</p>", ["One.", "Two."]),
        ("a.html", "<div class=menu>Soup of the day costs 4 euros.</div>", ["Soup of the day costs 4 euros."]),
        ("a.html", "<font><p>One</p><p>Two</p></font><dl><dt>A<dd>b<dt>C</dl>", ["One", "Two", "A: b.", "C."]),
        ("a.md", "Use the <script> tag.\n\nThen rest.", ["Use the <script> tag.", "Then rest."]),
        ("a.md", "- [Top](#top)\n\nTools:\n\n- [Jira is for bugs](x)", ["Tools: Jira is for bugs."]),
        ("a.md", "!!! warning\n\n    Never share it.\n", ["Never share it."]),
        ("a.md", "word " * 50 + "end.\n---", ["word " * 50 + "end."]),
        (
            "a.txt",
            "The number of days that each of us gets is\n25. Ask.",
            ["The number of days that each of us gets is 25.", "Ask."],
        ),
        ("a.csv", "Topic,Answer\nLeave,25 days\nname,text", ["25 days", "text"]),
    ],
    ids=lambda value: str(value)[:30],
)
def test_what_only_looks_like_markup_or_furniture_is_kept(name, text, expected):
    assert [passage for _, passage in passages(name, text)] == expected


CAFE = [("Café Zoë", "It opens at 8, and costs €3.")]
ROW = 'Café Zoë,"It opens at 8, and costs €3."'
RECORD = {"Title": "Café Zoë", "TEXT": "It opens at 8, and costs €3."}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", f"title,text\n{ROW}\n"),
        ("a.csv", f"Our cafés,\r\n,\r\n Question , ANSWER\r\n\r\n{ROW}\r\n,\r\n"),
        ("a.csv", "sep=;\nTitle;Text\nCafé Zoë;It opens at 8, and costs €3."),
        ("a.tsv", "text\ttitle\rIt opens at 8, and costs €3.\tCafé Zoë\r"),
        ("a.jsonl", f"\r\n{json.dumps(RECORD, ensure_ascii=False)}\r\n\r\n"),
        ("a.json", json.dumps({"documents": [RECORD]}, ensure_ascii=False, indent=2)),
        ("a.md", "# Café Zoë\r\n\r\nIt opens at 8,\r\nand costs €3.\r\n"),
        ("a.txt", "Café Zoë\r\n========\r\nIt opens at 8, and costs €3."),
        ("a.html", "<h1>Café Zoë</h1>It opens at 8, and costs €3."),
    ],
)
def test_files_as_people_save_them_read_the_same(name, text, encoding):
    assert passages(name, text.encode(encoding)) == CAFE


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.pdf", pdf([[]]), "scanned"),
        ("a.pdf", pdf([[(11, "Secret.")]], encrypt="key"), "encrypted"),
        ("a.pdf", b"%PDF-1.4 cut", "broken"),
        ("a.docx", b"PK cut", "broken"),
        ("a.txt", b"\x89PNG\0\0", "not text"),
        ("a.csv", "a,b\n1,2", "no header row"),
        ("a.csv", "title,text\nA,one, two", "row 2 has more cells"),
        ("a.csv", 'title,text\nA,"one\nB,two', "row 2 has a stray or unclosed quote"),
        ("a.jsonl", '{"text": "a"}\n{"text": ', "line 2 is not valid JSON"),
        ("a.jsonl", '{"titel": "a"}', "line 1 needs the fields"),
        ("a.json", "[" * 100_000, "nested"),
        ("a.html", "<div>a" * 5000, "nested"),
        ("a.md", "a" * 20_000_001, "over 20 MB"),
        ("a.txt", "Café “au lait”".encode() + b" it\x92s", "mixes encodings"),
        ("a.txt", "Café".encode() + b" it\x92s", "mixes encodings"),
        ("a.xlsx", "x", "kind"),
    ],
    ids=lambda value: value if len(value) < 25 else "",
)
def test_an_unreadable_file_names_its_reason(name, data, cause):
    with pytest.raises(KgBartError, match=cause):
        passages(name, data)


def test_what_a_table_leaves_out_is_noted():
    notes = []
    assert passages("a.csv", "title,text,owner\nA,,\nB,Yes.,Ann", notes) == [("B", "Yes.")]
    assert notes == ["1 with no text, first row 2", "fields not read: owner"]


@given(st.lists(st.text(max_size=12) | st.sampled_from([". ", ", ", " ", "word " * 150, "x" * 700])))
def test_splitting_loses_nothing_and_bounds_each_passage(pieces):
    text = clean("".join(pieces))
    split = list(Section("t", paragraphs=[text]).sentences())
    assert all(0 < len(passage) <= LONGEST_PASSAGE for passage in split)
    assert "".join("".join(split).split()) == "".join(text.split())


@given(
    st.sampled_from([kind for kind in EXTENSIONS if kind not in (".pdf", ".docx")]),
    st.lists(st.sampled_from([*'\n",|#-{}[]:', "text", "<table><tr><td>", "<li>", "<h1>", "\n\n", "- ", "A b."])),
)
def test_any_text_reads_or_gets_a_named_reason(kind, pieces):
    try:
        assert all(text for _, text in passages("a" + kind, "".join(pieces)))
    except KgBartError as error:
        assert "it is broken" not in str(error)
