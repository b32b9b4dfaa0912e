"""A paragraph's sentences."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kg_bart_agent.documents.blocks import clean
from kg_bart_agent.documents.sentences import LONGEST_PASSAGE, sentences


@pytest.mark.parametrize(
    "text",
    [
        "Open a requests.Session first.|Close it later.",
        "See https://example.com/a?b=C.D for more.|It is short.",
        "It weighs approx. 3 kg.|Lift it with care.",
        "The min. order is 5 pcs. per box, incl. VAT.|We pack it.",
        "Ask Asst. Mgr. Roe in Blk. C, ext. 41.|She has the key.",
        'The shelf is 5" deep.|The desk is 30" high.|Both are oak.',
        'Type "mode 3".|Then type "go".',
        "2. Turn the key.|Wait.",
        "Is it open?|No.|It shut at 5 p.m. on Friday.",
    ],
)
def test_sentences_end_only_at_their_ends(text):
    assert list(sentences(text.replace("|", " "))) == text.split("|")


PARTS = st.sampled_from([". ", ", ", " ", '"', '5"', "approx. ", "A", "。", "word " * 150, "x" * 700])


@settings(derandomize=True, deadline=None)
@given(st.lists(st.text(max_size=12) | PARTS))
def test_splitting_loses_nothing_and_bounds_each_sentence(parts):
    text = clean("".join(parts))
    split = list(sentences(text))
    assert all(0 < len(sentence) <= LONGEST_PASSAGE for sentence in split)
    assert "".join("".join(split).split()) == "".join(text.split())
