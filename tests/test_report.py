"""`kg-bart report`, against `eval_model` and against known answers."""

import json
import random
import shutil
import xml.etree.ElementTree as ET
from pathlib import Path

import numpy as np
import pytest
import torch
from bs4 import BeautifulSoup
from hypothesis import given
from hypothesis import strategies as st
from parlai.scripts.train_model import TrainModel

from kg_bart_agent import KgBartError
from kg_bart_agent.cli import main
from kg_bart_agent.model.checkpoint import Checkpoint
from kg_bart_agent.model.flow_features import flow_features
from kg_bart_agent.model.hub import fetch
from kg_bart_agent.model.network import KgBart
from kg_bart_agent.model.training import with_gold
from kg_bart_agent.plugin.metrics import turn_hash
from kg_bart_agent.report import published
from kg_bart_agent.report.intervals import Resampler, estimate
from kg_bart_agent.report.judges import Exchange, Groundedness, Usr
from kg_bart_agent.report.splits import Listener
from kg_bart_agent.runtime import engine
from kg_bart_agent.values import SEEN, UNSEEN, Example, Passage, Turn
from tests import tiny

MARKUP = "<img src=x onerror=alert(1)> & $\\frac$"
MEMNET = "projects.wizard_of_wikipedia.generator.agents:EndToEndAgent"


@pytest.fixture(scope="module")
def model(lively_bart, tmp_path_factory):
    """Untrained, so it makes mistakes, and its replies change with k."""
    path = tmp_path_factory.mktemp("report") / "model"
    tiny.agent("-m", "kg_bart_agent", "--bart-model", lively_bart, "--seed", 0, "--label-truncate", 8).save(str(path))
    return path


def train_other(folder, agent, task):
    size = "--n-layers 1 --n-heads 1 --embedding-size 16 --ffn-size 16 --text-truncate 32 --label-truncate 8"
    run = "--lr-scheduler fixed --warmup-updates -1 -opt adam -lr 0.02 -tstep 30 -bs 8 --skip-generation true"
    torch.manual_seed(0)
    random.seed(0)
    TrainModel.main("-m", agent, "-t", task, "-mf", str(folder / "model"), *size.split(), *run.split())
    return folder / "model"


@pytest.fixture(scope="module")
def generator(datapath, tmp_path_factory):
    return train_other(tmp_path_factory.mktemp("generator"), "transformer/generator", "wizard_of_wikipedia")


@pytest.fixture
def lacking(datapath, tmp_path, monkeypatch):
    """Data whose seen test split has dialogues of two turns. In a third of them, the pool lacks the last gold."""
    folder = Path(shutil.copytree(Path(datapath, "wizard_of_wikipedia"), tmp_path / "data/wizard_of_wikipedia"))
    dialogues = json.loads((folder / "test_random_split.json").read_text())
    others = json.loads((folder / "valid_random_split.json").read_text())
    for number, (dialogue, other) in enumerate(zip(dialogues, others, strict=True)):
        dialogue["dialog"] += other["dialog"]
        if number % 3 == 0:
            dialogue["dialog"][-1]["checked_sentence"] = {"partner_owl_9": "the owl eats it in the barns"}
    (folder / "test_random_split.json").write_text(json.dumps(dialogues))
    monkeypatch.setenv("PARLAI_DATAPATH", str(folder.parent))


def values(system):
    return {name: score["value"] for name, score in system["scores"].items()}


def report(out, *arguments):
    assert main(["report", "--out", str(out), *map(str, arguments)]) == 0
    return json.loads((out / "report.json").read_text()), BeautifulSoup((out / "index.html").read_bytes(), "lxml")


@pytest.mark.parametrize("options", [[], ["--beam-size", 2, "--shortlist", 2, "--knowledge-top-k", 3]], ids=str)
def test_each_number_equals_eval_models(model, tmp_path, options):
    numbers, _ = report(tmp_path, "-mf", model, "-t", UNSEEN, *options)
    (found,) = numbers["splits"][0]["models"].values()
    settings = {"": [], "@gold": ["--gold-knowledge", "true"]} | {f"@{k}": ["--knowledge-top-k", k] for k in (0, 1, 20)}
    for suffix, setting in settings.items():
        expected = tiny.evaluate(model, "-dt", "test", *options, *setting)
        for name in ("ppl", "f1", *([] if suffix else ["know_acc", "know_r@5", "know_r@10", "know_sel_f1"])):
            assert found["scores"][name + suffix]["value"] == pytest.approx(expected[name].value(), rel=1e-4)
    assert len({found["scores"][f"ppl{suffix}"]["value"] for suffix in settings}) == len(settings)


def test_the_sweep_encodes_nothing_twice(model, tmp_path, monkeypatch):
    encoded, encode = [], KgBart.encode
    monkeypatch.setattr(KgBart, "encode", lambda own, texts, **how: encoded.extend(texts) or encode(own, texts, **how))
    report(tmp_path, "-mf", model, "-t", UNSEEN)
    passages = [tokens for tokens in encoded if tokens.segments[0] == 2]
    assert len(encoded) - len(passages) == 12
    assert len(set(passages)) == len(passages) > engine.SHORTLIST


def test_the_page_has_its_tables_plots_and_examples(model, tmp_path):
    numbers, page = report(tmp_path, "-mf", model)
    assert [(split["name"], split["turns"]) for split in numbers["splits"]] == [("seen", 12), ("unseen", 12)]
    plots = [image["src"] for image in page.select("img")]
    assert plots == ["recall.svg", "perplexity.svg", "f1.svg", "turns.svg"]
    assert all("unseen" in "".join(ET.parse(tmp_path / name).getroot().itertext()) for name in plots)
    split = numbers["splits"][0]
    score = split["models"][str(model)]["scores"]["know_acc"]
    assert (
        page.select("td")[0].text == f"{100 * score['value']:.1f} {100 * score['low']:.1f} to {100 * score['high']:.1f}"
    )
    assert split["baselines"]["BM25"]["scores"]["know_r@5"]["value"] == 1  # the question names its animal
    assert split["baselines"]["Random"]["scores"]["know_r@5"]["value"] < 1
    assert page.select("article.mistake li")
    assert "DukeNet" not in page.text
    assert all(word in page.text for word in ("greedy", "torch", SEEN))


def test_dialogues_that_any_model_trained_on_are_left_out(model, tmp_path):
    turns = [{"user": f"line {n}", "reply": f"answer {n}", "passages": ["rice", "corn"], "gold": 0} for n in range(6)]
    lines = [json.dumps({"turns": some}) for some in (turns[:3], turns[3:5], turns[5:])]
    (tmp_path / "test.jsonl").write_text("\n".join(lines))
    other = tiny.agent("-mf", model)
    tiny.ask(other, text="line 1", labels=["answer 1"])
    other.save(str(tmp_path / "other"))
    numbers, page = report(
        tmp_path, "-mf", model, tmp_path / "other", "-t", "kg_bart_dialogues", "--dialogues", tmp_path
    )
    (split,) = numbers["splits"]
    assert (split["dialogues_left_out"], split["dialogues"], split["turns"]) == (1, 2, 3)
    first, second = split["models"].values()
    assert [(row["turn"], row["turns"]) for row in first["by_turn"]] == [(1, 2), (2, 1)]
    change = second["scores"]["ppl"]["value"] - first["scores"]["ppl"]["value"]
    assert second["change_from_first_model"]["ppl"]["value"] == pytest.approx(change)
    assert "answer 1" not in page.text


def test_published_figures_stand_only_beside_a_whole_official_split(model, tmp_path, monkeypatch):
    monkeypatch.setitem(published.RESULTS, ("seen", "test", 12, 12), published.RESULTS["seen", "test", 965, 3865])
    assert "DukeNet" in report(tmp_path, "-mf", model, "-t", SEEN)[1].text
    for options in (["-t", UNSEEN], ["-t", SEEN, "-dt", "valid"], ["-t", SEEN, "-ne", 4, "-bs", 2]):
        assert "DukeNet" not in report(tmp_path, "-mf", model, "--sweep", 1, *options)[1].text


def test_each_rule_for_a_missing_gold_has_its_own_table(model, lacking, tmp_path, monkeypatch):
    monkeypatch.setitem(published.RESULTS, ("seen", "test", 12, 24), published.RESULTS["seen", "test", 965, 3865])
    (tmp_path / "knows.py").write_text(
        "from kg_bart_agent.runtime.selector import Selector\n"
        "class Barns(Selector):\n"
        "    def __call__(self, turn): return [float('eats it' in p.text) for p in turn.candidates]"
    )
    monkeypatch.syspath_prepend(tmp_path)
    options = ["--selector", "knows:Barns"]  # right exactly where the missing gold is on offer
    numbers, page = report(tmp_path, "-mf", model, "-t", SEEN, "--sweep", 5, *options)
    (split,) = numbers["splits"]
    given, added = (values(rule["models"][str(model)]) for rule in (split, split["gold_added"]))
    expected = tiny.evaluate(model, "-dt", "test", *options, task=SEEN)
    assert split["turns_lacking_gold"] == round(24 * expected["know_missing"].value()) == 4
    assert (given["know_acc"], given["ppl"]) == pytest.approx((expected["know_acc"].value(), expected["ppl"].value()))
    assert added["know_acc"] == pytest.approx(given["know_acc"] + 4 / 24)
    assert added["ppl"] != pytest.approx(given["ppl"])
    (beside,) = (table for table in page.select("table") if "DukeNet" in table.text)
    assert beside.select("td")[0].text.startswith(f"{100 * added['know_acc']:.1f} ")
    assert "The paper" not in beside.text and "The paper has R@1 26.0" in page.text


def test_an_added_gold_has_the_place_and_article_of_an_ordinary_candidate():
    pool = tuple(Passage(title, f"{title} {n}") for title in ("cat", "dog") for n in range(3))
    ordinary = flow_features(Turn((), pool))[:-1]
    place_features = np.flatnonzero(np.ptp(ordinary, axis=0))  # the sentences differ in nothing else
    seen = set()
    for number in range(60):
        example = with_gold(Example(Turn((), pool), f"reply {number}", (Passage("", "cat 7"),)))
        turn, (gold,) = example.turn, example.gold
        assert tuple(passage for passage in turn.pool if passage != gold) == pool
        seen.add(tuple(flow_features(turn)[turn.candidates.index(gold), place_features[:3]]))
    assert seen == set(map(tuple, ordinary[:, place_features[:3]])) and len(seen) == len(pool)


def test_any_parlai_agent_is_compared_on_the_metrics_that_it_has(model, generator, lacking, tmp_path):
    models = [model, generator, "repeat_query"]
    numbers, page = report(tmp_path, "-mf", *models, "-t", SEEN, "--sweep", 5, "--precision", "fp32")
    (split,) = numbers["splits"]
    ours, theirs, echo = split["models"].values()
    expected = tiny.evaluate(generator, "-dt", "test", "--skip-generation", "false", task=SEEN)
    assert values(theirs) == pytest.approx({name: expected[name].value() for name in ("ppl", "f1")})
    assert values(echo) == pytest.approx(
        {"f1": tiny.evaluate("", "-m", "repeat_query", "-dt", "test", task=SEEN)["f1"].value()}
    )
    assert list(theirs["change_from_first_model"]) == ["f1"]
    change = theirs["change_from_first_model"]["f1"]
    assert change["low"] < change["value"] == pytest.approx(values(theirs)["f1"] - values(ours)["f1"])
    assert "not comparable across vocabularies" in page.text
    assert [bool(system["scores"]) for system in split["gold_added"]["models"].values()] == [True, False, False]


def test_agents_are_paired_on_the_same_turns_with_no_model_of_ours(generator, lacking, tmp_path):
    numbers, page = report(tmp_path, "-mf", "repeat_label", generator, "-t", SEEN, "-ne", 9, "-bs", 3)
    (split,) = numbers["splits"]
    assert (split["turns"], split["dialogues"], split["baselines"]) == (9, 6, {})
    assert values(split["models"]["repeat_label"]) == {"f1": 1}
    assert page.select("article") and not page.select("img")


def test_an_agent_that_never_replies_gets_a_warning(tmp_path):
    numbers, _ = report(tmp_path, "-mf", "ir_baseline", "-t", "wizard_of_wikipedia:Generator")  # no candidates to rank
    assert "ir_baseline has no scores" in numbers["warnings"][0]


def test_memnet_reports_selection_and_only_under_its_own_rule(model, lacking, tmp_path):
    memnet = train_other(tmp_path / "memnet", MEMNET, "wizard_of_wikipedia:Generator")
    numbers, _ = report(tmp_path, "-mf", model, memnet, "-t", SEEN, "--sweep", 5)
    (split,) = numbers["splits"]
    (_, given), (_, added) = split["models"].values(), split["gold_added"]["models"].values()
    expected = tiny.evaluate(memnet, "-dt", "test", "--skip-generation", "false", task="wizard_of_wikipedia:Generator")
    assert values(added) == pytest.approx({name: expected[name].value() for name in ("know_acc", "ppl", "f1")}, 1e-3)
    assert min(values(added).values()) > 0
    assert given["scores"] == {} and list(added["change_from_first_model"]) == ["know_acc", "f1"]


@pytest.mark.parametrize("damaged", ["ours", "theirs", "theirs.opt"])
def test_a_damaged_file_is_named_before_any_model_is_scored(model, generator, tmp_path, capsys, damaged):
    for end in ("", ".opt", ".dict"):
        shutil.copy(f"{model}{end}", tmp_path / f"ours{end}")
        shutil.copy(f"{generator}{end}", tmp_path / f"theirs{end}")
    (tmp_path / damaged).write_bytes((tmp_path / damaged).read_bytes()[:-100])
    assert main(["report", "-mf", str(model), str(tmp_path / Path(damaged).stem), "--out", str(tmp_path)]) == 1
    printed = capsys.readouterr().err
    assert f"{tmp_path / damaged} is damaged" in printed and " turns" not in printed


def test_a_split_that_was_all_trained_on_gives_a_count_and_no_scores(model, tmp_path):
    agent = Listener.load_from(str(model), [SEEN], ["--datatype", "test"])
    agent.saved.trained_on |= {turn_hash(case.example) for batch in agent.read(SEEN) for case in batch}
    agent.save(str(tmp_path / "model"))
    numbers, page = report(tmp_path, "-mf", tmp_path / "model", "-t", SEEN)
    assert (numbers["splits"][0]["dialogues_left_out"], page.select("td")) == (12, [])


def test_perplexity_is_never_compared_across_vocabularies(model, tmp_path):
    saved = Checkpoint.read(model)
    saved.tokenizer = saved.tokenizer.replace("<mask>", "<other>")
    saved.write(tmp_path / "other")
    numbers, page = report(tmp_path, "-mf", model, "-mf", tmp_path / "other", "-t", SEEN, "--sweep", 1)
    change = list(numbers["splits"][0]["models"].values())[1]["change_from_first_model"]
    assert "f1" in change and not [name for name in change if "ppl" in name]
    assert len(page.select("img[src^=perplexity]")) == 2


def test_text_stays_text_and_turns_need_no_gold(model, tmp_path):
    turn = {"user": f"{MARKUP}?", "reply": MARKUP, "passages": [{"title": MARKUP, "text": MARKUP}]}
    (tmp_path / "test.jsonl").write_text(json.dumps({"topic": MARKUP, "turns": [turn]}))
    named = shutil.copy(model, tmp_path / MARKUP)
    _, page = report(tmp_path, "-mf", named, "-t", "kg_bart_dialogues", "--dialogues", tmp_path)
    assert page.select("article")[0].text.count(MARKUP) == 5
    assert not page.select("[onerror]")
    assert MARKUP in "".join(ET.parse(tmp_path / "f1.svg").getroot().itertext())


def test_the_page_owns_up_to_the_built_in_example_and_to_too_few_dialogues(model, tmp_path, capsys):
    numbers, page = report(tmp_path, "-mf", model, "-t", "kg_bart_dialogues", "--sweep", 1)
    assert "its scores mean nothing" in page.text and "its scores mean nothing" in capsys.readouterr().err
    (found,) = numbers["splits"][0]["models"].values()
    assert found["scores"]["ppl"]["low"] is None
    assert page.select("td") and not page.select("td small")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["-mf", "no/model"], "no model at"),
        (["-mf", "transformer/generator"], "no weights of its own"),
        (["-mf", "repeat_query", "--beam-sise", "2"], "--beam-sise"),
        (["--model", "repeat_query"], "-mf repeat_query"),
        (["--sweep", "-1"], "from 0 up"),
        (["-t", "no_such_task"], "Check -t"),
        (["-t", ","], "no task"),
        (["-t", f"{SEEN}, wizard_of_wikipedia:Default:topic,"], "cannot load wizard_of_wikipedia:Default:topic "),
        (["--dialogues", "mine.jsonl"], "need that task"),
        (["--gold-knowledge", "true"], "--gold-knowledge"),
        (["--dynamic-batching", "full"], "--dynamic-batching"),
        (["--out", __file__], "another --out"),
    ],
)
def test_a_bad_argument_is_named(model, tmp_path, capsys, arguments, cause):
    assert main(["report", "-mf", str(model), "--out", str(tmp_path), *arguments]) == 1
    assert cause in capsys.readouterr().err


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 1)), min_size=1))
def test_copying_every_turn_within_its_dialogue_does_not_narrow_an_interval(turns):
    once, thrice = (
        estimate(Resampler(groups).means(hits)) for groups, hits in (zip(*turns * n, strict=True) for n in (1, 3))
    )
    assert once == pytest.approx(thrice)
    assert once["value"] == pytest.approx(np.mean([hit for _, hit in turns]))


def test_an_interval_has_the_textbook_width():
    found = estimate(Resampler(range(400)).means([0, 1] * 200))
    assert found["high"] - found["low"] == pytest.approx(2 * 1.96 * 0.025, rel=0.1)


@pytest.fixture(scope="module")
def downloadable():
    for name in (*Groundedness.models, *Usr.models):
        try:
            fetch(name, "config.json")
        except KgBartError:
            pytest.skip(f"{name} cannot be downloaded")


def test_the_judges_prefer_a_supported_and_natural_reply(downloadable):
    replies = [
        "Cats sleep about fifteen hours a day.",
        "Cats never sleep at all.",
        "day a fifteen cats about sleep",
        "",
    ]
    passages = ["Dogs bark.", "Cats sleep for about fifteen hours a day."]
    exchanges = [Exchange(["How long do cats sleep?"], passages, reply) for reply in replies]
    good, denial, _, empty, alone = Groundedness()([*exchanges, Exchange([], [], replies[0])])["groundedness"]
    assert good > 0.8 > 0.4 > denial and empty < 0.5 and alone == 0
    scores = Usr()(exchanges)
    assert np.argmax(scores["usr"]) == 0
    assert scores["usr_natural"][0] > scores["usr_natural"][2] + 1


def test_scores_join_the_report_on_request(model, downloadable, tmp_path):
    numbers, page = report(tmp_path, "-mf", model, "-t", SEEN, "--sweep", 5, "--scores", "groundedness")
    assert 0 < numbers["splits"][0]["models"][str(model)]["scores"]["groundedness"]["value"] < 1
    assert numbers["judges"][0] in page.text
