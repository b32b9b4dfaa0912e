"""A kg_bart_agent model in a report: scored at every k, and under both rules for a missing gold passage."""

from collections.abc import Sequence
from dataclasses import asdict, replace

from parlai.core.opt import Opt
from tqdm import tqdm

from kg_bart_agent.model.training import with_gold
from kg_bart_agent.plugin.metrics import turn_hash
from kg_bart_agent.report.measure import Outcomes, Sweep, vocabulary_name
from kg_bart_agent.report.splits import OUR_AGENT, Case, Listener, Split, read_split
from kg_bart_agent.report.summary import Json


class OurModel:
    def __init__(self, opt: Opt, ks: Sequence[int]) -> None:
        self.agent = Listener(opt)
        self.pipeline = self.agent.pipeline
        self.ks = sorted({*ks, self.pipeline.top_k})

    def describe(self) -> Json:
        agent, saved = self.agent, self.agent.saved
        tokens = sorted(agent.network.vocabulary.tokenizer.get_vocab().items())
        evaluation = {name: agent.opt[name] for name in ("knowledge_top_k", "batchsize", "selector")}
        engine = self.pipeline.engine
        evaluation |= {
            "precision": engine.precision,
            "shortlist": engine.shortlist,
            "device": agent.network.device.type,
        }
        return {
            "agent": OUR_AGENT,
            "bart_model": saved.public_name,
            "vocabulary": vocabulary_name(tokens),
            "architecture": asdict(saved.architecture),
            "training": {**saved.options, "updates": saved.progress.get("updates", 0)},
            "evaluation": evaluation,
            "decoding": asdict(self.pipeline.decoding) | {"block_list": agent.opt["beam_block_list_filename"]},
            "sweep": self.ks,
        }

    def read(self, task: str) -> Split:
        return read_split(self.agent.opt, task, self.agent)

    def trained_on(self, case: Case) -> bool:
        return turn_hash(case.example) in self.agent.saved.trained_on

    def score(self, batches: list[list[Case]], progress: tqdm) -> Outcomes:
        sweep = Sweep(self.pipeline, self.ks)
        own_k_alone = Sweep(self.pipeline, [], with_gold=False)
        outcomes = Outcomes([], [])
        for batch in batches:
            for outcome in sweep(batch):
                outcomes.as_given.append(outcome)
                if outcome.case.lacks_gold:  # on any other turn, the two rules are the same
                    (outcome,) = own_k_alone([replace(outcome.case, example=with_gold(outcome.case.example))])
                outcomes.gold_added.append(outcome)
            progress.update(len(batch))
        return outcomes
