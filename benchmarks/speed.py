"""Time the product beside the plain implementation and CTranslate2: `python -m benchmarks.speed`."""

import argparse
import gc
import sys
import tempfile
import time
from functools import cached_property, partial
from pathlib import Path
from statistics import median
from typing import Any

import torch
from parlai.core.agents import create_agent
from parlai.core.worlds import create_task
from parlai.scripts import train_model
from parlai.utils import logging

from benchmarks import common, width
from benchmarks.common import PLAIN, UNSEEN, load_agent, run_split, seconds, show
from kg_bart_agent.model.bert import shared_embedder
from kg_bart_agent.model.precision import resolve
from kg_bart_agent.values import SHIPPED_NAME
from tests.plain import PlainAgent

# The least that a plain chat must do before its first reply.
PLAIN_START = """
import sys, torch
from parlai.core.script import setup_script_registry
setup_script_registry()
from transformers import AutoTokenizer, BartForConditionalGeneration
words, bart = (kind.from_pretrained(sys.argv[1]) for kind in (AutoTokenizer, BartForConditionalGeneration))
with torch.no_grad():
    bart.model.encoder(**words(sys.argv[2:], padding=True, return_tensors="pt"))
    bart.generate(**words(" ".join(sys.argv[2:7]), return_tensors="pt"), num_beams=1, min_length=24, max_length=24)
"""


class Benchmark:
    def __init__(self, model: list[str], turns: int) -> None:
        self.model, self.turns = model, turns
        agent = self.agent()
        self.bart_model, network = agent.opt["bart_model"], agent.network
        self.words, self.device = network.vocabulary, network.device
        self.half = resolve("auto", self.device, network.bart.shape.d_model, "training") == "bf16"

    def agent(self, *options: object) -> Any:
        shared_embedder.cache_clear()
        gc.collect()
        return load_agent(*self.model, "-t", UNSEEN, *options)

    def plain(self, precision: str) -> Any:
        agent = self.agent("--model", PLAIN, "-bs", 1, "--precision", precision)  # ParlAI would ignore `-m` here
        assert isinstance(agent, PlainAgent)
        return agent

    @property
    def precisions(self) -> list[str]:
        """The plain implementation has no int8; bf16 is the nearest that stock PyTorch gives it."""
        return ["fp32", "bf16"] if self.half else ["fp32"]

    @cached_property
    def ct2(self) -> Any:
        from benchmarks.ct2 import Ct2

        return Ct2(self.bart_model)

    @cached_property
    def dialogues(self) -> tuple[float, list[dict[str, Any]]]:
        """Seconds per turn at batch 1 from empty caches, and what each turn had to do."""
        agent, rows = self.agent("-bs", 1), []
        agent.respond("warm up", knowledge="Warm __knowledge__ This is in no dialogue.")
        encode, encoded = agent.network.encode, []
        agent.network.encode = lambda sequences: encoded.extend(map(len, sequences)) or encode(sequences)
        total = 0.0
        for message in common.teacher_messages(UNSEEN, 48):
            label = message.pop("eval_labels")[0]
            start = time.perf_counter()
            turn = agent.observe(message)["example"].turn
            (reply,) = agent.batch_act([agent.observation])
            total += time.perf_counter() - start
            agent.self_observe({"text": label})  # every peer gets the recorded history
            sizes = {p.text: len(self.words.passage(p)) for p in turn.candidates}
            context = len(agent.network.context(turn))
            rows.append(
                {
                    "turn": turn,
                    "pool": [*sizes.values(), context],
                    "encoded": encoded.copy(),
                    "memory": context + sum(sizes[p["text"]] for p in reply["passages"]),
                    "reply": len(self.words.encode(reply["text"])) + 1,
                }
            )
            encoded.clear()
        PlainAgent.lengths = {row["turn"].history: row["reply"] for row in rows}
        return total / len(rows), rows

    def evaluation(self) -> None:
        """The plain one has no cache, so a few turns show its pace. Ours runs the whole split."""
        _, turns = self.dialogues
        plain = {}
        for precision in self.precisions:
            agent = self.plain(precision)
            messages = common.teacher_messages(UNSEEN, self.turns)
            spent = seconds(lambda: [(agent.observe(m), agent.act()) for m in messages])  # noqa: B023
            # Scaled from these turns' share of the work, in case they are unusually long or short.
            padded = [len(row["pool"]) * max(row["pool"][:-1]) for row in turns]
            plain[f"plain {precision}"] = spent / sum(padded[: self.turns]) * sum(padded) / len(padded)
        for precision in ("auto", "fp32"):
            agent, rows = self.agent("--precision", precision), []
            spent = seconds(lambda: rows.extend(run_split(agent, UNSEEN)))  # noqa: B023
            show(f"eval_model, per turn, {precision}", spent / len(rows), **plain)

    def live(self) -> None:
        ours, rows = self.dialogues
        peers = {}
        for precision in self.precisions:
            agent, messages = self.plain(precision), common.teacher_messages(UNSEEN, len(rows))
            spent = []
            for number, message in enumerate(messages):
                label = message.pop("eval_labels")[0]
                agent.observe(message)
                if number % (len(rows) // self.turns) == 0:
                    spent.append(seconds(partial(agent.batch_act, [agent.observation])))
                agent.self_observe({"text": label})
            peers[f"plain {precision}"] = sum(spent) / len(spent)
        decoding = self.ct2.decode([([row["memory"]], [row["reply"]]) for row in rows], 1)
        for name, key in (("CTranslate2", "pool"), ("CTranslate2 given our cache and shortlist", "encoded")):
            peers[name] = (decoding + self.ct2.encode([row[key] for row in rows])) / len(rows)
        show("live turn", ours, **peers)

    def decoding(self) -> None:
        _, rows = self.dialogues
        for beams, batch, count in ((1, 1, 48), (5, 1, 16), (5, 16, 32)):
            pipeline = self.agent("--beam-size", beams).pipeline  # new: it has never written these replies
            ours, work = 0.0, []
            for some in (rows[at : at + batch] for at in range(0, count, batch)):
                plan, replies = pipeline.plan([row["turn"] for row in some]), []
                ours += seconds(lambda: replies.extend(pipeline.reply(plan)))  # noqa: B023
                lengths = [len(self.words.encode(reply.text)) + 1 for reply in replies]
                work.append(([row["memory"] for row in some], lengths))
            theirs = self.ct2.decode(work, beams)
            show(f"decoding, beam {beams}, batch {batch}, per reply", ours / count, CTranslate2=theirs / count)

    def _example(self, steps: int, *options: str) -> float:
        shared_embedder.cache_clear()
        gc.collect()
        with tempfile.TemporaryDirectory() as folder, common.quiet():
            arguments = ["-m", "kg_bart_agent", "-t", "wizard_of_wikipedia", "-dt", "train:ordered"]
            arguments += ["--bart-model", self.bart_model, "-mf", f"{folder}/model", *options]
            opt = train_model.setup_args().parse_args(arguments)
            world = create_task(opt, create_agent(opt))
            world.parley()
            return seconds(lambda: [world.parley() for _ in range(steps)]) / steps / opt["batchsize"]

    def training(self) -> None:
        """On a CPU the plain implementation's batch of 8 takes over 20 GB, so the paper's runs use 2."""
        paper = ("--recipe", "paper", "-bs", "8" if self.device.type == "cuda" else "2")
        plain = {f"plain {p}": self._example(3, *paper, "-m", PLAIN, "--precision", p) for p in self.precisions}
        for precision in self.precisions:
            ours = self._example(3, *paper, "--precision", precision)
            show(f"train_model --recipe paper, per example, {precision}", ours, **plain)
        show("train_model, per example", self._example(20), **plain)

    def start(self) -> None:
        """Whole processes, which reply once and exit."""
        pool = [p.text for p in self.dialogues[1][0]["turn"].pool]
        chat = partial(common.measured, sys.executable, "-m", "parlai", "interactive", *self.model)
        ours = [chat(text="who was the first to climb everest\n")[0] for _ in range(3)]
        plain = [common.measured(sys.executable, "-c", PLAIN_START, self.bart_model, *pool)[0] for _ in range(3)]
        show("start to first reply", median(ours), "s", plain=median(plain))
        _, peak = chat(text="I love cats\ntell me more\nhow far is the moon\nwho created python\n" * 5)
        print(f"peak memory of a chat: {peak:.0f} MB")

    def width(self) -> None:
        width.sweep(self.agent("-bs", 1).pipeline)
        pipeline = self.agent("-bs", 1, "--shortlist", 0).pipeline
        width.sweep(pipeline, "every candidate read: ", pools_only=True)

    def memory(self) -> None:
        width.soak(self.agent("-bs", 1).pipeline)


PARTS = ("evaluation", "live", "decoding", "training", "start", "width", "memory")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {' '.join(PARTS)} (default: all)")
    parser.add_argument("-mf", "--model-file", default=SHIPPED_NAME)
    parser.add_argument("--random", choices=["base", "large"], help="random weights and text; no download")
    parser.add_argument("--plain-turns", type=int, default=8, help="turns to time the plain implementation on")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()}")
    logging.disable()
    torch.manual_seed(0)
    print(common.hardware())
    with tempfile.TemporaryDirectory() as folder:
        model = width.random_model(Path(folder), args.random) if args.random else ["-mf", args.model_file]
        benchmark = Benchmark(model, args.plain_turns)
        for part in args.parts or [part for part in PARTS if part != "start" or not args.random]:
            getattr(benchmark, part)()


if __name__ == "__main__":
    main()
