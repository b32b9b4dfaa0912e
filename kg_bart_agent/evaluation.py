"""The agent's evaluation step, which is also its chat step: reply to a batch, and score any labels."""

import math
from collections.abc import Sequence
from dataclasses import replace

from parlai.core.metrics import AverageMetric
from parlai.core.torch_agent import Batch, Output
from parlai.core.torch_generator_agent import TorchGeneratorAgent

from kg_bart_agent.assistant.assistant import Answer
from kg_bart_agent.model.network import KgBart, Likelihood
from kg_bart_agent.pipeline import Pipeline, Plan
from kg_bart_agent.plugin import metrics
from kg_bart_agent.values import NO_PASSAGE, Example, Replies, Reply, as_dicts


class EvalStep:
    """One batch. A turn over a knowledge base has the assistant's answer. BART still scores its label, if any."""

    def __init__(self, agent: TorchGeneratorAgent, batch: Batch) -> None:
        self.agent = agent
        self.network: KgBart = agent.core.network
        self.pipeline: Pipeline = agent.pipeline
        self.examples: list[Example] = batch.examples
        self.label_candidates: list[list[str]] = batch.candidates
        self.answers: dict[int, Answer] = {row: answer for row, answer in enumerate(batch.answers) if answer}
        self.output = Output()

    def run(self) -> Output:
        has_gold = any(example.gold for example in self.examples)
        has_reply = any(example.reply is not None for example in self.examples)
        is_all_answered = len(self.answers) == len(self.examples)
        replies = [Reply("")] * len(self.examples)
        if has_gold or has_reply or self.agent.rank_candidates or not is_all_answered:
            plan = self._plan()
            if has_gold:
                self._score_selection(plan)
            if has_reply:
                self._score_labels(plan)
            if self.agent.rank_candidates:
                self._rank_label_candidates(plan)
            if self.agent.skip_generation or is_all_answered:
                replies = [Reply("", passages) for passages in plan.passages]
            else:
                replies = self.pipeline.reply(plan)
        for row, reply in zip(self.answers, self._write_answers(), strict=True):
            replies[row] = reply
        self._add_replies(replies)
        return self.output

    def _plan(self) -> Plan:
        turns = [example.turn for example in self.examples]
        if self.agent.opt["gold_knowledge"]:
            return self.pipeline.plan(turns, [example.gold for example in self.examples])
        return self.pipeline.plan(turns)

    def _score_selection(self, plan: Plan) -> None:
        rankings = list(plan.rankings)
        for row, answer in self.answers.items():  # the assistant chose, so its ranking is the one to score
            rankings[row] = [*answer.ranking, NO_PASSAGE.scored(-math.inf)]
        self.agent.record_metrics(metrics.selection_metrics(rankings, self.examples))

    def _score_labels(self, plan: Plan) -> None:
        labels = [example.reply or "" for example in self.examples]
        likelihood = self.network.likelihood(plan.memory, labels)
        self.agent.record_metrics(metrics.reply_metrics(likelihood, self.examples))

        trained_on, truncated = [], []
        for example, passages in zip(self.examples, plan.passages, strict=True):
            was_trained_on = metrics.turn_hash(example) in self.agent.core.saved.trained_on
            trained_on.append(AverageMetric(int(was_trained_on)))
            is_cut = [tokens.dropped > 0 for tokens in self.network.vocabulary.passages(passages)]
            truncated.append(AverageMetric(sum(is_cut), len(is_cut)))
        self.agent.record_metrics({"trained_on": trained_on, "know_trunc": truncated})

        opt = self.agent.opt
        if opt.get("verbose") or "token_losses" in opt.get("display_add_fields", ""):
            self.output.token_losses = self._token_losses(labels, likelihood)

    def _token_losses(self, labels: Sequence[str], likelihood: Likelihood) -> list[list[tuple[str, float]]]:
        rows = []
        for label, padded_losses in zip(labels, likelihood.losses.tolist(), strict=True):
            ids = self.network.vocabulary.reply(label, self.agent.label_truncate)
            tokens = [self.agent.dict[token] for token in ids]
            rows.append(list(zip(tokens, padded_losses, strict=False)))
        return rows

    def _rank_label_candidates(self, plan: Plan) -> None:
        self.output.text_candidates = []
        self.output.cand_scores = []
        for row, texts in enumerate(self.label_candidates):
            losses = self.pipeline.rank(plan, row, texts)
            self.output.text_candidates.append(list(losses))
            self.output.cand_scores.append(list(losses.values()))

    def _write_answers(self) -> list[Reply]:
        write = self.agent.core.writer
        if self.agent.skip_generation:
            write = replace(write, mode=Replies.QUOTED)
        return write(list(self.answers.values()))

    def _add_replies(self, replies: Sequence[Reply]) -> None:
        self.output.passages = [as_dicts(reply.passages) for reply in replies]
        if not self.agent.skip_generation:
            self.output.text = [reply.text for reply in replies]
            self.output.citations = [as_dicts(reply.citations) for reply in replies]
            self.output.beam_texts = [list(reply.alternatives) for reply in replies]
