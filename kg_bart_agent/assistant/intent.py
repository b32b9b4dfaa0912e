"""What a message is after, from its words alone: neither capitals nor a question mark are needed."""

import re
from dataclasses import dataclass

from kg_bart_agent.values import Purpose
from kg_bart_agent.words import FUNCTION_WORDS, terms, word_set, words

STOCK_REPLIES = {
    Purpose.UNKNOWN: "I don't know. I couldn't find that in my documents.",
    Purpose.NOTHING_TO_ADD: "I see. I don't know much about that. Is there something I can look up for you?",
    Purpose.ALL_TOLD: "That's all I know about it. What else would you like to talk about?",
    Purpose.GREETING: "Hello! What would you like to know?",
    Purpose.HOW_ARE_YOU: "I'm doing well, thanks! What would you like to talk about?",
    Purpose.ABOUT_BOT: "I'm a chatbot with no life of my own. I answer from my documents, so ask away!",
    Purpose.THANKS: "You're welcome!",
    Purpose.FAREWELL: "Goodbye! It was nice talking to you.",
    Purpose.REMARK: "All right! Is there anything else you would like to know?",
}

_GREETINGS = word_set("hi hello hey heya hiya howdy yo greetings morning afternoon evening meet")
_THANKS = word_set("thanks thank thx ty cheers appreciate appreciated")
_FAREWELLS = word_set("bye goodbye farewell goodnight night later cya")
_FEELINGS = word_set("""
    ok okay alright right fine good great nice cool awesome amazing interesting fascinating neat
    wonderful excellent perfect fun funny crazy weird wild impressive helpful useful wow oh ah aha
    hmm hm huh lol haha yes yeah yep yup sure nope nah sorry well really pretty quite lot lots
    bit never mind nevermind idea knew sounds sound makes sense see got get agree guess think love
    loved like liked enjoy hate favorite favourite fan big glad happy sad tired bored today day
    help talk talking chat chatting friend soon take care gotta go going true indeed wrong bad
    always nothing feel feeling meeting everyone anyway
""")
_REQUESTS = word_set("""
    tell explain describe please know learn hear something anything else another fact facts
    information info detail details continue let lets want wanted wanna give talk
""")
SOCIAL_WORDS = _GREETINGS | _THANKS | _FAREWELLS | _FEELINGS
PRONOUNS = re.compile(r"\b(it|its|he|him|his|she|her|they|them|their)\b|\b(that|this|there)\W*$", re.I)

_ASKS = re.compile(
    r"\b(what|whats|when|where|which|who|whom|whose|why|how)\b"
    r"|^((and|but|so|ok|okay) )?"
    r"(is|are|was|were|do|does|did|can|could|will|would|should|has|have|may|must|am) "
)
_ASKS_TO_BE_TOLD = re.compile(
    r"^\W*((hi|hello|hey|thanks|ok|okay|cool|and|so|now|please)\b\W*)*"
    r"((can|could|would|will) you (please )?)?"
    r"(tell me( more)?( about)?|do you know( anything)?( about)?|explain|describe|(what|how) about"
    r"|let'?s talk about|what (else )?(do you know|can you tell me) about)?\b",
    re.I,
)
_HOW_ARE_YOU = re.compile(
    r"\bhow (are|r|have|do) (you|u)\b|\bhow( s|s| is| was) (it going|your day|life)|\bwhat ?s up\b"
)
_ABOUT_BOT = re.compile(
    r"\b((who|what|how old|where) are you( from)?|what (can|do) you (do|know)|who (made|built|created) you"
    r"|are you (a |an )?(bot|robot|human|person|real|ai|alive|chatbot|there)|(can you )?help( me)?)$"
    r"|\bwhat (topics|subjects|documents|things) (do|can) you\b|\byour (name|age|favou?rite|hobb\w+)\b"
)
_MORE = re.compile(r"\b(more|else|another|continue|go on|elaborate|tell)\b|^(yes|yeah|sure|and|why|really)( please)?$")
_OPINION = re.compile(r"\b(do you (like|love|enjoy|have)|have you( ever)?|what do you think)\b")
_PERSONAL = word_set("i im ive my mine we our youre re")
_MEASURES = terms("often long soon exactly")
_SPECIFIC = word_set("where when why how")
_THIRD_PARTY = word_set("it its he she they them that this his her their")


@dataclass(frozen=True)
class Intent:
    purpose: Purpose
    query: str = ""  # the message without its courtesies; empty if it only says "go on"
    more: bool = False  # asks for something that has not been said yet

    @property
    def own(self) -> frozenset[str]:
        """What it says by itself. "How often?" says nothing."""
        return frozenset() if terms(self.query) <= _MEASURES else terms(self.query)

    @property
    def introduces(self) -> bool:
        """Whether, if it names only a subject, it asks what that is. Where, when and why ask for more."""
        return _SPECIFIC.isdisjoint(words(self.query))


def read_intent(message: str) -> Intent:
    spoken = words(message)
    line, said = " ".join(spoken), set(spoken)
    own = [word for word in spoken if word not in FUNCTION_WORDS]
    content = [word for word in own if word not in SOCIAL_WORDS | _REQUESTS]
    asks = bool(_ASKS.search(line)) and not _OPINION.search(line)
    if _HOW_ARE_YOU.search(line) and not content:
        return Intent(Purpose.HOW_ARE_YOU)
    if len(content) <= 2 and (about := _ABOUT_BOT.search(line)) and (about[0] != "help" or not content):
        return Intent(Purpose.ABOUT_BOT)
    # "What is love?" and "Is it big?" ask about words that would otherwise be small talk.
    literal = asks and "you" not in said and not line.startswith(("how ", "what a ")) and set(own) - _REQUESTS
    if not content and not literal:
        for kind, signs in ((Purpose.FAREWELL, _FAREWELLS), (Purpose.THANKS, _THANKS)):
            if said & signs and "more" not in said:
                return Intent(kind)
        if _MORE.search(line) and not said & {"no", "nothing"}:
            return Intent(Purpose.CHAT, more=True)
        if said & _GREETINGS or not spoken:
            return Intent(Purpose.GREETING)
        if not (asks and (said & _THIRD_PARTY or (len(spoken) <= 3 and not own))):
            return Intent(Purpose.ABOUT_BOT if _OPINION.search(line) else Purpose.REMARK)
    query = _ASKS_TO_BE_TOLD.sub("", message, count=1).strip() or message
    more = bool(re.search(r"\b(more|else)( \w+){0,4} about\b", line))
    remark = said & _PERSONAL or _OPINION.search(line) or spoken[0] in _THIRD_PARTY | _FEELINGS
    if asks or not remark:  # bare keywords are a search
        return Intent(Purpose.QUESTION, query, more)
    return Intent(Purpose.CHAT, " ".join(content), True)
