"""The one error type that is meant for a user's eyes."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import TracebackType


class KgBartError(Exception):
    """Bad input or a bad set-up. The message names the cause and the cure."""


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
