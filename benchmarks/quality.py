"""What each approximation costs, and selection on other pools: `python -m benchmarks.quality`."""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from parlai.utils import logging

from benchmarks.common import interval, load_agent
from kg_bart_agent.plugin.messages import format_knowledge
from kg_bart_agent.report.intervals import Resampler, describe, estimate
from kg_bart_agent.report.measure import Outcome, Sweep
from kg_bart_agent.report.splits import Listener
from kg_bart_agent.report.summary import metric_means
from kg_bart_agent.values import SEEN, SHIPPED_NAME, UNSEEN, Passage


def validate(model: str, *options: str) -> tuple[list[Outcome], Resampler]:
    """The outcomes on both validation splits, and a resampler of their dialogues."""
    agent = Listener.load_from(model, [SEEN], options)
    sweep = Sweep(agent.pipeline, [], with_gold=False)
    outcomes, dialogues = [], []
    for task in (SEEN, UNSEEN):
        for batch in agent.read(task):
            outcomes += sweep(batch)
            dialogues += [(task, case.dialogue) for case in batch]
    return outcomes, Resampler(dialogues)


def approximations(model: str, precisions: Sequence[str], options: Sequence[str]) -> None:
    """Each precision against fp32 with every candidate read, paired."""
    exact, resampler = validate(model, *options, "--precision", "fp32", "--shortlist", "0")

    def means(outcomes: list[Outcome], metric: str) -> np.ndarray:
        return metric_means(resampler, [outcome.scores for outcome in outcomes], metric)

    for precision in precisions:
        found, _ = validate(model, *options, "--precision", precision)
        same_pick = [ours.ranking[0] == right.ranking[0] for ours, right in zip(found, exact, strict=True)]
        perplexity_ratio = means(found, "ppl")[0] / means(exact, "ppl")[0]
        cells = [f"same top pick {np.mean(same_pick):.1%}", f"ppl {perplexity_ratio - 1:+.2%}"]
        for metric in ("know_acc", "f1"):
            change = means(found, metric) - means(exact, metric)
            cells.append(f"{metric} {describe(estimate(change))}")
        print(f"{precision}: {', '.join(cells)}", flush=True)


def top_passages(agent: Any, turn: dict[str, Any]) -> list[str]:
    pool = []
    for title, sentences in turn["passages"].items():
        pool += [Passage(title, sentence) for sentence in sentences]
    *earlier, text = turn["history"]
    message = {"text": text, "earlier_lines": earlier, "chosen_topic": turn["topic"], "episode_done": True}
    agent.observe({**message, "knowledge": format_knowledge(pool)})
    return [passage["text"] for passage in agent.act()["passages"]]


def original_pools(model: str, path: Path, options: Sequence[str]) -> None:
    """Each line has `topic`, `history`, `passages` (title to sentences), `gold` and `relevant`."""
    agent = load_agent("-mf", model, "--skip-generation", "true", *options)
    hits: dict[str, list[bool]] = {"R@1": [], "R@5": [], "top pick relevant": []}
    for line in path.read_text(encoding="utf-8").splitlines():
        turn = json.loads(line)
        top = top_passages(agent, turn)
        gold, *relevant = (" ".join(text.split()) for text in (turn["gold"], *turn["relevant"]))
        hits["R@1"].append(top[0] == gold)
        hits["R@5"].append(gold in top[:5])
        hits["top pick relevant"].append(top[0] in relevant)
    for name, column in hits.items():
        print(f"original pools, {name}: {interval(column)}")


def main() -> None:
    epilog = "Any other option goes to the agent, such as --key-weight 0."
    parser = argparse.ArgumentParser(description=__doc__, epilog=epilog, allow_abbrev=False)
    parser.add_argument("what", help="approximations, or a file of original pools")
    parser.add_argument("-mf", "--model-file", default=SHIPPED_NAME)
    parser.add_argument("--precision", nargs="+", help="for approximations, several (default: auto bf16 fp32)")
    args, options = parser.parse_known_args()
    logging.disable()
    if args.what == "approximations":
        approximations(args.model_file, args.precision or ["auto", "bf16", "fp32"], options)
    else:
        original_pools(args.model_file, Path(args.what), ["--precision", *(args.precision or ["auto"]), *options])


if __name__ == "__main__":
    main()
