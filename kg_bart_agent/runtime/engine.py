"""Inference: rank a turn's candidates, recall the best, and score or write a reply.

A passage's encoding does not depend on the chat, so it is cached: keys (small) for many passages
and token states (large) for few. The caches belong to the engine, and training ends the engine.
"""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice

import torch
from torch import Tensor

from kg_bart_agent.errors import KgBartError
from kg_bart_agent.model.layers import measure_input_peaks
from kg_bart_agent.model.memory import Memory
from kg_bart_agent.model.network import KgBart, MemoryStates
from kg_bart_agent.model.tokens import PASSAGE_LIMIT, Tokens
from kg_bart_agent.runtime import precision as precisions
from kg_bart_agent.runtime.cache import Cache
from kg_bart_agent.runtime.decoding import Decoding
from kg_bart_agent.runtime.drafts import NgramDraftTable
from kg_bart_agent.runtime.gpu import CudaGraphs
from kg_bart_agent.runtime.lm_head import COMMON_TOKENS, LMHead, ShortlistLMHead
from kg_bart_agent.runtime.logits import TurnTokens
from kg_bart_agent.runtime.packing import chunks
from kg_bart_agent.runtime.search import Search
from kg_bart_agent.runtime.selector import Selector
from kg_bart_agent.values import NO_PASSAGE, Passage, Turn, Utterance

SHORTLIST = 16  # candidates that BART reads, when flow features can say which
SHORTLIST_SCORE_GAP = 6.0  # a candidate whose flow score is this far behind the best is left off the shortlist
MEMORY_SCORE_GAP = 16.0  # a ranked memory would dim a passage this far behind to a ten-millionth, so it is not read
CACHED_KEYS = 8192  # passages
CACHED_STATES = 16384  # tokens


@dataclass(frozen=True)
class Selection:
    turn: Turn
    context: Tensor  # [tokens, width]
    ranking: list[Passage]  # every candidate, best first; each score is a log-probability


def _resolve(network: KgBart, precision: str) -> str:
    """Without VNNI, int8 has 7-bit weights. They raise BART's perplexity by 2%, so `auto` does without them."""
    device, width = network.device, network.bart.shape.d_model
    if precision == "auto" and not precisions.has_vnni():
        return precisions.floating_point(device, width)
    return precisions.resolve(precision, device, width)


def _pack_layers(network: KgBart, precision: str, *, release: bool = False) -> None:
    """All but the output layer, whose weight is also the embedding table."""
    layers = [layer for layer in network.linear_layers() if layer is not network.bart.output]
    if not hasattr(layers[0], "weight"):  # `drop_training_weights` has packed them
        return

    def read(text: str) -> None:
        context = network.context(Turn((Utterance(text),)))
        network.encode([context])
        if network.selector is not None:
            network.encode([context], selecting=True)

    for layer in layers:
        layer.unpack()
    peaks = measure_input_peaks(network.eval(), read) if precision == "int8" else {}
    for layer in layers:
        layer.pack(precision, peaks.get(layer), release=release)


def drop_training_weights(network: KgBart, precision: str) -> KgBart:
    """Keep only each layer's packed copy, to save memory. It can then not train, and only adapters can be saved."""
    _pack_layers(network, _resolve(network, precision), release=True)
    return network


def _ranking(turn: Turn, scores: Tensor) -> list[Passage]:
    values, order = scores.log_softmax(0).sort(descending=True, stable=True)
    return [turn.candidates[at].scored(value) for at, value in zip(order.tolist(), values.tolist(), strict=True)]


def _checked_scores(selector: Selector, turn: Turn) -> Tensor:
    returned = selector(turn)
    wanted = f"one finite number for each of the turn's {len(turn.candidates)} `candidates`"
    error = KgBartError(f"--selector {type(selector).__name__} must return {wanted}.")
    try:
        scores = torch.as_tensor(returned, dtype=torch.float64, device="cpu")
    except (TypeError, ValueError, RuntimeError) as cause:
        raise error from cause
    if scores.shape != (len(turn.candidates),) or not scores.isfinite().all():
        raise error
    return scores


class Engine:
    def __init__(
        self,
        network: KgBart,
        precision: str = "auto",
        shortlist: int = SHORTLIST,
        *,
        selector: Selector | None = None,
    ) -> None:
        """A `shortlist` of 0 reads every candidate. A `selector` ranks the candidates in place of the network."""
        self.network, self.selector = network.eval(), selector
        self.precision = _resolve(network, precision)
        self.shortlist = shortlist if network.flow is not None else 0
        self.memory_gap = MEMORY_SCORE_GAP if self.shortlist and network.architecture.ranked_memory else math.inf
        _pack_layers(network, self.precision)
        output = network.bart.output
        # Tokens are shortlisted only where all is approximate anyway.
        shortlists_tokens = self.precision == "int8" and len(output.bias) > 2 * COMMON_TOKENS
        if shortlists_tokens:  # only sampling and scoring need all of it
            output.pack_when_used(self.precision)
        else:
            output.pack(self.precision)
        self.graphs = CudaGraphs()
        self.every_token = LMHead(output)
        self.likely_tokens = ShortlistLMHead(output, "int8") if shortlists_tokens else self.every_token
        self.keys: Cache[Passage] = Cache(CACHED_KEYS)
        self.states: Cache[Passage] = Cache(CACHED_STATES)

    def close(self) -> None:
        """Give the network back to training."""
        for layer in self.network.linear_layers():
            layer.unpack()

    def _read(
        self,
        passages: Iterable[Passage],
        cache: Cache[Passage],
        contexts: Sequence[Tokens] = (),
    ) -> tuple[dict[Passage, Tensor], list[Tensor]]:
        """Each passage's entry in one of the caches, and the contexts' states, in one pass."""
        wanted = dict.fromkeys(passages)
        found = cache.read(wanted)
        missing = [passage for passage in wanted if passage not in found]
        network, unread, rest = self.network, iter(missing), []
        selecting, shared = cache is self.keys, network.selector is None
        for group in chunks([*network.vocabulary.passages(missing), *contexts], network.device):
            encoded = network.encode(group, selecting=selecting)
            some = list(islice(unread, len(group)))
            keys = dict(zip(some, network.keys(encoded.markers[: len(some)]).cpu().split(1), strict=False))
            states = dict(zip(some, encoded.states, strict=False))
            if shared or selecting:
                self.keys.write(keys)
            if shared or not selecting:
                self.states.write(states)
            found |= keys if selecting else states
            rest += encoded.states[len(some) :]
        return found, rest

    @torch.inference_mode()
    def select(self, turns: Sequence[Turn], ks: Collection[int]) -> dict[int, list[Selection]]:
        """Rank every candidate. A shortlist depends on k, so there is a ranking for each of `ks`."""
        if self.selector is None:
            return self._select(turns, ks)
        selections = []
        for unranked in self.unranked(turns):
            scores = _checked_scores(self.selector, unranked.turn)
            selections.append(replace(unranked, ranking=_ranking(unranked.turn, scores)))
        return dict.fromkeys(ks, selections)

    def _select(self, turns: Sequence[Turn], ks: Collection[int]) -> dict[int, list[Selection]]:
        """By query . key + flow, from one encoding."""
        network = self.network
        flows = self._flow_scores(turns)
        read = []
        for turn, flow in zip(turns, flows, strict=True):
            read.append([turn.candidates[at] for at in self._shortlist(flow, max(ks))])
        tokens = [network.context(turn) for turn in turns]
        keys, contexts = self._read(chain(*read), self.keys, tokens)
        queries = network.queries(torch.stack([states[len(network.vocabulary.opening)] for states in contexts])).cpu()
        if network.selector is not None:
            _, contexts = self._read((), self.states, tokens)
        selections: dict[int, list[Selection]] = {k: [] for k in ks}
        for turn, flow, passages, query, context in zip(turns, flows, read, queries, contexts, strict=True):
            own_keys = torch.cat([keys[passage] for passage in passages])
            # In double precision, so that a product rounds alike however many passages are read.
            products = network.products(query.double(), own_keys.double()).float()
            for k in selections:
                places = self._shortlist(flow, k)
                padded = products[: len(places)].min().repeat(len(flow))  # the unread stay below all the read
                padded[places] = products[: len(places)]
                selections[k].append(Selection(turn, context, _ranking(turn, network.scores(padded, flow))))
        return selections

    def _flow_scores(self, turns: Sequence[Turn]) -> list[Tensor]:
        flow = self.network.flow
        if flow is None:
            return [torch.zeros(len(turn.candidates)) for turn in turns]
        padded = flow.scores(flow.features(turns, self.precision)).cpu()
        return [scores[: len(turn.candidates)] for turn, scores in zip(turns, padded, strict=True)]

    @torch.inference_mode()
    def unranked(self, turns: Sequence[Turn]) -> list[Selection]:
        """The contexts alone."""
        _, contexts = self._read((), self.states, [self.network.context(turn) for turn in turns])
        return [Selection(turn, context, []) for turn, context in zip(turns, contexts, strict=True)]

    def _shortlist(self, flow: Tensor, k: int) -> list[int]:
        """The places of the candidates to read, likeliest first."""
        order = flow.argsort(descending=True, stable=True).tolist()
        if not self.shortlist:
            return order
        contenders = int((flow > flow.max() - SHORTLIST_SCORE_GAP).sum())
        recallable = int((flow > flow.max() - self.memory_gap).sum())
        return order[: max(min(self.shortlist, contenders), min(k, recallable))]

    @torch.inference_mode()
    def recall(self, selections: Sequence[Selection], chosen: Sequence[Sequence[Passage]]) -> Memory:
        """The memory of each turn's context and chosen passages, which come best first."""
        chosen = [[p for p in row if row[0].score - p.score < self.memory_gap] for row in chosen]
        states, _ = self._read((passage for row in chosen for passage in row), self.states)
        return self.network.memory(
            [
                MemoryStates(selection.context, [states[p] for p in row], [p.score for p in row])
                for selection, row in zip(selections, chosen, strict=True)
            ]
        )

    def _source(self, turn: Turn, passages: Sequence[Passage]) -> list[int]:
        """What a reply may copy, likeliest first. A reply's first word has no space before it, so other tokens."""
        words = self.network.vocabulary
        quoted = [words.reply(passage.text, PASSAGE_LIMIT) for passage in passages[:1]]
        read = [words.text(tokens) for tokens in (*words.passages(passages), self.network.context(turn))]
        return list(chain(*quoted, *read, *(words.encode(passage.text[:40]) for passage in passages)))

    @torch.inference_mode()
    def generate(
        self,
        memory: Memory,
        turns: Sequence[Turn],
        chosen: Sequence[Sequence[Passage]],
        decoding: Decoding,
        draft_table: NgramDraftTable,
    ) -> list[list[tuple[str, float]]]:
        """The replies that search found for each turn, with their scores, best first."""
        words = self.network.vocabulary
        limit = self.network.architecture.text_truncate
        if decoding.beam_block_full_context:
            limit = words.positions
        blocking = decoding.beam_context_block_ngram > 0
        turn_tokens = [
            TurnTokens(
                context=words.text(words.context(turn, limit)) if blocking else (),
                top_passage=words.sentence(row[0]) if row and row[0] != NO_PASSAGE else (),
                source=self._source(turn, row),
            )
            for turn, row in zip(turns, chosen, strict=True)
        ]
        head = self.likely_tokens if decoding.inference in ("greedy", "beam") else self.every_token
        found = Search(self.network, decoding, head, draft_table, self.graphs)(memory, turn_tokens)
        return [[(words.decode(tokens), score) for tokens, score in row] for row in found]
