"""Our teachers, through ParlAI's scripts."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kg_bart_agent import KgBartError
from kg_bart_agent.documents import indexing
from kg_bart_agent.documents.store import KnowledgeBase
from kg_bart_agent.tasks.dialogues import parse_dialogue
from kg_bart_agent.tasks.episodes import split_of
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
