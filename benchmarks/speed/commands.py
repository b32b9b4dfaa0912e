"""Whole commands, as a user runs them: `kg-bart chat` and `kg-bart report`."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import median

from benchmarks.common import KG_BART, measured, show
from benchmarks.speed.benchmark import Benchmark
from kg_bart_agent.values import UNSEEN

IMPORT_TORCH = (sys.executable, "-c", "import torch; print('imported', flush=True)")
REPORTED_KS = (0, 1, 5, 10, 15, 20)
# With the question and the remark that come before them, a dozen turns.
LATER_MESSAGES = (
    "tell me more",
    "thanks!",
    "how far is the moon",
    "that is amazing",
    "hello, how are you?",
    "who created python",
    "when was that?",
    "I had pizza for lunch",
    "what is the capital of Australia?",
    "goodbye",
)


def _first_line(command: Sequence[str], message: str) -> tuple[float, str]:
    """Seconds from a command's start to its first line of output, and that line. Its exit is not timed."""
    with tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors, text=True
        ) as child:
            assert child.stdin and child.stdout
            child.stdin.write(f"{message}\n")
            child.stdin.close()
            line = child.stdout.readline().strip()
            elapsed = time.perf_counter() - start
            child.stdout.read()
        if child.returncode or not line:
            errors.seek(0)
            raise RuntimeError(f"`{' '.join(command)}` failed:\n{errors.read()}")
    return elapsed, line


def _median_start(command: Sequence[str], message: str, runs: int) -> tuple[float, str]:
    times, lines = zip(*[_first_line(command, message) for _ in range(runs)], strict=True)
    return median(times), lines[0]


def start(benchmark: Benchmark, folder: Path, question: str, remark: str) -> None:
    """`kg-bart chat` on a folder that is already indexed: the wait for its first reply, and its peak memory."""
    base = benchmark.scratch / "start.db"
    chat = (*KG_BART, "chat", str(folder), "--knowledge-base", str(base), *benchmark.model_options)
    _first_line(chat, remark)  # indexes the folder, and brings the models' files into the system's cache

    runs = benchmark.sizes.starts
    floor, _ = _median_start(IMPORT_TORCH, "", runs)
    cases = (("a question", question, "quoted"), ("a question", question, "auto"), ("a remark", remark, "auto"))
    for kind, message, mode in cases:
        ours, reply = _median_start((*chat, "--replies", mode), message, runs)
        work = f"start to first reply, {kind}, --replies {mode}"
        print(f"{work}: ours {ours:.2f} s, import torch {floor:.2f} s (ours is {ours / floor:.1f} times that)")
        print(f"  {message!r} -> {reply!r}", flush=True)

    messages = (remark, question, *LATER_MESSAGES)
    _, torch_peak = measured(*IMPORT_TORCH)
    for mode in ("quoted", "auto"):
        _, peak = measured(*chat, "--replies", mode, text="\n".join(messages) + "\n")
        work = f"peak memory over {len(messages)} turns, --replies {mode}"
        print(f"{work}: ours {peak:.0f} MB, import torch {torch_peak:.0f} MB", flush=True)


def report(benchmark: Benchmark) -> None:
    """Against one `eval_model` for each k. The report also scores the gold passage and the baselines, and plots."""
    options = (*benchmark.model_options, "-t", UNSEEN)
    folder = benchmark.scratch / "report"
    ours, _ = measured(*KG_BART, "report", *options, "-dt", "valid", "--out", folder)
    (split,) = json.loads((folder / "report.json").read_bytes())["splits"]
    (model,) = split["models"].values()

    metrics_file = folder / "eval.json"
    eval_model = (sys.executable, "-m", "parlai", "eval_model", *options, "--report-filename", metrics_file)
    theirs, largest_difference = 0.0, 0.0
    for k in REPORTED_KS:
        elapsed, _ = measured(*eval_model, "--knowledge-top-k", k)
        theirs += elapsed
        for name, value in json.loads(metrics_file.read_bytes())["report"].items():
            if score := model["scores"].get(f"{name}@{k}"):
                largest_difference = max(largest_difference, abs(score["value"] / value - 1))
    show("kg-bart report", ours, "s", **{"six eval_model runs": theirs})
    print(f"the largest relative difference between their numbers: {largest_difference:.1e}")
