"""The packed model against Hugging Face's BART and the plain implementation."""

import math
import random
from dataclasses import replace
from itertools import accumulate, cycle

import numpy as np
import pytest
import torch
from cachetools import LRUCache
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close
from transformers import (
    AutoModel,
    AutoModelForQuestionAnswering,
    AutoModelForSequenceClassification,
    AutoTokenizer,
    BartForConditionalGeneration,
)

from kg_bart_agent.model import pretrained, selection, training
from kg_bart_agent.model.bert import EMBEDDER, READER, RERANKER, Embedder, Reader, Reranker
from kg_bart_agent.model.flow_features import FEATURE_NAMES, flow_features
from kg_bart_agent.model.hub import model_folder
from kg_bart_agent.model.selection import draw_candidates, paper_loss
from kg_bart_agent.model.training import Objective, forced_memory, with_gold
from kg_bart_agent.pipeline import Pipeline
from kg_bart_agent.runtime import engine as engines
from kg_bart_agent.runtime.cache import Cache
from kg_bart_agent.runtime.engine import Engine
from kg_bart_agent.runtime.packing import Packing
from kg_bart_agent.values import NO_PASSAGE, Example, Passage, Style, Turn, Utterance
from tests import tiny
from tests.plain import ADAPTER_SCALE, HEADS, Plain

FAST = {"lora_rank": 4, "flow_features": True, "ranked_memory": True}
CONTROLLED = FAST | {"control_tokens": True, "start_token": True, "key_weight": 0.4}
PAPER = {"start_token": True}
CLOSE = {"atol": 2e-4, "rtol": 1e-3}


def styled(examples):
    """Each in another style, which only a model with control tokens reads."""
    return [replace(e, turn=replace(e.turn, style=style)) for e, style in zip(examples, cycle(Style))]


def assert_same_gradients(network, plain):
    """The plain model's adapters are merged, so theirs follow from the merged weights' by the chain rule."""
    expected = {name: p.grad for name, p in plain.bart.named_parameters()}
    expected = {f"bart.{k}": v for k, v in pretrained.rename_bart(expected, network.bart.shape).items()}
    expected |= {name: p.grad for name, p in plain.named_parameters() if name.startswith(HEADS)}
    for name, layer in network.named_modules():
        if getattr(layer, "up", None) is not None:
            merged = ADAPTER_SCALE * expected[f"{name}.weight"]
            expected |= {f"{name}.up": merged @ layer.down.T, f"{name}.down": layer.up.T @ merged}
    for name, parameter in network.named_parameters():
        if parameter.requires_grad:
            assert_close(parameter.grad, expected[name], **CLOSE, msg=name)


@torch.no_grad()
def test_logits_equal_hugging_faces(lively_bart, device):
    ours = tiny.network(lively_bart).to(device).bart
    theirs = BartForConditionalGeneration.from_pretrained(lively_bart).to(device)
    sources = [torch.randint(4, 200, [length], device=device) for length in (1, 7, 9, 40, 41)]
    targets = torch.randint(4, 200, (5, 6), device=device)
    packing = Packing([len(source) for source in sources], device)
    states = ours.encode(ours.embed(packing.join([s.tolist() for s in sources])), packing).states
    memory = ours.project_memory(torch.cat(states), [np.zeros(len(row), np.float32) for row in states])
    at = torch.arange(6, device=device)
    logits = ours.output(ours.decode(ours.embed(targets), at, at[None, :, None] >= at, memory))
    for source, target, row in zip(sources, targets, logits, strict=True):
        assert_close(row, theirs(source[None], decoder_input_ids=target[None]).logits[0], **CLOSE)


@pytest.mark.parametrize("recompute", [False, True])
def test_loss_and_gradients_equal_the_plain_ones(wide_bart, device, recompute):
    network, examples = tiny.network(wide_bart, **PAPER).to(device), tiny.examples(6)
    examples.append(replace(examples[0], gold=(Passage("cat", "a gold that the pool lacks"),)))
    examples.append(examples[1])  # the same gold twice in a batch
    network.bart.checkpoint_activations = recompute
    plain, objective = Plain(wide_bart, network), Objective(network, 4, 5).train()
    objective.random = random.Random(0)
    drawn = [draw_candidates(with_gold(e), (), 4, objective.random) for e in examples]
    objective.random = random.Random(0)
    ours, theirs = objective(examples).total, plain(examples, drawn)
    ours.backward()
    theirs.backward()

    assert_close(ours, theirs, **CLOSE)
    assert_same_gradients(network, plain)


@pytest.mark.parametrize("architecture", [FAST, CONTROLLED])
@pytest.mark.parametrize("gold_alone", [False, True])
def test_the_fast_recipes_loss_and_gradients_equal_the_plain_ones(
    wide_bart, device, monkeypatch, architecture, gold_alone
):
    network = tiny.network(wide_bart, **architecture).to(device)
    network.flow[2].weight.data *= 10  # so that some drawn candidates fall under the floor of the correction
    earlier, examples = tiny.examples(2, seed=1), styled(tiny.examples(6))
    examples[0] = replace(examples[0], gold=(Passage("cat", "a gold that the pool lacks"),))
    examples[1] = replace(examples[1], gold=examples[1].turn.pool[:2])
    examples[2] = replace(examples[2], gold=(NO_PASSAGE,))
    plain = Plain(wide_bart, network)
    objective = Objective(network, max_knowledge=4, top_k=3, key_penalty=0.15).train()
    objective.random.seed(0)
    objective(earlier)  # for the flow network to replay
    drawn = []
    monkeypatch.setattr(selection, "draw_candidates", lambda *how: drawn.append(draw_candidates(*how)) or drawn[-1])
    monkeypatch.setattr(training, "GOLD_ALONE", float(gold_alone))

    ours = objective(examples).total
    placed = [with_gold(example) for example in examples]  # where a missing gold goes is random, like the draw
    theirs = plain.fast_loss(placed, drawn, 1 if gold_alone else 3, 4, 0.15, earlier)
    ours.backward()
    theirs.backward()
    assert_close(ours, theirs, atol=2e-4, rtol=1e-5)
    assert_same_gradients(network, plain)


@pytest.mark.parametrize("architecture", [PAPER, FAST, CONTROLLED])
@pytest.mark.parametrize("k", [0, 1, 5, 20])
@torch.inference_mode()
def test_rankings_and_perplexity_equal_the_plain_ones(lively_bart, device, architecture, k):
    network, examples = tiny.network(lively_bart, **architecture).to(device), styled(tiny.examples(6))
    plain = Plain(lively_bart, network)
    plan = Pipeline(Engine(network, "fp32", shortlist=0), k).plan([e.turn for e in examples])
    likelihood = network.likelihood(plan.memory, [e.reply for e in examples])
    for row, example in enumerate(examples):
        ranking, scores, memory = plain.select(example.turn, k)
        assert plan.rankings[row] == ranking
        assert [p.score for p in plan.rankings[row]] == pytest.approx(scores.tolist(), abs=1e-3)
        loss = likelihood.losses[row].sum() / likelihood.lengths[row]
        assert_close(loss, plain.reply_loss(memory, [example.reply]), **CLOSE)


@pytest.mark.parametrize("recompute", [False, True])
def test_bf16_gradients_follow_the_fp32_ones(wide_bart, device, recompute):
    """On a GPU this is FlashAttention over packed tokens, against attention in padded buckets."""
    objective, found = Objective(tiny.network(wide_bart, **PAPER).to(device), 4, 5).train(), []
    objective.network.bart.checkpoint_activations = recompute
    for objective.precision in ("fp32", "bf16"):
        objective.random = random.Random(0)
        weights = [layer.qkv.weight for layer in objective.network.bart.encoder.layers]
        found.append(torch.stack(torch.autograd.grad(objective(tiny.examples(6)).total, weights)))
    assert (found[1] - found[0]).norm() < 0.1 * found[0].norm()


@pytest.mark.parametrize("architecture", [PAPER, FAST])
def test_a_separate_encoder_learns_from_selection_alone(lively_bart, architecture):
    shared, apart = (tiny.network(lively_bart, **architecture, separate_encoder=on) for on in (False, True))
    apart.load_state_dict(shared.state_dict(), strict=False)
    apart.selector.load_state_dict(shared.bart.encoder.state_dict())
    for network in (shared, apart):
        objective = Objective(network, 4, 5).train()
        objective.random = random.Random(0)
        objective(tiny.examples(6)).total.backward()
    stacks = (shared.bart.encoder, apart.bart.encoder, apart.selector)
    both, reply, selection = (
        torch.cat([p.grad.flatten() for p in stack.parameters() if p.requires_grad]) for stack in stacks
    )
    assert_close(reply + selection, both, **CLOSE)
    assert min(reply.norm(), selection.norm()) > 0.01 * both.norm()

    def plan():
        made = Pipeline(Engine(apart, "fp32"), 20).plan([e.turn for e in tiny.examples(1)])
        return [p.score for p in made.rankings[0]], made.memory.layers[0][0].sum(3)

    scores, memory = plan()
    apart.bart.encoder.norm.bias.data += 1
    assert plan()[0] == scores and not torch.allclose(plan()[1], memory, atol=0.01)
    apart.bart.encoder.norm.bias.data -= 1
    apart.selector.norm.bias.data += 1
    assert plan()[0] != scores and torch.allclose(plan()[1], memory, atol=0.01)


def test_adapters_in_training_equal_their_merged_weights(lively_bart):
    network = tiny.network(lively_bart, lora_rank=4)
    context = network.context(tiny.examples(3)[2].turn)
    assert_close(network.encode([context]).states[0], Plain(lively_bart, network).encode([context])[0], **CLOSE)


def test_neither_batch_size_nor_cache_changes_a_result(lively_bart, monkeypatch):
    network, turns = tiny.network(lively_bart, **FAST), [e.turn for e in tiny.examples(9)]

    def answers(pipeline, size):
        batches = (turns[start : start + size] for start in range(0, len(turns), size))
        return [(r.text, r.passages) for batch in batches for r in pipeline.reply(pipeline.plan(batch))]

    pipeline = Pipeline(Engine(network, "fp32"))
    cold = answers(pipeline, 1)
    assert len(set(cold)) == len(turns)
    assert answers(pipeline, 4) == answers(Pipeline(Engine(network, "fp32")), 9) == cold
    monkeypatch.setattr(engines, "CACHED_KEYS", 3)
    monkeypatch.setattr(engines, "CACHED_STATES", 130)
    cramped = Pipeline(Engine(network, "fp32"))
    assert answers(cramped, 4) == cold
    assert len(cramped.engine.keys.rows) == 3


@given(st.lists(st.tuples(st.booleans(), st.dictionaries(st.integers(0, 7), st.integers(1, 5), max_size=4))))
def test_a_cache_gives_back_what_a_plain_one_would(steps):
    ours, plain, reads = Cache(9), LRUCache(9, getsizeof=len), []
    for step, (writing, sizes) in enumerate(steps):
        if writing:
            entries = {
                name: torch.arange(2.0 * size).view(-1, 2) + 10 * name + 100 * step for name, size in sizes.items()
            }
            ours.write(entries)
            for name in entries:
                plain.pop(name, None)
            plain.update(
                pair for pair, end in zip(entries.items(), accumulate(sizes.values()), strict=True) if end <= 9
            )
        else:
            reads.append((ours.read(sizes), {name: plain[name] for name in sizes if name in plain}))
    for found, expected in reads:  # only now, so that a later write would show in an earlier read
        assert_close(found, expected)


def test_each_distinct_passage_is_encoded_once(lively_bart, monkeypatch):
    network, turn = tiny.network(lively_bart), tiny.examples(1)[0].turn
    encoded, encode = [], network.encode
    monkeypatch.setattr(
        network, "encode", lambda sequences, **how: encoded.extend(sequences) or encode(sequences, **how)
    )
    pipeline = Pipeline(Engine(network))
    for _ in range(2):
        pipeline.reply(pipeline.plan([turn, turn]))
    assert len(encoded) == len(turn.candidates) + 4


def test_a_shortlist_ranks_the_unread_below_the_read(lively_bart):
    network, turn = tiny.network(lively_bart, **FAST), tiny.examples(1)[0].turn
    engine = Engine(network, shortlist=3)
    ranking = Pipeline(engine, 0).plan([turn]).rankings[0]
    assert set(ranking) == set(turn.candidates)
    assert set(ranking[:3]) == set(engine.keys.rows) != set(ranking)


@torch.inference_mode()
def test_leaving_unlikely_passages_unread_changes_no_loss(lively_bart, monkeypatch):
    network, turn = tiny.network(lively_bart, **FAST), tiny.examples(1)[0].turn
    flow = torch.tensor([[90.0, 89.0, 65.0, *[40.0] * len(turn.pool)]])
    monkeypatch.setattr(network.flow, "scores", lambda features: flow)
    quick, plain = (Pipeline(Engine(network, "fp32", shortlist)).plan([turn]) for shortlist in (16, 0))
    assert_close(*(network.likelihood(plan.memory, ["the cat eats rice"]).losses for plan in (quick, plain)), **CLOSE)
    assert set(quick.engine.states.rows) == set(turn.pool[:2])
    assert len(quick.passages[0]) == 5


@pytest.mark.parametrize("architecture", [PAPER, FAST])
def test_bf16_trains_fp32_weights_with_an_fp32_loss(lively_bart, device, architecture):
    objective = Objective(tiny.network(lively_bart, **architecture).to(device), 4, 5)
    totals = {}
    for objective.precision in ("fp32", "bf16"):
        objective.random = random.Random(0)
        totals[objective.precision] = objective(tiny.examples(5)).total
    totals["bf16"].backward()
    assert_close(totals["bf16"], totals["fp32"], rtol=0.05, atol=0)
    for parameter in objective.parameters():
        if parameter.requires_grad:
            assert parameter.grad.dtype == torch.float32
            assert parameter.grad.isfinite().all()


def named_flow_features(turn):
    return [dict(zip(FEATURE_NAMES, row, strict=True)) for row in flow_features(turn).tolist()]


def test_each_flow_feature_is_in_the_column_of_its_name():
    """Worked out from the definitions, in the order that stored models depend on."""
    pool = (
        Passage("Owl", "owl barn"),
        Passage("Red fox cub", "den wood"),
        Passage("Red fox cub", "fox plum rice corn is the best (7)"),
    )
    lines = ["plum cub", "den cub", "what red rice corn elk do you know"]
    turn = Turn(tuple(Utterance(text, wizard=text == "den cub") for text in lines), pool, "fox elk bee ant yak")
    idf = math.log(4 / 1.5)  # of every term of the pool, as each is in one of its three sentences
    reply_match = idf / math.sqrt((2 * idf + 1) * (idf + 1))  # "den", with the second sentence
    total = 6 * idf + 1  # of the third sentence
    message_match = 2 * idf / math.sqrt(total * (2 * idf + 1))  # "rice corn", with the third sentence
    expected = {
        "is_no_passage": 0,
        "title_is_topic": 0,
        "inverse_article_rank": 1 / 2,
        "title_in_message": 1 / 3,
        "subtopic_in_message": 1 / 2,
        "title_in_topic": 1 / 3,
        "title_in_history": 2 / 3,
        "subtopic_in_last_reply": 1 / 2,
        "article_of_last_reply": 2 * reply_match,
        "article_used": reply_match,
        "article_message_match": 3 * message_match,
        "inverse_position": 1 / 2,
        "position": 1 / 10,
        "first_sentence_at_first_reply": 0,
        "inverse_position_among_unused": 1,
        "message_match": 3 * message_match,
        "relative_message_match": 1,
        "new_message_overlap": math.log1p(2 * idf) / 2,
        "previous_message_overlap": math.log1p(idf) / 2,
        "sentence_in_messages": 2 * 3 * idf / total,
        "topic_in_sentence": 1 / 5,
        "sentence_in_replies": 0,
        "last_reply_match": 0,
        "sentence_used": 0,
        "is_last_used": 0,
        "follows_last_used": 1,
        "inverse_distance_after_last_used": 1,
        "log_length": math.log1p(len(pool[2].text)) - 5,
        "title_in_sentence": 1 / 3,
        "has_parenthesis": 1,
        "has_digit": 1,
        "has_definition": 1,
        "has_superlative": 1,
        "is_first_reply": 0,
        "reply_count": 1 / 4,
        "message_is_question": 1,
        "message_says_you": 1,
        "message_length": 5 / 10,
        "topic_in_message": 1 / 5,
        "best_last_reply_match": reply_match,
        "best_message_match": message_match,
    }
    _, used, following, no_passage = named_flow_features(turn)
    assert tuple(expected) == FEATURE_NAMES and len(expected) == 41
    assert following == pytest.approx(expected, abs=1e-5)
    assert used["sentence_in_replies"] == pytest.approx(2 * idf / (2 * idf + 1))
    assert used["last_reply_match"] == used["sentence_used"] == pytest.approx(2 * reply_match)
    assert used["is_last_used"] == no_passage["is_no_passage"] == 1


@pytest.mark.parametrize(
    ("text", "message", "name"),
    [
        ("owl (barn)", "elk", "has_parenthesis"),
        ("owl 7", "elk", "has_digit"),
        ("owl is a bird", "elk", "has_definition"),
        ("oldest owl", "elk", "has_superlative"),
        ("owl", "which elk", "message_is_question"),
        ("owl", "your elk", "message_says_you"),
    ],
)
def test_a_cue_in_the_text_moves_only_the_flow_feature_of_its_name(text, message, name):
    plain = named_flow_features(Turn((Utterance("elk"),), (Passage("Owl", "owl"),)))[0]
    cued = named_flow_features(Turn((Utterance(message),), (Passage("Owl", text),)))[0]
    changed = {feature for feature in FEATURE_NAMES if cued[feature] != plain[feature]}
    assert changed - {"log_length"} == {name}


def test_teacher_forcing_takes_the_gold_then_its_article():
    pool = (Passage("b", "other"), *(Passage("a", str(n)) for n in range(8)))
    assert [p.text for p in forced_memory(Example(Turn(pool=pool), "", (pool[7],)), 5)] == list("60123")
    assert forced_memory(Example(Turn(pool=pool), "", (pool[0],)), 5) == [pool[0]]
    assert forced_memory(Example(Turn(pool=pool), "", (NO_PASSAGE,)), 5) == [NO_PASSAGE]


def test_a_draw_holds_the_gold_and_no_more_than_asked():
    pool = tuple(Passage("a", str(n)) for n in range(90))
    drawn = draw_candidates(Example(Turn(pool=pool), "", (pool[70],)), (), 40, random.Random(0))
    assert len(set(drawn)) == len(drawn) == 40
    assert {pool[70], NO_PASSAGE} <= set(drawn)


def test_any_of_several_gold_passages_is_right():
    scores = torch.tensor([[0.5, 0.3, 0.2]]).log()
    assert_close(paper_loss(scores, torch.tensor([[True, False, True]])), -torch.tensor([0.7]).log())


@pytest.fixture(scope="module")
def words(bart):
    return tiny.network(bart).vocabulary


@given(st.lists(st.sampled_from(["<s>", "</s>", "<pad>", "<mask>", "<query>", "<key>"]) | st.text()))
def test_text_never_becomes_a_special_token(words, pieces):
    text = "".join(pieces)
    assert all(4 < token < words.query for token in words.encode(text))
    assert words.decode(list(words.encode(text))) == text.strip()


def test_a_long_history_loses_its_oldest_tokens_and_keeps_the_query(words):
    context = words.context(Turn((Utterance("cat " * 3000), Utterance("dog", wizard=True))), 10**6)
    assert len(context) == words.positions
    assert context.ids[0] == words.query
    assert words.decode(list(context.ids[-2:])) == "dog"
    assert context.dropped > 2000


@torch.no_grad()
def test_the_reranker_equals_hugging_faces():
    question, texts = "who wrote it", ["Jane Austen wrote Emma in 1815.", "Cats sleep " * 30, ""]
    tokenizer = AutoTokenizer.from_pretrained(model_folder(RERANKER))
    inputs = tokenizer([question] * 3, texts, padding=True, return_tensors="pt")
    expected = AutoModelForSequenceClassification.from_pretrained(model_folder(RERANKER))(**inputs).logits[:, 0]
    assert Reranker("fp32")([(question, text) for text in texts]) == pytest.approx(expected.tolist(), abs=1e-3)


@torch.no_grad()
def test_the_reader_equals_hugging_faces():
    question, text = "who wrote it", "Jane Austen wrote Emma in 1815."
    inputs = AutoTokenizer.from_pretrained(model_folder(READER))(question, text, return_tensors="pt")
    expected = AutoModelForQuestionAnswering.from_pretrained(model_folder(READER))(**inputs)
    _, reading = Reader("fp32")([("other", "Cats sleep."), (question, text)])
    for ours, (logits,) in ((reading.starts, expected.start_logits), (reading.ends, expected.end_logits)):
        assert ours.tolist() == pytest.approx((logits - logits[0])[-len(ours) - 1 : -1].tolist(), abs=1e-3)
    assert text[reading.offsets[reading.ends.argmax()] :].startswith("en wrote")  # the last token of "Austen"


@torch.no_grad()
def test_the_embedder_equals_hugging_faces():
    text = "Jane Austen wrote Emma in 1815."
    inputs = AutoTokenizer.from_pretrained(model_folder(EMBEDDER))(text, return_tensors="pt")
    mean = AutoModel.from_pretrained(model_folder(EMBEDDER))(**inputs).last_hidden_state[0].mean(0)
    assert_close(torch.tensor(Embedder(EMBEDDER, "fp32")(["other", text])[text]), mean / mean.norm(), **CLOSE)
