"""Cited chat with the shipped model, and the rules that make it safe to trust."""

import pytest

from kg_bart_agent import Chat, KgBartError, Passage, Utterance
from kg_bart_agent.assistant.acts import Act
from kg_bart_agent.assistant.stock import STOCK_REPLIES
from kg_bart_agent.citing import cite
from kg_bart_agent.documents import indexing
from kg_bart_agent.documents.sentences import sentences
from kg_bart_agent.documents.store import KnowledgeBase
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
    cited = [sentence for reply in replies for passage in reply.citations for sentence in sentences(passage.text)]
    assert len(cited) == len(set(cited)) == 7
    assert len(list(sentences(replies[0].citations[0].text))) == 1
    assert "my cats" not in replies[0].text
    assert "all I know" in replies[-1].text


def test_a_running_chat_sees_an_edit_at_once(tmp_path):
    base, file = KnowledgeBase(tmp_path / "kb.db", create=True), tmp_path / "leave.md"
    chat = Chat(base.path, replies="quoted")
    assert not chat.say("How many days of holiday do staff get?").citations
    for days in ("25", "31"):
        file.write_text(f"# Leave\n\nStaff get {days} days of holiday a year. Requests go to a manager.")
        indexing.index(base, [file])
        reply = chat.say("How many days of holiday do staff get?")
        assert days in reply.text
        assert reply.citations[0].source == "leave.md, Leave"


def test_python_and_the_agent_give_the_same_reply(chat):
    reply = tiny.ask(tiny.agent("-mf", "zoo:kg_bart/base/model", "--replies", "quoted"), text="I really like coffee")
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
    ("act", "messages"),
    [
        (Act.GREETING, ["hi", "Hello there!", "good morning", ""]),
        (Act.HOW_ARE_YOU, ["How are you today?", "how's it going"]),
        (Act.ABOUT_BOT, ["who are you", "What's your name?", "what can you do", "What can I ask?"]),
        (Act.THANKS, ["thanks a lot", "Thank you, that was helpful"]),
        (Act.FAREWELL, ["bye", "ok, see you later"]),
        (Act.REMARK, ["ok", "Wow, that's interesting!"]),
    ],
)
def test_small_talk_gets_a_fitting_line_and_no_citation(chat, act, messages):
    replies = chat.replies([[Utterance(message)] for message in messages])
    assert [(reply.text.split("\n")[0], reply.citations) for reply in replies] == [(STOCK_REPLIES[act], ())] * len(
        messages
    )


CAMPSITE = """
# Pitch A4

It costs 18 euros a night. It has shade.

# Pitch B7

It costs 26 euros a night. It has a socket.

# Reception

The Lisbon reception closes at 8 pm. Bookings in 2025 numbered 3,100.

# Getting help

Ring the warden on 555 0134.

# Showers

To get hot water:

1. Buy a token.
2. Put it in the slot.
3. Turn the red tap.
"""


@pytest.fixture(scope="module")
def campsite(tmp_path_factory):
    base = KnowledgeBase(tmp_path_factory.mktemp("campsite") / "kb.db", create=True)
    indexing.add_document(base, "campsite.md", CAMPSITE.encode())
    return Chat(base.path, replies="quoted")


@pytest.mark.parametrize(
    ("lines", "wanted"),
    [
        (["can you help me? who do I ring for help"], ["555 0134"]),
        (["how do I get a warm shower"], ["1. Buy a token.", "3. Turn the red tap."]),
        (["does pitch B7 have a socket?", "thanks!", "how much is it?"], ["26 euros"]),
        (["how much is pitch B7?", "and A4?"], ["18 euros"]),
        (["when does the recepton close"], ["8 pm"]),
    ],
)
def test_a_question_is_answered_however_it_is_put(campsite, lines, wanted):
    campsite.reset()
    reply = [campsite.say(line) for line in lines][-1]
    assert [part for part in wanted if part not in reply.text] == []


@pytest.mark.parametrize(
    "question",
    ["How much is pitch A5?", "When does the Porto reception close?", "How many bookings were there in 2026?"],
)
def test_a_neighbours_facts_are_not_given_for_something_absent(campsite, question):
    (reply,) = campsite.replies([[Utterance(question)]])
    assert (reply.text, reply.citations) == (STOCK_REPLIES[Act.QUESTION], ())
    assert reply.passages[0].title in ("Pitch A4", "Pitch B7", "Reception")


FACT = Passage("Ferry", "The ferry (built in 1990) carries 200 people from Oslo to Kiel.")
RULE = Passage("Dogs", "Dogs are not allowed on deck.")


def test_citations_follow_the_reply_and_not_the_ranking():
    assert cite("Sadly no dogs are allowed on deck", (FACT, RULE)) == (RULE,)
    assert cite("I like that ferry", (FACT, RULE)) == ()
