"""`kg-bart serve` under load, on loopback: `python -m benchmarks.load PREFIX`."""

import argparse
import http.client
import json
import subprocess
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import psutil

from benchmarks.common import KG_BART, hardware, seconds
from fitting.examples import build_base
from kg_bart_agent import Chat, Utterance
from kg_bart_agent.assistant.models import Models
from kg_bart_agent.tasks.questions import read_questions


class Server:
    def __init__(self, base: Path, replies: str = "auto") -> None:
        command = [*KG_BART, "serve", "--knowledge-base", base, "--port", "0", "--replies", replies]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE)
        assert self.process.stdout
        self.port = int(self.process.stdout.readline().rpartition(b":")[2])

    def __enter__(self) -> "Server":
        self.ask("what is the history of the city")
        return self

    def __exit__(self, *_: object) -> None:
        self.process.terminate()
        self.process.wait()

    def call(self, method: str, path: str, body: str | None = None) -> Any:
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)
        connection.request(method, f"/v1/{path}", body)
        response = connection.getresponse()
        if response.status != 200:
            raise RuntimeError(f"{response.status}: {response.read()!r}")
        return json.load(response)

    def ask(self, text: str) -> str:
        body = json.dumps({"messages": [{"role": "user", "content": text}], "include_sources": False})
        return self.call("POST", "chat/completions", body)["choices"][0]["message"]["content"]


def throughput(base: Path, questions: list[str], replies: str) -> None:
    """Each run has a new process or model, so that none inherits a cache."""
    chat = Chat(base, replies=replies)
    chat.say("what is the history of the city")
    direct = seconds(lambda: [chat.replies([[Utterance(text)]]) for text in questions])
    spent = {}
    for clients in (1, 16):
        with Server(base, replies) as server, ThreadPoolExecutor(clients) as pool:
            spent[clients] = seconds(lambda: list(pool.map(server.ask, questions)))  # noqa: B023
    rates = {clients: len(questions) / time for clients, time in spent.items()}
    print(f"one client: {1000 / rates[1]:.0f} ms a reply, {100 * (spent[1] / direct - 1):+.0f}% on the direct call")
    print(f"16 clients: {rates[16]:.1f} replies a second, {rates[16] / rates[1]:.2f}x one client", flush=True)


def soak(base: Path, mode: str) -> None:
    """Every request has its own right answer, so a reply that reaches the wrong client shows."""
    with Server(base, mode) as server, ThreadPoolExecutor(16) as pool:
        facts = (f"Locker L{n} opens with the code {7000 + n}." for n in range(2000))
        server.call("PUT", "documents/lockers.txt", "\n\n".join(facts))
        stop, changes = threading.Event(), []

        def churn() -> None:
            while not stop.wait(0.2):
                changes.append(server.call("PUT", "documents/news.txt", f"Bulletin {len(changes)} is out."))
                if len(changes) % 3 == 0:
                    server.call("DELETE", "documents/uploads/news.txt")

        with ThreadPoolExecutor(1) as writer:
            churning = writer.submit(churn)
            try:
                for start in range(0, 2000, 200):
                    numbers = range(start, start + 200)
                    replies = pool.map(server.ask, (f"what code opens locker L{n}" for n in numbers))
                    wrong = sum(str(7000 + n) not in reply for n, reply in zip(numbers, replies, strict=True))
                    memory = psutil.Process(server.process.pid).memory_info().rss / 1e6
                    print(
                        f"{numbers.stop} requests, {len(changes)} uploads: {wrong} wrong, {memory:.0f} MB",
                        flush=True,
                    )
            finally:
                stop.set()
            churning.result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", help="of the documents and questions, as for benchmarks.questions")
    parser.add_argument("--only", choices=["throughput", "soak"])
    parser.add_argument("--replies", default="auto")
    parser.add_argument("--questions", type=int, default=160, help="for throughput")
    args = parser.parse_args()
    print(hardware())
    with tempfile.TemporaryDirectory() as folder:
        base = Path(folder, "base.db")
        build_base(base, Path(f"{args.prefix}_documents.jsonl"), Models())  # or the server would embed while timed
        if args.only != "soak":
            throughput(
                base, [question.text for question in read_questions(args.prefix)[::5][: args.questions]], args.replies
            )
        if args.only != "throughput":
            soak(base, args.replies)


if __name__ == "__main__":
    main()
