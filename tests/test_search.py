"""Batched and drafted search against ParlAI's own."""

from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from kg_bart_agent import KgBartError
from kg_bart_agent.pipeline import Pipeline
from kg_bart_agent.runtime.decoding import Decoding
from kg_bart_agent.runtime.engine import Engine
from kg_bart_agent.runtime.lm_head import ShortlistLMHead
from kg_bart_agent.runtime.logits import TurnTokens, top_k
from kg_bart_agent.runtime.search import Search
from tests import tiny
from tests.plain import Plain

GREEDY = Decoding(max_length=20)
BEAM = replace(GREEDY, inference="beam", beam_size=4)


class Pair:
    def __init__(self, bart, device):
        self.network = tiny.network(bart, lora_rank=2, ranked_memory=True).to(device)
        self.plain, self.turns = Plain(bart, self.network), [e.turn for e in tiny.examples(7, seed=3)]
        self.pipeline = Pipeline(Engine(self.network, "fp32"), 3)
        self.head = self.pipeline.engine.every_token

    def ours(self, options, turns, sources=None, static_shapes=False):
        """With `static_shapes`, a CPU keeps the fixed shapes that a GPU always does."""
        search = Search(self.network, options, self.head, self.pipeline.draft_table, self.pipeline.engine.graphs)
        search.static_shapes = self.network.bart.pad_memory = static_shapes or search.static_shapes
        plan, words = self.pipeline.plan(turns), self.network.vocabulary
        turn_tokens = [
            TurnTokens(self.network.context(turn).ids[1:], words.sentence(passages[0]), source)
            for turn, passages, source in zip(turns, plan.passages, sources or [()] * len(turns), strict=True)
        ]
        return search(plan.memory, turn_tokens)

    def theirs(self, options, turn):
        ranking, _, memory = self.plain.select(turn, 3)
        return self.plain.search(turn, memory, options, best=self.network.vocabulary.sentence(ranking[0]))


@pytest.fixture
def pair(lively_bart, device):
    with torch.inference_mode():
        yield Pair(lively_bart, device)


def assert_same(ours, theirs):
    assert [tokens for tokens, _ in ours] == [tokens for tokens, _ in theirs]
    assert [score for _, score in ours] == pytest.approx([score for _, score in theirs], abs=2e-3)


@pytest.mark.parametrize("base", [GREEDY, BEAM], ids=["greedy", "beam"])
@pytest.mark.parametrize(
    "change",
    [
        {},
        {"beam_block_ngram": -1},
        {"beam_block_ngram": 1},
        {"beam_block_ngram": 2, "beam_context_block_ngram": 1},
        {"beam_context_block_ngram": 2},
        {"beam_min_length": 9},
        {"beam_length_penalty": 2.0, "temperature": 0.6},
        {"max_length": 3},
        {"copy_bonus": 4.0},
    ],
    ids=str,
)
def test_search_equals_parlais(pair, base, change):
    options = replace(base, **change)
    expected = [pair.theirs(options, turn) for turn in pair.turns]
    for static_shapes in (False, True):
        for ours, theirs in zip(pair.ours(options, pair.turns, None, static_shapes), expected, strict=True):
            assert_same(ours, theirs)
    assert_same(pair.ours(options, pair.turns[:1])[0], expected[0])


def test_the_tiny_replies_end_at_different_lengths(pair):
    assert len({len(found[0].tokens) for found in pair.ours(GREEDY, pair.turns)}) > 2


@pytest.mark.parametrize("base", [GREEDY, BEAM], ids=["greedy", "beam"])
def test_a_block_list_equals_parlais(pair, base):
    base = replace(base, beam_min_length=6)
    free = [found[0].tokens for found in pair.ours(base, pair.turns)]
    options = replace(base, block_list=((free[0][0],), tuple(free[1][1:3]), tuple(free[2][2:5])))
    found = pair.ours(options, pair.turns)
    assert all(found[row][0].tokens != free[row] for row in range(3))
    for ours, turn in zip(found, pair.turns, strict=True):
        assert_same(ours, pair.theirs(options, turn))


@pytest.mark.parametrize(
    "change",
    [
        {"inference": "topk", "topk": 5},
        {"inference": "nucleus", "topp": 0.6, "temperature": 1.3},
        {"inference": "topk", "beam_size": 3},
        {"inference": "delayedbeam", "beam_size": 3, "beam_delay": 2},
    ],
    ids=str,
)
def test_sampling_draws_what_parlai_draws_from_the_same_seed(pair, change):
    options = replace(GREEDY, **change)
    for seed, turn in enumerate(pair.turns):
        torch.manual_seed(seed)
        (ours,) = pair.ours(options, [turn])
        torch.manual_seed(seed)
        assert_same(ours, pair.theirs(options, turn))


@pytest.mark.parametrize("size", [1, 3])
@pytest.mark.parametrize("device", [torch.device("cpu")])
def test_drafts_save_steps_and_change_nothing(pair, monkeypatch, size):
    options, turns = replace(GREEDY, beam_min_length=16), pair.turns[:size]
    expected = [pair.theirs(options, turn) for turn in turns]
    right = [found[0][0] for found in expected]
    steps, decode = [], pair.network.decode
    monkeypatch.setattr(pair.network, "decode", lambda *args: steps.append(1) or decode(*args))
    for sources in ([[*r[:4], 9, 9, *r[5:9], 7, *r[::-1]] for r in right], [r[::2] for r in right], right):
        steps.clear()
        for ours, theirs in zip(pair.ours(options, turns, sources), expected, strict=True):
            assert_same(ours, theirs)
    assert len(steps) <= 8


@pytest.mark.parametrize("base", [GREEDY, BEAM], ids=["greedy", "beam"])
def test_a_vocabulary_shortlist_equals_search_with_the_other_tokens_ruled_out(pair, base):
    options, output = replace(base, copy_bonus=2.0, beam_block_ngram=2), pair.network.bart.output
    pair.head, bias = ShortlistLMHead(output, "fp32", 100), output.bias.clone()
    sources = [
        [*range(100 + row, 300, 3), *pair.network.vocabulary.sentence(p[0])]
        for row, p in enumerate(pair.pipeline.plan(pair.turns).passages)
    ]
    for ours, turn, source in zip(pair.ours(options, pair.turns, sources), pair.turns, sources, strict=True):
        allowed = [*range(100), *source]
        pair.plain.bart.final_logits_bias[0] = -torch.inf
        pair.plain.bart.final_logits_bias[0, allowed] = bias[allowed]
        assert_same(ours, pair.theirs(options, turn))


@given(st.integers(1, 3000), st.integers(1, 9))
def test_two_stage_top_k_equals_topk(size, k):
    scores = torch.randperm(3 * size, generator=torch.Generator().manual_seed(size)).view(3, -1).float()
    assert top_k(scores, k)[1].equal(scores.topk(min(k, size)).indices)


@pytest.mark.parametrize("wrong", [{"beam_size": 3}, {"temperature": 0}, {"topp": 2}, {"inference": "x"}])
def test_a_bad_decoding_option_is_named(wrong):
    with pytest.raises(KgBartError, match=next(iter(wrong)).replace("_", "-")):
        Decoding(**wrong)
