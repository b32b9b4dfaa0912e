"""`kg-bart reproduce`, from a generated archive in the official layout to the report."""

import hashlib
import json
import math

import pytest
from parlai.tasks.wizard_of_wikipedia.build import RESOURCES

from benchmarks.generated import write_archive
from kg_bart_agent.cli import main
from kg_bart_agent.model.checkpoint import Checkpoint


class Killed(BaseException):
    """ParlAI ignores a KeyboardInterrupt while it saves."""


@pytest.fixture
def archive(tmp_path, monkeypatch):
    """Where ParlAI looks before it downloads. Only the checksum that it expects is changed."""
    path = tmp_path / "data/wizard_of_wikipedia/wizard_of_wikipedia.tgz"
    path.parent.mkdir(parents=True)
    write_archive(path, train=6, held_out=1, missing_gold=0.4)
    monkeypatch.setattr(RESOURCES[0], "hashcode", hashlib.sha256(path.read_bytes()).hexdigest())
    monkeypatch.setenv("PARLAI_DATAPATH", str(tmp_path / "data"))
    return path


def reproduce(recipe, out, bart, *options):
    return main(["reproduce", recipe, "--out", str(out), "--bart-model", bart, "--label-truncate", "4", *options])


def test_the_paper_is_trained_and_reported_on_both_test_splits(archive, bart, tmp_path):
    assert reproduce("paper", tmp_path / "run", bart, "-eps", "1", "-bs", "2", "--no-cuda") == 0
    numbers = json.loads((tmp_path / "run/report/report.json").read_text())
    (about,) = numbers["models"].values()
    assert (about["training"]["recipe"], about["architecture"]["lora_rank"]) == ("paper", 0)
    assert (about["sweep"], numbers["datatype"]) == ([0, 1, 5, 10, 15, 20], "test")
    assert [(split["name"], split["turns"]) for split in numbers["splits"]] == [("seen", 4), ("unseen", 4)]
    assert sum(split["turns_lacking_gold"] for split in numbers["splits"]) > 0
    # A dialogue that the wizard opens has a fifth turn, which ParlAI drops unless it is asked not to.
    dialogues = json.loads(archive.with_name("train.json").read_text())
    turns = sum(5 if dialogue["dialog"][0]["speaker"] == "0_Wizard" else 4 for dialogue in dialogues)
    assert Checkpoint.read(tmp_path / "run/model.checkpoint").progress["updates"] == math.ceil(turns / 2) > 12


def test_the_best_recipe_resumes_where_it_stopped(archive, bart, tmp_path, monkeypatch, capsys):
    out, options = tmp_path / "run", ["-tstep", "3", "-vstep", "1", "-bs", "4", "--skip-generation", "true"]
    written, write = [], Checkpoint.write

    def write_and_stop_once(saved, path):
        write(saved, path)
        written.append(saved.progress["updates"])
        if len(written) == 1:
            raise Killed

    monkeypatch.setattr("kg_bart_agent.report.reproduce.PAPER_KS", [5])  # for speed
    monkeypatch.setattr(Checkpoint, "write", write_and_stop_once)
    with pytest.raises(Killed):
        reproduce("best", out, bart, *options)
    assert reproduce("best", out, bart, *options) == 0
    assert written[0] == 1 < written[1] and written[-1] == 3
    assert Checkpoint.read(out / "model").architecture.lora_rank > 8

    model = (out / "model").read_bytes()
    (out / "report/index.html").unlink()
    assert reproduce("best", out, bart, *options) == 0
    assert (out / "model").read_bytes() == model and (out / "report/index.html").exists()
    assert reproduce("paper", out, bart, *options) == 1
    assert "another --out" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--init-model", "zoo:kg_bart/base/model"], "may have met the test splits"),
        (["-mf", "elsewhere"], "goes into --out"),
        (["--epochs", "1"], "no option --epochs"),
        ([], "Delete it"),
    ],
)
def test_a_wrong_option_or_a_cut_archive_is_named(archive, bart, tmp_path, capsys, options, cause):
    archive.write_bytes(archive.read_bytes()[:-100])
    assert reproduce("best", tmp_path / "run", bart, *options) == 1
    assert cause in capsys.readouterr().err
