"""What the chat is about. It is read from the history's text, so the caller keeps no state."""

import re
from dataclasses import dataclass

from kg_bart_agent.assistant.intent import PRONOUNS, STOCK_REPLIES, read_intent
from kg_bart_agent.assistant.lookup import look_up
from kg_bart_agent.documents.store import Row, Snapshot
from kg_bart_agent.values import Purpose, Turn, Utterance
from kg_bart_agent.words import share, terms, words

_LOOK_BACK = 12  # lines
_NAME = re.compile(r"\b[A-Z][\w'-]*(?: (?:of |van |de |von )?[A-Z0-9][\w'-]*)*")
# A question that got no answer changes the subject only if it brought up a thing or a name.
_NEW_SUBJECT = re.compile(r"(?i:\b(who|what)('s| is| was) (?!the )|\babout\b)|\w [A-Z][a-z]")
_PEOPLE = {"he", "him", "his", "she", "her"}


@dataclass(frozen=True)
class Subject:
    name: str
    row: Row | None = None  # the passage that was last used; None if the base lacks the subject
    asked: str = ""  # the words of the question that the passage answered

    def resolve(self, query: str) -> str:
        """The query with the subject in place of its first pronoun, or else at its end."""
        resolved, count = PRONOUNS.subn(lambda _: self.name, query, count=1)
        return resolved if count else f"{query.rstrip('?. ')} {self.name}"


def find_subject(snapshot: Snapshot, turn: Turn) -> Subject | None:
    earlier = turn.history[-_LOOK_BACK - 1 : -1]
    for index in reversed(range(len(earlier))):
        line, before = earlier[index], earlier[:index]
        asked = before[-1].text if before and not before[-1].wizard else ""
        if not line.wizard:
            if index == len(earlier) - 1 and terms(query := read_intent(line.text).query):
                return Subject(query)  # a line that got no reply
        elif line.text == STOCK_REPLIES[Purpose.UNKNOWN] and _NEW_SUBJECT.search(asked) and not PRONOUNS.search(asked):
            return Subject(_content(asked))
        elif line.text not in STOCK_REPLIES.values():
            for hit in look_up(snapshot, line.text, 4).hits:
                passage = hit.row.passage
                if share(terms(line.text), terms(f"{passage.title} {passage.text}")) >= 0.5:
                    return Subject(_name(hit.row, before, turn.message), hit.row, _content(asked))
            if terms(query := read_intent(asked).query):
                return Subject(query)  # what the reply rested on has since been edited away
    return Subject(turn.topic) if turn.topic else None


def _content(message: str) -> str:
    return " ".join(word for word in words(read_intent(message).query) if terms(word))


def _name(row: Row, before: tuple[Utterance, ...], message: str) -> str:
    """The heading or name that the user last brought up; for "he" or "she", the answer to "who"."""
    headings = [row.passage.title, *row.above.split(" > ")]
    names = [name for name in _NAME.findall(row.passage.text) if terms(name)]
    questions = [line.text for line in reversed(before) if not line.wizard]
    if questions and _PEOPLE.intersection(words(message)) and "who" in words(questions[0]):
        known = terms(questions[0])
        if not any(terms(name) <= known for name in names if " " in name):
            answers = [name for name in names if " " in name and not terms(name) & terms(headings[0])]
            if answers:
                return answers[0]
    for question in questions:
        for name in (*headings, *names):
            if share(terms(name), terms(question)) > 0.5:
                return name
        if terms(read_intent(question).query) and not PRONOUNS.search(question):
            break
    return headings[0]
