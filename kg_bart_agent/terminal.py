"""`kg-bart chat`: a conversation in the terminal."""

import contextlib
import importlib
import re
import sys

from kg_bart_agent.chat import Chat
from kg_bart_agent.errors import KgBartError
from kg_bart_agent.serve.sources import label
from kg_bart_agent.values import Reply

_HELP = "Ask a question. /new starts a new chat, and /quit or Ctrl-D ends it."
_NEAREST = 3  # sections
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")  # a document must not be able to command the terminal


def converse(chat: Chat) -> None:
    with contextlib.suppress(ImportError):  # Windows has none, and edits lines by itself
        importlib.import_module("readline")
    chat.load()
    print(_HELP, file=sys.stderr)
    while (message := _next_message()) != "/quit":
        if message == "/new":
            chat.reset()
        elif message:
            _answer(chat, message)


def _next_message() -> str:
    try:
        return input("> " if sys.stdin.isatty() else "").strip()
    except EOFError:
        return "/quit"


def _answer(chat: Chat, message: str) -> None:
    try:
        print(_shown(chat.say(message)), end="\n\n", flush=True)
    except KgBartError as error:  # one bad message does not end the chat
        print(f"error: {error}", file=sys.stderr)


def _shown(reply: Reply) -> str:
    if reply.citations:
        notes = [f"  Source: {label(passage)}" for passage in reply.citations]
    else:
        notes = [f"  Not an answer, but near: {label(passage)}" for passage in reply.passages[:_NEAREST]]
    return _CONTROL.sub("\ufffd", "\n".join([reply.text, *notes]))
