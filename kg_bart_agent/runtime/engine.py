"""Inference: rank a turn's candidates, recall the best, and score or write a reply.

A passage's encoding does not depend on the chat, so it is cached: keys (small) for many passages
and token states (large) for few. The caches belong to the engine, and training ends the engine.
"""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, islice

import torch
from torch import Tensor

from kg_bart_agent.model.memory import Memory
from kg_bart_agent.model.network import KgBart, Recalled
from kg_bart_agent.model.tokens import PASSAGE_LIMIT, Tokens
from kg_bart_agent.runtime import precision as precisions
from kg_bart_agent.runtime.cache import Cache
from kg_bart_agent.runtime.choices import COMMON, Choices, FewerChoices
from kg_bart_agent.runtime.drafts import Habits
from kg_bart_agent.runtime.gpu import Recorder
from kg_bart_agent.runtime.packing import chunks
from kg_bart_agent.runtime.search import Decoding, Guide, Search
from kg_bart_agent.values import NO_PASSAGE, Passage, Turn

SHORTLIST = 16  # candidates that BART reads, when flow features can say which
HOPELESS = 6.0  # nor does it read one whose other scores are this far behind the best
FAINT = 16.0  # nor even one of the top k this far behind: a ranked memory would dim it to a ten-millionth
CACHED_KEYS = 8192  # passages
CACHED_STATES = 16384  # tokens


@dataclass(frozen=True)
class Selection:
    turn: Turn
    context: Tensor  # [tokens, width]
    ranking: list[Passage]  # every candidate, best first; each score is a log-probability


class Engine:
    def __init__(
        self,
        network: KgBart,
        precision: str = "auto",
        shortlist: int = SHORTLIST,
        *,
        release: bool = False,
    ) -> None:
        """A `shortlist` of 0 reads every candidate. `release` frees what only training needs."""
        self.network = network.eval()
        encoding, decoding = (
            precisions.resolve(precision, network.device, network.bart.shape.d_model, work)
            for work in ("encoding", "decoding")
        )
        self.precision, decoder = encoding, {*network.bart.decoder.modules(), network.bart.output}
        self.shortlist = shortlist if network.flow is not None else 0
        self.faint = FAINT if self.shortlist and network.architecture.ranked_memory else math.inf
        for layer in network.linear_layers():  # the output layer is also the embedding table
            layer.pack(decoding if layer in decoder else encoding, release=release and layer is not network.bart.output)
        output = network.bart.output
        self.recorder, self.every_token = Recorder(), Choices(output)
        few = decoding == "int8" and len(output.bias) > 2 * COMMON  # only where all is approximate anyway
        self.likely_tokens = FewerChoices(output, decoding) if few else self.every_token
        self.keys: Cache[Passage] = Cache(CACHED_KEYS)
        self.states: Cache[Passage] = Cache(CACHED_STATES)

    def close(self) -> None:
        """Give the network back to training."""
        for layer in self.network.linear_layers():
            layer.kernel = None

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
        """Score every candidate: query . key + flow.

        A shortlist depends on k, so there is a ranking for each of `ks`, from one encoding.
        """
        network = self.network
        priors = [torch.zeros(len(turn.candidates)) for turn in turns]
        if network.flow is not None:
            flows = network.flow.scores(network.flow.features(turns, self.precision)).cpu()
            priors = [flow[: len(prior)] for prior, flow in zip(priors, flows, strict=True)]
        shortlists = [{k: self._shortlist(prior, k) for k in ks} for prior in priors]
        read = [[turn.candidates[at] for at in places[max(ks)]] for turn, places in zip(turns, shortlists, strict=True)]
        tokens = [network.context(turn) for turn in turns]
        keys, contexts = self._read((passage for row in read for passage in row), self.keys, tokens)
        queries = network.queries(torch.stack([states[len(network.vocabulary.opening)] for states in contexts])).cpu()
        if network.selector is not None:
            _, contexts = self._read((), self.states, tokens)
        selections: dict[int, list[Selection]] = {k: [] for k in ks}
        rows = zip(turns, priors, shortlists, read, queries, contexts, strict=True)
        for turn, prior, places, passages, query, context in rows:
            own = torch.cat([keys[passage] for passage in passages])
            products = network.products(query.double(), own.double()).float()  # rounded alike, however many are read
            for k, made in selections.items():
                some = places[k]
                scores = products[: len(some)].min().repeat(len(prior))  # the unread stay below all the read
                scores[some] = products[: len(some)]
                values, order = network.scores(scores, prior).log_softmax(0).sort(descending=True, stable=True)
                pairs = zip(order.tolist(), values.tolist(), strict=True)
                made.append(Selection(turn, context, [turn.candidates[at].scored(value) for at, value in pairs]))
        return selections

    @torch.inference_mode()
    def unranked(self, turns: Sequence[Turn]) -> list[Selection]:
        """The contexts alone."""
        _, contexts = self._read((), self.states, [self.network.context(turn) for turn in turns])
        return [Selection(turn, context, []) for turn, context in zip(turns, contexts, strict=True)]

    def _shortlist(self, prior: Tensor, k: int) -> list[int]:
        """The places of the candidates to read, likeliest first."""
        order = prior.argsort(descending=True, stable=True).tolist()
        hopeful, visible = (int((prior > prior.max() - gap).sum()) for gap in (HOPELESS, self.faint))
        return order[: max(min(self.shortlist, hopeful), min(k, visible))] if self.shortlist else order

    @torch.inference_mode()
    def recall(self, selections: Sequence[Selection], chosen: Sequence[Sequence[Passage]]) -> Memory:
        """The memory of each turn's context and chosen passages, which come best first."""
        chosen = [[p for p in row if row[0].score - p.score < self.faint] for row in chosen]
        states, _ = self._read((passage for row in chosen for passage in row), self.states)
        return self.network.memory(
            [
                Recalled(selection.context, [states[p] for p in row], [p.score for p in row])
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
        habits: Habits,
    ) -> list[list[tuple[str, float]]]:
        """The replies that search found for each turn, with their scores, best first."""
        words = self.network.vocabulary
        limit = self.network.architecture.text_truncate
        if decoding.beam_block_full_context:
            limit = words.positions
        blocking = decoding.beam_context_block_ngram > 0
        guides = [
            Guide(
                context=words.text(words.context(turn, limit)) if blocking else (),
                best=words.sentence(row[0]) if row and row[0] != NO_PASSAGE else (),
                source=self._source(turn, row),
            )
            for turn, row in zip(turns, chosen, strict=True)
        ]
        choices = self.likely_tokens if decoding.inference in ("greedy", "beam") else self.every_token
        found = Search(self.network, decoding, choices, habits, self.recorder)(memory, guides)
        return [[(words.decode(tokens), score) for tokens, score in row] for row in found]
