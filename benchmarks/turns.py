"""The chat over a manual, beside the same models and signals on sentence-transformers and bm25s.

    python -m venv PEERS && PEERS/bin/pip install -r benchmarks/peers.txt
    python -m benchmarks.turns DATA --peer-python PEERS/bin/python --scratch FOLDER

DATA is laid out as for `fitting`. There are three pieces of work:

- `turn`: cited turns, one at a time. Each peer is also timed when it only reranks 16 windows once.
- `index`: embedding windows with both embedders.
- `clients`: 16 waiting turns at once. A peer batches its model calls across them.

Every contender gets the same recorded histories, the same threads, a warm-up, and a new process for each piece of
work, so that none inherits a cache. Each peer's batch sizes are tuned first. Outputs are compared with ours, as
recorded at fp32, so that a broken contender shows.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import torch

from fitting import data
from kg_bart_agent import Chat, Reply, Utterance
from kg_bart_agent.assistant import lexical, vectors
from kg_bart_agent.assistant.assistant import Assistant
from kg_bart_agent.assistant.models import Models
from kg_bart_agent.runtime.packing import keep_freed_memory

OURS = {"ours": "auto", "ours-fp32": "fp32", "ours-bf16": "bf16"}  # with the precision of each
PEERS = ("torch", "onnx", "openvino", "onnx-int8", "openvino-int8")
RERANKED = 16
CLIENT_SPACING = 5  # recorded turns between two clients, so that they are in different conversations
CALIBRATION_WINDOWS = 32
WARM_UP_WINDOWS = 8  # for each turn of --warm-up
TITLES = {
    "turn": "A cited turn",
    "index": "Embedding a window with both embedders",
    "clients": "A reply to one of {clients} waiting clients",
}

Histories = Sequence[Sequence[Utterance]]


class Recorded(NamedTuple):
    """A cited turn, with what our models gave at fp32."""

    lines: list[str]  # the user's and the bot's in turn, ending with the user's
    reply: str
    windows: list[str]  # the nearest to the message
    best_window: int  # by the reranker

    @property
    def history(self) -> list[Utterance]:
        return _history(self.lines)

    @property
    def pairs(self) -> list[tuple[str, str]]:
        return [(self.lines[-1], window) for window in self.windows]


class Contender(NamedTuple):
    chat: Chat
    replies_together: Callable[[Histories], list[Reply]]


class Timing(NamedTuple):
    seconds: float  # for one turn or window
    agreement: str  # with our own outputs


def _history(lines: Sequence[str]) -> list[Utterance]:
    return [Utterance(text, wizard=at % 2 == 1) for at, text in enumerate(lines)]


def base_path(args: argparse.Namespace) -> Path:
    return args.scratch / f"{args.manual}.db"


def recorded_turns(args: argparse.Namespace, count: int) -> list[Recorded]:
    """The first cited turns of the manual's conversations. Those that the scratch folder lacks are recorded now."""
    path = args.scratch / f"{args.manual}.json"
    conversations = json.loads(path.read_bytes()) if path.exists() else []
    unrecorded = data.records(data.HERE / f"turns/{args.manual}.jsonl")[len(conversations) :]
    chat = None
    while sum(map(len, conversations)) < count:
        if not unrecorded:
            sys.exit(f"{args.manual} has fewer than {count} cited turns. Ask for fewer.")
        chat = chat or Chat(base_path(args), replies="quoted", precision="fp32", device="cpu")
        conversations.append(_record(chat, unrecorded.pop(0)["turns"]))
        path.write_text(json.dumps(conversations), encoding="utf-8")
    return [Recorded(*turn) for turn in chain.from_iterable(conversations)][:count]


def _record(chat: Chat, turns: Sequence[dict]) -> list[Recorded]:
    assistant = chat.assistant
    cited = []
    lines: list[str] = []
    for turn in turns:
        message = turn["user"]
        (reply,) = chat.replies([_history([*lines, message])])
        if reply.citations:
            (ids,) = assistant.vectors.nearest(0, assistant.models.embed_sentences([message]), RERANKED)
            with assistant.base.reading() as snapshot:
                windows = [window.headed for window in snapshot.windows(ids)]
            scores = assistant.models.rerank([(message, window) for window in windows])
            cited.append(Recorded([*lines, message], reply.text, windows, int(np.argmax(scores))))
        lines += [message, reply.text]
    return cited


def _timed(work: Callable[[Any], Any], inputs: Sequence) -> tuple[float, list]:
    start = time.perf_counter()
    outputs = list(map(work, inputs))
    return time.perf_counter() - start, outputs


def _time_replies(replies: Callable[[Histories], list[Reply]], batches: Sequence[Sequence[Recorded]]) -> Timing:
    seconds, outputs = _timed(lambda batch: replies([turn.history for turn in batch]), batches)
    turns = list(chain.from_iterable(batches))
    same = sum(reply.text == turn.reply for reply, turn in zip(chain.from_iterable(outputs), turns, strict=True))
    return Timing(seconds / len(turns), f"the same reply in {same} of {len(turns)}")


def time_turns(contender: Contender, args: argparse.Namespace, warm_up: bool) -> dict[str, Timing]:
    turns = recorded_turns(args, args.warm_up + args.turns)
    turns = turns[: args.warm_up] if warm_up else turns[args.warm_up :]
    timings = {"turn": _time_replies(contender.chat.replies, [[turn] for turn in turns])}
    if args.contender in PEERS:
        seconds, scores = _timed(contender.chat.assistant.models.rerank, [turn.pairs for turn in turns])
        same = sum(np.argmax(own) == turn.best_window for own, turn in zip(scores, turns, strict=True))
        timings["rerank"] = Timing(seconds / len(turns), f"the same best window in {same} of {len(turns)}")
    return timings


def time_clients(contender: Contender, args: argparse.Namespace, warm_up: bool) -> dict[str, Timing]:
    """Each client sends the turns of its own stretch of the recording, in order."""
    rounds, spacing = _rounds_and_spacing(args)
    turns = recorded_turns(args, args.warm_up + args.clients * spacing)
    batches = [turns[args.warm_up + step :: spacing] for step in range(rounds)]
    return {"clients": _time_replies(contender.replies_together, [turns[: args.warm_up]] if warm_up else batches)}


def _rounds_and_spacing(args: argparse.Namespace) -> tuple[int, int]:
    rounds = max(args.turns // args.clients, 1)
    return rounds, max(rounds, CLIENT_SPACING)


def time_index(contender: Contender, args: argparse.Namespace, warm_up: bool) -> dict[str, Timing]:
    """In the batches that `vectors.fill` makes. The warm-up takes windows from the other end of the base."""
    assistant = contender.chat.assistant
    with assistant.base.reading() as snapshot:
        ids = snapshot.ids()
        spare = WARM_UP_WINDOWS * args.warm_up
        windows = snapshot.windows(ids[-spare:] if warm_up else ids[:-spare][: args.windows])
        assistant.vectors.follow(snapshot)
    texts = [window.headed for window in windows]
    batches = [texts[start : start + vectors.BATCH] for start in range(0, len(texts), vectors.BATCH)]
    seconds, outputs = _timed(assistant.models.embed_windows, batches)
    stored = assistant.vectors.of(windows)  # [windows, embedders, width]
    cosines = (np.concatenate(outputs) * stored).sum(2) / np.linalg.norm(stored, axis=2)
    return {"index": Timing(seconds / len(texts), f"mean cosine {cosines.mean():.4f} over {len(texts)} windows")}


WORKS = {"turn": time_turns, "index": time_index, "clients": time_clients}


def run_ours(args: argparse.Namespace) -> dict[str, Timing]:
    torch.set_num_threads(args.threads)
    chat = Chat(base_path(args), replies="quoted", precision=OURS[args.contender], device="cpu")
    work = partial(WORKS[args.work], Contender(chat, chat.replies), args)
    work(warm_up=True)
    return work(warm_up=False)


def run_peer(args: argparse.Namespace) -> dict[str, Any]:
    """The timings, or under `--tune` the best batch size for each kind of call."""
    from benchmarks import peers

    keep_freed_memory()  # which would spare any back end page faults
    chat = Chat(base_path(args), replies="quoted", device="cpu")
    with chat.assistant.base.reading() as snapshot:
        search = peers.WordSearch(snapshot)
        samples = [(window.title, window.headed) for window in snapshot.spread(CALIBRATION_WINDOWS)]
    folders = peers.export(args.contender, args.scratch, samples)
    backend = peers.Backend(args.contender, folders, args.threads, json.loads(args.batch_sizes))
    models = peers.PeerModels(backend)
    chat.assistant = Assistant(base_path(args), models)
    work = partial(WORKS[args.work], Contender(chat, partial(peers.batched_replies, chat, models)), args)
    with mock.patch.object(lexical, "search", search):
        work(warm_up=True)
        return backend.best_batch_sizes() if args.tune else work(warm_up=False)


def _in_new_process(args: argparse.Namespace, contender: str, work: str, *options: str) -> dict[str, Any]:
    python = sys.executable if contender in OURS else args.peer_python
    shared = [*sys.argv[1:], "--scratch", args.scratch, "--threads", str(args.threads)]
    command = [python, "-m", "benchmarks.turns", *shared, "--contender", contender, "--work", work, *options]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{contender} failed at {work}:\n{done.stderr}")
    return json.loads(done.stdout.splitlines()[-1])


def _batch_sizes(args: argparse.Namespace, peer: str, work: str) -> str:
    """As JSON. They are tuned in a process of their own, and kept for the next run."""
    if args.no_tuning:
        return "{}"
    path = args.scratch / f"batch-sizes-{peer}-{work}-{args.threads}-threads.json"
    if not path.exists():
        path.write_text(json.dumps(_in_new_process(args, peer, work, "--tune")), encoding="utf-8")
    return path.read_text(encoding="utf-8")


def _best_timings(args: argparse.Namespace, work: str, batch_sizes: dict[str, str]) -> dict[tuple[str, str], Timing]:
    """By contender and name. The contenders take turns, so that a slow minute of the machine spoils none of them."""
    best: dict[tuple[str, str], Timing] = {}
    for _ in range(args.rounds):
        for contender, sizes in batch_sizes.items():
            for name, values in _in_new_process(args, contender, work, "--batch-sizes", sizes).items():
                timing = Timing(*values)
                best[contender, name] = min(timing, best.get((contender, name), timing))
    return best


def compare(args: argparse.Namespace, work: str) -> None:
    """Prints each contender's time, and how many times longer it is than ours."""
    print(TITLES[work].format(clients=args.clients), flush=True)
    batch_sizes = {}
    for contender in ["ours", *args.backends]:
        batch_sizes[contender] = _batch_sizes(args, contender, work) if contender in PEERS else "{}"
    timings = _best_timings(args, work, batch_sizes)
    ours = timings["ours", work].seconds
    for (contender, name), (seconds, agreement) in timings.items():
        label = f"{contender}, only reranking {RERANKED} windows" if name == "rerank" else contender
        figures = f"{1000 * seconds:.1f} ms, {1 / seconds:.2f} a second ({seconds / ours:.2f}x)"
        print(f"  {label}: {figures}, {agreement}", flush=True)
        if name == work and contender in PEERS:
            print(f"    batch sizes: {batch_sizes[contender]}", flush=True)


def _positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("it must be 1 or more")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--peer-python", type=Path, help="of an environment made from benchmarks/peers.txt")
    parser.add_argument("--scratch", type=Path, help="keeps the base, the recording, the exports and the batch sizes")
    parser.add_argument("--manual", choices=data.MANUALS, default="click-manual")
    parser.add_argument("--only", nargs="+", choices=list(WORKS), default=list(WORKS))
    parser.add_argument("--backends", nargs="+", choices=[*OURS, *PEERS], default=PEERS, help="`ours` always runs")
    parser.add_argument("--turns", type=_positive, default=32)
    parser.add_argument("--windows", type=_positive, default=vectors.BATCH, help="for index")
    parser.add_argument("--clients", type=_positive, default=16)
    parser.add_argument("--warm-up", type=_positive, default=8, help="turns before the timed ones")
    parser.add_argument("--rounds", type=_positive, default=3, help="each contender's best is kept")
    parser.add_argument("--threads", type=_positive, default=torch.get_num_threads())
    parser.add_argument("--no-tuning", action="store_true", help="to check that the peers run; it weakens them")
    # The rest are for the processes that it starts.
    parser.add_argument("--contender", help=argparse.SUPPRESS)
    parser.add_argument("--work", help=argparse.SUPPRESS)
    parser.add_argument("--batch-sizes", default="{}", help=argparse.SUPPRESS)
    parser.add_argument("--tune", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if set(args.backends) & set(PEERS) and not (args.peer_python and args.peer_python.exists()):
        parser.error("the peers need --peer-python, the Python of an environment made from benchmarks/peers.txt")
    return args


def main() -> None:
    args = parse_arguments()
    if args.contender:
        print(json.dumps(run_ours(args) if args.contender in OURS else run_peer(args)))
        return
    # These need ParlAI and the file readers, which a peer's environment lacks.
    from benchmarks.common import hardware
    from fitting.examples import build_base

    torch.set_num_threads(args.threads)
    print(hardware(), flush=True)
    with tempfile.TemporaryDirectory() as temporary:
        args.scratch = args.scratch or Path(temporary)
        args.scratch.mkdir(parents=True, exist_ok=True)
        build_base(base_path(args), args.data / "manuals" / args.manual / "documents", Models("fp32", "cpu"))
        # Recorded here, so that no contender does it.
        if "turn" in args.only:
            recorded_turns(args, args.warm_up + args.turns)
        if "clients" in args.only:
            recorded_turns(args, args.warm_up + args.clients * _rounds_and_spacing(args)[1])
        for work in args.only:
            compare(args, work)


if __name__ == "__main__":
    main()
