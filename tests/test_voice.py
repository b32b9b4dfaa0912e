"""BART's own replies over documents, and the support check that stands behind them."""

from dataclasses import replace

import pytest
import torch
from huggingface_hub import constants
from hypothesis import given
from hypothesis import strategies as st

from kg_bart_agent import Chat, KgBartError, Passage, Utterance
from kg_bart_agent.assistant import verify
from kg_bart_agent.assistant.assistant import Occasion
from kg_bart_agent.assistant.stock import admits_ignorance
from kg_bart_agent.documents import indexing
from kg_bart_agent.values import Replies, Turn
from kg_bart_agent.words import share, terms

REMARKS = {
    "Hi! I just adopted a kitten and I'm so excited": "Cat",
    "My grandad is teaching me to play chess": "Chess",
    "We are finally going to see the Eiffel Tower in May": "Eiffel Tower",
    "I have been listening to a lot of jazz lately": "Jazz",
    "I made my own pizza last night": "Pizza",
    "The moon looked huge from my window tonight": "Moon",
}
HOSTEL = """
# Deposit

The deposit is returned only if the room is left clean.

# Smoking

Guests must not smoke on the balcony.

# Showers

To get hot water:

1. Buy a token.
2. Turn the red tap.

# Breakfast

Breakfast is served in the courtyard from 7 to 10.
"""


@pytest.fixture(scope="module")
def talker():
    """The sample, and a hostel's rules."""
    chat = Chat()
    indexing.add_document(chat.assistant.base, "hostel.md", HOSTEL.encode())
    return chat


@pytest.fixture(scope="module")
def remarks(talker):
    return [answer(talker, remark) for remark in REMARKS]


def answer(chat, message):
    return chat.assistant.answer(Turn((Utterance(message),)))


def passes(talker, reply, evidence, title="Notes", message=""):
    return verify.supports(verify.check(reply, Passage(title, evidence), message, talker.assistant.models))


def test_remarks_get_a_reaction_and_a_supported_fact_from_bart(talker, remarks):
    replies = talker.writer(remarks)
    assert [reply.citations[0].title for reply in replies] == list(REMARKS.values())
    assert sum(reply.text != own.reply.text for reply, own in zip(replies, remarks, strict=True)) >= 5
    drafts = talker.writer.drafts(remarks)
    overlaps = [share(terms(own.quotes[0].body), terms(draft[0])) for draft, own in zip(drafts, remarks, strict=True)]
    assert sum(overlaps) / len(overlaps) > 0.6


def test_a_broken_decoder_shows_and_none_of_its_words_reach_the_user(talker, remarks):
    norm = talker.pipeline.engine.network.bart.decoder.layers[-1].final_norm
    healthy = norm.weight.data
    norm.weight.data = healthy[torch.randperm(len(healthy), generator=torch.Generator().manual_seed(0))].neg()
    brief = replace(talker.pipeline, decoding=replace(talker.decoding, max_length=12))
    try:
        replies = replace(talker.writer, pipeline=lambda: brief)(remarks)
    finally:
        norm.weight.data = healthy
    assert [reply.text for reply in replies] == [own.quotes[0].body for own in remarks]


def test_quoted_never_loads_bart_and_written_is_unchecked(talker, remarks):
    quoting = replace(talker.writer, mode=Replies.QUOTED, pipeline=None)
    assert quoting(remarks) == [own.reply for own in remarks]
    writing = replace(talker.writer, mode=Replies.WRITTEN, models=None)
    assert [reply.text for reply in writing(remarks[:2])] == [draft for (draft,) in writing.drafts(remarks[:2])]
    with pytest.raises(KgBartError, match="auto, quoted, written"):
        Chat(replies="free")


@pytest.mark.parametrize(
    ("message", "quoted"),
    [
        ("do I get my deposit back?", "only if the room is left clean"),
        ("can I smoke on the balcony?", "must not smoke"),
        ("how do I get hot water in the shower", "1. Buy a token."),
        ("what is the capital of Australia?", "I don't know"),
    ],
)
def test_conditions_prohibitions_steps_and_refusals_are_never_reworded(talker, message, quoted):
    (reply,) = replace(talker.writer, pipeline=None)([answer(talker, message)])
    assert quoted in reply.text


@pytest.mark.parametrize(
    ("draft", "is_kept"),
    [
        ("Breakfast's served in the courtyard, from 7 to 10.", True),
        ("Breakfast is served in the courtyard.", False),  # true, but no longer the answer
        ("Yes, breakfast is served in the courtyard from 7 to 10.", False),
        ("That sounds nice!", False),
        ("", False),
    ],
)
def test_a_written_answer_must_still_answer(talker, draft, is_kept):
    assert talker.writer.checked(answer(talker, "when is breakfast served?"), [draft]) == (draft if is_kept else None)


def test_a_failed_fact_gives_way_to_the_quotation(talker, remarks):
    draft = "Congratulations! Cats were first bred on Mars. What is its name?"
    assert (
        talker.writer.checked(remarks[0], [draft]) == f"Congratulations! {remarks[0].quotes[0].body} What is its name?"
    )


def test_a_remark_with_nothing_to_add_says_so_and_cites_nothing(talker):
    own = answer(talker, "My car failed its inspection again and I'm fed up")
    (reply,) = talker.writer([own])
    assert (own.occasion, reply.citations) == (Occasion.NOTHING_TO_ADD, ())
    assert admits_ignorance(reply.text) and reply.text != own.reply.text
    assert talker.writer.checked(own, ["Most cars fail on their brakes. I can't add much on that one."]) is None


def test_tell_me_more_goes_on_from_a_reworded_fact(talker):
    lines = ["I love cats", "How nice! Cats come from the African wildcat. Do you have one?", "tell me more"]
    history = tuple(Utterance(line, wizard=at == 1) for at, line in enumerate(lines))
    assert "Cats sleep" in talker.assistant.answer(Turn(history)).reply.text


def test_a_title_that_the_chat_has_not_named_stays_with_the_fact(talker, remarks):
    (quote,) = remarks[0].quotes
    myth = replace(remarks[0], quotes=[replace(quote, window=replace(quote.window, title="Cat myths"))])
    assert talker.writer.checked(myth, [f"How nice! {quote.body}"]) == f"How nice! Cat myths: {quote.body}"


def test_a_model_that_cannot_be_downloaded_leaves_quotations(remarks, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    chat = Chat()
    chat.saved.bart_model = "nobody/never-cached"
    writer = chat.writer
    with pytest.warns(UserWarning, match="stay quotations"):
        assert writer(remarks) == [own.reply for own in remarks]


def test_written_small_talk_does_not_end_the_subject(talker):
    talker.reset()
    replies = [talker.say(line) for line in ("What is the Eiffel Tower?", "thanks!", "how tall is it")]
    assert not replies[1].citations
    assert "330" in replies[2].text


@pytest.mark.parametrize(
    ("title", "evidence", "reply"),
    [
        ("Ferry", "It carries 200 people from Oslo to Kiel.", "The ferry carries 200 people from Oslo to Kiel."),
        ("Owl", "Owls hunt mostly at night.", "What a lovely thing to see! Owls hunt mostly at night. Did it hoot?"),
        ("Mill", "The mill was constructed in 1820.", "The mill was built in 1820."),
    ],
)
def test_a_fair_rewording_passes(talker, title, evidence, reply):
    assert passes(talker, reply, evidence, title)


@pytest.mark.parametrize(
    ("evidence", "reply"),
    [
        ("The drug is safe for adults over 18.", "The drug is safe."),
        ("Parking is free (except on weekends).", "Parking is free."),
        ("Staff get 25 days when they have worked five years.", "Staff get 25 days."),
        ("The king was reportedly poisoned.", "The king was poisoned."),
        ("The heating is off in summer.", "The heating is on in summer."),
        ("Dogs are not allowed on deck.", "Dogs are allowed on deck."),
        ("The ferry sails from Oslo to Kiel.", "The ferry sails from Kiel to Oslo."),
        ("The ferry sails from Oslo to Kiel.", "The ferry sails from Oslo to Kiev."),
        ("The cable is 30 metres long.", "The cable is 30 feet long."),
        ("The lease runs for five years.", "The lease runs for six years."),
        ("Oranges are rich in vitamin C.", "Oranges are rich in vitamin D."),
        ("The cable is 30 metres long.", "I have one at home. The cable is 30 metres long."),
    ],
)
def test_a_changed_claim_is_stopped(talker, evidence, reply):
    """By one part of the check or another, as the writer applies them."""
    source = Passage("Notes", evidence)
    is_written = not verify.is_binding(source, talker.assistant.models)
    assert not (is_written and passes(talker, reply, evidence))


def test_a_fact_may_not_repeat_itself():
    evidence = Passage("Dog", "The dog is a descendant of the wolf.")
    assert verify.repeats("The dog is a descendant of the wolf's dog.", evidence)
    assert not verify.repeats("Dogs descend from the wolf.", evidence)


def test_a_later_draft_stands_in_for_one_that_fails(talker):
    drafts = ["Breakfast is served on the roof from 7 to 10.", "Breakfast's served in the courtyard, from 7 to 10."]
    assert talker.writer.checked(answer(talker, "when is breakfast served?"), drafts) == drafts[1]


@given(st.integers(-999, 9999), st.integers(-999, 9999), st.sampled_from(["{}", "{}%", "{}.5"]))
def test_a_figure_must_be_exactly_the_evidences(talker, given_figure, said_figure, form):
    evidence, reply = (f"The reading was {form.format(figure)} today." for figure in (given_figure, said_figure))
    assert verify.is_exact(reply, evidence, talker.assistant.models) == (given_figure == said_figure)
