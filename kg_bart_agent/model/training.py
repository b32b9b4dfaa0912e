"""The training objective: selection loss + reply loss."""

import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import torch
from torch import Tensor, nn

from kg_bart_agent.model import selection
from kg_bart_agent.model.bert import shared_reranker
from kg_bart_agent.model.network import KgBart, Likelihood, MemoryStates
from kg_bart_agent.model.selection import Draw
from kg_bart_agent.runtime.gpu import AsyncHostCopy, send
from kg_bart_agent.values import NO_PASSAGE, Example, Passage

GOLD_ALONE = 0.3  # how often a ranked memory holds the gold alone, as it nearly does when the selector is sure
FLOW_RATE = 10.0  # times the adapters' learning rate
PROJECTION_RATE = 0.1  # likewise
TEACHER_TEMPERATURE = 2.0  # the reranker's logits are so far apart that its softmax would be a hard label


@dataclass(frozen=True)
class Losses:
    total: Tensor
    _details: AsyncHostCopy
    _lengths: list[int]

    def details(self) -> tuple[list[float], list[int], Likelihood]:
        """For each example: its selection loss, its gold's rank among the drawn (0 is best), and its reply."""
        selection_losses, gold_ranks, losses, correct = self._details.wait()
        return selection_losses.tolist(), gold_ranks.tolist(), Likelihood(losses, correct, self._lengths)


def with_gold(example: Example) -> Example:
    """Put each gold passage that the pool lacks where a random candidate stands.

    Flow features read a passage's place and article. In a fixed place, or alone under the empty title that
    the Wizard teacher gives it, the gold would stand out, so an untitled one joins its neighbour's article.
    """
    if set(example.gold) <= set(example.turn.candidates):
        return example
    pool = example.turn.candidates[:-1]  # without the choice to use no passage
    placed = []
    for gold in example.gold:
        if gold != NO_PASSAGE and gold not in pool:
            own_article = [passage for passage in pool if passage.title == gold.title]
            chance = random.Random(f"{example.reply} {gold.text}")  # the same place in every epoch
            neighbour = chance.choice(own_article or pool or [gold])
            gold = replace(gold, title=gold.title or neighbour.title)
            pool.insert(pool.index(neighbour) if pool else 0, gold)
        placed.append(gold)
    return replace(example, turn=replace(example.turn, pool=tuple(pool)), gold=tuple(placed))


def forced_memory(example: Example, size: int) -> list[Passage]:
    """Teacher forcing: the gold passage, then the first other passages of its article."""
    gold = example.gold[0]
    article = [passage for passage in example.turn.candidates if passage.title == gold.title and passage != gold]
    return [gold, *article][:size]


def _drawn_scores(draw: Draw, scores: Tensor) -> list[dict[Passage, float]]:
    """For each example, the score of each of its own drawn candidates."""
    found = []
    for drawn, row in zip(draw.own, scores.tolist(), strict=True):
        found.append({passage: row[draw.column[passage]] for passage in drawn})
    return found


def _memory_states(
    contexts: Sequence[Tensor],
    memories: Sequence[Sequence[Passage]],
    states: dict[Passage, Tensor],
    passage_scores: Sequence[dict[Passage, float]],
) -> list[MemoryStates]:
    """What the decoder reads for each example. A passage with no score, as in a forced memory, gets 0."""
    recalled = []
    for context, memory, score_of in zip(contexts, memories, passage_scores, strict=True):
        memory_states = [states[passage] for passage in memory]
        memory_scores = [score_of.get(passage, 0.0) for passage in memory]
        recalled.append(MemoryStates(context, memory_states, memory_scores))
    return recalled


class Objective(nn.Module):
    """A module, because DistributedDataParallel only syncs the gradients of a `forward`."""

    def __init__(self, network: KgBart, max_knowledge: int, top_k: int, key_penalty: float = 0.0) -> None:
        super().__init__()
        self.network = network
        self.max_knowledge = max_knowledge
        self.top_k = top_k
        self.key_penalty = key_penalty
        self.precision = "fp32"
        self.random = random.Random(torch.initial_seed())
        self.replay = selection.FlowReplay(self.random)

    def parameter_groups(self, rate: float) -> list[dict[str, object]]:
        """The adapters' learning rate is too high for the projections, and too low for the flow network."""
        adapters = self.network.architecture.lora_rank > 0
        groups: dict[float, list[Tensor]] = {1.0: []}
        for name, parameter in self.network.named_parameters():
            if not parameter.requires_grad:
                continue
            scale = PROJECTION_RATE if adapters and "_projection" in name else 1.0
            if name.startswith("flow."):
                scale = FLOW_RATE if adapters else FLOW_RATE / PROJECTION_RATE
            groups.setdefault(scale, []).append(parameter)
        return [{"params": members, "lr": rate * scale} for scale, members in groups.items()]

    @property
    def is_residual(self) -> bool:
        """Whether query . key is trained in a sum with flow. Otherwise it learns to select alone, as in the paper."""
        return self.network.flow is not None and self.network.architecture.key_weight == 1

    def forward(self, examples: Sequence[Example]) -> Losses:
        network = self.network
        examples = [with_gold(example) for example in examples]
        flow_scores, flow_loss = self._flow(examples)
        draw = self.draw(examples, flow_scores)

        is_ranked = network.architecture.ranked_memory
        memories = [] if is_ranked else [forced_memory(example, self.top_k) for example in examples]
        recallable: Iterable[Passage] = ()
        if network.selector is None:  # with one encoder, one pass serves both selection and the memory
            recallable = draw.column if is_ranked else chain(*memories)
        contexts, states, markers = self._encode(examples, recallable, draw.column)
        queries = network.queries(markers[: len(examples)])
        keys = network.keys(markers[len(examples) :])
        products = network.products(queries, keys)  # [examples, passages]

        gold = draw.gold(examples)
        scores = products if network.flow is None else network.scores(products, draw.table(draw.own))
        gold_score = scores.masked_fill(~gold, -torch.inf).amax(-1, keepdim=True)
        gold_ranks = (scores > gold_score).sum(-1)
        example_losses, selection_loss = self._selection_loss(examples, draw, products, gold)

        passage_scores: list[dict[Passage, float]] = [{} for _ in examples]
        if is_ranked:
            passage_scores = _drawn_scores(draw, scores)
            memories = list(map(self.ranked_memory, examples, passage_scores))
        if network.selector is not None:  # the first pass was through selection's own encoder
            contexts, states, _ = self._encode(examples, chain(*memories), ())
        recalled = _memory_states(contexts, memories, states, passage_scores)
        labels = [example.reply or "" for example in examples]
        with self._autocast():
            replies = network.likelihood(network.memory(recalled), labels)

        total = selection_loss + flow_loss + replies.losses.sum() / sum(replies.lengths)
        details = AsyncHostCopy(example_losses, gold_ranks, replies.losses, replies.correct)
        return Losses(total, details, replies.lengths)

    def _flow(self, examples: Sequence[Example]) -> tuple[list[list[float]], Tensor | float]:
        """Each candidate's flow log-probability, and the flow network's loss."""
        flow = self.network.flow
        if flow is None:
            return [[0.0] * len(example.turn.candidates) for example in examples], 0.0
        features = flow.features([example.turn for example in examples], self.precision)
        with torch.no_grad():
            scores = flow.scores(features).log_softmax(-1).tolist()
        unpadded = [row[: len(table)] for row, table in zip(scores, features, strict=True)]
        return unpadded, self.replay.loss(flow, examples, features)

    def draw(self, examples: Sequence[Example], flow_scores: Sequence[Sequence[float]]) -> Draw:
        own = []
        for example, scores in zip(examples, flow_scores, strict=True):
            odds = scores if self.is_residual else ()
            drawn = selection.draw_candidates(example, odds, self.max_knowledge, self.random)
            score_of = dict(zip(example.turn.candidates, scores, strict=True))
            own.append({passage: score_of[passage] for passage in drawn})
        column: dict[Passage, int] = {}
        for passage in chain(*own):
            column.setdefault(passage, len(column))
        return Draw(own, column, self.network.device)

    def _selection_loss(
        self, examples: Sequence[Example], draw: Draw, products: Tensor, gold: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Each example's loss on its gold passage, and the batch's whole loss for query . key."""
        if self.is_residual:
            flow = draw.table(draw.own)
            losses = selection.residual_loss(products, flow, gold, self.max_knowledge)
            return losses, losses.mean() + self.key_penalty * selection.spread_penalty(products, flow)
        losses = selection.paper_loss(products, gold)  # the negatives of the whole batch are pooled
        if not any(example.distil for example in examples):
            return losses, losses.mean()
        teacher = draw.table(self._teacher_scores(examples, draw))
        distilled = selection.distillation_loss(products, teacher)
        return losses, (losses + distilled).mean()

    def _teacher_scores(self, examples: Sequence[Example], draw: Draw) -> list[dict[Passage, float]]:
        """The filter's reranker's scores of the drawn candidates, for each example that asks for them."""
        places, pairs = [], []
        for row, (example, drawn) in enumerate(zip(examples, draw.own, strict=True)):
            for passage in drawn:
                if example.distil and passage != NO_PASSAGE:
                    places.append((row, passage))
                    pairs.append((example.turn.message, f"{passage.title}: {passage.text}"))
        logits = shared_reranker(self.precision, self.network.device)(pairs)
        scores: list[dict[Passage, float]] = [{} for _ in examples]
        for (row, passage), logit in zip(places, logits, strict=True):
            scores[row][passage] = logit / TEACHER_TEMPERATURE
        return scores

    def ranked_memory(self, example: Example, scores: dict[Passage, float]) -> list[Passage]:
        """The gold passage and the selector's best others, so the decoder learns how far to trust the scores."""
        gold = example.gold[0]
        if gold == NO_PASSAGE or self.random.random() < GOLD_ALONE:
            return [gold][: self.top_k]
        rivals = sorted(scores.keys() - {gold}, key=lambda passage: (-scores[passage], passage.title, passage.text))
        return [gold, *rivals][: self.top_k]

    def _autocast(self) -> torch.autocast:
        return torch.autocast(self.network.device.type, torch.bfloat16, enabled=self.precision == "bf16")

    def _encode(
        self, examples: Sequence[Example], recallable: Iterable[Passage], candidates: Iterable[Passage]
    ) -> tuple[list[Tensor], dict[Passage, Tensor], Tensor]:
        """Encode each distinct passage once. The `recallable` ones are those that a memory may hold.

        Gives the states of each context, those of each recallable passage, and the state of
        each context's query token and then of each candidate's key token.
        """
        network, count = self.network, len(examples)
        needs_states = dict.fromkeys(recallable)
        needs_key = dict.fromkeys(candidates)
        passages = list(needs_states | needs_key)  # those that need only a key come last
        key_only = len(passages) - len(needs_states)
        contexts = [network.context(example.turn) for example in examples]
        sequences = [*contexts, *network.vocabulary.passages(passages)]
        with self._autocast():
            states, markers = network.encode(sequences, key_only=key_only, selecting=bool(needs_key))

        row_of = {passage: row for row, passage in enumerate(passages, count)}
        key_rows = [row_of[passage] for passage in needs_key]
        marker_rows = send([*range(count), *key_rows], network.device)
        passage_states = dict(zip(needs_states, states[count:], strict=True))
        return states[:count], passage_states, markers.index_select(0, marker_rows)
