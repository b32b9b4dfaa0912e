"""Fitting the classifier of dialogue acts."""

import random
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F

from fitting import evidence, voice
from fitting.data import HERE, Question, records
from kg_bart_agent.assistant.acts import ASKING, SMALL_TALK, Act, ActClassifier, cues_of, inputs
from kg_bart_agent.assistant.models import Models
from kg_bart_agent.words import words

Labelled = tuple[str, Sequence[Act]]  # a message, and the acts that it may be

_VOICE_REMARKS = 1000
_VOICE_QUESTIONS = 500
_CUES = 300
_PENALTY = 1e-4
_STANDALONE = [Act.QUESTION, Act.LIST]
_OF_KIND = {
    "follow_up": [Act.FOLLOW_UP],
    "unanswerable": ASKING,
    "list": [Act.LIST],
    "casual": [Act.CASUAL],
    "more": [Act.MORE],
    "small_talk": SMALL_TALK,
}


def of_questions(questions: Iterable[Question]) -> list[Labelled]:
    return [(question.message, _OF_KIND.get(question.kind, [Act.QUESTION])) for question in questions]


def general_messages(data: Path) -> list[Labelled]:
    """Model-written small talk; people's follow-ups and their rewrites; their searches; and their remarks."""
    lines = (HERE / "turns/messages.tsv").read_text(encoding="utf-8").splitlines()
    labelled: list[Labelled] = [(text, [Act[act.upper()]]) for act, text in (line.split("\t") for line in lines)]
    labelled *= 2  # they are few, beside the questions

    def sample(name: str, count: int) -> list[dict]:
        turns = records(data / f"grounded/{name}/train.jsonl.gz")
        return random.Random(0).sample(turns, min(count, len(turns)))

    for turn in [*sample("canard", 400), *sample("mtrag_rewrites", 400)]:
        labelled.append((turn["rewrite"], _STANDALONE))
        if len(words(turn["history"][-1])) < len(words(turn["rewrite"])):
            labelled.append((turn["history"][-1], [Act.FOLLOW_UP]))
    labelled += [(turn["history"][-1], _STANDALONE) for name in ("selqa", "clapnq") for turn in sample(name, 200)]
    for turn in sample("wizard_of_internet", 600):
        if turn["kind"] == "answer" and len(turn["history"]) <= 3 and "?" not in turn["history"][-1]:
            labelled.append((turn["history"][-1], [Act.CASUAL]))
    return labelled + _voice_messages(data)


def _voice_messages(data: Path) -> list[Labelled]:
    """Remarks and opening questions of the voice's chats. A remark on a handbook may want an answer: none is taken."""
    remarks: list[Labelled] = []
    questions: list[Labelled] = []
    asides: list[Labelled] = []
    for chat in voice.read_chats("train", evidence.by_key(data)):
        for turn in chat:
            is_general = all(part.source == "wikipedia" for part in turn.parts)
            if turn.act in ("remark", "nothing") and is_general:
                remarks.append((turn.user, [Act.CASUAL]))
            elif turn.act == "aside":
                asides.append((turn.user, [Act.REMARK]))
        if chat[0].act == "question":
            questions.append((chat[0].user, _STANDALONE))
    chance = random.Random(0)
    return [*chance.sample(remarks, _VOICE_REMARKS), *chance.sample(questions, _VOICE_QUESTIONS), *asides]


def fit_acts(labelled: Sequence[Labelled], models: Models) -> ActClassifier:
    messages = [message for message, _ in labelled]
    counts = Counter(cue for message in messages for cue in cues_of(message))
    cues = sorted(counts, key=lambda cue: (-counts[cue], cue))[:_CUES]
    x = torch.from_numpy(inputs(cues, messages, models.embed_sentences(messages)))
    allowed = torch.tensor([[act in acts for act in Act] for _, acts in labelled])
    weights = torch.zeros(x.size(1), len(Act), requires_grad=True)
    optimizer = torch.optim.LBFGS([weights], max_iter=150, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        optimizer.zero_grad()
        likelihood = F.log_softmax(x @ weights, 1).masked_fill(~allowed, -1e4).logsumexp(1)
        total = _PENALTY * weights.square().sum() - likelihood.mean()
        total.backward()
        return total

    optimizer.step(loss)
    return ActClassifier(cues, np.asarray(weights.detach()))
