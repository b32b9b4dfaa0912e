"""`train_model`: recipes, schedules, resuming and faults."""

import gc
import json
import math
import os
import pickle
import random
import shutil
import subprocess
import sys
import time
import weakref
from pathlib import Path

import pytest
import torch
from parlai.scripts import train_model

from kg_bart_agent import KgBartError
from kg_bart_agent.documents import indexing
from kg_bart_agent.documents.store import KnowledgeBase
from kg_bart_agent.model.checkpoint import Checkpoint
from kg_bart_agent.model.training import Objective
from kg_bart_agent.runtime import engine, precision
from kg_bart_agent.tasks.identity import data_hashes
from kg_bart_agent.values import Turn
from tests import tiny
from tests.conftest import NEEDS_CUDA

TURN = {"text": "what", "knowledge": "cat __knowledge__ the cat eats rice", "labels": ["the cat eats rice"]}


def new_agent(bart, *options):
    parser = train_model.setup_args()
    arguments = ["-m", "kg_bart_agent", "--bart-model", bart, "-mf", "no/such/model", *map(str, options)]
    return tiny.create_agent(parser.parse_args(arguments))


def stats(path):
    return json.loads(path.with_name(path.name + ".trainstats").read_text())


@pytest.mark.parametrize("script", [["parlai", "train_model"], ["parlai.scripts.train_model"]])
def test_the_plain_command_ends_by_itself_and_then_leaves_its_model_alone(bart, tmp_path, script):
    command = [sys.executable, "-m", *script, "-m", "kg_bart_agent", "-t", "wizard_of_wikipedia"]
    command += ["--bart-model", bart, "--recipe=paper", "--label-truncate", "8"]
    model = tmp_path / "models/kg_bart/model"
    first = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert f"The best model is at {model}" in first.stdout
    assert len(stats(model)["valid_reports"]) >= 5
    assert stats(model)["total_epochs"] == pytest.approx(3, abs=0.05)
    assert Checkpoint.read(model).options["learningrate"] == 1e-5
    before = {file: file.read_bytes() for file in model.parent.iterdir()}
    second = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "already finished" in second.stdout
    assert {file: file.read_bytes() for file in model.parent.iterdir()} == before


def test_the_paper_recipe_has_the_papers_settings(bart):
    agent = new_agent(bart, "--recipe", "paper", "-t", "wizard_of_wikipedia")
    expected = {"max_knowledge": 40, "knowledge_top_k": 5, "num_epochs": 3, "add_missing_turns": "train"}
    assert {name: agent.opt[name] for name in expected} == expected
    assert agent.network.flow is None
    words = agent.network.vocabulary
    assert agent.network.context(Turn()).ids == (words.start, words.query)
    assert agent.network.key_projection.out_features == agent.network.query_projection.out_features == 512
    assert agent.pipeline.engine.shortlist == 0
    tiny.ask(agent, **TURN)
    for step, rate in [(500, 5e-6), (1000, 1e-5), (50_000, 1e-5)]:
        agent.scheduler.step(step)
        for _ in range(9):
            agent.receive_metrics({"loss": 1.0})
        assert agent.scheduler.get_last_lr() == pytest.approx(rate, rel=1e-3)


@pytest.mark.parametrize(
    ("name", "late"),
    [
        ("none", 1),
        ("fixed", 0.5),
        ("reduceonplateau", 0.5),
        ("invsqrt", 0.5),
        ("linear", 0.5),
        ("cosine", 0.7071),
    ],
)
def test_every_schedule_warms_up_to_the_whole_rate(bart, name, late):
    agent = new_agent(bart, "--lr-scheduler", name, "-lr", 1e-3, "--warmup-updates", 2, "-tstep", 14)
    for step in range(1, 9):
        tiny.ask(agent, **TURN)
        if step == 2:
            assert agent.scheduler.get_last_lr() == pytest.approx(1e-3)
        if step > 3:
            agent.receive_metrics({"loss": 1.0})
    assert agent.scheduler.get_last_lr() == pytest.approx(late * 1e-3, rel=1e-3)


def test_a_given_limit_is_not_capped_by_the_default_epochs(bart):
    assert new_agent(bart, "-tstep", 10**6).opt["num_epochs"] == -1
    assert new_agent(bart, "-ttim", 10**6).opt["num_epochs"] == -1


def test_a_prediction_never_comes_from_older_weights(bart):
    agent = new_agent(bart, "--warmup-updates", 0)
    question = {"text": TURN["text"], "knowledge": TURN["knowledge"]}
    before = tiny.ask(agent, **question)["passages"]
    tiny.ask(agent, **TURN)
    after = tiny.ask(agent, **question)["passages"]
    agent._pipeline = None
    assert before != after == tiny.ask(agent, **question)["passages"]


@pytest.mark.parametrize("damage", [False, True])
def test_resuming_restores_the_optimiser_and_the_step(bart, tmp_path, damage):
    model, saved = tmp_path / "model", tmp_path / "model.checkpoint"
    tiny.train(bart, model, "-tstep", 7, "-vstep", 3, "-lr", 0.002, "--skip-generation", "true")
    if damage:
        saved.with_name("model.checkpoint.trainstats").write_text("")
    tiny.train(None, model, "-tstep", 10, "-vstep", 3)
    resumed = Checkpoint.read(saved)
    assert resumed.optimizer["0/step"] == resumed.progress["updates"] >= 7
    assert resumed.options["learningrate"] == 0.002
    assert stats(model)["train_steps"] == 10
    assert not Checkpoint.read(model).optimizer


def test_a_resumed_run_with_no_new_best_keeps_and_evaluates_the_best_model(bart, tmp_path):
    model = tmp_path / "model"
    never_better = ["-vmt", "know_missing"]
    best, _ = tiny.train(bart, model, "-tstep", 21, "-vstep", 20, *never_better)
    before = model.read_bytes()
    final, _ = tiny.train(None, model, "-tstep", 26, "-vstep", 3, *never_better)
    assert model.read_bytes() == before
    assert float(final["ppl"]) == pytest.approx(float(best["ppl"]))


def test_initialising_takes_the_architecture_but_not_the_optimiser(trained, tmp_path):
    model = tmp_path / "model"
    valid, _ = tiny.train(None, model, "--init-model", trained, "-tstep", 3, "-vstep", 2, "-lr", 1e-6)
    saved = Checkpoint.read(tmp_path / "model.checkpoint")
    assert (saved.optimizer["0/step"], saved.options["learningrate"]) == (3, 1e-6)
    assert saved.architecture.lora_rank == 0
    assert valid["f1"] > 0.9


def test_another_runs_model_is_not_silently_continued(bart, trained):
    before = trained.read_bytes()
    with pytest.raises(KgBartError, match="trained on wizard_of_wikipedia"):
        tiny.train(None, trained, task="kg_bart_dialogues")
    with pytest.raises(KgBartError, match="saved model has --recipe fast"):
        tiny.train(None, trained, "--recipe", "paper")
    assert trained.read_bytes() == before


def train_on(bart, model, data, *options):
    quick = ["--dialogues", data, "-tstep", 2, "-vstep", 1, "--skip-generation", "true"]
    return tiny.train(bart, model, *quick, *options, task="kg_bart_dialogues")


def last_step(model):
    return Checkpoint.read(f"{model}.checkpoint").progress["updates"]


@pytest.fixture(scope="module")
def finished(bart, tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    tiny.write_dialogues(folder / "other.jsonl", "corn")
    train_on(bart, folder / "model", tiny.write_dialogues(folder / "private.jsonl"))
    return folder


@pytest.fixture
def run(finished, tmp_path, monkeypatch):
    """A moved copy of a finished run and its data, as the working folder."""
    monkeypatch.chdir(shutil.copytree(finished, tmp_path / "run"))
    return tmp_path / "run"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--dialogues", "other.jsonl"], "another run.*--dialogues"),
        (["--dialogues", "other.jsonl", "-tstep", 9], "another run.*--dialogues"),
        (["--max-knowledge", 3, "--seed", 5], "another run.*--seed, --max-knowledge"),
        (["-et", "wizard_of_wikipedia"], "another run.*--evaltask"),
        (["--init-model", Path(__file__).parent / "fixtures/format1/model"], "another run.*--init-model"),
        (["-lr", 0.5], "finished training with a different --learningrate"),
    ],
)
def test_other_data_or_options_are_another_run(bart, run, options, cause):
    before = {file: file.read_bytes() for file in run.iterdir()}
    with pytest.raises(KgBartError, match=cause):
        train_on(bart, "model", "private.jsonl", *options)
    assert {file: file.read_bytes() for file in run.iterdir()} == before


def test_a_run_resumes_on_moved_data_with_other_limits_and_batches(bart, run):
    assert not any(b"private" in file.read_bytes() for file in run.glob("model*"))
    Path("private.jsonl").rename("moved.jsonl")
    with pytest.raises(SystemExit, match="0"):
        train_on(bart, "model", "moved.jsonl", "-ltim", 99)
    rescue = ["-tstep", 3, "-bs", 2, "--update-freq", 2, "-lr", 1e-4]
    train_on(bart, "model", "moved.jsonl", *rescue)
    assert Checkpoint.read("model.checkpoint").optimizer["0/step"] == 3
    with pytest.raises(SystemExit, match="0"):
        train_on(bart, "model", "moved.jsonl", *rescue)
    tiny.write_dialogues(Path("moved.jsonl"), "nuts")
    with pytest.raises(KgBartError, match="--dialogues"):
        train_on(bart, "model", "moved.jsonl", *rescue)


@pytest.mark.parametrize(("data", "limit", "met"), [("private", 2, True), ("other", 3, False)])
def test_deleting_a_finished_model_starts_a_new_run(bart, run, data, limit, met):
    before = Checkpoint.read("model").trained_on
    Path("model").unlink()
    train_on(bart, "model", f"{data}.jsonl", "-tstep", limit, "--lora-rank", 2)
    saved = Checkpoint.read("model")
    assert (saved.architecture.lora_rank, last_step("model"), bool(saved.trained_on & before)) == (2, limit, met)


def test_a_model_that_was_moved_away_trains_further_from_its_checkpoint(bart, run):
    Path("model").rename("deployed")
    with pytest.raises(KgBartError, match="has --lora-rank 8"):
        train_on(bart, "model", "private.jsonl", "-tstep", 3, "--lora-rank", 2)


def test_scores_under_other_validation_options_do_not_keep_old_weights(bart, run):
    never_better = ["-vmt", "know_missing"]
    train_on(bart, "model", "private.jsonl", "-tstep", 4, *never_better)
    train_on(bart, "model", "private.jsonl", "-tstep", 6, *never_better, "--knowledge-top-k", 1)
    saved = Checkpoint.read("model")
    assert (saved.progress["updates"], saved.options["training_top_k"]) == (5, 5)


def test_a_model_from_before_runs_had_an_identity_resumes(tmp_path):
    folder = shutil.copytree(Path(__file__).parent / "fixtures/format1", tmp_path / "old")
    steps = Checkpoint.read(folder / "model").progress["updates"] + 1
    (folder / "model.finished").write_text('{"num_epochs": -1, "max_train_steps": 1, "max_train_time": -1}')
    tiny.train(None, folder / "model", "-tstep", steps, "--skip-generation", "true")
    assert last_step(folder / "model") == steps


def test_data_is_known_by_its_content_wherever_a_teacher_finds_it(tmp_path):
    base = KnowledgeBase(tmp_path / "kb.db", create=True)
    files = [
        "chat.txt",
        "set/train.jsonl",
        "pairs/a/valid.jsonl.gz",
        "q_questions.jsonl",
        "wizard_of_wikipedia/train.json",
    ]
    tasks = f"fromfile:fromfile_datapath={tmp_path}/chat.txt,wizard_of_wikipedia"
    opt = {"task": f"{tasks},kg_bart_dialogues,kg_bart_pretraining,kg_bart_questions", "datapath": tmp_path}
    paths = {"dialogues": "set", "pairs": "pairs", "questions": "q", "knowledge_base": "kb.db"}
    opt |= {name: str(tmp_path / path) for name, path in paths.items()}
    seen = [data_hashes(opt)]
    for text in ("a", "b"):
        for file in map(tmp_path.joinpath, files):
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text)
            seen.append(data_hashes(opt))
        indexing.add_document(base, "page.txt", text.encode())
        seen.append(data_hashes(opt))
    assert len(set(map(str, seen))) == len(seen)
    (tmp_path / "set/model.opt").write_text("{}")
    base.add_vectors({})
    assert data_hashes(opt) == seen[-1]


@pytest.mark.parametrize(
    ("options", "size"),
    [(["--recipe", "paper"], 5), (["--recipe", "paper", "--training-top-k", 3], 3), (["--recipe", "fast"], 1)],
)
def test_the_training_memory_is_recorded_and_the_papers_is_its_own(bart, tmp_path, options, size):
    agent = new_agent(bart, "--knowledge-top-k", 1, *options)
    agent.save(str(tmp_path / "model"))
    assert agent.model.top_k == Checkpoint.read(tmp_path / "model").options["training_top_k"] == size


@pytest.mark.skipif(not torch.cpu.get_capabilities().get("avx2"), reason="int8 needs an x86 CPU")
@pytest.mark.parametrize("recipe", ["paper", "fast"])
def test_the_paper_recipe_decodes_over_every_token_and_not_in_int8(bart, monkeypatch, recipe):
    monkeypatch.setattr(precision, "NARROW", 0)  # the tiny model is to be treated as a real one
    monkeypatch.setattr(precision, "has_vnni", lambda: True)
    monkeypatch.setattr(engine, "COMMON_TOKENS", 8)
    built = new_agent(bart, "--recipe", recipe, "--no-cuda").pipeline.engine
    assert (built.likely_tokens is built.every_token) == (recipe == "paper")


def test_a_run_that_starts_from_a_model_may_drop_or_add_the_flow_network(bart, trained, tmp_path):
    dropped = new_agent(bart, "--init-model", trained, "--flow-features", "false")
    assert dropped.network.flow is None
    dropped.save(str(tmp_path / "model"))
    added = new_agent(bart, "--init-model", tmp_path / "model", "--flow-features", "true", "--key-weight", 0.4)
    assert added.network.segments.cpu().equal(Checkpoint.read(trained).weights["segments"])
    tiny.ask(added, **TURN)
    assert all(parameter.grad is not None for parameter in added.network.flow.parameters())
    assert not added.model.is_residual
    with pytest.raises(KgBartError, match="has --flow-features False"):
        tiny.agent("-mf", tmp_path / "model", "--flow-features", "true")


def test_a_short_run_goes_on_from_its_last_step(bart, tmp_path):
    for steps in (3, 5):
        tiny.train(bart, tmp_path / "model", "-tstep", steps, "--skip-generation", "true")
        assert Checkpoint.read(tmp_path / "model.checkpoint").optimizer["0/step"] == steps
        assert Checkpoint.read(tmp_path / "model").progress["updates"] == steps


@pytest.mark.parametrize("metric", ["ppl", "token_acc"])
def test_the_steps_after_the_last_validation_are_not_dropped(bart, tmp_path, metric):
    options = ["-vstep", 6, "-eps", 3, "-vmt", metric, "--warmup-updates", 0, "--skip-generation", "true"]
    for steps in (11, 40):  # the second run raises one of two limits, and validates at other steps
        valid, _ = tiny.train(bart, tmp_path / "model", "-tstep", steps, *options, "-lr", 1e-2, "--lora-rank", 0)
        assert Checkpoint.read(tmp_path / "model.checkpoint").progress["updates"] == steps
    progress = Checkpoint.read(tmp_path / "model").progress
    assert progress["scores"][metric] == pytest.approx(float(valid[metric]))
    assert progress["updates"] == 40 or metric != "ppl"


def test_an_agent_that_has_trained_can_be_freed(bart):
    agent = new_agent(bart)
    tiny.ask(agent, **TURN)
    assert pickle.loads(pickle.dumps(agent.opt))["override"] == json.loads(json.dumps(agent.opt["override"]))
    network = weakref.ref(agent.network)
    del agent
    gc.collect()
    assert network() is None


def test_a_higher_accuracy_is_better(bart, tmp_path):
    agent = new_agent(bart, "-vmt", "accuracy")
    for accuracy in (0.2, 0.6, 0.4):
        agent.receive_metrics({"accuracy": accuracy, "loss": 1.0})
    assert agent.run.best == 0.6


def test_a_deleted_model_is_trained_from_the_start(bart, tmp_path):
    for _ in range(2):
        tiny.train(bart, tmp_path / "model", "-tstep", 4, "--skip-generation", "true")
        assert Checkpoint.read(tmp_path / "model").progress["updates"] == 4
        (tmp_path / "model").unlink()
        (tmp_path / "model.checkpoint").unlink()


def test_loaded_weights_train_after_an_evaluation(bart, tmp_path):
    agent = new_agent(bart)
    agent.save(str(tmp_path / "model"))
    tiny.ask(agent, text="what", knowledge=TURN["knowledge"])
    agent.load(str(tmp_path / "model"))
    tiny.ask(agent, **TURN)
    assert agent.network.bart.encoder.layers[0].qkv.up.grad.any()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--bart-model", "facebook/bart-large"], "Leave --bart-model out"),
        (["--recipe", "paper"], "has --recipe fast"),
    ],
)
def test_an_option_that_would_mislabel_the_first_model_is_refused(trained, tmp_path, options, cause):
    with pytest.raises(KgBartError, match=cause):
        tiny.train(None, tmp_path / "model", "--init-model", trained, *options)


def test_an_embedder_needs_flow_features(bart):
    with pytest.raises(KgBartError, match="--flow-features true"):
        new_agent(bart, "--recipe", "paper", "--embedder", "some/model")


def test_kills_at_random_moments_lose_nothing(bart, tmp_path):
    """The run saves after every step, so most kills land inside a save. KG_BART_KILLS sets their number."""
    model, saved, chance = tmp_path / "model", tmp_path / "model.checkpoint", random.Random(0)
    command = [sys.executable, "-m", "parlai.scripts.train_model", "-m", "kg_bart_agent", "-t", "wizard_of_wikipedia"]
    command += [
        "--bart-model",
        bart,
        "-mf",
        model,
        "--skip-generation",
        "true",
        "--no-cuda",
        "--validation-patience",
        "-1",
    ]
    command += ["--save-every-n-secs", "0.0001", "-vstep", "3", "--warmup-updates", "5000", "-tstep"]
    updates, best = 0, math.inf
    for _ in range(int(os.environ.get("KG_BART_KILLS", 4))):
        with subprocess.Popen([*command, "9000"], stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
            saves = (line for line in process.stdout if b"saving" in line)
            assert next(saves) and next(saves)
            time.sleep(chance.uniform(0, 0.4))
            process.kill()
        found = Checkpoint.read(saved)
        assert found.optimizer["0/step"] == found.progress["updates"] > updates
        updates = found.progress["updates"]
        if model.exists():
            score = Checkpoint.read(model).progress["scores"]["ppl"]
            assert score <= best
            best = score
    subprocess.run([*command, str(updates + 4)], check=True, capture_output=True)
    assert Checkpoint.read(saved).progress["updates"] == updates + 4
    assert stats(saved)["train_reports"][-1]["lr"] > 1e-3 * updates / 5000
    assert stats(saved)["total_epochs"] == pytest.approx(8 * stats(saved)["train_steps"] / 440, rel=0.01)
    assert float(tiny.evaluate(model, "--no-cuda", task="wizard_of_wikipedia")["ppl"]) <= best * 1.001


def test_a_full_disk_leaves_the_previous_model_whole(bart, tmp_path, monkeypatch):
    agent = new_agent(bart)
    agent.save(str(tmp_path / "model"))
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    tiny.ask(agent, **TURN)

    def fsync(descriptor):
        if os.fstat(descriptor).st_size > 10_000:
            raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(KgBartError, match="No space left"):
        agent.save(str(tmp_path / "model"))
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


@pytest.mark.parametrize("optimizer", ["adamw", "sgd"])
def test_a_non_finite_loss_never_reaches_the_weights(bart, optimizer):
    agent = new_agent(bart, "--warmup-updates", 0, "--optimizer", optimizer)
    agent.network.segments.register_hook(lambda gradient: gradient * torch.nan)
    before = {name: value.clone() for name, value in agent.network.state_dict().items()}
    with pytest.raises(KgBartError, match="NaN"):
        for _ in range(6):  # a GPU counts each one a step late
            tiny.ask(agent, **TURN)
    torch.testing.assert_close(agent.network.state_dict(), before, rtol=0, atol=0)


@NEEDS_CUDA
def test_a_step_of_the_paper_recipe_never_drains_the_gpu(bart):
    agent = new_agent(bart, "--recipe", "paper", "--precision", "bf16")
    tiny.ask(agent, **TURN)
    torch.cuda.set_sync_debug_mode("error")
    try:
        assert tiny.ask(agent, **TURN)["metrics"]["ppl"] > 1
        with pytest.raises(RuntimeError, match="synchroniz"):
            agent.network.segments.tolist()
    finally:
        torch.cuda.set_sync_debug_mode("default")


def test_a_seed_repeats_a_run(bart, tmp_path):
    def weights(name, seed):
        arguments = ["-m", "kg_bart_agent", "-t", "wizard_of_wikipedia", "--bart-model", bart, "--no-cuda"]
        arguments += ["-mf", tmp_path / name, "--seed", seed, "-tstep", 3, "--skip-generation", "true"]
        train_model.TrainModel.main(*map(str, arguments))
        return Checkpoint.read(tmp_path / name).weights["segments"]

    first = weights("first", 1)
    assert first.equal(weights("again", 1))
    assert not first.equal(weights("other", 2))


def test_running_out_of_memory_again_and_again_stops_with_advice(bart, tmp_path, monkeypatch):
    def forward(*_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(Objective, "forward", forward)
    with pytest.raises(KgBartError, match="--batchsize"):
        tiny.train(bart, tmp_path / "model")
