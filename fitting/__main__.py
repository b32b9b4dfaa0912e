"""Fits every weight of the filter, and prints its cross-validated scores: `python -m fitting DATA`."""

import argparse
from dataclasses import replace
from itertools import chain
from pathlib import Path

from fitting import data, decision, pruning, selector, stages
from fitting.acts import fit_acts, general_messages, of_questions
from fitting.cache import CachedModels
from fitting.examples import Workers
from kg_bart_agent.assistant import rank
from kg_bart_agent.assistant.acts import ActClassifier
from kg_bart_agent.files import write_whole

ROUNDS = 2  # the first has ideal replies in its histories, and the second those that the first really gave


def _acts_alone(folder: Path, models: CachedModels) -> ActClassifier:
    conversations = [talk for collection in data.written(folder) for talk in collection.conversations]
    return fit_acts([*general_messages(folder), *of_questions(chain(*conversations))], models)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds manuals/ and grounded/")
    parser.add_argument("--scratch", type=Path, default=Path("data/fitting"), help="keeps the models' scores")
    parser.add_argument("--out", type=Path, default=rank.WEIGHTS)
    parser.add_argument("--selector", action="store_true", help="also measure what BART's selector would add")
    parser.add_argument("--only-acts", action="store_true", help="fit the act classifier, and keep the other weights")
    parser.add_argument("--only-pruning", action="store_true", help="choose how many windows a sure turn may skip")
    args = parser.parse_args()
    args.scratch.mkdir(parents=True, exist_ok=True)
    models = CachedModels(args.scratch / "scores.db")
    if args.only_acts:
        write_whole(args.out, replace(rank.load_filter(), acts=_acts_alone(args.data, models)).to_bytes())
        return
    if args.only_pruning:
        write_whole(args.out, pruning.fit_gaps(rank.load_filter(), args.data, args.scratch).to_bytes())
        return

    workers = Workers(args.scratch)
    with workers.pool:
        turns = stages.load_examples(args.data, args.scratch, workers)
        acts = stages.act_classifiers(turns, args.data, models)
        for _ in range(ROUNDS):
            rankers = stages.fit_rankers(turns, acts, workers)
            word_cost = decision.fit_word_cost(turns, rankers["pieces"])
            outcomes = decision.quoted(turns, rankers["pieces"], word_cost)
            decider = decision.fit_decision(outcomes)
            decision.report(outcomes)
            for outcome in outcomes:
                outcome.turn.reply = outcome.text
        shipped = {stage: scorers[stages.ALL] for stage, scorers in rankers.items()}
        fitted = rank.Filter(acts[stages.ALL], decision=decider, word_cost=word_cost, **shipped)
        write_whole(args.out, pruning.fit_gaps(fitted, args.data, args.scratch).to_bytes())
        print(f"Wrote {args.out}: a word costs {word_cost:.4f}", flush=True)
        if args.selector:
            selector.compare(turns, word_cost, workers)


if __name__ == "__main__":
    main()
