"""Windows, and quotations that are whole. No model is involved: the piece that answers is given."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kg_bart_agent.assistant.more import go_on
from kg_bart_agent.assistant.quote import choose_quotes, reply_text, surroundings
from kg_bart_agent.documents import indexing
from kg_bart_agent.documents.blocks import Block, Kind
from kg_bart_agent.documents.pieces import NO_LEAD, pieces
from kg_bart_agent.documents.store import KnowledgeBase
from kg_bart_agent.documents.windows import WINDOW_WORDS, cut_windows, size

FILLER = "The hall was painted green last spring by the caretaker and two of his nephews. "


@pytest.fixture
def quoting(tmp_path):
    def quote(markdown, wants_list=0.0, **chances):
        base = KnowledgeBase(tmp_path / "kb.db", create=True)
        indexing.add_document(base, "club.md", markdown.encode())
        with base.reading() as snapshot:
            windows = snapshot.windows(snapshot.ids())
            around = surroundings(snapshot, windows)
        texts = [piece.text.lower() for window in windows for piece in window.pieces]
        given = [sum(chance for word, chance in chances.items() if word in text) for text in texts]
        return reply_text(choose_quotes(windows, np.array(given), around, 0.005, wants_list))

    return quote


@pytest.mark.parametrize(
    ("markdown", "word", "expected"),
    [
        ("# Club\n\nThe club is old. The club has a sauna. It is red.", "sauna", "The club has a sauna."),
        ("# Banned\n\n## Pool\n\nDiving off the roof.", "diving", "Banned > Pool: Diving off the roof."),
        (
            "# Club\n\nThese are myths.\n\n- The club closes in May.",
            "may",
            "These are myths.\n- The club closes in May.",
        ),
        (
            "# Club\n\nThe club lends rackets. Juniors cannot borrow rackets. Tea is at four.",
            "lends",
            "The club lends rackets. Juniors cannot borrow rackets.",
        ),
        (
            "# Club\n\nThe club is free. However, guests pay.",
            "guests",
            "The club is free. However, guests pay.",
        ),
        (
            "# Club\n\nFor club members over 70:\n\nParking is free.",
            "parking",
            "For club members over 70:\nParking is free.",
        ),
        (
            '# Club\n\n!!! danger "Never in the club"\n    Light the stove with petrol.',
            "stove",
            "Danger: Never in the club:\nLight the stove with petrol.",
        ),
        (
            "# Club\n\nWipe the club disk.\n\n> [!WARNING]\n> Back it up first.",
            "wipe",
            "Wipe the club disk.\nWarning:\nBack it up first.",
        ),
        (
            "# Club\n\nTo join the club:\n\n1. Sign.\n2. Pay.\n3. Swim.\n\nTea is at four.",
            "pay",
            "To join the club:\n1. Sign.\n2. Pay.\n3. Swim.",
        ),
        (
            "# Club\n\nInstall the club app:\n\n```sh\napt install club\n  --yes\n```",
            "app",
            "Install the club app:\n```\napt install club\n  --yes\n```",
        ),
        (
            "# Club\n\n| Club room | Fee |\n|---|---|\n| Hall | 5 |\n| Attic | 9 |",
            "attic",
            "- Club room: Attic; Fee: 9",
        ),
        ("# Club\n\nGuests:\n\nNo key.\n\nClub members:\n\nA free key.", "free", "Club members:\nA free key."),
        (
            "# Club\n\nThe sign over the door says:\n\nKeep out.\n\nThe club allows dogs.",
            "dogs",
            "The club allows dogs.",
        ),
        ("# Not lent\n\nBooks not lent elsewhere.", "books", "Not lent: Books not lent elsewhere."),
        (
            "# Club\n\n| Club room | Fee |\n|---|---|\n| Hall | 5 |\n| Attic | 9 |\n\nThese are not for guests.",
            "hall",
            "- Club room: Hall; Fee: 5\nThese are not for guests.",
        ),
        (
            "# Club\n\nThis is for coaches only. The club repays:\n\n- Petrol",
            "petrol",
            "This is for coaches only. The club repays:\n- Petrol",
        ),
        ("# Club\n\nThe club has two plans:\n\n## Day\n\nCheap.", "plans", "The club has two plans:\n…"),
    ],
    ids=lambda value: value if len(value) < 9 else "",
)
def test_a_quotation_is_whole_and_no_more(quoting, markdown, word, expected):
    assert quoting(markdown, **{word: 1}) == expected


def test_a_lead_in_stays_with_an_item_that_is_windows_away(quoting):
    items = "".join(f"- {FILLER}\n" for _ in range(80))
    reply = quoting(f"# Club\n\nThe club forbids all this.\n\n{items}- Skating.\n", skating=1)
    assert reply == "The club forbids all this.\n- Skating.\n…"


def test_a_lead_in_brings_a_list_that_runs_into_the_next_window(quoting):
    items = "".join(f"- {n} {FILLER}\n" for n in range(12))
    reply = quoting(f"# Club\n\nThe club's works were:\n\n{items}", works=1)
    assert reply.count("\n- ") == 12 and "…" not in reply


def test_one_item_brings_its_whole_list_only_if_a_list_is_wanted(quoting):
    markdown = "# Club\n\nThe club's works.\n\n" + f"- {FILLER}\n" * 4 + "- Skating.\n"
    assert quoting(markdown, skating=1).count("\n- ") == 1
    assert quoting(markdown, wants_list=0.9, skating=1).count("\n- ") == 5


def test_going_on_tells_each_like_sentence_once(tmp_path):
    base, told = KnowledgeBase(tmp_path / "kb.db", create=True), ["Hello."]
    facts = [
        f"The daily meal allowance for staff in {city} is {n}0 euros." for n, city in enumerate(["Rome", "Oslo"], 3)
    ]
    indexing.add_document(base, "meal.txt", " ".join(facts).encode())
    with base.reading() as snapshot:
        while quote := go_on(snapshot, snapshot.windows(snapshot.ids())[0], told):
            told.append(quote.text)
    assert told[1:] == facts


def test_a_second_section_is_quoted_only_if_it_is_likely(quoting):
    markdown = "# Pool\n\nThe pool opens at six.\n\n# Gym\n\nThe gym opens at ten."
    assert quoting(markdown, six=0.6, ten=0.4) == "The pool opens at six.\n\nThe gym opens at ten."
    assert quoting(markdown, six=0.99, ten=0.01) == "The pool opens at six."


TEXTS = st.lists(st.sampled_from([FILLER, "See:", "A b.", "word " * 90]), max_size=6).map(" ".join).map(str.strip)
BLOCKS = st.recursive(
    st.just([]),
    lambda inner: st.lists(st.builds(Block, st.sampled_from(Kind), TEXTS, children=inner), max_size=4),
    max_leaves=6,
)


@given(BLOCKS)
def test_windows_lose_nothing_and_stand_alone(blocks):
    flat = pieces(blocks)
    seen = set()
    for window in cut_windows(flat):
        positions = {piece.position for piece in window}
        assert {piece.lead for piece in window} <= positions | {NO_LEAD}
        new = [piece for piece in window if piece.position not in seen]
        assert sum(map(size, new)) <= 2 * WINDOW_WORDS + max(map(size, new))
        seen |= positions
    assert seen == set(range(len(flat)))
