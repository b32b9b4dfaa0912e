"""What each approximation costs, and selection on other pools: `python -m benchmarks.quality`."""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from parlai.utils import logging

from benchmarks.common import interval, load_agent, quiet
from kg_bart_agent.plugin.messages import format_knowledge
from kg_bart_agent.report.intervals import Resampler, describe, estimate
from kg_bart_agent.report.measure import Outcome, Sweep
from kg_bart_agent.report.splits import Listener
from kg_bart_agent.values import SEEN, SHIPPED_NAME, UNSEEN, Passage


def approximations(model: str, precisions: Sequence[str]) -> None:
    """Each against fp32 with every candidate read, paired, on both validation splits."""

    def run(*options: str) -> list[tuple[str, Outcome]]:
        agent = Listener.load_from(model, [SEEN], options)
        sweep = Sweep(agent.pipeline, [])
        del sweep.pipelines["gold"]
        with quiet():
            return [(task, o) for task in (SEEN, UNSEEN) for batch in agent.read(task) for o in sweep(batch)]

    def means(rows: list[tuple[str, Outcome]], name: str) -> np.ndarray:
        return resampler.means(*zip(*(outcome.scores[name] for _, outcome in rows), strict=True))

    exact = run("--precision", "fp32", "--shortlist", "0")
    resampler = Resampler([(task, outcome.case.dialogue) for task, outcome in exact])
    for precision in precisions:
        rows = run("--precision", precision)
        same = [a.ranking[0] == b.ranking[0] for (_, a), (_, b) in zip(rows, exact, strict=True)]
        change = {name: means(rows, name) - means(exact, name) for name in ("ppl", "know_acc", "f1")}
        cells = [f"same top pick {np.mean(same):.1%}", f"ppl {np.expm1(change.pop('ppl')[0]):+.2%}"]
        cells += [f"{name} {describe(estimate(gain))}" for name, gain in change.items()]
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
    parser.add_argument("what", help="approximations, or a file of original pools")
    parser.add_argument("-mf", "--model-file", default=SHIPPED_NAME)
    parser.add_argument("--precision", nargs="+", default=["auto", "bf16", "fp32"], help="for approximations")
    args = parser.parse_args()
    logging.disable()
    if args.what == "approximations":
        approximations(args.model_file, args.precision)
    else:
        original_pools(args.model_file, Path(args.what))


if __name__ == "__main__":
    main()
