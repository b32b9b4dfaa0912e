"""Any other ParlAI agent in a report, scored on the metrics that it has.

It answers one turn at a time, as under `eval_model`'s defaults. Some agents only report sums over
all that they have seen, and a batch would hide which turn gave what.
"""

import contextlib
import io
from collections.abc import Iterator
from itertools import chain
from typing import Any

from parlai.core.agents import Agent, create_agent
from parlai.core.loader import load_agent_module
from parlai.core.message import Message
from parlai.core.opt import Opt
from parlai.core.torch_generator_agent import PPLMetric
from tqdm import tqdm

from kg_bart_agent.errors import KgBartError
from kg_bart_agent.plugin import messages
from kg_bart_agent.plugin.metrics import RECALLS
from kg_bart_agent.report.measure import SELECTION_METRICS, Outcome, Outcomes, Score, vocabulary_name
from kg_bart_agent.report.splits import Case, Split, read_split
from kg_bart_agent.report.summary import Json
from kg_bart_agent.values import Example, Reply, Turn

_MEMNET = "projects.wizard_of_wikipedia.generator.agents.EndToEndAgent"
_DECODING = ("inference", "beam_size", "beam_min_length", "beam_block_ngram", "beam_context_block_ngram")


class OtherAgent:
    def __init__(self, opt: Opt) -> None:
        self.name = opt["model_file"] or opt["model"]
        self.opt = opt.copy()
        # Otherwise it inherits these from its training, which often skips generation.
        self.opt["override"] = {**opt["override"], "skip_generation": False, "use_reply": "label"}
        self.is_memnet = _is_memnet(load_agent_module(opt["model"]))
        if self.is_memnet:
            # Without the separator it never finds the gold, and adds it as the only row that has one.
            self.opt["include_knowledge_separator"] = True
        with self._running("is damaged, or ParlAI cannot load it"):
            self.agent = create_agent(self.opt, requireModelExists=True)

    @contextlib.contextmanager
    def _running(self, failure: str) -> Iterator[None]:
        """Code that is not ours can raise anything."""
        try:
            with contextlib.redirect_stdout(io.StringIO()):
                yield
        except Exception as error:
            cause = f"{type(error).__name__}: {error}".splitlines()[0]
            raise KgBartError(f"{self.name} {failure} ({cause}). Check it with `parlai eval_model`.") from error

    def describe(self) -> Json:
        own = getattr(self.agent, "opt", {})
        return {
            "agent": self.opt["model"],
            "adds_gold": self.is_memnet,
            "vocabulary": _vocabulary(self.agent),
            "decoding": {name: own[name] for name in _DECODING if name in own},
            "sweep": [],
        }

    def read(self, task: str) -> Split:
        """Also tries the first turn, as an agent may load and still not run on this task."""
        split = read_split(self.opt, task, _Reader(self.opt))
        if first := next(chain(*split.batches), None):
            self._answer(first)
        return split

    def trained_on(self, case: Case) -> bool:
        return False  # it keeps no record

    def score(self, batches: list[list[Case]], progress: tqdm) -> Outcomes:
        cases = list(chain(*batches))
        answered = {}
        for case in sorted(cases, key=lambda case: (case.dialogue, case.number)):
            answered[case.dialogue, case.number] = self._answer(case)
            progress.update()
        outcomes = [answered[case.dialogue, case.number] for case in cases]
        if not any(case.lacks_gold for case in cases):
            return Outcomes(outcomes, outcomes)
        return Outcomes([], outcomes) if self.is_memnet else Outcomes(outcomes, [])

    def _answer(self, case: Case) -> Outcome:
        message = Message(case.message)
        if self.is_memnet:
            # As its own teacher does. Or `no_passages_used` would be on offer only when it is the gold.
            *pool, no_passage = case.example.turn.candidates
            message.force_set("knowledge", messages.format_knowledge([no_passage, *pool]))
        with self._running("cannot answer this task"):
            if case.number == 1:
                self.agent.reset()  # -ne may have cut the last dialogue short
            self.agent.reset_metrics()
            self.agent.observe(message)
            reply = self.agent.act()
            totals = self.agent.report() if hasattr(self.agent, "report") else {}
        outcome = Outcome(case, reply=Reply(reply.get("text") or ""))
        if reply.get("text") is not None:
            outcome.score_reply(reply["text"])
        self._add_metrics(outcome, {**(totals or {}), **reply.get("metrics", {})})
        return outcome

    def _add_metrics(self, outcome: Outcome, reported: dict[str, Any]) -> None:
        if isinstance(perplexity := reported.get("ppl"), PPLMetric):
            outcome.scores["ppl"] = Score(perplexity._numer, perplexity._denom)  # ParlAI has no public way to these
        if not outcome.case.example.gold:
            return
        is_miss = outcome.case.lacks_gold and not self.is_memnet
        for name in SELECTION_METRICS:
            if name in reported:
                outcome.scores[name] = Score(0.0 if is_miss and name in RECALLS else float(reported[name]))


def _is_memnet(kind: type) -> bool:
    """ParlAI's Transformer MemNet, which adds a missing gold passage to the pool itself."""
    return any(f"{base.__module__}.{base.__name__}" == _MEMNET for base in kind.__mro__)


def _vocabulary(agent: Agent) -> str | None:
    dictionary = getattr(agent, "dict", None)
    if dictionary is None:
        return None
    splitting = [agent.opt.get(name) for name in ("dict_tokenizer", "dict_lower")]
    tokens = sorted(getattr(dictionary, "tok2ind", ()))
    return vocabulary_name([type(dictionary).__name__, splitting, tokens])


class _Reader(Agent):
    """Stands in for the agent while the teacher is read."""

    def __init__(self, opt: Opt, shared: dict[str, Any] | None = None) -> None:
        super().__init__(opt, shared)
        self.history = messages.ChatHistory(opt)

    def act(self) -> Message:
        message, reply = self.observation, Message(text="", episode_done=False)
        if message.is_padding():
            return reply
        self.history.update_history(message)
        pool = messages.parse_knowledge(message.get("knowledge") or "")
        turn = Turn(self.history.utterances(), pool, self.history.topic)
        reference = next(iter(message.get("eval_labels", ())), None)
        reply["example"] = Example(turn, reference, messages.gold_passages(message, pool))
        self.history.add_reply(reference or "")
        if message["episode_done"]:
            self.history.reset()
        return reply
