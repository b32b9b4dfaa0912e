"""ParlAI's other grounded tasks, whose messages get the Wizard of Wikipedia's fields."""

from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

from parlai.core.message import Message

from kg_bart_agent.citing import best_match
from kg_bart_agent.documents.blocks import clean
from kg_bart_agent.documents.sentences import sentences
from kg_bart_agent.errors import KgBartError
from kg_bart_agent.plugin.messages import format_knowledge
from kg_bart_agent.values import NO_PASSAGE, Passage

PATIENCE = 200  # labelled turns of a task that may pass before any brings knowledge


def with_knowledge(message: Message) -> Message:
    if message.get("knowledge") is not None:
        return message
    if "__retrieved-docs__" in message:
        return Message({**message, **_wizard_of_internet(message)})
    if "available_knowledge_raw" in message:
        return Message({**message, **_cmu_dog(message)})
    return message


def _wizard_of_internet(message: Message) -> dict[str, Any]:
    """Each line of a retrieved page is a passage: those are what the wizard chose among."""
    pool = []
    titles = message.get("__retrieved-docs-titles__") or ()
    for at, page in enumerate(message["__retrieved-docs__"]):
        if page != "__noretrieved-docs__":
            title = clean(titles[at]) if at < len(titles) else ""
            pool += [Passage(title, line) for line in _lines(page)]
    gold = []
    for line in _lines("\n".join(message.get("__selected-sentences__") or ())):
        if line == "__no_passages_used__":
            gold.append(NO_PASSAGE)
        else:
            gold += [passage for passage in pool if passage.text == line] or [Passage("", line)]
    return {"knowledge": format_knowledge(pool), "gold_passages": format_knowledge(gold), "checked_sentence": ""}


def _lines(text: str) -> list[str]:
    return list(filter(None, map(clean, text.split("\n"))))


def _cmu_dog(message: Message) -> dict[str, Any]:
    """The data marks no sentence, only the section on show. So the gold is the one that best matches the reply."""
    title, shown = message.get("title") or "", message.get("available_knowledge_text")
    pool = [Passage(title, text) for text in _section(message["available_knowledge_raw"], shown)]
    fields = {"knowledge": format_knowledge(pool), "chosen_topic": title if pool else "", "checked_sentence": ""}
    if replies := message.get("labels") or message.get("eval_labels"):
        fields["gold_passages"] = format_knowledge([best_match(replies[0], pool)])
    if message.get("text") in (None, shown, "__SILENCE__"):  # an episode opens with the section, which nobody said
        fields["text"] = ""
    return fields


def _section(section: str | dict[str, Any] | None, shown: str | None) -> list[str]:
    """A scene of the plot, or a table of facts, less those that --cmu-dog-include-knowledge-keys hides."""
    if not isinstance(section, dict):
        return list(sentences(clean(section))) if section else []
    texts = []
    for name, value in section.items():
        if shown is None or f"{name}:" in shown:
            for entry in [value] if isinstance(value, str) else value:
                texts += [f"{name.replace('_', ' ')}: {sentence}" for sentence in sentences(clean(entry))]
    return texts


class Supply(NamedTuple):
    """What a labelled turn brought."""

    task: str
    has_field: bool
    has_passages: bool


def supplies(messages: Iterable[Message]) -> list[Supply]:
    found = []
    for message in messages:
        if message.get("id") and (message.get("labels") or message.get("eval_labels")):
            knowledge = message.get("knowledge")
            found.append(Supply(message["id"], knowledge is not None, bool(knowledge and knowledge.strip())))
    return found


class KnowledgeCheck:
    """Stops a task whose labelled turns never bring knowledge: the model would learn, or be scored, on invention."""

    def __init__(self) -> None:
        self.turns: Counter[str] = Counter()
        self.with_field: set[str] = set()
        self.with_passages: set[str] = set()

    def count(self, supply: Supply) -> None:
        self.turns[supply.task] += 1
        if supply.has_field:
            self.with_field.add(supply.task)
        if supply.has_passages:
            self.with_passages.add(supply.task)
        if self.turns[supply.task] >= PATIENCE and supply.task not in self.with_passages:
            raise _no_knowledge(supply.task)

    def verify(self) -> None:
        """For a pass that is shorter than `PATIENCE`. A grounded task may well open with a few empty pools."""
        if lacking := self.turns.keys() - self.with_field:
            raise _no_knowledge(min(lacking))


def _no_knowledge(task: str) -> KgBartError:
    return KgBartError(
        f"No turn of {task} has brought any knowledge, so the model could only invent. Give --knowledge-base, "
        "have the teacher send a `knowledge` field, or set --require-knowledge false."
    )
