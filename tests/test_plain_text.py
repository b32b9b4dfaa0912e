"""Text files to blocks, by the layout of their lines."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kg_bart_agent.documents.pieces import pieces, render
from kg_bart_agent.documents.readers import read


def sections(text, notes=None):
    found = read("notes.txt", text.encode(), [] if notes is None else notes)
    return [(section.place, render(pieces(section.blocks))) for section in found]


def test_wrapped_lines_are_joined_and_short_ones_kept_apart():
    text = "Office Guide\n\nThe office on the corner of Mill Lane was opened by\nAnna Berg in 2019.\n\n"
    assert sections(text + "Wifi: guest\nPrinter: hall\n\nClosed On Sundays") == [
        (
            "Office Guide",
            "The office on the corner of Mill Lane was opened by Anna Berg in 2019.\n"
            "Wifi: guest\nPrinter: hall\nClosed On Sundays",
        )
    ]


def test_only_a_title_stands_over_other_headings():
    assert [place for place, _ in sections("Allowed\n\nTea.\n\nForbidden\n\nWine.")] == ["Allowed", "Forbidden"]
    assert sections("2. Late Fees.\n\n  They are high.") == [("2. Late Fees.", "They are high.")]
    assert sections("2. Fees\n\nPay.\n\n3. If you lose a key.\n\nCall.")[1] == ("3. If you lose a key.", "Call.")
    text = "Lease\n\n1. Rent\n\nPay it.\n\n1.1 Late rent\n\nCall us.\n\nKEYS\nTwo."
    assert [place for place, _ in sections(text)] == [
        "Lease > 1. Rent",
        "Lease > 1. Rent > 1.1 Late rent",
        "Lease > KEYS",
    ]


@pytest.mark.parametrize(
    "layout",
    [
        "Q: {}\nA: {}\n",
        "Q1. {}\n\nA1. {}\n\n",
        "Question: {} Answer: {}\n",
        "{}\n{}\n",
        "{}\n\n{}\n\n",
        "1. {}\n   {}\n",
    ],
)
def test_a_question_heads_its_answer(layout):
    pairs = [("Is there a lift for prams at the station?", "No"), ("Can I pay by card?", "Yes, from 5 euros.")]
    assert sections("".join(layout.format(*pair) for pair in pairs)) == pairs


def test_an_answer_on_its_question_s_line_is_led_by_it():
    [section] = read("a.txt", b"Is there a lift? Not yet. Use the ramp.", [])
    assert [piece.lead for piece in pieces(section.blocks)] == [-1, 0, 0]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1. Open the lid\n\n2. Fill it\n\nWait.", "1. Open the lid\n2. Fill it\nWait."),
        ("Take:\n* A coat for\n  Monday\n  a) red\n* Boots", "Take:\n- A coat for Monday\n  a) red\n- Boots"),
        ("Ask:\n- Is it shut?\n- Is it dry?", "Ask:\n- Is it shut?\n- Is it dry?"),
        ("The number of days that each of us gets is\n25. Ask.", "The number of days that each of us gets is 25. Ask."),
        ("Run:\n\n    make\n\n      make all\n\nWait.", "Run:\n```\nmake\n\n  make all\n```\nWait."),
        ("1. Run:\n\tmake -j\n2. Wait.", "1. Run:\n```\nmake -j\n```\n2. Wait."),
        ("Run it.\n```sh\nmake\n\nTest\n```", "Run it.\n```\nmake\n\nTest\n```"),
        ("She said:\n\n    Come in, and\n    sit down.", "She said:\nCome in, and sit down."),
        ("It is.  We go.\nSo be.  We do.", "It is. We go.\nSo be. We do."),
        ("Fees:\nBoat     Day  Week\nBig Auk       20", "Fees:\n- Boat: Big Auk; Week: 20"),
        ("Boat   Owner\n-----  -----\nAuk    Al", "- Boat: Auk; Owner: Al"),
        ("+---+---+\n| A | B |\n+===+===+\n| c | d |\n+---+---+", "- A: c; B: d"),
        ("Boat\tDay\tWeek\nAuk\t5\t20", "- Boat: Auk; Day: 5; Week: 20"),
        ("Tea ........ 2.50\nCoffee ..... 3.00", "- Tea: 2.50\n- Coffee: 3.00"),
    ],
)
def test_layout_gives_lists_code_and_tables(text, expected):
    assert sections(text) == [("", expected)]


def test_a_table_of_contents_is_left_out_with_a_note():
    notes = []
    text = "Contents\n\nRent ....... 2\nKeys ....... 3\n\nRent\n\nPay it."
    assert "Keys" not in str(sections(text, notes))
    assert notes


LINES = [
    "Oar",
    "keel",
    "Mast?",
    "Q: ",
    "A: ",
    "1. ",
    "- ",
    "    ",
    "\t",
    "|",
    "---",
    "```",
    "# ",
    ":",
    ". ",
    "\n",
    "\n\n",
]


@settings(derandomize=True, max_examples=400, deadline=None)
@given(st.lists(st.sampled_from(LINES), max_size=25))
def test_no_layout_loses_a_word(parts):
    text = "".join(parts)
    found = str(sections(text))
    assert all(word in found for word in re.findall("Oar|keel|Mast", re.sub("```.*", "", text)))
