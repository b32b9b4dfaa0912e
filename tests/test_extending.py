"""The code and the commands of docs/extending.md, run as they are written."""

import re
import shlex
import sys
from pathlib import Path

import pytest
from parlai.core.script import superscript_main

from kg_bart_agent import KgBartError, cli, documents
from kg_bart_agent.documents import indexing, readers
from kg_bart_agent.documents.store import KnowledgeBase
from tests import tiny

ROOT = Path(__file__).parent.parent
PAGE = (ROOT / "docs/extending.md").read_text(encoding="utf-8")
*FILES, READER = re.findall(r"```python\n(.*?)```", PAGE, re.S)
MODEL = str(ROOT / "tests/fixtures/format2/model")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    for code in FILES:
        path = tmp_path / code.split()[1]  # its first line names it
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(code)
    (tmp_path / "mine/__init__.py").touch()
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield tmp_path
    for name in [name for name in sys.modules if name.partition(".")[0] == "mine"]:
        del sys.modules[name]


def arguments(command):
    """What follows `command` on the page, with a tiny model in place of the shipped one."""
    (rest,) = re.findall(f"^PYTHONPATH=. {command} (.*)", PAGE, re.M)
    return shlex.split(rest.replace("zoo:kg_bart/base/model", MODEL))


def test_the_selector_ranks_in_evaluation_and_in_the_report(monkeypatch):
    report = superscript_main(["eval_model", *arguments("parlai eval_model"), "--skip-generation", "true"])
    assert report["know_acc"] == 1
    selector, turns = sys.modules["mine.selectors"].Overlap, []
    rank = selector.__call__
    monkeypatch.setattr(selector, "__call__", lambda self, turn: turns.append(turn) or rank(self, turn))
    quick = ["-t", "kg_bart_dialogues", "--sweep", "5", "-ne", "1", "-bs", "1"]
    assert cli.main(["report", *arguments("kg-bart report"), *quick]) == 0
    assert len(turns) == 1


def test_the_reranker_is_the_agents():
    bot = tiny.agent(*arguments("parlai interactive"))
    assert bot.assistant.models.rerank([("owl food", "Owl food"), ("owl food", "a fox")]) == [10, -10]


def test_the_teacher_trains_with_selection_metrics(bart, folder):
    (folder / "faq").mkdir()
    for split in ("train", "valid", "test"):
        (folder / f"faq/{split}.csv").write_text("title,question,answer\nOwl,owl?,It eats corn\nFox,fox?,It eats fish")
    quick = ["--bart-model", bart, "-tstep", "1", "--skip-generation", "true"]
    valid, _ = superscript_main(["train_model", *arguments("parlai train_model"), *quick])
    assert (valid["exs"], valid["know_r@5"], valid["know_missing"]) == (2, 1, 0)


def test_the_reader_indexes_its_format(folder, monkeypatch):
    monkeypatch.setattr(documents, "__path__", [*documents.__path__, str(folder / "kg_bart_agent/documents")])
    for extension, reader in eval(READER, vars(readers)).items():
        monkeypatch.setitem(readers.READERS, extension, reader)
    subtitles = b"1\n00:01,000 --> 00:02,000\nThe owl\n\n2\n00:02,000 --> 00:03,000\neats corn.\n"
    base = KnowledgeBase(folder / "kb.db", create=True)
    indexing.add_document(base, "film.srt", subtitles)
    with base.reading() as snapshot:
        assert [window.text for window in snapshot.windows(snapshot.ids())] == ["The owl eats corn."]
    with pytest.raises(KgBartError, match="no timed lines"):
        indexing.add_document(base, "other.srt", b"hello")
