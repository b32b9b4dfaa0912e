"""What the benchmarks share: the data, the scripts that users call, and how results are printed."""

import contextlib
import io
import platform
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import psutil
import torch
from parlai.core.agents import create_agent
from parlai.core.message import Message
from parlai.core.teachers import create_task_agent_from_taskname
from parlai.core.worlds import create_task
from parlai.scripts import eval_model

from kg_bart_agent.report.intervals import Resampler, describe, estimate

ROUNDS = 2  # where two fast engines are compared, each gets the best of this many
KG_BART = (sys.executable, "-m", "kg_bart_agent")


def hardware() -> str:
    cpu = torch.cpu.get_capabilities()
    features = [name for name in ("avx2", "avx512_bf16", "avx512_vnni", "avx_vnni") if cpu.get(name)]
    gpu = f", {torch.cuda.get_device_name()}" if torch.cuda.is_available() else ""
    name = f"{cpu.get('cpu_name')} ({platform.machine()}: {' '.join(features)})"
    return f"{name}, {torch.get_num_threads()} threads{gpu}, torch {torch.__version__}"


@contextlib.contextmanager
def quiet() -> Iterator[None]:
    with contextlib.redirect_stdout(io.StringIO()):
        yield


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter() - start


def resident_mb() -> float:
    return psutil.Process().memory_info().rss / 1e6


def measured(*command: object, text: str = "") -> tuple[float, float]:
    """A command's seconds and peak megabytes. A small process starts it: a child inherits its parent's peak."""
    script = "import os, subprocess, sys; _, code, use = os.wait4(subprocess.Popen(sys.argv[1:]).pid, 0)"
    script += "; print(use.ru_maxrss); sys.exit(bool(code))"
    start = time.perf_counter()
    arguments = [sys.executable, "-c", script, *map(str, command)]
    output = subprocess.run(arguments, input=text, capture_output=True, check=True, text=True).stdout
    return time.perf_counter() - start, int(output.split()[-1]) * (1 if sys.platform == "darwin" else 1024) / 1e6


def eval_options(*arguments: object) -> Any:
    return eval_model.setup_args().parse_args(list(map(str, arguments)))


def load_agent(*arguments: object) -> Any:
    return create_agent(eval_options(*arguments))


def run_split(agent: Any, task: str) -> int:
    """`eval_model`'s loop. Returns the number of turns."""
    with quiet():
        world = create_task(type(agent.opt)({**agent.opt, "task": task, "datatype": "valid"}), agent)
    while not world.epoch_done():
        world.parley()
    return world.num_examples()


def teacher_messages(task: str, count: int) -> list[Message]:
    """The first validation turns, in order."""
    with quiet():
        (teacher,) = create_task_agent_from_taskname(eval_options("-m", "kg_bart_agent", "-t", task, "-bs", 1))
    return [teacher.act() for _ in range(count)]


def interval(values: Sequence[float]) -> str:
    """The mean of independent values in percent, with its 95% interval."""
    return describe(estimate(Resampler(range(len(values))).means(values)))


def show(work: str, ours: float, unit: str = "ms", **peers: float) -> None:
    """Times are in seconds. Each peer's is followed by how many times longer it is than ours."""
    scale, digits = (1000, 1) if unit == "ms" else (1, 2)
    others = (f"{name} {time * scale:.{digits}f} {unit} ({time / ours:.1f}x)" for name, time in peers.items())
    print(f"{work}: " + ", ".join([f"ours {ours * scale:.{digits}f} {unit}", *others]), flush=True)
