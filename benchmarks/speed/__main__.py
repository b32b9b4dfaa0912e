"""Time the product beside the plain implementation and CTranslate2: `python -m benchmarks.speed`."""

import argparse
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
import transformers
from parlai.utils import logging

import kg_bart_agent.documents
from benchmarks import common, generated, width
from benchmarks.speed import commands, inference, training
from benchmarks.speed.benchmark import FULL, SMOKE, Benchmark
from kg_bart_agent.values import SHIPPED_NAME

ON_CPU = ("evaluation", "live", "decoding", "training", "start", "report", "width", "memory")
ON_GPU = ("evaluation", "live", "training", "epochs", "width")
NEED_A_MODEL_FILE = ("start", "report")
SAMPLE = Path(kg_bart_agent.documents.__file__).with_name("sample")


def sweep_width(benchmark: Benchmark) -> None:
    width.sweep(benchmark.agent("-bs", 1).pipeline)
    pipeline = benchmark.agent("-bs", 1, "--shortlist", 0).pipeline
    width.sweep(pipeline, "every candidate read: ", pools_only=True)


def soak_memory(benchmark: Benchmark) -> None:
    width.soak(benchmark.agent("-bs", 1).pipeline)


def parse_args() -> argparse.Namespace:
    available: tuple[str, ...] = ON_GPU if torch.cuda.is_available() else ON_CPU
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", help=f"any of {' '.join(available)} (default: all)")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("-mf", "--model-file", default=SHIPPED_NAME)
    source.add_argument("--random", choices=["base", "large"], help="random weights and text; no download")
    source.add_argument("--bart-model", help="a new model on this BART, with real text")
    add("--recipe", default="fast", help="of a new model")
    add("--fp32", action="store_true", help="also compare with the plain implementation in fp32, which is slow")
    add("--smoke", action="store_true", help="a few turns and steps: enough to see that a part runs, not to time it")
    add("--folder", type=Path, default=SAMPLE, help="the documents that `start` chats over (default: the sample)")
    add("--question", default="who was the first to climb everest", help="for `start`: one that the folder answers")
    add("--remark", default="I love cats", help="for `start`: a message that asks nothing")
    args = parser.parse_args()

    is_new_model = args.random or args.bart_model
    if is_new_model:
        available = tuple(part for part in available if part not in NEED_A_MODEL_FILE)
    for part in args.parts:
        if part not in available:
            parser.error(f"choose from {' '.join(available)} with this device and model, not {part}")
    if not args.folder.is_dir():
        parser.error(f"there is no folder {args.folder}")
    args.parts = args.parts or available
    return args


def model_options(args: argparse.Namespace, scratch: Path) -> list[str]:
    """The ParlAI options that name the model to time."""
    bart = generated.random_model(scratch, args.random) if args.random else args.bart_model
    if not bart:
        return ["-mf", args.model_file]
    return ["-m", "kg_bart_agent", "--bart-model", bart, "--recipe", args.recipe, "--label-truncate", "24"]


def main() -> None:
    args = parse_args()
    parts: dict[str, Callable[[Benchmark], None]] = {
        "evaluation": inference.evaluation,
        "live": inference.live,
        "decoding": inference.decoding,
        "training": training.training,
        "epochs": training.epochs,
        "start": partial(commands.start, folder=args.folder, question=args.question, remark=args.remark),
        "report": commands.report,
        "width": sweep_width,
        "memory": soak_memory,
    }
    logging.disable()
    transformers.logging.disable_progress_bar()
    torch.manual_seed(0)
    # cuDNN's attention makes a plan for each new shape. Ours does not use it, so the plain one is spared it too.
    torch.backends.cuda.enable_cudnn_sdp(False)
    print(common.hardware(), flush=True)
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        sizes = SMOKE if args.smoke else FULL
        benchmark = Benchmark(model_options(args, scratch), sizes, scratch, with_fp32=args.fp32)
        for part in args.parts:
            parts[part](benchmark)


if __name__ == "__main__":
    main()
