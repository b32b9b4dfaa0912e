"""Input just inside and just past each stated limit, under caps on time and memory: `python -m benchmarks.limits`."""

import argparse
import json
import resource
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.common import KG_BART, measured, seconds
from benchmarks.files import zipped
from benchmarks.generated import sentence
from benchmarks.load import Server
from kg_bart_agent.documents.office.archive import LARGEST_UNPACKED
from kg_bart_agent.documents.readers import READERS
from kg_bart_agent.documents.store import KnowledgeBase
from kg_bart_agent.serve.app import LARGEST_CHAT
from kg_bart_agent.serve.documents import LARGEST_UPLOAD
from kg_bart_agent.values import LONGEST_MESSAGE

CAPS = {resource.RLIMIT_DATA: 8_000_000_000, resource.RLIMIT_CPU: 600}  # of each process: bytes and seconds
PROSE = "".join(f"The {sentence(20)}.\n\n" for _ in range(1000))


def prose(size: int, between: str = "\n\n") -> bytes:
    part = PROSE.replace("\n\n", between)
    return (part * (size // len(part))).encode()


def index(name: str, data: bytes) -> None:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, name).write_bytes(data)
        command = [*KG_BART, "index", "--words-only", f"{folder}/base.db", f"{folder}/{name}"]
        try:
            outcome = "{:.1f} s, {:.0f} MB".format(*measured(*command))
        except subprocess.CalledProcessError as error:
            spent = seconds(partial(subprocess.run, command, capture_output=True))
            outcome = f"refused in {spent:.1f} s:{error.stderr.rpartition(name)[2].rstrip()[-150:]}"
    print(f"{name}, {len(data) / 1e6:.1f} MB: {outcome}", flush=True)


def largest() -> None:
    for name, between in (("prose.txt", "\n\n"), ("prose.html", "<p>"), ("prose.md", "\n\n"), ("prose.rst", "\n\n")):
        limit = READERS[Path(name).suffix].largest
        index(name, prose(limit, between))
        index(name, b"x" * (limit + 1))
    index("packed.docx", zipped({"word/document.xml": b" " * (LARGEST_UNPACKED + 1)}))


def requests() -> None:
    def attempt(what: str, call: Callable[[], object]) -> None:
        def answer() -> None:
            try:
                call()
                print(f"{what}: answered", end="")
            except (RuntimeError, ConnectionError) as error:
                print(f"{what}: {str(error)[:110]}", end="")

        print(f", {seconds(answer):.2f} s", flush=True)

    def chat(count: int, text: str) -> None:
        messages = [{"role": ("user", "assistant")[(count - 1 - n) % 2], "content": text} for n in range(count)]
        server.call("POST", "chat/completions", json.dumps({"messages": messages}))

    with tempfile.TemporaryDirectory() as folder, Server(KnowledgeBase(f"{folder}/kb.db", create=True).path) as server:
        for size in (LARGEST_UPLOAD, LARGEST_UPLOAD + len(PROSE)):
            data = prose(size).decode()
            attempt(f"upload of {len(data):,} bytes", partial(server.call, "PUT", "documents/prose.txt", data))
        for part in (PROSE.replace("\n", " "), "x", "what? ", "it's ", "hi, "):
            attempt(f"message of {part[:8]!r}", partial(chat, 1, (part * LONGEST_MESSAGE)[:LONGEST_MESSAGE]))
        line = PROSE.replace("\n", " ")
        for count, length in ((1, LONGEST_MESSAGE + 1), (1000, 950), (1001, 9), (200, LARGEST_CHAT // 200)):
            attempt(f"{count} messages of {length} characters", partial(chat, count, line[:length]))


def main() -> None:
    parts = {part.__name__: part for part in (largest, requests)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=list(parts))
    only = parser.parse_args().only
    for kind, cap in CAPS.items():
        resource.setrlimit(kind, (cap, cap))
    for part in [parts[only]] if only else parts.values():
        part()


if __name__ == "__main__":
    main()
