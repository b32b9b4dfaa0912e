"""Validation turns from four sources, to see how many replies a shortcut changes."""

import random
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from fitting import data
from fitting.data import Collection, Question
from fitting.examples import build_base
from kg_bart_agent.assistant.assistant import Assistant
from kg_bart_agent.assistant.models import Models
from kg_bart_agent.values import Turn, Utterance

TURNS = 64  # from each source
MANUALS = ("click-manual", "mkdocs-manual")
RECORDED = ("doc2dial", "clapnq")  # their validation splits
Assistants = dict[str, Assistant]  # by source


class Case(NamedTuple):
    source: str
    turn: Turn
    question: Question
    reply: str  # without the shortcut
    was_right: bool


class Outcome(NamedTuple):
    is_same: bool
    is_right: bool


def _collections(folder: Path, scratch: Path) -> list[Collection]:
    manuals = [collection for collection in data.written(folder) if collection.source in MANUALS]
    return [*manuals, *(data.recorded(folder, name, "valid", scratch) for name in RECORDED)]


def assistants(folder: Path, scratch: Path, models: Models) -> Assistants:
    """Their bases are kept in `scratch`."""
    found = {}
    for collection in _collections(folder, scratch):
        path = collection.base_path(scratch)
        build_base(path, collection.folder, models)
        found[collection.source] = Assistant(path, models)
    return found


def record(folder: Path, scratch: Path, assistants: Assistants) -> list[Case]:
    cases: list[Case] = []
    for collection in _collections(folder, scratch):
        cases += _cases(collection, assistants[collection.source])
    return cases


def _cases(collection: Collection, assistant: Assistant) -> Iterator[Case]:
    """Whole conversations, drawn at random, with the assistant's own replies in their histories."""
    count = 0
    for conversation in random.Random(0).sample(collection.conversations, len(collection.conversations)):
        history = conversation[0].before or ()
        for question in conversation:
            turn = Turn((*history, Utterance(question.message)))
            reply = assistant.answer(turn).reply
            history = (*turn.history, Utterance(reply.text, wizard=True))
            yield Case(collection.source, turn, question, reply.text, question.is_right(reply.text, reply.citations))
        count += len(conversation)
        if count >= TURNS:
            return


def replay(cases: Sequence[Case], assistants: Assistants) -> list[Outcome]:
    outcomes = []
    for case in cases:
        reply = assistants[case.source].answer(case.turn).reply
        outcomes.append(Outcome(reply.text == case.reply, case.question.is_right(reply.text, reply.citations)))
    return outcomes
