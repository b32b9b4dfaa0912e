"""Training. Ours is compared with the plain implementation only on the same recipe, precision and batch size."""

import tempfile

import torch
from parlai.core.agents import create_agent
from parlai.core.worlds import create_task
from parlai.scripts import train_model

from benchmarks.common import quiet, seconds, show
from benchmarks.speed.benchmark import Benchmark, release_models
from benchmarks.speed.plain import TUNED_PLAIN

PAPER_EXAMPLES = 222_000  # three epochs
PAPER_BATCH = 8
CPU_BATCH = 2  # on a CPU, the plain implementation needs over 20 GB for the paper's batch
GPU_WARM_UP_STEPS = 5
GPU_STEPS = 40


def _seconds_per_example(benchmark: Benchmark, cpu_steps: int, *options: object) -> float:
    """In `train_model`'s loop, the teacher included. Every run reads the examples in the same order."""
    warm_up_steps, steps = (GPU_WARM_UP_STEPS, GPU_STEPS) if benchmark.model.on_gpu else (1, cpu_steps)
    release_models()
    with tempfile.TemporaryDirectory() as folder, quiet():
        arguments = ["-m", "kg_bart_agent", "-t", "wizard_of_wikipedia", "-dt", "train:ordered"]
        arguments += ["--bart-model", benchmark.model.bart_model, "-mf", f"{folder}/model", *map(str, options)]
        opt = train_model.setup_args().parse_args(arguments)
        world = create_task(opt, create_agent(opt))

        def train(count: int) -> None:
            for _ in range(count):
                world.parley()

        seconds(lambda: train(warm_up_steps))  # which also waits for a GPU to finish them
        return seconds(lambda: train(steps)) / (steps * opt["batchsize"])


def _paper_seconds(benchmark: Benchmark, batch_size: int, *options: object) -> float:
    paper = ("--recipe", "paper", "-bs", batch_size)
    return _seconds_per_example(benchmark, benchmark.sizes.paper_steps, *paper, *options)


def training(benchmark: Benchmark) -> None:
    sizes = benchmark.sizes
    shared_batch = PAPER_BATCH if benchmark.model.on_gpu else CPU_BATCH
    for precision in benchmark.plain_precisions:
        ours = _paper_seconds(benchmark, shared_batch, "--precision", precision)
        plain = _paper_seconds(benchmark, shared_batch, "--precision", precision, "-m", TUNED_PLAIN)
        work = f"train_model --recipe paper, per example, {precision}, batch {shared_batch}"
        show(work, ours, **{f"plain {precision}": plain})

    # The fast recipe does less work, so its gain is a figure of its own. Each recipe runs at its own batch size.
    paper_batch = min(PAPER_BATCH, sizes.batch)
    paper = _paper_seconds(benchmark, paper_batch)
    fast = _seconds_per_example(benchmark, sizes.fast_steps, "--recipe", "fast", "-bs", sizes.batch)
    work = f"train_model --recipe fast, per example, {benchmark.model.auto_precision}, batch {sizes.batch}"
    show(work, fast, **{f"our paper recipe at batch {paper_batch}": paper})


def epochs(benchmark: Benchmark) -> None:
    """On a GPU: the paper's three epochs, from the pace of `GPU_STEPS` steps, and the memory that they need."""
    saving_memory = ("--checkpoint-activations", "true", "--update-freq", "4")
    cases: list[tuple[int, tuple[str, ...]]] = [(8, saving_memory), (8, ()), (32, ()), (64, ())]
    for batch_size, options in cases:
        release_models()
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
        minutes = _paper_seconds(benchmark, batch_size, *options) * PAPER_EXAMPLES / 60
        used = torch.cuda.max_memory_allocated() / 1e9
        reserved = torch.cuda.max_memory_reserved() / 1e9
        result = f"{minutes:.1f} minutes, {used:.1f} GB used, {reserved:.1f} GB reserved"
        print("three epochs, -bs", batch_size, *options, result)
