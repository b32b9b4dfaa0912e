"""Reading in a child process, so that a library that hangs, crashes or eats memory costs only that file.

The child is a plain subprocess, as `multiprocessing` would import the user's script again. Requests and
answers are pickled over its standard input and output. It serves file after file, and ends with its parent.
"""

import contextlib
import faulthandler
import importlib.util
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import PurePath
from typing import IO, Any, Self

from kg_bart_agent.documents import readers
from kg_bart_agent.documents.blocks import Section
from kg_bart_agent.errors import KgBartError

SECONDS = 60.0  # for any file; ordinary ones take a hundredth of this, even on a busy machine
SECONDS_A_MEGABYTE = 30.0
MEMORY = 4_000_000_000  # bytes
_SCAN_SLOWNESS = 20  # a megabyte of scans may be 30 pages, at some seconds each
_BATCH = 500  # sections
_GRACE = 5  # seconds after its time is up, at which a child ends itself
_START = "import sys; sys.path[:] = sys.argv[2:]; from {} import serve; serve(int(sys.argv[1]))"
_SECTIONS, _DONE, _REFUSED, _ENDED = range(4)  # the kinds of answer


class Isolated:
    """`readers.read` with limits on time and memory. It reads one file at a time, so threads must take turns."""

    def __init__(
        self, seconds: float = SECONDS, seconds_a_megabyte: float = SECONDS_A_MEGABYTE, memory: int = MEMORY
    ) -> None:
        self.seconds = seconds
        self.seconds_a_megabyte = seconds_a_megabyte
        self.memory = memory
        self._child: _Child | None = None  # an idle one

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """It can still be used: the next file starts another child."""
        if self._child:
            self._child.stop()
            self._child = None

    def allowed_seconds(self, filename: str, size: int) -> float:
        may_be_scanned = PurePath(filename).suffix.lower() == ".pdf" and _reads_scans()
        return self.seconds + self.seconds_a_megabyte * size / 1e6 * (_SCAN_SLOWNESS if may_be_scanned else 1)

    def read(self, filename: str, data: bytes, notes: list[str]) -> Iterator[Section]:
        """Time that the caller spends between sections does not count against the file."""
        if self._child and self._child.process.poll() is not None:
            self.close()
        child, self._child = self._child or _Child(self.memory), None
        allowed = left = self.allowed_seconds(filename, len(data))
        kind = _SECTIONS
        try:
            child.ask(filename, data, allowed)
            while kind == _SECTIONS:
                started = time.monotonic()
                try:
                    kind, sections, remarks = child.answers.get(timeout=max(left, 0))
                except queue.Empty:
                    raise KgBartError(f"reading it took over {allowed:.0f} s; split it, or save it again") from None
                left -= time.monotonic() - started
                if kind == _ENDED:
                    raise KgBartError("its reader crashed, or ran out of memory; split it, or save it again")
                if kind == _REFUSED:
                    raise KgBartError(remarks[0])
                notes += remarks
                yield from sections
        finally:
            if kind in (_DONE, _REFUSED) and self._child is None:
                self._child = child
            else:  # also when the caller stops early, as the child is then still answering
                child.stop()


def _reads_scans() -> bool:
    return importlib.util.find_spec("rapidocr") is not None


class _Child:
    def __init__(self, memory: int) -> None:
        command = [sys.executable, "-c", _START.format(__name__), str(memory), *map(str, sys.path)]
        try:  # in its own session, so that Ctrl-C reaches only the parent
            self.process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        except OSError as error:
            raise KgBartError(f"no process could be started to read it ({error.strerror})") from error
        self.answers: queue.Queue[Any] = queue.Queue(maxsize=2)  # a slow caller holds the child back
        self._listener = threading.Thread(target=self._listen, args=[self.process.stdout], daemon=True)
        self._listener.start()

    def ask(self, filename: str, data: bytes, seconds: float) -> None:
        assert self.process.stdin
        with contextlib.suppress(OSError):  # if the child has ended, the listener says so
            _send(self.process.stdin, (filename, data, seconds))

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()
        assert self.process.stdin
        with contextlib.suppress(OSError):
            self.process.stdin.close()
        while self._listener.is_alive():
            with contextlib.suppress(queue.Empty):  # make room for its last answers
                self.answers.get_nowait()
            self._listener.join(0.01)

    def _listen(self, pipe: IO[bytes]) -> None:
        """A thread, because Windows cannot wait on a pipe with a time-out."""
        with pipe, contextlib.suppress(Exception):  # a message that is cut short can raise anything
            while True:
                self.answers.put(pickle.load(pipe))
        self.answers.put((_ENDED, [], []))


def _send(pipe: IO[bytes], message: object) -> None:
    pipe.write(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))
    pipe.flush()


def serve(memory: int) -> None:
    """The child's main loop."""
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a library prints must not get among the answers
    _cap_memory(memory)
    threading.Thread(target=_end_with_parent, args=[os.getppid()], daemon=True).start()
    while True:  # until the pipe closes
        filename, data, seconds = pickle.load(sys.stdin.buffer)
        _answer(filename, data, seconds, answers)
        del data


def _end_with_parent(parent: int) -> None:
    """An orphan gets a new parent, except on Windows. There it ends when its file or its time does."""
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(0)


def _answer(filename: str, data: bytes, seconds: float, pipe: IO[bytes]) -> None:
    notes: list[str] = []
    sections = readers.read(filename, data, notes)
    try:
        while len(batch := _next_batch(sections, seconds)) == _BATCH:
            _send(pipe, (_SECTIONS, batch, []))
        _send(pipe, (_DONE, batch, notes))
    except KgBartError as error:
        _send(pipe, (_REFUSED, [], [str(error)]))
    except RecursionError:
        _send(pipe, (_REFUSED, [], ["its lists or quotations are nested hundreds deep; flatten them"]))


def _next_batch(sections: Iterator[Section], seconds: float) -> list[Section]:
    _end_in(seconds + _GRACE)
    try:
        return list(islice(sections, _BATCH))
    finally:
        _end_in(0)


def _end_in(seconds: float) -> None:
    """Zero cancels it. Unlike a thread, these timers work while a hung library holds the interpreter's lock."""
    if sys.platform != "win32":
        signal.setitimer(signal.ITIMER_REAL, seconds)
    elif seconds:
        faulthandler.dump_traceback_later(seconds, exit=True)
    else:
        faulthandler.cancel_dump_traceback_later()


def _cap_memory(size: int) -> None:
    """Linux enforces this. macOS ignores or refuses it, and Windows has none."""
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a crash must not write the document to the disk
        with contextlib.suppress(ValueError, OSError):  # a lower cap is already in force
            resource.setrlimit(resource.RLIMIT_DATA, (size, size))
