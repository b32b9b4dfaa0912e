"""BART's part in a chat over documents: answering a remark in its own words, which must pass the support check."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from kg_bart_agent.assistant import verify
from kg_bart_agent.assistant.assistant import Answer
from kg_bart_agent.pipeline import Pipeline
from kg_bart_agent.values import Reply, Turn


def write(answers: Sequence[Answer], pipeline: Callable[[], Pipeline]) -> list[Reply]:
    """Each answer's final reply. The pipeline is asked for only if some reply needs it."""
    replies = [answer.reply for answer in answers]
    rows = [row for row, answer in enumerate(answers) if answer.may_be_reworded]
    if not rows:
        return replies
    cited = [replies[row].citations for row in rows]
    turns = [Turn(answers[row].turn.history, pool, pool[0].title) for row, pool in zip(rows, cited, strict=True)]
    bart = pipeline()
    for row, written in zip(rows, bart.reply(bart.plan(turns, gold=cited)), strict=True):
        replies[row] = replace(replies[row], text=verify.checked(written.text, replies[row].citations[0]))
    return replies
