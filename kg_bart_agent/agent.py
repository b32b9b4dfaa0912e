"""The ParlAI agent: messages in, metrics out, and no tensor maths."""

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

from kg_bart_agent.assistant.assistant import Assistant
from kg_bart_agent.assistant.models import Models
from kg_bart_agent.assistant.pools import training_pool, untold_pool
from kg_bart_agent.assistant.write import Writer
from kg_bart_agent.citing import best_match
from kg_bart_agent.documents.store import KnowledgeBase
from kg_bart_agent.errors import KgBartError
from kg_bart_agent.evaluation import EvalStep
from kg_bart_agent.model.checkpoint import Checkpoint
from kg_bart_agent.model.training import Objective
from kg_bart_agent.pipeline import Pipeline
from kg_bart_agent.plugin import messages, metrics, options
from kg_bart_agent.plugin.dictionary import BartDictionary
from kg_bart_agent.plugin.loading import load_network, load_selector
from kg_bart_agent.plugin.optimizer import Optimization
from kg_bart_agent.plugin.patches import report_briefly
from kg_bart_agent.plugin.run import Run, task_name
from kg_bart_agent.runtime import precision
from kg_bart_agent.runtime.engine import Engine, drop_training_weights
from kg_bart_agent.tasks.grounded import KnowledgeCheck, supplies, with_knowledge
from kg_bart_agent.tasks.identity import data_hashes
from kg_bart_agent.values import Example, Replies, Style, Turn, check_length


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
        self.selector = load_selector(opt["selector"]) if opt["selector"] else None
        if self.selector is not None and self.run.training:
            warn_once("--selector is not trained, and ranks only in validation. Training steps use the model's own.")
        self.knowledge_check = KnowledgeCheck()
        self.network, self.saved = load_network(opt, self.run)
        self.network.bart.checkpoint_activations = opt["checkpoint_activations"]
        self.optimization: Optimization | None = None
        self._pipeline: Pipeline | None = None
        super().__init__(opt)
        self._number_training_updates = self.saved.progress.get("updates", 0)

        blocked: list[tuple[int, ...]] = []
        for _, same_length in self.beam_block_list.items():
            blocked += map(tuple, same_length)
        self.decoding = options.decoding(opt, tuple(blocked))
        models = Models(opt["precision"], self.network.device, reranker=opt["reranker"])
        self.assistant = Assistant(opt["knowledge_base"], models, opt["knowledge_top_k"])
        self.writer = Writer(Replies(opt["replies"]), models, lambda: self.pipeline)
        if self.run.training:
            self._training_precision()  # refuses a wrong one now, not at the first step

    def _training_precision(self) -> str:
        if self.opt["precision"] == "int8":
            raise KgBartError(precision.ONLY_INFERENCE)
        if self.opt["precision"] != "auto":
            return self.opt["precision"]
        return precision.floating_point(self.network.device, self.network.bart.shape.d_model)

    def _get_init_model(self, opt: Opt, shared: object) -> tuple[None, bool]:
        return None, False  # already loaded

    def _should_initialize_optimizer(self) -> bool:
        return False  # the first training step does

    def _load_beam_block_list(self) -> Any:
        path = self.opt["beam_block_list_filename"]
        if path and not Path(path).is_file():
            raise KgBartError(f"There is no file {path}. Check --beam-block-list-filename.")
        blocked = super()._load_beam_block_list()
        lines = Path(path).read_text().splitlines() if path else []
        for phrase in filter(None, map(str.strip, lines)):
            for spelling in (phrase, phrase.lower(), phrase.title()):
                # Inside a sentence, BART's tokens carry the space before them.
                blocked._add_literal(f" {spelling}")
                blocked._add_literal(f" {spelling}s")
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
            chosen = opt["precision"]
            if opt["recipe"] == "paper" and chosen == "auto":  # the paper has no int8, and no shortlist of tokens
                chosen = core._training_precision()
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
            return replace(turn, pool=untold_pool(self.self_chat_base, turn), style=Style.WIZARD)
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
            batch.supplies = supplies(valid)
            batch.examples, batch.answers, batch.candidates = [], [], []
            for obs in valid:
                batch.examples.append(obs["example"])
                batch.answers.append(obs.get("answer"))
                batch.candidates.append(list(obs.get("label_candidates") or ()))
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
        supplied = getattr(observations, "supplies", ()) if is_prepared else supplies(observations)
        for supply in supplied:
            self.core.knowledge_check.count(supply)

    def reset(self) -> None:
        """ParlAI calls this at the end of a pass."""
        with report_briefly():
            self.core.knowledge_check.verify()
        super().reset()

    def record_metrics(self, named: metrics.Metrics) -> None:
        for name, values in named.items():
            self.record_local_metric(name, values)

    # Training

    def train_step(self, batch: Batch) -> None:
        if self.core is not self:
            raise KgBartError("A copy of the agent cannot train. Train the agent that it came from.")
        self._drop_pipeline()
        if self.optimization is None:
            objective = getattr(self.model, "module", self.model)
            objective.precision = self._training_precision()
            self.optimization = Optimization(self, objective, self.saved)
            self.scheduler = self.optimization.schedule
        if not self.network.training:
            self.model.train()
        self.run.stepped(self)
        if losses := self.optimization.step(batch):
            selection, gold_ranks, replies = losses.details()
            self.record_metrics(metrics.reply_metrics(replies, batch.examples))
            self.record_metrics(metrics.recall_metrics(gold_ranks))
            self.record_local_metric("know_loss", AverageMetric.many(selection))
        self.saved.trained_on.update(map(metrics.turn_hash, batch.examples))

    def compute_loss(self, batch: Batch, return_output: bool = False) -> Any:
        losses = self.model(batch.examples)
        return (losses.total, losses) if return_output else losses.total

    def receive_metrics(self, metrics_dict: dict[str, Any]) -> None:
        super().receive_metrics(metrics_dict)
        self.run.validated(metrics_dict)

    def save_nonprimary(self, path: str | None = None) -> None:
        """The loop has every worker call this or `save`, so here they merge the turns that they trained on."""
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
        return EvalStep(self, batch).run()
