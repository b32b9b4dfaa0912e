"""The scores that need no reference, against people's ratings: `python -m benchmarks.judges`."""

import argparse
import csv
import json
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr
from sklearn.linear_model import LinearRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict

from benchmarks.common import teacher_messages
from kg_bart_agent.report.intervals import Resampler, describe, estimate
from kg_bart_agent.report.judges import Exchange, Groundedness, Usr, overlap
from kg_bart_agent.values import NO_PASSAGE, UNSEEN


def compare(
    measure: Callable[..., float], ratings: Sequence[float], groups: Sequence[Hashable], **scores: Sequence[float]
) -> None:
    """The first score is the baseline. Intervals resample whole groups."""
    resampler, found = Resampler(groups), []
    draws = [np.repeat(np.arange(len(groups)), counts[resampler.groups].astype(int)) for counts in resampler.counts]
    for name, values in scores.items():
        found.append(np.array([measure(np.take(ratings, rows), np.take(values, rows)) for rows in draws]))
        gain = describe(estimate(found[-1] - found[0]), 1, 3)
        print(f"{name}: {describe(estimate(found[-1]), 1, 3)}; beyond the baseline: {gain}")


def begin(path: Path) -> None:
    with path.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
    scores = Groundedness()([Exchange([row["message"]], [row["knowledge"]], row["response"]) for row in rows])
    attributable = [row["begin_label"].strip() == "Fully attributable" for row in rows]
    words = [overlap(row["knowledge"], row["response"]) for row in rows]
    print("ROC AUC")
    compare(roc_auc_score, attributable, [row["message"] for row in rows], overlap=words, **scores)


def usr(path: Path) -> None:
    rows = json.loads(path.read_bytes())
    exchanges = [
        Exchange(
            [line.strip() for line in row["source"].strip().split("\n")],
            [fact for fact in [row["context"].strip()] if fact != "_nofact"],
            row["system_output"].strip(),
        )
        for row in rows
    ]
    overall, contexts = [row["scores"]["overall"] for row in rows], [row["source"] for row in rows]
    lengths, scores = [len(exchange.reply.split()) for exchange in exchanges], Usr()(exchanges)
    print("Spearman with the overall rating")
    parts = np.transpose([scores[name] for name in Usr.HUMAN])
    folds = {"groups": contexts, "cv": LeaveOneGroupOut()}
    scores["fitted, by context"] = cross_val_predict(LinearRegression(positive=True), parts, overall, **folds)
    compare(lambda *pair: spearmanr(*pair).statistic, overall, contexts, length=lengths, **scores)


def scale() -> None:
    """The constants of `Usr.HUMAN`."""
    judge, parts = Usr(), []
    for message in teacher_messages(UNSEEN, 250):
        gold = [f"{message['title']}: {message['checked_sentence']}"] * (message["title"] != NO_PASSAGE.title)
        parts.append(judge.parts(Exchange(message["text"].split("\n"), gold, message["eval_labels"][0])))
    for name, column in zip(judge.HUMAN, np.transpose(parts), strict=True):
        print(f"{name}: mean {column.mean():.2f}, standard deviation {column.std():.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ratings", nargs="?", type=Path, help="BEGIN's .tsv or USR's .json; none prints USR's scale")
    path = parser.parse_args().ratings
    if path is None:
        scale()
    else:
        (begin if path.suffix == ".tsv" else usr)(path)


if __name__ == "__main__":
    main()
