"""The ParlAI agent: messages in, metrics out, and no tensor maths."""

import math
import random
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from parlai.core.build_data import modelzoo_path
from parlai.core.message import Message
from parlai.core.metrics import AverageMetric
from parlai.core.opt import Opt
from parlai.core.params import ParlaiParser
from parlai.core.torch_agent import Batch, Output
from parlai.core.torch_generator_agent import TorchGeneratorAgent
from parlai.utils.distributed import all_gather_list
from parlai.utils.misc import warn_once

from kg_bart_agent import extensions
from kg_bart_agent.assistant.assistant import Assistant
from kg_bart_agent.assistant.models import Models
from kg_bart_agent.assistant.pools import training_pool
from kg_bart_agent.assistant.write import Writer
from kg_bart_agent.citing import best_match
from kg_bart_agent.documents.store import KnowledgeBase
from kg_bart_agent.errors import KgBartError
from kg_bart_agent.model.checkpoint import Checkpoint
from kg_bart_agent.model.training import Objective
from kg_bart_agent.pipeline import Pipeline, Plan
from kg_bart_agent.plugin import messages, metrics, options
from kg_bart_agent.plugin.dictionary import BartDictionary
from kg_bart_agent.plugin.optimizer import Optimization
from kg_bart_agent.plugin.patches import report_briefly
from kg_bart_agent.plugin.run import Run, task_name
from kg_bart_agent.runtime import precision
from kg_bart_agent.runtime.engine import Engine, drop_training_weights
from kg_bart_agent.runtime.selector import Selector
from kg_bart_agent.tasks.grounded import KnowledgeCheck, supplies, with_knowledge
from kg_bart_agent.tasks.identity import data_hashes
from kg_bart_agent.values import NO_PASSAGE, Example, Passage, Replies, Reply, Style, Turn, as_dicts, check_length
from kg_bart_agent.words import share, terms

TOLD = 0.5  # a self-chat has told a passage once this share of its words has been said


class KgBartAgent(TorchGeneratorAgent):
    """BART for knowledge grounded conversations (De Bruyn et al., 2020)."""

    # Setting up

    @classmethod
    def add_cmdline_args(cls, parser: ParlaiParser, partial_opt: Opt | None = None) -> ParlaiParser:
        super().add_cmdline_args(parser, partial_opt=partial_opt)
        with report_briefly():
            options.add_options(parser, partial_opt or Opt())
        return parser

    @classmethod
    def upgrade_opt(cls, opt_from_disk: Opt) -> Opt:
        """The `.opt` file only names the agent. What a model inherits comes from its own file."""
        return Opt(model=opt_from_disk["model"])

    @staticmethod
    def dictionary_class() -> type[BartDictionary]:
        return BartDictionary

    @classmethod
    def history_class(cls) -> type[messages.ChatHistory]:
        return messages.ChatHistory

    def __init__(self, opt: Opt, shared: dict[str, Any] | None = None) -> None:
        if shared is not None:
            self.core = shared["core"]
            super().__init__(opt, shared)
            return
        with report_briefly():
            self.core = self  # the agent that holds the model's state for all of its copies
            self._set_up(opt)

    def _set_up(self, given: Opt) -> None:
        defaults = self.add_cmdline_args(ParlaiParser(False, False)).parse_known_args([])[0]
        opt = Opt({**vars(defaults), **given, **given.get("override", {})})
        opt["init_model"] = modelzoo_path(opt.get("datapath"), given.get("init_model"))
        self.run = Run(opt, data_hashes)
        self.run.end_training()
        self.selector = _load_selector(opt["selector"]) if opt["selector"] else None
        if self.selector is not None and self.run.training:
            warn_once("--selector is not trained, and ranks only in validation. Training steps use the model's own.")
        self.knowledge_check = KnowledgeCheck()
        self._load_network(opt)
        self.network.bart.checkpoint_activations = opt["checkpoint_activations"]
        self.optimization: Optimization | None = None
        self._pipeline: Pipeline | None = None
        super().__init__(opt)
        self._number_training_updates = self.saved.progress.get("updates", 0)

        phrases = [phrase for _, same_size in self.beam_block_list.items() for phrase in same_size]
        self.decoding = options.decoding(opt, tuple(map(tuple, phrases)))
        models = Models(opt["precision"], self.network.device, reranker=opt["reranker"])
        self.assistant = Assistant(opt["knowledge_base"], models, opt["knowledge_top_k"])
        self.writer = Writer(Replies(opt["replies"]), models, lambda: self.pipeline)
        # Refuse a wrong precision now, not at the first step.
        self._precision("training" if self.run.training else "decoding")

    def _load_network(self, opt: Opt) -> None:
        """Also resolves the options, which depend on the saved model."""
        path, resuming = self.run.source()
        saved = Checkpoint.read(path) if path else None
        architecture = options.resolve(opt, saved, resuming=resuming)
        self.run.open(path, saved if resuming else None)
        if saved is None:
            saved = Checkpoint.new(opt["bart_model"], architecture)
        elif not resuming:
            saved = replace(saved, optimizer={}, progress={})
        saved = replace(saved, architecture=architecture, bart_model=opt["bart_model"])
        if opt["seed"] is not None:  # each worker, and each resumed run, draws other turns
            random.seed(f"{opt['seed']} {opt.get('rank', 0)} {saved.progress.get('updates', 0)}")
            torch.manual_seed(random.getrandbits(63))
        self.network = saved.build(opt["dropout"])
        self.saved = replace(saved, weights={})  # the network has them now

    def _precision(self, work: str) -> str:
        return precision.resolve(self.opt["precision"], self.network.device, self.network.bart.shape.d_model, work)

    def _get_init_model(self, opt: Opt, shared: object) -> tuple[None, bool]:
        return None, False  # already loaded

    def _should_initialize_optimizer(self) -> bool:
        return False  # the first training step does

    def _load_beam_block_list(self) -> Any:
        path = self.opt["beam_block_list_filename"]
        if path and not Path(path).is_file():
            raise KgBartError(f"There is no file {path}. Check --beam-block-list-filename.")
        blocked = super()._load_beam_block_list()
        for line in Path(path).read_text().splitlines() if path else ():
            for phrase in (line.strip(), line.strip().lower(), line.strip().title()):
                if phrase:  # inside a sentence, BART's tokens carry the space before them
                    blocked._add_literal(f" {phrase}")
                    blocked._add_literal(f" {phrase}s")
        return blocked

    def build_dictionary(self) -> BartDictionary:
        dictionary = BartDictionary(self.opt)
        dictionary.vocabulary = self.network.vocabulary
        return dictionary

    def build_model(self) -> Objective:
        return Objective(self.network, self.opt["max_knowledge"], self.opt["training_top_k"], self.opt["key_penalty"])

    def share(self) -> dict[str, Any]:
        return {**super().share(), "core": self.core}

    @property
    def pipeline(self) -> Pipeline:
        """Built for the weights as they are now, and dropped by the next training step."""
        core, opt = self.core, self.opt
        if core._pipeline is None:
            # Left to itself, `auto` would decode in int8 over a shortlist of tokens, which the paper does not.
            chosen = core._precision("encoding") if opt["recipe"] == "paper" else opt["precision"]
            if opt.get("interactive_mode"):
                drop_training_weights(core.network, chosen)
            engine = Engine(core.network, chosen, opt["shortlist"], selector=core.selector)
            core._pipeline = Pipeline(engine, opt["knowledge_top_k"], core.decoding)
        return core._pipeline

    def _drop_pipeline(self) -> None:
        if self._pipeline is not None:
            self._pipeline.engine.close()
            self._pipeline = None

    # Messages in

    def _retrieves(self, obs: Message) -> bool:
        """The built-in sample is for chat alone: labelled turns never get passages from it."""
        labelled = "labels" in obs or "eval_labels" in obs
        return obs.get("knowledge") is None and bool(self.opt["knowledge_base"] or not labelled)

    @cached_property
    def self_chat_base(self) -> KnowledgeBase | None:
        """Where a self-chat gets its pools. The assistant only answers, so two of them would have nothing to say."""
        return self.core.assistant.base if self.opt.get("selfchat_task") else None

    def observe(self, observation: Message) -> Message:
        with report_briefly():
            observation = with_knowledge(observation)
            if self._retrieves(observation):  # refuse before the history has it, so that the chat can go on
                check_length(observation.get("text") or "")
            return super().observe(observation)

    def _turn(self, obs: Message, history: messages.ChatHistory) -> Turn:
        """With the message's own pool, or else one from the knowledge base."""
        if not self._retrieves(obs):
            pool = messages.parse_knowledge(obs.get("knowledge") or "")
            return Turn(history.utterances(), pool, history.topic, messages.reply_style(obs, Style.WIZARD))
        turn = Turn(history.utterances(), (), history.topic, messages.reply_style(obs, Style.VOICE))
        if self.self_chat_base is not None:
            return replace(turn, pool=_untold(self.self_chat_base, turn), style=Style.WIZARD)
        if "labels" in obs:
            return replace(turn, pool=training_pool(self.core.assistant.base, turn))
        if self.core.selector is not None:
            warn_once("--selector ranks only a message's own `knowledge`. Over a knowledge base, see --reranker.")
        obs.force_set("answer", self.core.assistant.answer(turn))
        return replace(turn, pool=tuple(obs["answer"].ranking))

    def vectorize(self, obs: Message, history: messages.ChatHistory, **_: Any) -> Message:
        if obs.is_padding():
            return obs
        self._set_label_vec(obs, False, True, self.label_truncate)
        reply = obs.get("labels_choice", obs.get("eval_labels_choice"))
        turn = self._turn(obs, history)
        gold = messages.gold_passages(obs, turn.pool)
        if "labels" in obs and not gold:
            gold = (best_match(reply, turn.pool),)
        obs.force_set("example", Example(turn, reply, gold, bool(obs.get("distil"))))
        context = self.core.network.context(turn)
        obs.force_set("text_vec", torch.tensor(context.ids))
        obs.force_set("context_original_length", len(context.ids) + context.dropped)
        obs.force_set("context_truncate_rate", context.dropped > 0)
        obs.force_set("context_truncated_length", context.dropped)
        return obs

    def batchify(self, obs_batch: list[Message], sort: bool = False) -> Batch:
        batch = messages.HostBatch(**super().batchify(obs_batch, sort=False))
        if batch.batchsize:
            valid = [obs_batch[index] for index in batch.valid_indices]
            batch.examples = [obs["example"] for obs in valid]
            batch.supplies = supplies(valid)
            batch.answers = [obs.get("answer") for obs in valid]
            batch.candidates = [list(obs.get("label_candidates") or ()) for obs in valid]
        return batch

    def batch_act(self, observations: list[Message] | Batch) -> list[Message]:
        if not isinstance(observations, Batch) and not any(map(self.is_valid, observations)):
            return [Message(id=self.getID(), episode_done=False) for _ in observations]
        with report_briefly():
            self._count_knowledge(observations)
            return super().batch_act(observations)

    def self_observe(self, self_message: Message) -> None:
        super().self_observe(Message({"text": "", **self_message}))  # no text if generation is skipped

    def _count_knowledge(self, observations: list[Message] | Batch) -> None:
        if self.opt["knowledge_base"] or not (self.opt["require_knowledge"] and self.opt["knowledge_top_k"]):
            return
        is_prepared = isinstance(observations, Batch)  # by a worker of --num-workers
        for supply in getattr(observations, "supplies", ()) if is_prepared else supplies(observations):
            self.core.knowledge_check.count(supply)

    def reset(self) -> None:
        """ParlAI calls this at the end of a pass."""
        with report_briefly():
            self.core.knowledge_check.verify()
        super().reset()

    def _record(self, named: metrics.Metrics) -> None:
        for name, values in named.items():
            self.record_local_metric(name, values)

    # Training

    def train_step(self, batch: Batch) -> None:
        if self.core is not self:
            raise KgBartError("A copy of the agent cannot train. Train the agent that it came from.")
        self._drop_pipeline()
        if self.optimization is None:
            objective = getattr(self.model, "module", self.model)
            objective.precision = self._precision("training")
            self.optimization = Optimization(self, objective, self.saved)
            self.scheduler = self.optimization.schedule
        if not self.network.training:
            self.model.train()
        self.run.stepped(self)
        if losses := self.optimization.step(batch):
            selection, gold_ranks, replies = losses.details()
            self._record(metrics.reply_metrics(replies, batch.examples) | metrics.recall_metrics(gold_ranks))
            self.record_local_metric("know_loss", AverageMetric.many(selection))
        self.saved.trained_on.update(map(metrics.turn_hash, batch.examples))

    def compute_loss(self, batch: Batch, return_output: bool = False) -> Any:
        losses = self.model(batch.examples)
        return (losses.total, losses) if return_output else losses.total

    def receive_metrics(self, metrics_dict: dict[str, Any]) -> None:
        super().receive_metrics(metrics_dict)
        self.run.validated(metrics_dict)

    def save_nonprimary(self, path: str | None = None) -> None:
        """The loop has every worker call this or `save`, so here they pool the turns that they met."""
        self.core.knowledge_check.verify()
        self.core.saved.trained_on.update(*all_gather_list(self.core.saved.trained_on))

    def save(self, path: str | None = None) -> None:
        core, path = self.core, path or self.opt.get("model_file")
        if not path:
            return
        with report_briefly():
            self.save_nonprimary()
            saved = core.saved.holding(core.network)
            saved.options = {name: self.opt[name] for name in options.TRAINING}
            saved.options["task"] = task_name(self.opt)
            saved.progress = {**saved.progress, "updates": core._number_training_updates}
            if core.optimization is not None:
                core.optimization.store(saved)
            core.run.write(path, saved)

    def load(self, path: str) -> dict[str, Any]:
        """Take the weights of a model with the same architecture. Nothing is unpickled."""
        network = self.core.network
        network.load_state_dict(network.state_dict() | Checkpoint.read(path).weights)
        self.core._drop_pipeline()
        return {}

    # Evaluation and chat

    @torch.inference_mode()
    def eval_step(self, batch: Batch) -> Output:
        """A turn over a knowledge base has the assistant's answer. BART still scores its label, if it has one."""
        examples, pipeline = batch.examples, self.pipeline
        answers = {row: answer for row, answer in enumerate(batch.answers) if answer}
        is_labelled = any(example.reply is not None or example.gold for example in examples)
        output, replies = Output(), [Reply("")] * len(examples)
        if is_labelled or self.rank_candidates or len(answers) < len(examples):
            gold = [example.gold for example in examples] if self.opt["gold_knowledge"] else None
            plan = pipeline.plan([example.turn for example in examples], gold)
            self._score(plan, batch, output)
            if self.skip_generation or len(answers) == len(examples):
                replies = [Reply("", passages) for passages in plan.passages]
            else:
                replies = pipeline.reply(plan)
        write = replace(self.core.writer, mode=Replies.QUOTED) if self.skip_generation else self.core.writer
        for row, reply in zip(answers, write(list(answers.values())), strict=True):
            replies[row] = reply
        output.passages = [as_dicts(reply.passages) for reply in replies]
        if not self.skip_generation:
            output.text = [reply.text for reply in replies]
            output.citations = [as_dicts(reply.citations) for reply in replies]
            output.beam_texts = [list(reply.alternatives) for reply in replies]
        return output

    def _score(self, plan: Plan, batch: Batch, output: Output) -> None:
        examples = batch.examples
        if any(example.gold for example in examples):
            pairs = zip(batch.answers, plan.rankings, strict=True)
            rankings = [[*answer.ranking, NO_PASSAGE.scored(-math.inf)] if answer else own for answer, own in pairs]
            self._record(metrics.selection_metrics(rankings, examples))
        if any(example.reply is not None for example in examples):
            self._score_replies(plan, examples, output)
        if self.rank_candidates:
            ranked = [self.pipeline.rank(plan, row, texts) for row, texts in enumerate(batch.candidates)]
            output.text_candidates = [list(scores) for scores in ranked]
            output.cand_scores = [list(scores.values()) for scores in ranked]

    def _score_replies(self, plan: Plan, examples: list[Example], output: Output) -> None:
        network = self.core.network
        replies = [example.reply or "" for example in examples]
        likelihood = network.likelihood(plan.memory, replies)
        self._record(metrics.reply_metrics(likelihood, examples))
        met = [int(metrics.turn_hash(example) in self.core.saved.trained_on) for example in examples]
        cut = [[tokens.dropped > 0 for tokens in network.vocabulary.passages(row)] for row in plan.passages]
        self.record_local_metric("trained_on", AverageMetric.many(met))
        self.record_local_metric("know_trunc", [AverageMetric(sum(row), len(row)) for row in cut])
        if self.opt.get("verbose") or "token_losses" in self.opt.get("display_add_fields", ""):
            labels = [network.vocabulary.reply(reply, self.label_truncate) for reply in replies]
            output.token_losses = [
                [(self.dict[token], loss) for token, loss in zip(label, losses, strict=False)]
                for label, losses in zip(labels, likelihood.losses.tolist(), strict=True)
            ]


def _load_selector(name: str) -> Selector:
    kind = extensions.load(name, "--selector")
    if not (isinstance(kind, type) and issubclass(kind, Selector)):
        raise KgBartError(f"--selector {name} must be a subclass of kg_bart_agent.Selector.")
    try:
        return kind()
    except TypeError as error:
        raise KgBartError(f"--selector {name} needs a `__call__`, and is built with no arguments ({error}).") from error


def _untold(base: KnowledgeBase, turn: Turn) -> tuple[Passage, ...]:
    """A pool without what either side of a self-chat has said. The first line is its topic."""
    said = [terms(line.text) for line in turn.history]
    opening = turn.history[0].text if turn.history else ""
    pool = training_pool(base, replace(turn, topic=turn.topic or opening))
    return tuple(passage for passage in pool if all(share(terms(passage.text), line) < TOLD for line in said))
