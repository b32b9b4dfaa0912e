"""`kg-bart index` and the store, on a real database."""

import contextlib
import json
import random
import signal
import sqlite3
import subprocess
import sys
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kg_bart_agent import KgBartError, cli
from kg_bart_agent.assistant import lookup
from kg_bart_agent.documents import indexing, readers
from kg_bart_agent.documents.blocks import Section
from kg_bart_agent.documents.store import KnowledgeBase


@pytest.fixture
def docs(tmp_path):
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs/ferry.md").write_text("# Ferry\n\nThe ferry leaves at noon.\n\n# Bus\n\nBuses are red.")
    (tmp_path / "docs/tram.txt").write_text("Trams are green.")
    return tmp_path / "docs"


@pytest.fixture
def base(tmp_path, docs):
    made = KnowledgeBase(tmp_path / "kb.db", create=True)
    indexing.index(made, [docs])
    return made


def hits(base, query):
    with base.reading() as snapshot:
        return [hit.row for hit in lookup.look_up(snapshot, query, 10).hits]


def found(base, query):
    return [row.passage.text for row in hits(base, query)]


def run(capsys, *arguments):
    status = cli.main(list(map(str, arguments)))
    return status, "".join(capsys.readouterr())


def test_indexing_again_touches_only_what_changed(base, docs):
    (bus,) = hits(base, "bus")
    assert bus.passage.source == f"{docs / 'ferry.md'}, Bus"
    (docs / "ferry.md").write_text("# Ferry\n\nThe ferry leaves at dawn.\n\n# Bus\n\nBuses are red.")
    outcome = indexing.index(base, [docs])
    assert (outcome.indexed, outcome.unchanged) == (1, 1)
    assert found(base, "ferry") == ["The ferry leaves at dawn."]
    assert found(base, "noon") == []
    assert hits(base, "bus") == [bus]


def test_a_deleted_file_is_dropped_only_from_its_own_folder(base, docs, tmp_path):
    (tmp_path / "docs2").mkdir()
    (tmp_path / "docs2/taxi.txt").write_text("Taxis are black.")
    indexing.index(base, [tmp_path / "docs2"])
    (docs / "tram.txt").unlink()
    (tmp_path / "docs2/taxi.txt").unlink()
    assert indexing.index(base, [docs]).removed == [str(docs / "tram.txt")]
    assert found(base, "trams taxis") == ["Taxis are black."]


def test_a_missing_folder_is_an_error_and_deletes_nothing(base, docs, capsys):
    docs.rename(docs.with_name("elsewhere"))
    status, output = run(capsys, "index", base.path, docs)
    assert (status, len(base.documents())) == (1, 2)
    assert "nothing at" in output
    assert run(capsys, "remove", base.path, docs)[0] == 0
    assert base.documents() == []


def test_a_broken_file_is_named_and_the_rest_are_indexed(base, docs, capsys, monkeypatch):
    monkeypatch.setattr(readers, "LARGEST_FILE", 1000)
    (docs / "tram.txt").write_bytes(b"\0")
    (docs / "huge.txt").write_text("a" * 1001)
    (docs / "photo.png").write_bytes(b"x")
    (docs / "véloroute.txt").write_text("Bikes are free.")
    status, output = run(capsys, "index", base.path, docs)
    assert status == 1
    for named in ("tram.txt: it is not text", "huge.txt: it is over", "photo.png: skipped"):
        assert named in output
    assert sorted(found(base, "trams bikes")) == ["Bikes are free.", "Trams are green."]


def test_list_search_and_remove(base, docs, capsys):
    assert "Documents: 2. Passages: 3." in run(capsys, "list", base.path)[1]
    assert "at noon" in run(capsys, "search", base.path, "when does the ferry leave")[1].splitlines()[0]
    assert run(capsys, "remove", base.path, docs / "ferry.md", "typo")[0] == 1
    assert len(base.documents()) == 2
    assert run(capsys, "remove", base.path, docs / "ferry.md")[0] == 0
    assert "Nothing" in run(capsys, "search", base.path, "when does the ferry leave")[1]


def test_a_file_that_is_not_a_base_is_refused_and_left_alone(docs, tmp_path, capsys):
    with contextlib.closing(sqlite3.connect(tmp_path / "other.db")) as other:
        other.execute("CREATE TABLE mine (x)")
    (tmp_path / "junk.db").write_text("not a database, though long enough to look for a header in")
    for path in (tmp_path / "other.db", tmp_path / "junk.db", docs / "tram.txt"):
        before = path.read_bytes()
        assert run(capsys, "index", path, docs)[0] == 1
        assert path.read_bytes() == before


def test_a_newer_format_is_refused(base):
    with contextlib.closing(sqlite3.connect(base.path)) as db:
        db.execute("PRAGMA user_version = 99")
    with pytest.raises(KgBartError, match="Upgrade"):
        KnowledgeBase(base.path)


def test_a_reader_never_sees_half_an_update(base, docs):
    def sections():
        yield Section("Ferry", paragraphs=["The ferry leaves at dawn. " * 50_000])
        assert found(base, "ferry") == ["The ferry leaves at noon."]
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        base.put(str(docs / "ferry.md"), b"", sections())
    assert found(base, "ferry") == ["The ferry leaves at noon."]


def write_version(path, version):
    path.write_text("\n".join(json.dumps({"text": f"Item {n} is at version {version}."}) for n in range(4000)))


def versions(base):
    with contextlib.closing(sqlite3.connect(base.path)) as db:
        assert db.execute("PRAGMA integrity_check").fetchone() == ("ok",)
        texts = [text for (text,) in db.execute("SELECT text FROM passages WHERE text LIKE 'Item%'")]
    assert len(texts) == 4000
    return {text.split()[-1] for text in texts}


def index_in_a_process(base, path, before="pass"):
    script = f"import sys; from kg_bart_agent.cli import main; {before}; sys.exit(main(sys.argv[1:]))"
    return subprocess.Popen([sys.executable, "-c", script, "index", base.path, path], stderr=subprocess.PIPE)


def test_a_kill_at_any_moment_loses_nothing(base, tmp_path):
    path, chance = tmp_path / "items.jsonl", random.Random(0)
    write_version(path, 0)
    start = time.perf_counter()
    index_in_a_process(base, path).communicate()
    whole, killed = time.perf_counter() - start, 0
    for version in range(1, 21):
        write_version(path, version)
        process = index_in_a_process(base, path)
        time.sleep(chance.uniform(0.2, 1.4) * whole)
        process.kill()
        process.communicate()
        killed += process.returncode == -signal.SIGKILL
        assert len(versions(base)) == 1
    assert killed
    indexing.index(base, [path])
    assert versions(base) == {"20."}


def test_a_full_disk_loses_nothing(base, tmp_path):
    write_version(path := tmp_path / "items.jsonl", 0)
    indexing.index(base, [path])
    write_version(path, 1)
    process = index_in_a_process(base, path, "import resource as r; r.setrlimit(r.RLIMIT_FSIZE, (99_000, 99_000))")
    assert b"free space" in process.communicate()[1]
    assert versions(base) == {"0."}


@pytest.fixture(scope="module")
def crowded(tmp_path_factory):
    made = KnowledgeBase(tmp_path_factory.mktemp("crowded") / "kb.db", create=True)
    filler = ["A city lies here.", "A river flows there.", "Zebras graze."] * lookup.POSTINGS
    sections = [Section("Filler", paragraphs=[text]) for text in filler if text[0] == "A"]
    sections += [Section("Zoo", paragraphs=[f"Zebras graze in pen {n}."]) for n in range(200)]
    sections += [Section("Last", paragraphs=[text]) for text in ("The city has a river.", "Zebras like the city.")]
    made.put("crowded", b"", sections)
    return made


def test_common_words_still_find_a_late_passage(crowded):
    assert found(crowded, "city river")[0] == "The city has a river."
    assert found(crowded, "zebras city")[0] == "Zebras like the city."


@given(st.lists(st.text(max_size=5) | st.sampled_from(['"', "*", " NOT ", " NEAR(", "text:", "^", "-", "'; --"])))
def test_operators_in_a_question_are_only_text(crowded, pieces):
    assert any("Zebras" in text for text in found(crowded, "".join(pieces) + " zebras graze pen"))
