"""ParlAI's messages, to and from the typed values."""

from collections.abc import Sequence
from typing import Any

from parlai.core.message import Message
from parlai.core.opt import Opt
from parlai.core.torch_agent import Batch, History

from kg_bart_agent.errors import KgBartError
from kg_bart_agent.values import NO_PASSAGE, Passage, Style, Utterance

SEPARATOR = "__knowledge__"


class HostBatch(Batch):
    """The model reads none of ParlAI's tensors, and copying them to a GPU would wait for its last step."""

    def to(self, device: object) -> "HostBatch":
        return self


class ChatHistory(History):
    """ParlAI's history, which also knows the topic and who said each line."""

    def __init__(self, opt: Opt, **kwargs: Any) -> None:
        super().__init__(opt, **kwargs)
        self.topic_delimiter = opt.get("chosen_topic_delimiter", "\n")
        self.reset()

    def reset(self) -> None:
        super().reset()
        self.topic = ""
        self.lines: list[Utterance] = []

    def parse(self, text: str) -> list[int]:
        return []  # the model tokenises whole turns

    def _add(self, text: str, *, wizard: bool) -> None:
        self.lines.append(Utterance(text, wizard))
        if self.size > 0:
            del self.lines[: -self.size]

    def add_reply(self, text: str) -> None:
        super().add_reply(text)
        self._add(text, wizard=True)

    def update_history(self, obs: Message, temp_history: str | None = None) -> None:
        opening = not self.history_strings
        super().update_history(obs, temp_history)
        self.topic = obs.get("chosen_topic") or self.topic
        earlier = obs.get("earlier_lines") or ()
        if not isinstance(earlier, list | tuple) or not all(isinstance(line, str) for line in earlier):
            raise KgBartError("`earlier_lines` must be a list of texts, whose last is the bot's.")
        for back, line in zip(range(len(earlier), 0, -1), earlier, strict=True):
            self._add(line, wizard=back % 2 == 1)  # they alternate, and the last is the bot's
        text = obs.get("text") or ""
        if opening and self.topic:  # the Wizard teacher opens with the topic, alone or before a line
            text = "" if text == self.topic else text.removeprefix(self.topic + self.topic_delimiter)
        for line in text.split("\n") if self.split_on_newln else [text]:
            if line.strip():
                self._add(line, wizard=False)

    def utterances(self) -> tuple[Utterance, ...]:
        return (*self.lines, *([Utterance(self.temp_history)] if self.temp_history else []))


def reply_style(message: Message, default: Style) -> Style:
    name = message.get("reply_style") or default
    if name not in list(Style):
        raise KgBartError(f"`reply_style` must be one of {', '.join(Style)}, not {name!r}.")
    return Style(name)


def parse_knowledge(knowledge: object) -> tuple[Passage, ...]:
    """One `title __knowledge__ sentence` a line. A line with no separator has no title."""
    if not isinstance(knowledge, str):
        raise KgBartError(f"`knowledge` must be text, with one `title {SEPARATOR} sentence` a line.")
    parts = (line.partition(SEPARATOR) for line in knowledge.split("\n"))
    pairs = ((left, right) if found else ("", left) for left, found, right in parts)
    return tuple(Passage(title.strip(), text.strip()) for title, text in pairs if text.strip())


def format_knowledge(passages: Sequence[Passage]) -> str:
    def line(text: str) -> str:
        return " ".join(text.split())

    return "\n".join(f"{line(p.title.replace(SEPARATOR, ' '))} {SEPARATOR} {line(p.text)}" for p in passages)


def gold_passages(message: Message, pool: tuple[Passage, ...]) -> tuple[Passage, ...]:
    """`title` and `checked_sentence`, then any `gold_passages`, each as the pool spells it."""
    named = list(parse_knowledge(message.get("gold_passages") or ""))
    if text := (message.get("checked_sentence") or "").strip():
        named.insert(0, Passage((message.get("title") or "").strip(), text))

    def find(gold: Passage) -> Passage:
        if gold.text == NO_PASSAGE.text:
            return NO_PASSAGE
        spellings = (gold.text, f"{gold.title} {gold.text}")  # the second, with no separator
        return gold if gold in pool else next((p for p in pool if p.text in spellings), gold)

    return tuple(dict.fromkeys(map(find, named)))
