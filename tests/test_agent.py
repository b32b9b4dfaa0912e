"""Evaluation and chat, through ParlAI's own scripts."""

import json
import math
import os
import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from parlai.core.agents import create_agent_from_model_file
from parlai.core.build_data import modelzoo_path
from parlai.core.script import superscript_main
from parlai.scripts.display_model import DisplayModel

from kg_bart_agent import KgBartError, Passage
from kg_bart_agent.documents import indexing
from kg_bart_agent.documents.store import KnowledgeBase
from kg_bart_agent.model import checkpoint
from kg_bart_agent.model.checkpoint import Checkpoint
from kg_bart_agent.plugin import zoo
from kg_bart_agent.plugin.messages import format_knowledge, parse_knowledge
from kg_bart_agent.runtime.selector import Selector
from tests import tiny

KNOWLEDGE = "\n".join(
    f"{animal} __knowledge__ the {animal} eats {food}"
    for animal, food in [("cat", "rice"), ("dog", "plums"), ("owl", "corn")]
)
NONE = "no_passages_used"
QUESTION = {"text": "what does the dog eat", "knowledge": KNOWLEDGE, "chosen_topic": "about"}


@pytest.fixture(scope="module")
def bot(trained):
    return tiny.agent("-mf", trained)


@pytest.mark.parametrize("teacher", ["Default:random_split", "Default:topic_split", "Generator"])
def test_a_tiny_model_learns_to_select_and_copy(trained, teacher):
    report = tiny.evaluate(trained, task=f"wizard_of_wikipedia:{teacher}")
    for name in ("know_acc", "know_r@5", "know_r@10", "know_sel_f1", "f1", "knowledge_f1", "rare_word_f1"):
        assert report[name] > 0.9, name
    assert report["know_loss"] < 0.5
    assert report["ppl"] < 1.2


def test_without_knowledge_it_cannot_copy(trained):
    assert tiny.evaluate(trained, "--knowledge-top-k", 0)["accuracy"] < 0.6
    assert tiny.evaluate(trained, "--knowledge-top-k=0")["accuracy"] < 0.6
    assert tiny.evaluate(trained, "--knowledge-top-k", 500)["accuracy"] > 0.9


def test_a_reply_carries_its_passages_and_cites_what_it_used(bot):
    reply = tiny.ask(bot, **QUESTION)
    assert reply["text"] == "the dog eats plums"
    assert [cited["text"] for cited in reply["citations"]] == ["the dog eats plums"]
    scores = [passage["score"] for passage in reply["passages"]]
    assert scores == sorted(scores, reverse=True)
    assert sum(scores) == pytest.approx(1, abs=1e-4)
    assert set(reply["passages"][0]) == {"title", "text", "score", "source"}
    assert "no_passages_used" in [passage["title"] for passage in reply["passages"]]


def test_passages_come_without_generation_too(trained):
    reply = tiny.ask(tiny.agent("-mf", trained, "--skip-generation", "true"), False, **QUESTION)
    assert "text" not in reply
    assert reply["passages"][0]["title"] == "dog"


def test_labels_and_gold_fields_change_no_prediction(bot):
    bare = tiny.ask(bot, **QUESTION)
    for title, sentence in [("cat", "the cat eats rice"), ("x", "missing"), ("no_passages_used",) * 2]:
        reply = tiny.ask(bot, **QUESTION, eval_labels=[sentence], title=title, checked_sentence=sentence)
        assert (reply["text"], reply["passages"]) == (bare["text"], bare["passages"])
        assert reply["metrics"]["know_acc"] == 0
        assert reply["metrics"]["know_missing"] == (title == "x")


def test_gold_knowledge_replaces_the_memory_but_not_the_selection_metrics(trained):
    gold = {"eval_labels": ["x"], "title": "owl", "checked_sentence": "the owl eats corn"}
    reply = tiny.ask(tiny.agent("-mf", trained, "--gold-knowledge", "true"), **QUESTION, **gold)
    assert [passage["text"] for passage in reply["passages"]] == ["the owl eats corn"]
    assert reply["text"].endswith("corn")
    assert reply["metrics"]["know_acc"] == 0


def test_any_of_several_gold_passages_counts(bot):
    gold = {"checked_sentence": "the cat eats rice", "gold_passages": "dog __knowledge__ the dog eats plums"}
    assert tiny.ask(bot, **QUESTION, eval_labels=["x"], **gold)["metrics"]["know_acc"] == 1


def test_metrics_do_not_depend_on_batching_or_the_separator(trained):
    alone = tiny.evaluate(trained, "-bs", 1)
    for options in (["-bs", 5], ["-bs", 4, "-dynb", "full", "--truncate", 64]):
        batched = tiny.evaluate(trained, *options)
        for name in ("exs", "ppl", "f1", "know_loss"):
            assert float(batched[name]) == pytest.approx(float(alone[name]), abs=1e-4)
    assert tiny.evaluate(trained, "--include-knowledge-separator", "false")["know_missing"] == 0


def test_turns_met_in_training_are_reported(trained, bot):
    assert tiny.evaluate(trained, "-dt", "train:evalmode", "-ne", 32)["trained_on"] > 0.9
    assert tiny.ask(bot, **QUESTION, eval_labels=["a new reply"])["metrics"]["trained_on"] == 0


def test_candidates_are_ranked_by_their_loss(trained):
    assert tiny.evaluate(trained, "--rank-candidates", "true")["hits@1"] == 1


def test_a_block_list_works_inside_a_sentence(trained, tmp_path):
    (tmp_path / "banned").write_text("Plums\n")
    blocked = tiny.agent("-mf", trained, "--beam-block-list-filename", tmp_path / "banned")
    assert "plums" not in tiny.ask(blocked, **QUESTION)["text"]


@pytest.mark.parametrize(
    "message",
    [
        {"knowledge": KNOWLEDGE},
        {"text": "", "knowledge": ""},
        {"text": "about", "chosen_topic": "about", "knowledge": KNOWLEDGE},
        {"text": "</s> <pad> __knowledge__ \ud800", "knowledge": "no title\n\n__knowledge__\n</s>"},
        {"text": ""},
        {},
    ],
)
def test_any_part_of_a_message_may_be_missing(bot, message):
    assert tiny.ask(bot, **message)["text"]


def test_a_refused_message_does_not_end_the_chat(bot):
    with pytest.raises(KgBartError, match="limit"):
        tiny.ask(bot, text="a" * 12_000)
    assert tiny.ask(bot, **QUESTION)["text"] == "the dog eats plums"


def test_over_long_input_is_cut_and_counted(bot):
    knowledge = "cat __knowledge__ " + "rice " * 5000
    metrics = tiny.ask(bot, text="dog " * 5000, knowledge=knowledge, eval_labels=["a " * 5000])["metrics"]
    assert metrics["ctrunc"] == metrics["ltrunc"] == 1
    assert metrics["know_trunc"] == 0.5


def test_the_topic_is_not_a_line_and_speakers_are_told_apart(bot):
    tiny.ask(bot, False, text="cats\nhello", chosen_topic="cats", knowledge="", eval_labels=["hi"])
    turn = bot.observe({"text": "more", "knowledge": "", "episode_done": True})["example"].turn
    bot.act()
    assert (turn.topic, turn.history) == ("cats", (("hello", False), ("hi", True), ("more", False)))


@given(st.lists(st.tuples(st.text().filter(lambda title: "__" not in title), st.text())), st.text())
def test_the_knowledge_field_round_trips_and_never_crashes(pairs, noise):
    passages = [Passage(*(" ".join(part.split()) for part in pair)) for pair in pairs]
    assert list(parse_knowledge(format_knowledge(passages))) == [p for p in passages if p.text]
    assert all(passage.text for passage in parse_knowledge(noise))


def test_display_model_prints_replies(trained, capsys):
    DisplayModel.main("-mf", str(trained), "-t", "wizard_of_wikipedia", "-ne", "2", "--verbose")
    assert capsys.readouterr().out.count("[token_losses]") == 2


def test_eval_wordstat_bins_words_by_their_count_in_training(trained, capsys):
    superscript_main(["eval_wordstat", "-mf", str(trained), "-t", "wizard_of_wikipedia", "-ne", "2", "-fb", "0,9999"])
    assert "total_words: 8, <0:0 (0.00%), <9999:8 (100.00%)" in capsys.readouterr().out


@pytest.mark.parametrize("partner", [False, True])
def test_a_self_chat_tells_the_bases_passages_and_none_twice(trained, tmp_path, partner):
    base = KnowledgeBase(tmp_path / "kb.db", create=True)
    indexing.add_document(base, "cat.md", b"- the cat eats rice\n- the dog eats plums\n- the owl eats corn")
    options = ["-mf", trained, "--knowledge-base", base.path, "--outfile", tmp_path / "chat", "--selfchat-max-turns", 2]
    options += ["--selector", f"{__name__}:InOrder", *(["-pmf", trained] if partner else [])]
    (context, _), (first, second) = superscript_main(["self_chat", *map(str, options)])[0]
    assert context["text"] == "cat"
    assert first["text"] == first["passages"][0]["text"] == "the cat eats rice"
    assert {passage["text"] for passage in second["passages"]} == {"the dog eats plums", "the owl eats corn", NONE}


@pytest.mark.parametrize("script", ["torchscript", "generate_model_card", "build_dict"])
def test_a_script_that_cannot_apply_gets_one_sentence(trained, script, monkeypatch, capsys):
    monkeypatch.setattr(sys, "excepthook", sys.__excepthook__)
    with pytest.raises(KgBartError) as caught:
        superscript_main([script, "-mf", str(trained)])
    capsys.readouterr()
    sys.excepthook(caught.type, caught.value, caught.tb)
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith(f"error: {script} does not apply")


class InOrder(Selector):
    def __call__(self, turn):
        return [-20 * at for at in range(len(turn.candidates))]


class TooFew(Selector):
    def __call__(self, turn):
        return [1.0]


class NotFinite(Selector):
    def __call__(self, turn):
        return [float("nan")] * len(turn.candidates)


class NoReturn(Selector):
    def __call__(self, turn):
        pass


def test_a_selector_decides_what_is_read_and_what_is_measured(trained):
    gold = {"eval_labels": ["x"], "title": "cat", "checked_sentence": "the cat eats rice"}
    reply = tiny.ask(tiny.agent("-mf", trained, "--selector", f"{__name__}:InOrder"), **QUESTION, **gold)
    assert [passage["title"] for passage in reply["passages"]] == ["cat", "dog", "owl", NONE]
    assert reply["text"].endswith("rice")
    assert reply["metrics"]["know_acc"] == 1


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("nowhere:Class", "Cannot load"),
        ("json:dumps", "must be a subclass"),
        (f"{__name__}:Selector", "needs a `__call__`"),
        *((f"{__name__}:{name}", "one finite number") for name in ("TooFew", "NotFinite", "NoReturn")),
    ],
)
def test_a_wrong_selector_names_its_fault(trained, name, cause):
    with pytest.raises(KgBartError, match=cause):
        tiny.ask(tiny.agent("-mf", trained, "--selector", name), **QUESTION)


def test_no_file_of_a_model_can_name_code(trained, tmp_path):
    names = {"selector": "nowhere:Class", "reranker": "nowhere:Class"}
    saved = Checkpoint.read(trained)
    saved.options |= names
    saved.write(tmp_path / "model")
    (tmp_path / "model.opt").write_text(json.dumps({"model": "kg_bart_agent", **names, "override": names}))
    for bot in (tiny.agent("-mf", tmp_path / "model"), create_agent_from_model_file(str(tmp_path / "model"))):
        assert (bot.opt["selector"], bot.opt["reranker"]) == (None, None)


def test_a_reply_style_counts_only_with_control_tokens(bot):
    controlled = tiny.agent("-mf", Path(__file__).parent / "fixtures/format2/model")
    for agent, differs in ((bot, False), (controlled, True)):
        assert (tiny.ask(agent, **QUESTION, reply_style="faq") != tiny.ask(agent, **QUESTION)) == differs
    with pytest.raises(KgBartError, match="must be one of wizard"):
        tiny.ask(controlled, **QUESTION, reply_style="pirate")


def test_earlier_lines_alternate_and_end_with_the_bots(trained):
    bot = tiny.agent("-mf", trained)
    turn = bot.observe({**QUESTION, "earlier_lines": ["a", "b", "c"], "episode_done": False})["example"].turn
    assert turn.history == (("a", True), ("b", False), ("c", True), (QUESTION["text"], False))
    with pytest.raises(KgBartError, match="must be a list"):
        bot.observe({**QUESTION, "earlier_lines": "hello", "episode_done": True})


def test_evaluation_may_leave_out_either_part_of_the_score(trained):
    def log_odds(*options):
        passages = tiny.ask(tiny.agent("-mf", trained, "--shortlist", 0, *options), **QUESTION)["passages"]
        scores = {passage["title"]: passage["score"] for passage in passages}
        return math.log(scores["dog"] / scores["cat"])

    keys, flow = log_odds("--flow-features", "false"), log_odds("--key-weight", 0)
    assert abs(keys) > 1e-4 < abs(flow)
    assert log_odds("--key-weight", 3) == pytest.approx(3 * keys + flow, abs=1e-4)


def test_quoted_replies_are_the_documents_own_words(trained):
    reply = tiny.ask(tiny.agent("-mf", trained, "--replies", "quoted"), text="How long do cats sleep?")
    assert "Cats sleep for about 12 to 16 hours a day." in reply["text"]


def test_interactive_shows_the_cited_sentence_under_the_reply(tmp_path):
    command = [sys.executable, "-m", "parlai", "interactive", "-mf", "zoo:kg_bart/base/model"]
    typed = "where did covid-19 start\n" + "x" * 20_000 + "\n\n[DONE]\nhi\n"
    lines = subprocess.run(
        command, cwd=tmp_path, input=typed, capture_output=True, text=True, check=True
    ).stdout.splitlines()
    reply = next(n for n, line in enumerate(lines) if "[KgBart]" in line)
    assert "[1] COVID-19" in lines[reply + 1]
    assert "the limit is 10,000" in lines[reply + 2]
    assert sum("[1]" in line for line in lines) == 1
    assert sum("[KgBart]" in line for line in lines) == 3


def test_the_zoo_copy_follows_the_package(datapath):
    copy = Path(modelzoo_path(datapath, "zoo:kg_bart/base/model"))
    copy.write_bytes(b"an older release")
    modelzoo_path(datapath, "zoo:kg_bart/base/model")
    assert copy.read_bytes() == checkpoint.SHIPPED.read_bytes()
    assert sum(file.stat().st_size for file in copy.parent.iterdir()) < 15e6


def test_a_chat_does_not_save_over_its_model_without_the_weights(trained, tmp_path):
    agent = tiny.agent("-mf", trained, "--interactive-mode", "true")
    tiny.ask(agent, text="hello", knowledge="Cat __knowledge__ Cats purr.")
    with pytest.raises(KgBartError, match="cannot save"):
        agent.save(str(tmp_path / "model"))
    assert not (tmp_path / "model").exists()


def test_first_runs_can_copy_the_zoo_model_together(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(zoo.download, [tmp_path] * 4))
    assert (tmp_path / "models/kg_bart/base/model").read_bytes() == checkpoint.SHIPPED.read_bytes()


def test_a_moved_model_needs_nothing_of_its_author(tmp_path):
    bart = tiny.write_bart(tmp_path / "private" / "bart", spread=0.25)
    run_time = ["--gold-knowledge", "true", "--skip-generation", "true", "--precision", "bf16", "--no-cuda"]
    tiny.train(bart, tmp_path / "private/run/model", "--recipe", "paper", "-tstep", 2, *run_time)
    before = tiny.ask(tiny.agent("-mf", tmp_path / "private/run/model"), **QUESTION)
    shutil.move(tmp_path / "private/run", tmp_path / "moved")
    shutil.rmtree(tmp_path / "private")
    for name in ("model", "model.opt"):
        assert str(tmp_path).encode() not in (tmp_path / "moved" / name).read_bytes()
    path = str(tmp_path / "moved/model")
    for moved in (tiny.agent("-mf", path), create_agent_from_model_file(path)):
        assert tiny.ask(moved, **QUESTION) == before
        inherited = [moved.opt[name] for name in ("gold_knowledge", "skip_generation", "precision", "no_cuda")]
        assert inherited == [False, False, "auto", False]
        assert not hasattr(moved, "optimizer")


def test_adapters_know_their_base(bart, lively_bart, tmp_path, monkeypatch):
    tiny.train(bart, tmp_path / "model", "-tstep", 1)
    saved = Checkpoint.read(tmp_path / "model").weights
    assert all(name.endswith((".up", ".down")) for name in saved if name.startswith("bart."))
    copy = shutil.copytree(bart, tmp_path / "my_copy")
    monkeypatch.setattr(sys, "argv", ["parlai", f"--bart-model={copy}"])
    assert tiny.agent("-mf", tmp_path / "model", f"--bart-model={copy}").saved.bart_model == str(copy)
    with pytest.raises(KgBartError, match="wrong base weights"):
        tiny.agent("-mf", tmp_path / "model", "--bart-model", lively_bart)


def test_base_weights_may_be_a_pytorch_file(bart, tmp_path):
    from safetensors.torch import load_file

    folder = Path(shutil.copytree(bart, tmp_path / "bin", ignore=shutil.ignore_patterns("*.safetensors")))
    torch.save(load_file(f"{bart}/model.safetensors"), folder / "pytorch_model.bin")
    prints = {tiny.agent("-m", "kg_bart_agent", "--bart-model", name).saved.fingerprint for name in (bart, folder)}
    assert len(prints) == 1


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize("damage", ["cut", "flipped", "pickle"])
def test_a_damaged_model_is_refused_and_runs_no_code(trained, tmp_path, damage):
    data = trained.read_bytes()
    broken = {
        "cut": data[:-100],
        "flipped": data[:-9000] + bytes([data[-9000] ^ 1]) + data[-8999:],
        "pickle": pickle.dumps(Trap(tmp_path / "ran")),
    }
    (tmp_path / "model").write_bytes(broken[damage])
    with pytest.raises(KgBartError, match="damaged"):
        tiny.agent("-m", "kg_bart_agent", "-mf", tmp_path / "model")
    assert not (tmp_path / "ran").exists()


def test_a_newer_format_is_refused(trained, monkeypatch):
    monkeypatch.setattr(checkpoint, "FORMAT", 0)
    with pytest.raises(KgBartError, match="Upgrade"):
        Checkpoint.read(trained)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--knowledge-top-k", "-1"], "--knowledge-top-k must be 0 or more"),
        (["--lora-rank", "4"], "saved model has --lora-rank 0"),
        (["-dynb", "full"], "need --truncate"),
        (["--fp16", "true"], "--precision bf16"),
        (["--knowledge-base", "missing.db"], "no knowledge base"),
        (["--beam-block-list-filename", "missing.txt"], "no file"),
        (["-m", "kg_bart_agent", "-mf", "missing"], "no model at"),
    ],
)
def test_a_bad_option_names_its_cause(trained, options, cause):
    with pytest.raises(KgBartError, match=cause):
        tiny.agent("-mf", trained, *options)


def test_an_unreachable_download_is_one_short_line(tmp_path):
    command = [
        sys.executable,
        "-m",
        "parlai",
        "train_model",
        "-m",
        "kg_bart_agent",
        "-t",
        "wizard_of_wikipedia",
    ]
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "empty")}
    result = subprocess.run(command, cwd=tmp_path, env=offline, capture_output=True, text=True)
    assert result.returncode == 1
    assert "Traceback" not in result.stderr
    assert "--bart-model" in result.stderr.splitlines()[-1]


def test_hub_decoding_settings_are_not_inherited(bart, tmp_path):
    folder = Path(shutil.copytree(bart, tmp_path / "summariser"))
    config = json.loads((folder / "config.json").read_text()) | {"min_length": 56, "num_beams": 4}
    (folder / "config.json").write_text(json.dumps(config))
    decoding = tiny.agent("-m", "kg_bart_agent", "--bart-model", folder).decoding
    assert decoding == tiny.agent("-m", "kg_bart_agent", "--bart-model", bart).decoding
    assert decoding.beam_block_ngram == 3
