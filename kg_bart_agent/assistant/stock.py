"""What the bot says when it quotes nothing."""

from kg_bart_agent.assistant.acts import Act
from kg_bart_agent.documents.snapshot import Snapshot
from kg_bart_agent.values import Utterance

UNKNOWN = "I don't know. I couldn't find that in my documents."
STOCK_REPLIES = {
    Act.QUESTION: UNKNOWN,
    Act.FOLLOW_UP: UNKNOWN,
    Act.LIST: UNKNOWN,
    Act.CASUAL: "I see. I don't know much about that. Is there something I can look up for you?",
    Act.MORE: "That's all I know about it. What else would you like to talk about?",
    Act.GREETING: "Hello! What would you like to know?",
    Act.HOW_ARE_YOU: "I'm doing well, thanks! What would you like to talk about?",
    Act.ABOUT_BOT: "I'm a chatbot with no life of my own. I answer from my documents, so ask away!",
    Act.THANKS: "You're welcome!",
    Act.FAREWELL: "Goodbye! It was nice talking to you.",
    Act.REMARK: "All right! Is there anything else you would like to know?",
}
# BART was trained to say one of these when it has nothing to add. API clients send only text, and a later turn
# tells by them that the reply rested on no document.
NOTHING_TO_ADD = (
    "I don't know much about that.",
    "That's not something my documents cover.",
    "I have nothing on that in my documents.",
    "I can't add much on that one.",
)
_SUBJECTS = 6  # that the bot names
_LONGEST_SUBJECT = 80  # characters


def admits_ignorance(reply: str) -> bool:
    return any(sentence in reply for sentence in NOTHING_TO_ADD)


def is_stock(reply: str) -> bool:
    return reply in STOCK_REPLIES.values() or admits_ignorance(reply)


def introduction(snapshot: Snapshot) -> str:
    """What the bot is, and what its base holds."""
    opening, count = STOCK_REPLIES[Act.ABOUT_BOT], snapshot.count_documents()
    if not count:
        return f"{opening}\nI have no documents yet."
    holdings = f"{opening}\nI have {count:,} document{'s' * (count > 1)}."
    titles = dict.fromkeys(window.title for window in snapshot.spread(_SUBJECTS))
    subjects = [f"- {title}" for title in titles if 0 < len(title) <= _LONGEST_SUBJECT]
    return "\n".join([f"{holdings} Some of the subjects:", *subjects]) if subjects else holdings


def as_stock(line: Utterance) -> Utterance:
    """An introduction without its subjects, which the chat has not been about."""
    opening = STOCK_REPLIES[Act.ABOUT_BOT]
    return Utterance(opening, wizard=True) if line.wizard and line.text.startswith(opening) else line
