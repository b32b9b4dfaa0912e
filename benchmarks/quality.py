"""Scores with intervals, and what each approximation costs: `python -m benchmarks.quality`."""

import argparse
import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from parlai.core.metrics import F1Metric
from parlai.utils import logging

from benchmarks.common import SEEN, UNSEEN, interval, load_agent, run_split
from kg_bart_agent.plugin.messages import format_knowledge
from kg_bart_agent.values import SHIPPED_NAME, Passage

Rows = list[dict[str, Any]]


def values(rows: Rows, name: str) -> list[float]:
    if name == "f1":
        return [F1Metric.compute(row["text"], row["asked"]["eval_labels"]).value() for row in rows]
    return [row["metrics"][name].value() for row in rows]


def perplexity(rows: Rows) -> float:
    return math.exp(sum((row["metrics"]["loss"] for row in rows), start=None).value())


def scores(model: str, datatype: str) -> None:
    for gold, names in (
        ("false", ("know_acc", "know_r@5", "know_r@10", "know_sel_f1", "f1")),
        ("true", ("f1",)),
    ):
        agent = load_agent("-mf", model, "--gold-knowledge", gold, "-t", SEEN)
        for task in (SEEN, UNSEEN):
            rows = run_split(agent, task, datatype)
            dialogues = [row["dialogue"] for row in rows]
            cells = [f"{name} {interval(values(rows, name), dialogues)}" for name in names]
            print(f"{task} {datatype}, gold {gold}: {', '.join(cells)}, ppl {perplexity(rows):.1f}", flush=True)


def approximations(model: str, precisions: Sequence[str]) -> None:
    """Each against fp32 with every candidate read, paired, on both validation splits."""

    def run(*options: str) -> Rows:
        agent = load_agent("-mf", model, "-t", SEEN, *options)
        splits = (run_split(agent, task) for task in (SEEN, UNSEEN))
        return [{**row, "dialogue": 2 * row["dialogue"] + n} for n, rows in enumerate(splits) for row in rows]

    exact = run("--precision", "fp32", "--shortlist", "0")
    dialogues = [row["dialogue"] for row in exact]
    for precision in precisions:
        rows = run("--precision", precision)
        same = [a["passages"][0]["text"] == b["passages"][0]["text"] for a, b in zip(rows, exact, strict=True)]
        cells = [f"same top pick {100 * sum(same) / len(same):.1f}%"]
        cells.append(f"ppl {100 * (perplexity(rows) / perplexity(exact) - 1):+.2f}%")
        for name in ("know_acc", "f1"):
            gains = [a - b for a, b in zip(values(rows, name), values(exact, name), strict=True)]
            cells.append(f"{name} {interval(gains, dialogues)}")
        print(f"{precision}: {', '.join(cells)}", flush=True)


def original_pools(model: str, path: Path) -> None:
    """Lines with `topic`, `history`, `passages` (title to sentences), `gold` and `relevant`."""
    agent, found = load_agent("-mf", model, "--skip-generation", "true"), []
    for line in map(json.loads, path.read_text(encoding="utf-8").splitlines()):
        agent.reset()
        for back, text in zip(range(len(line["history"]), 1, -1), line["history"], strict=False):
            agent.history.update_history({"text": text}) if back % 2 else agent.history.add_reply(text)
        pool = [Passage(title, text) for title, texts in line["passages"].items() for text in texts]
        message = {"text": line["history"][-1], "chosen_topic": line["topic"], "episode_done": True}
        agent.observe({**message, "knowledge": format_knowledge(pool)})
        top = [passage["text"] for passage in agent.act()["passages"]]
        gold, *relevant = (" ".join(text.split()) for text in (line["gold"], *line["relevant"]))
        found.append((top[0] == gold, gold in top, top[0] in relevant))
    for name, column in zip(("R@1", "R@5", "top pick relevant"), zip(*found, strict=True), strict=True):
        print(f"original pools, {name}: {interval(column)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", help="valid, test, approximations, or a file of original pools")
    parser.add_argument("-mf", "--model-file", default=SHIPPED_NAME)
    parser.add_argument("--precision", nargs="+", default=["auto", "bf16", "fp32"], help="for approximations")
    args = parser.parse_args()
    logging.disable()
    if args.what in ("valid", "test"):
        scores(args.model_file, args.what)
    elif args.what == "approximations":
        approximations(args.model_file, args.precision)
    else:
        original_pools(args.model_file, Path(args.what))


if __name__ == "__main__":
    main()
