"""Every place where the plugin reaches into ParlAI's objects or the interpreter's, each with its reason."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import TracebackType
from typing import Any

from parlai.core.agents import Agent
from parlai.core.message import Message

from kg_bart_agent.errors import KgBartError

HANDOVER = "kg_bart_trained"


def as_typed(value: str) -> str:
    """ParlAI turns `--option=my_file` into `--option=my-file`. `sys.argv` still has the original."""
    for argument in sys.argv:
        typed = argument.partition("=")[2]
        if argument.startswith("--") and typed.replace("_", "-") == value:
            return typed
    return value


@contextmanager
def report_briefly() -> Iterator[None]:
    """Let our error go on, but if it ends the program, show its message and no traceback.

    ParlAI's scripts catch nothing, and a `SystemExit` would end a program that could recover.
    """
    try:
        yield
    except KgBartError:
        if sys.excepthook is sys.__excepthook__:
            sys.excepthook = _show
        raise


def _show(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
    if isinstance(error, KgBartError):
        print(f"error: {error}", file=sys.stderr)
    else:
        sys.__excepthook__(kind, error, trace)


def stop_at_end_of_input(human: Agent) -> None:
    """ParlAI's chat would send the end of its input to the model, as one more message."""
    read = human.act

    def act() -> Message:
        message = read()
        if human.epoch_done():
            raise StopIteration
        return message

    human.act = act


@dataclass
class Handover:
    """The agent that trained, left in `opt["override"][HANDOVER]` for the one that does the final evaluation.

    ParlAI's loop has no hook for the end of training. It only builds the agent again, and `override` is
    the one object that it gives to both uncopied.
    """

    agent: Any

    def __reduce__(self) -> tuple[type[bool], tuple[bool]]:
        return bool, (True,)  # ParlAI copies and pickles its options, which must not copy a model
