"""Cited chat with the shipped model, and the rules that make it safe to trust."""

import pytest

from kg_bart_agent import Chat, KgBartError, Passage, Reply, Utterance
from kg_bart_agent.assistant import verify
from kg_bart_agent.assistant.intent import read_intent
from kg_bart_agent.documents import indexing
from kg_bart_agent.documents.store import KnowledgeBase
from kg_bart_agent.values import Purpose
from tests import tiny


@pytest.mark.parametrize(
    ("question", "answer", "title"),
    [
        ("Where were the first cases of COVID-19 found?", "Wuhan", "COVID-19"),
        ("how high is mount everest", "8,849", "Mount Everest"),
        ("python creator", "Guido", "Python"),
        ("Tell me about jazz", "style of music", "Jazz"),
    ],
)
def test_the_shipped_model_answers_and_cites(chat, question, answer, title):
    reply = chat.say(question)
    assert answer in reply.text
    assert [cited.title for cited in reply.citations] == [title]
    assert answer in reply.citations[0].text


def test_it_follows_the_subject_and_a_change_of_subject(chat):
    chat.say("What is the Eiffel Tower?")
    assert "1887" in chat.say("when was it built?").text
    chat.say("thanks!")
    assert "330" in chat.say("how tall is it").text
    assert "384,400" in chat.say("how far away is the moon").text
    assert not chat.say("who was Napoleon?").citations
    assert not chat.say("when was he born?").citations


@pytest.mark.parametrize("question", ["What is the capital of Australia?", "how do i reset my password"])
def test_it_says_when_it_does_not_know(chat, question):
    reply = chat.say(question)
    assert "don't know" in reply.text
    assert reply.citations == ()


def test_it_never_offers_a_sentence_twice_nor_takes_the_users_words(chat):
    replies = [chat.say("I love my cats")] + [chat.say("tell me more") for _ in range(8)]
    cited = [passage for reply in replies for passage in reply.citations]
    assert len(cited) == len(set(cited)) == 7
    assert "my cats" not in replies[0].text
    assert "all I know" in replies[-1].text


def test_a_running_chat_sees_an_edit_at_once(tmp_path):
    base, file = KnowledgeBase(tmp_path / "kb.db", create=True), tmp_path / "leave.md"
    chat = Chat(base.path)
    assert not chat.say("How many days of holiday do staff get?").citations
    for days in ("25", "31"):
        file.write_text(f"# Leave\n\nStaff get {days} days of holiday a year. Requests go to a manager.")
        indexing.index(base, [file])
        reply = chat.say("How many days of holiday do staff get?")
        assert days in reply.text
        assert reply.citations[0].source == f"{file}, Leave"


def test_python_and_the_agent_give_the_same_reply(chat):
    reply = tiny.ask(tiny.agent("-mf", "zoo:kg_bart/base/model"), text="I really like coffee")
    assert reply["text"] == chat.say("I really like coffee").text
    assert reply["citations"][0]["title"] == "Coffee"


def test_a_batch_keeps_conversations_apart(chat):
    lines = ["hello", "who created python", "what is a quasar", "how far away is the moon"]
    histories = [[Utterance(line)] for line in lines]
    assert [r.text for r in chat.replies(histories)] == [chat.replies([h])[0].text for h in histories]


def test_a_message_past_the_limit_is_refused_and_forgotten(chat):
    with pytest.raises(KgBartError, match="limit is 10,000"):
        chat.say("cats " * 2001)
    assert chat.history == []


@pytest.mark.parametrize(
    ("purpose", "messages"),
    [
        (Purpose.GREETING, ["hi", "Hello there!", "good morning", ""]),
        (Purpose.HOW_ARE_YOU, ["How are you today?", "hey, what's up"]),
        (Purpose.ABOUT_BOT, ["who are you", "What's your name?", "what can you do"]),
        (Purpose.THANKS, ["thanks a lot", "Thank you, that was helpful"]),
        (Purpose.FAREWELL, ["bye", "ok, see you later"]),
        (Purpose.REMARK, ["ok", "Wow, that's interesting!", "no", "i didn't know that"]),
        (Purpose.QUESTION, ["what is love", "vacation policy", "hi, do cats purr", "can i take a day off"]),
        (Purpose.CHAT, ["I love cats", "do you like jazz?", "tell me more", "what else?"]),
    ],
)
def test_intent_needs_no_capitals_or_question_mark(purpose, messages):
    assert [read_intent(message).purpose for message in messages] == [purpose] * len(messages)


FACT = Passage("Ferry", "The ferry (built in 1990) carries 200 people from Oslo to Kiel.")
RULE = Passage("Dogs", "Dogs are not allowed on deck.")


@pytest.mark.parametrize(
    "text",
    [
        "The ferry carries 300 people from Oslo to Kiel.",
        "The ferry carries 200 people from Kiel to Oslo.",
        "The ferry never carries 200 people.",
        "Dogs are allowed on deck.",
        "Oslo carries 200 people.",
        "I love the ferry.",
        "",
    ],
)
def test_an_unsupported_reply_becomes_a_quote(text):
    checked = verify.checked(Reply(text, (FACT, RULE)), Purpose.CHAT, FACT)
    assert (checked.text, checked.citations) == (FACT.text, (FACT,))


@pytest.mark.parametrize(
    ("fact", "claim"),
    [
        ("The heating is off in summer.", "The heating is on in summer."),
        ("Cats purr when they are hurt.", "Cats purr when they hurt."),
        ("The museum shop is open.", "The museum shop was open."),
        ("Parking is free (except on weekends).", "Parking is free."),
        ("Staff get 25 days when they have worked five years.", "Staff get 25 days."),
    ],
)
def test_small_words_and_conditions_matter(fact, claim):
    assert not verify.supports(Passage("", fact), claim)


def test_supported_sentences_stay_and_are_what_is_cited():
    reply = Reply("That's great! I have a boat. I know that dogs are not allowed on deck.", (FACT, RULE))
    checked = verify.checked(reply, Purpose.CHAT, FACT)
    assert (checked.text, checked.citations) == ("That's great! Dogs are not allowed on deck.", (RULE,))


def test_half_an_answer_is_enough_for_chat_but_not_for_a_question():
    reply = Reply("The ferry carries 200 people.", (FACT,))
    assert verify.checked(reply, Purpose.CHAT, FACT).text == reply.text
    assert verify.checked(reply, Purpose.QUESTION, FACT).text == FACT.text


def test_citations_follow_the_reply_and_not_the_ranking():
    assert verify.cite("Sadly no dogs are allowed on deck", (FACT, RULE)) == (RULE,)
    assert verify.cite("I like that ferry", (FACT, RULE)) == ()
