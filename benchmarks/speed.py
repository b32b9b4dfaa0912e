"""Time the product beside the plain implementation and CTranslate2: `python -m benchmarks.speed`."""

import argparse
import gc
import json
import sys
import tempfile
import time
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from statistics import mean, median
from typing import Any

import torch
from parlai.core.agents import create_agent
from parlai.core.worlds import create_task
from parlai.scripts import train_model
from parlai.utils import logging

from benchmarks import common, generated, width
from benchmarks.common import PLAIN, load_agent, run_split, seconds, show
from kg_bart_agent.model.bert import shared_embedder
from kg_bart_agent.runtime.drafts import NgramDraftTable
from kg_bart_agent.runtime.precision import resolve
from kg_bart_agent.values import SHIPPED_NAME, UNSEEN
from tests import tiny
from tests.plain import PlainAgent

PAPER_EXAMPLES = 222_000
WARM_UP = {"text": "warm up", "knowledge": "Warm __knowledge__ This is in no dialogue."}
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


def _lengths(words: Any) -> dict[str, int]:
    """From now on, how many tokens each text took to write. Tokenising it again might give another number."""
    lengths, decode = {}, words.decode

    def counting(ids: list[int]) -> str:
        lengths[text := decode(ids)] = len(ids) + 1
        return text

    words.decode = counting
    return lengths


class Benchmark:
    def __init__(self, model: list[str], turns: int) -> None:
        self.model, self.turns = model, turns
        agent = self.agent()
        self.bart_model, network = agent.opt["bart_model"], agent.network
        self.words, self.device = network.vocabulary, network.device
        self.gpu = self.device.type == "cuda"
        self.half = resolve("auto", self.device, network.bart.shape.d_model, "training") == "bf16"

    def agent(self, *options: object) -> Any:
        shared_embedder.cache_clear()
        gc.collect()
        return load_agent(*self.model, "-t", UNSEEN, *options)

    def plain(self, precision: str) -> Any:
        agent = self.agent("--model", PLAIN, "-bs", 1, "--precision", precision)  # ParlAI would ignore `-m` here
        assert isinstance(agent, PlainAgent)
        tiny.ask(agent, **WARM_UP)
        return agent

    @property
    def precisions(self) -> list[str]:
        """The plain implementation has no int8; bf16 is the nearest that stock PyTorch gives it."""
        return ["fp32"] if not self.half else ["bf16"] if self.gpu else ["fp32", "bf16"]

    @cached_property
    def ct2(self) -> Any:
        from benchmarks.ct2 import Ct2

        return Ct2(self.bart_model)

    @cached_property
    def dialogues(self) -> tuple[float, list[dict[str, Any]]]:
        """Seconds per turn at batch 1 from empty caches, and what each turn had to do."""
        agent, rows = self.agent("-bs", 1), []
        tiny.ask(agent, **WARM_UP)
        encode, encoded = agent.network.encode, []
        agent.network.encode = lambda texts, **how: encoded.extend(map(len, texts)) or encode(texts, **how)
        lengths, total = _lengths(agent.network.vocabulary), 0.0
        for message in common.teacher_messages(UNSEEN, 48):
            label = message.pop("eval_labels")[0]
            start = time.perf_counter()
            turn = agent.observe(message)["example"].turn
            (reply,) = agent.batch_act([agent.observation])
            total += time.perf_counter() - start
            agent.self_observe({"text": label})  # every peer gets the recorded history
            sizes = {p.text: len(self.words.passages([p])[0]) for p in turn.candidates}
            context = len(agent.network.context(turn))
            rows.append(
                {
                    "turn": turn,
                    "pool": [*sizes.values(), context],
                    "encoded": encoded.copy(),
                    "memory": context + sum(sizes[p["text"]] for p in reply["passages"]),
                    "reply": lengths[reply["text"]],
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
        for precision in ["auto"] if self.gpu else ["auto", "fp32"]:
            agent = self.agent("--precision", precision)
            tiny.ask(agent, **WARM_UP)
            start = time.perf_counter()
            count = run_split(agent, UNSEEN)
            show(f"eval_model, per turn, {precision}", (time.perf_counter() - start) / count, **plain)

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
        if not self.gpu:
            decoding = self.ct2.decode([([row["memory"]], [row["reply"]]) for row in rows], 1)
            for name, key in (("CTranslate2", "pool"), ("CTranslate2 given our cache and shortlist", "encoded")):
                peers[name] = (decoding + self.ct2.encode([row[key] for row in rows])) / len(rows)
        show("live turn", ours, **peers)

    def decoding(self) -> None:
        _, rows = self.dialogues
        for beams, batch, count in ((1, 1, len(rows)), (5, 1, 16), (5, 16, 32)):
            loaded, rounds = self.agent("--beam-size", beams).pipeline, []
            lengths = _lengths(loaded.engine.network.vocabulary)
            batches = [rows[at : at + batch] for at in range(0, count, batch)]
            for _ in range(common.ROUNDS):
                pipeline, times, work = (
                    replace(loaded, draft_table=NgramDraftTable()),
                    [],
                    [],
                )  # it has never written these replies
                for some in batches:
                    plan, replies = pipeline.plan([row["turn"] for row in some]), []
                    times.append(seconds(lambda: replies.extend(pipeline.reply(plan))))  # noqa: B023
                    work.append(([row["memory"] for row in some], [lengths[reply.text] for reply in replies]))
                rounds.append(times)
            ours = sum(map(min, *rounds))
            peers = {"CTranslate2": self.ct2.decode(work, beams) / count}
            if batch > 1:
                even = [(memories, [round(mean(sizes))] * batch) for memories, sizes in work]
                peers["CTranslate2 if all replies had the mean length"] = self.ct2.decode(even, beams) / count
            show(f"decoding, beam {beams}, batch {batch}, per reply", ours / count, **peers)

    def _example(self, *options: object, slow: bool = True) -> float:
        """Seconds for each example in `train_model`'s loop, the teacher included."""
        shared_embedder.cache_clear()
        gc.collect()
        steps = 40 if self.gpu else 3 if slow else 20
        with tempfile.TemporaryDirectory() as folder, common.quiet():
            arguments = ["-m", "kg_bart_agent", "-t", "wizard_of_wikipedia", "-dt", "train:ordered"]
            arguments += ["--bart-model", self.bart_model, "-mf", f"{folder}/model", *map(str, options)]
            opt = train_model.setup_args().parse_args(arguments)
            world = create_task(opt, create_agent(opt))
            seconds(lambda: [world.parley() for _ in range(5 if self.gpu else 1)])
            return seconds(lambda: [world.parley() for _ in range(steps)]) / steps / opt["batchsize"]

    def training(self) -> None:
        """On a CPU the plain implementation's batch of 8 takes over 20 GB, so the paper's runs use 2."""
        paper = ("--recipe", "paper", "-bs", 8 if self.gpu else 2)
        plain = {f"plain {p}": self._example(*paper, "-m", PLAIN, "--precision", p) for p in self.precisions}
        for precision in self.precisions:
            ours = self._example(*paper, "--precision", precision)
            show(f"train_model --recipe paper, per example, {precision}", ours, **plain)
        show("train_model, per example", self._example(slow=False), **plain)

    def epochs(self) -> None:
        """On a GPU: the paper's three epochs, from the pace of 40 steps, and the memory that they need."""
        saving = ("--checkpoint-activations", "true", "--update-freq", 4)
        for options in ((8, *saving), (8,), (32,), (64,)):
            gc.collect()
            torch.cuda.empty_cache()
            torch.cuda.reset_peak_memory_stats()
            minutes = self._example("--recipe", "paper", "-bs", *options) * PAPER_EXAMPLES / 60
            used, held = torch.cuda.max_memory_allocated() / 1e9, torch.cuda.max_memory_reserved() / 1e9
            print("three epochs, -bs", *options, f"{minutes:.1f} minutes, {used:.1f} GB used, {held:.1f} GB reserved")

    def start(self) -> None:
        """Whole processes, which reply once and exit."""
        pool = [p.text for p in self.dialogues[1][0]["turn"].pool]
        chat = partial(common.measured, sys.executable, "-m", "parlai", "interactive", *self.model)
        ours = [chat(text="who was the first to climb everest\n")[0] for _ in range(3)]
        plain = [common.measured(sys.executable, "-c", PLAIN_START, self.bart_model, *pool)[0] for _ in range(3)]
        show("start to first reply", median(ours), "s", plain=median(plain))
        _, peak = chat(text="I love cats\ntell me more\nhow far is the moon\nwho created python\n" * 5)
        print(f"peak memory of a chat: {peak:.0f} MB")

    def report(self) -> None:
        """Whole commands. The report also scores the gold passage and the baselines, and draws its plots."""
        parlai = (sys.executable, "-m", "parlai", "eval_model", *self.model, "-t", UNSEEN, "--knowledge-top-k")
        with tempfile.TemporaryDirectory() as folder:
            ours, _ = common.measured(
                *common.KG_BART, "report", *self.model, "-t", UNSEEN, "-dt", "valid", "--out", folder
            )
            (split,) = json.loads(Path(folder, "report.json").read_bytes())["splits"]
            (model,), theirs, gap = split["models"].values(), 0.0, 0.0
            for k in (0, 1, 5, 10, 15, 20):
                theirs += common.measured(*parlai, k, "--report-filename", f"{folder}/eval.json")[0]
                for name, value in json.loads(Path(folder, "eval.json").read_bytes())["report"].items():
                    if found := model["scores"].get(f"{name}@{k}"):
                        gap = max(gap, abs(found["value"] / value - 1))
        show("kg-bart report", ours, "s", **{"six eval_model runs": theirs})
        print(f"the largest relative difference between their numbers: {gap:.1e}")

    def width(self) -> None:
        width.sweep(self.agent("-bs", 1).pipeline)
        pipeline = self.agent("-bs", 1, "--shortlist", 0).pipeline
        width.sweep(pipeline, "every candidate read: ", pools_only=True)

    def memory(self) -> None:
        width.soak(self.agent("-bs", 1).pipeline)


ON_CPU = ("evaluation", "live", "decoding", "training", "start", "report", "width", "memory")
ON_GPU = ("evaluation", "live", "training", "epochs", "width")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    usual = ON_GPU if torch.cuda.is_available() else ON_CPU
    parser.add_argument("parts", nargs="*", help=f"any of {' '.join(usual)} (default: all)")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("-mf", "--model-file", default=SHIPPED_NAME)
    source.add_argument("--random", choices=["base", "large"], help="random weights and text; no download")
    source.add_argument("--bart-model", help="a new model on this BART, with real text")
    parser.add_argument("--recipe", default="fast", help="of a new model")
    parser.add_argument("--plain-turns", type=int, default=8, help="turns to time the plain implementation on")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(usual):
        parser.error(f"there is no part {unknown.pop()} on this device")
    logging.disable()
    torch.manual_seed(0)
    # The plain attention, like ours, is spared cuDNN's plan for each new shape.
    torch.backends.cuda.enable_cudnn_sdp(False)
    print(common.hardware())
    with tempfile.TemporaryDirectory() as folder:
        bart = generated.random_model(Path(folder), args.random) if args.random else args.bart_model
        new = ["-m", "kg_bart_agent", "--bart-model", bart, "--recipe", args.recipe, "--label-truncate", "24"]
        benchmark = Benchmark(new if bart else ["-mf", args.model_file], args.plain_turns)
        for part in args.parts or [part for part in usual if part not in ("start", "report") or not bart]:
            getattr(benchmark, part)()


if __name__ == "__main__":
    main()
