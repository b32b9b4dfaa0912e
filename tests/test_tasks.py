"""Our teachers, through ParlAI's scripts."""

import gzip
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from parlai.core.worlds import create_task

from kg_bart_agent import KgBartError, Passage
from kg_bart_agent.documents import indexing
from kg_bart_agent.documents.store import KnowledgeBase
from kg_bart_agent.model import training
from kg_bart_agent.tasks import grounded
from kg_bart_agent.tasks.dialogues import parse_dialogue
from kg_bart_agent.tasks.episodes import split_of
from kg_bart_agent.tasks.pairs import read_pairs
from kg_bart_agent.values import NO_PASSAGE
from tests import tiny


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    base = KnowledgeBase(tmp_path_factory.mktemp("sample") / "kb.db", create=True)
    indexing.add_sample(base)
    return base.path


@pytest.mark.parametrize("task", ["dialogues", "questions", "pretraining", "dialogues,kg_bart_questions"])
def test_each_teacher_trains_and_evaluates(bart, sample, tmp_path, task):
    options = ["-tstep", 2, "--knowledge-base", sample]
    valid, test = tiny.train(bart, tmp_path / "model", *options, task=f"kg_bart_{task}")
    assert valid["exs"] > 0 < test["exs"]
    assert valid["know_missing"] == valid["trained_on"] == 0
    assert str(sample) not in (tmp_path / "model.opt").read_text()


def test_a_turn_without_passages_or_gold_gets_them_from_the_base(trained, sample):
    bot = tiny.agent("-mf", trained, "--knowledge-base", sample)
    seen = bot.observe(
        {"text": "what about cats", "labels": ["They sleep up to 16 hours a day!"], "episode_done": True}
    )
    assert [gold.text for gold in seen["example"].gold] == ["Cats sleep for about 12 to 16 hours a day."]
    assert len(seen["example"].turn.pool) >= 7


def test_a_folder_gives_the_splits_and_missing_passages_need_a_base(trained, sample, tmp_path):
    line = json.dumps({"Turns": [{"User": "who created python", "Reply": "Guido van Rossum did."}]})
    (tmp_path / "valid.jsonl").write_text(f"{line}\r\n\r\n{line}", encoding="utf-16")
    with pytest.raises(KgBartError, match="--knowledge-base"):
        tiny.evaluate(trained, "--dialogues", tmp_path, task="kg_bart_dialogues")
    report = tiny.evaluate(trained, "--dialogues", tmp_path, "--knowledge-base", sample, task="kg_bart_dialogues")
    assert report["exs"] == 2
    assert "know_acc" not in report


def test_a_turn_may_have_several_gold_passages():
    (turn,) = parse_dialogue("here", {"turns": [{"reply": "r", "passages": ["a", "b", "c"], "gold": [2, "a"]}]})
    assert (turn["checked_sentence"], turn["gold_passages"].split()[-1]) == ("c", "a")


@pytest.mark.parametrize("gold", ["0", " 1", "-1", "[0, 1]", [0, "1"]])
def test_a_quoted_index_is_not_taken_for_a_sentence(gold):
    with pytest.raises(KgBartError, match="no quotes"):
        parse_dialogue("here", {"turns": [{"reply": "r", "passages": ["a", "b"], "gold": gold}]})


def test_a_gold_passage_may_be_a_number_that_the_pool_has():
    (turn,) = parse_dialogue("here", {"turns": [{"reply": "r", "passages": ["a", "0"], "gold": "0"}]})
    assert turn["checked_sentence"] == "0"


def examples_of(model, task):
    bot = tiny.agent("-mf", model, "-t", task, "-dt", "valid", "--skip-generation", "true")
    teacher, found = create_task(bot.opt, bot).get_task_agent(), []
    while not teacher.epoch_done():
        found.append(bot.observe(teacher.act())["example"])
        bot.act()
    return found


def test_cmu_dog_selects_among_the_sentences_on_show(bart, datapath, tmp_path):
    tiny.write_cmu_dog(Path(datapath))
    valid, _ = tiny.train(bart, tmp_path / "model", "-tstep", 2, task="cmu_dog")
    assert (valid["know_r@10"], valid["know_missing"]) == (1, 0)
    opening, later = examples_of(tmp_path / "model", "cmu_dog")
    assert (opening.turn.topic, opening.turn.history, len(opening.turn.pool)) == ("Owl", (), 5)
    assert opening.gold == (Passage("Owl", "cast: Ann as the owl"),)
    assert [passage.text for passage in later.turn.pool] == ["The owl eats corn.", "The fox lives in woods."]
    assert later.gold == later.turn.pool[1:]


def test_wizard_of_internet_selects_among_the_retrieved_lines(bart, datapath, tmp_path):
    tiny.write_wizard_of_internet(Path(datapath))
    valid, _ = tiny.train(bart, tmp_path / "model", "-tstep", 2, task="wizard_of_internet")
    assert (valid["know_r@5"], valid["know_missing"]) == (1, 0)
    opening, later = examples_of(tmp_path / "model", "wizard_of_internet")
    assert (opening.turn.pool, opening.gold) == ((), (NO_PASSAGE,))
    assert [passage.title for passage in later.turn.pool] == ["Fox", "Fox", "Owl", "Owl"]
    assert later.gold == (Passage("Owl", "the owl eats corn"),)


def test_a_task_that_never_brings_knowledge_stops(bart, trained, tmp_path, monkeypatch):
    (tmp_path / "chat.txt").write_text("text:hi\tlabels:hello\tepisode_done:True\n" * 3)
    task = f"fromfile:fromfile_datapath={tmp_path / 'chat.txt'}"
    with pytest.raises(KgBartError, match="has brought any knowledge"):
        tiny.evaluate(trained, task=task)
    with pytest.raises(KgBartError, match="has brought any knowledge"):
        tiny.train(bart, tmp_path / "model", "-tstep", 1, task=task)
    monkeypatch.setattr(grounded, "PATIENCE", 4)
    with pytest.raises(KgBartError, match="has brought any knowledge"):  # at once, and beside a grounded task too
        tiny.train(bart, tmp_path / "model", "-tstep", 10**6, task=f"wizard_of_wikipedia,{task}")
    (tmp_path / "valid.jsonl").write_text('{"turns": [{"reply": "hello", "passages": []}]}\n' * 4)
    with pytest.raises(KgBartError, match="has brought any knowledge"):
        tiny.evaluate(trained, "--dialogues", tmp_path, task="kg_bart_dialogues")
    assert not list(tmp_path.glob("model*"))
    assert tiny.evaluate(trained, "--require-knowledge", "false", task=task)["exs"] == 3


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pairs")
    evidence = [{"title": "Owl", "text": "The owl eats corn. It likes it."}]
    records = [
        {"history": ["hi", "hello", "what does it eat"], "evidence": evidence, "reply": "Corn!"},
        {"history": ["thanks"], "evidence": [], "reply": "Any time.", "kind": "chat"},
        {"history": ["and"], "evidence": evidence, "reply": "And what?", "kind": "clarify"},
    ]
    for name in ("doc2dial", "other"):
        (folder / name).mkdir()
        (folder / name / "documents.jsonl").write_text(json.dumps({"title": "Owl", "text": "Barns are home."}))
        for split in ("train", "valid", "test"):
            (folder / name / f"{split}.jsonl.gz").write_bytes(
                gzip.compress("\n".join(map(json.dumps, records)).encode())
            )
    return folder


def test_pairs_have_their_own_replies_only_in_a_set_with_a_style(pairs):
    turns = [turn for (turn,) in read_pairs(pairs, "train")]
    expected = [("help_desk", "Corn!"), ("help_desk", "Any time."), ("quote", "The owl eats corn.")]
    assert [(turn["reply_style"], *turn["labels"]) for turn in turns] == expected
    assert turns[0]["earlier_lines"] == ["hi", "hello"]
    assert "Barns are home." in turns[0]["knowledge"]
    assert turns[1]["checked_sentence"] == NO_PASSAGE.text


def test_pairs_that_cannot_be_read_are_named(tmp_path):
    with pytest.raises(KgBartError, match="Check --pairs"):
        read_pairs(tmp_path, "train")
    (tmp_path / "set").mkdir()
    (tmp_path / "set/train.jsonl").write_text('{"history": "hi", "evidence": []}')
    with pytest.raises(KgBartError, match="line 1 needs `history`"):
        read_pairs(tmp_path, "train")


def test_pretraining_on_pairs_and_text_distils_the_reranker(bart, pairs, sample, tmp_path, monkeypatch):
    asked, real = [], training.shared_reranker
    monkeypatch.setattr(training, "shared_reranker", lambda *setup: asked.append(setup) or real(*setup))
    options = [
        "--pairs",
        pairs,
        "--knowledge-base",
        sample,
        "--distil",
        "true",
        "--control-tokens",
        "true",
        "-tstep",
        1,
    ]
    with pytest.raises(KgBartError, match="--distil needs"):
        tiny.train(bart, tmp_path / "model", *options, task="kg_bart_pretraining")
    options += ["--flow-features", "false", "--skip-generation", "true", "-vme", 1, "--short-final-eval", "true"]
    tiny.train(bart, tmp_path / "model", *options, "--seed", 0, task="kg_bart_pretraining")
    assert asked
    assert tiny.evaluate(tmp_path / "model", "--pairs", pairs, task="kg_bart_pretraining")["exs"] == 3


KEYS = st.sampled_from(["turns", "user", "reply", "passages", "gold", "title", "text", "topic"])
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 3) | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner),
    max_leaves=8,
)


@given(st.dictionaries(KEYS, JSON, max_size=2))
def test_any_dialogue_parses_or_names_its_place(fields):
    try:
        (turn,) = parse_dialogue("line 7", {"turns": [{"reply": "r", **fields}]})
    except KgBartError as error:
        assert str(error).startswith("line 7, turn 1")
    else:
        assert turn["labels"][0].strip()


@given(st.lists(st.text(), min_size=3, unique=True))
def test_no_split_is_empty(keys):
    assert set(split_of(keys)) == {"train", "valid", "test"}
