"""What the bot says when it quotes nothing."""

from kg_bart_agent.assistant.acts import Act

UNKNOWN = "I don't know. I couldn't find that in my documents."
STOCK_REPLIES = {
    Act.QUESTION: UNKNOWN,
    Act.FOLLOW_UP: UNKNOWN,
    Act.CASUAL: "I see. I don't know much about that. Is there something I can look up for you?",
    Act.MORE: "That's all I know about it. What else would you like to talk about?",
    Act.GREETING: "Hello! What would you like to know?",
    Act.HOW_ARE_YOU: "I'm doing well, thanks! What would you like to talk about?",
    Act.ABOUT_BOT: "I'm a chatbot with no life of my own. I answer from my documents, so ask away!",
    Act.THANKS: "You're welcome!",
    Act.FAREWELL: "Goodbye! It was nice talking to you.",
    Act.REMARK: "All right! Is there anything else you would like to know?",
}
STOCK_TEXTS = frozenset(STOCK_REPLIES.values())
