"""The filter's fitting, on seeded toy signals, and the turns that it is fitted on."""

from dataclasses import replace

import numpy as np
import pytest

from fitting import data
from fitting.scorers import Ranked, Settings, fit_classifier, fit_ranker
from kg_bart_agent.assistant import rank

QUICK = Settings(members=2, epochs=40, rate=0.03, dropout=0.0)


def test_a_ranker_learns_a_rule_that_no_linear_model_could():
    chance = np.random.default_rng(0)
    tables = [{"x": chance.normal(size=chance.integers(2, 6)).astype(np.float32)} for _ in range(400)]
    turns = [Ranked(table, (abs(table["x"]) == abs(table["x"]).min())[None], 1.0) for table in tables]
    scorer = fit_ranker(turns[:300], QUICK)
    assert np.mean([turn.gold[0, scorer(turn.signals).argmax()] for turn in turns[300:]]) > 0.85


def test_a_classifier_gives_calibrated_probabilities():
    rows = [{"x": np.array([at % 2], np.float32)} for at in range(1000)]
    labels = [at % 10 in (0, 1, 3, 5, 7) for at in range(1000)]  # a fifth of the even, and four fifths of the odd
    logits = fit_classifier(rows, labels, [1.0] * 1000, QUICK)({"x": np.array([0, 1], np.float32)})
    assert 1 / (1 + np.exp(-logits)) == pytest.approx([0.2, 0.8], abs=0.03)


def test_a_filter_is_stored_whole(tmp_path):
    changed = replace(rank.load_filter(), word_cost=0.5)
    (tmp_path / "filter").write_bytes(changed.to_bytes())
    loaded = rank.load_filter(tmp_path / "filter")
    assert (loaded.word_cost, loaded.pieces.names) == (0.5, changed.pieces.names)
    assert np.array_equal(loaded.decision.hidden, changed.decision.hidden)


def test_the_small_bases_turns_point_at_words():
    for conversation in data.records(data.HERE / "turns/small.jsonl"):
        for span in (span for turn in conversation["turns"] for span in turn["evidence"]):
            text = (data.HERE / "small" / conversation["folder"] / span["file"]).read_bytes().decode()
            phrase = text[span["start"] : span["end"]]
            assert phrase == phrase.strip() and len(phrase) == span["end"] - span["start"], span
