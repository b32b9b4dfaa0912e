"""`kg-bart index` and the store, on a real database."""

import contextlib
import json
import os
import random
import re
import shutil
import signal
import sqlite3
import stat
import subprocess
import sys
import time
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kg_bart_agent import KgBartError, cli
from kg_bart_agent.assistant import lexical
from kg_bart_agent.documents import indexing, readers, store
from kg_bart_agent.documents.blocks import Section, paragraph
from kg_bart_agent.documents.schema import Version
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
        return snapshot.windows(lexical.search(snapshot, query, 10))


def found(base, query):
    return [window.text for window in hits(base, query)]


def run(capsys, *arguments):
    status = cli.main(list(map(str, arguments)))
    return status, "".join(capsys.readouterr())


def test_indexing_again_touches_only_what_changed(base, docs):
    (bus,) = hits(base, "bus")
    assert bus.passage("").source == "ferry.md, Bus"
    (docs / "ferry.md").write_text("# Ferry\n\nThe ferry leaves at dawn.\n\n# Bus\n\nBuses are red.")
    outcome = indexing.index(base, [docs])
    assert (outcome.indexed, outcome.unchanged) == (1, 1)
    assert found(base, "leaves") == ["The ferry leaves at dawn."]
    assert found(base, "noon") == []
    assert hits(base, "bus") == [bus]


def test_a_deleted_file_is_dropped_only_from_its_own_folder(base, docs, tmp_path):
    (tmp_path / "docs2").mkdir()
    (tmp_path / "docs2/taxi.txt").write_text("Taxis are black.")
    indexing.index(base, [tmp_path / "docs2"])
    (docs / "tram.txt").unlink()
    (tmp_path / "docs2/taxi.txt").unlink()
    assert indexing.index(base, [docs]).removed == ["tram.txt"]
    assert found(base, "trams taxis") == ["Taxis are black."]


@pytest.mark.parametrize("travel", [shutil.move, shutil.copytree])
def test_a_folder_that_was_moved_or_copied_replaces_its_documents(base, docs, travel):
    travel(docs, there := docs.with_name("handbook 2"))
    (there / "ferry.md").write_text("# Ferry\n\nThe ferry leaves at dawn.\n\n# Bus\n\nBuses are red.")
    outcome = indexing.index(base, [there])
    assert (outcome.indexed, outcome.unchanged, bool(outcome.notes)) == (1, 1, docs.exists())
    assert [document.name for document in base.documents()] == ["ferry.md", "tram.txt"]
    assert found(base, "leaves") == ["The ferry leaves at dawn."]


def test_another_folder_with_the_same_names_is_kept_beside_the_first(base, docs):
    (other := docs.with_name("other")).mkdir()
    (other / "ferry.md").write_text("Tickets cost four euros on board.")
    (other / "tram.txt").write_text("Dogs travel free.")
    shutil.copytree(docs, twin := docs.with_name("twin"))
    indexing.index(base, [other])
    indexing.index(base, [docs, twin])
    names = [document.name for document in base.documents()]
    assert names == [
        "ferry.md",
        "other/ferry.md",
        "other/tram.txt",
        "tram.txt",
        "twin/ferry.md",
        "twin/tram.txt",
    ]


def test_a_file_or_inner_folder_indexed_alone_keeps_its_name(base, docs):
    (docs / "hr").mkdir()
    for text, path in (
        ("Leave is 25 days.", docs),
        ("Leave is 28 days.", docs / "hr"),
        ("None.", docs / "hr/leave.md"),
    ):
        (docs / "hr/leave.md").write_text(text)
        indexing.index(base, [path])
        assert [(window.document, window.text) for window in hits(base, "leave") if "hr" in window.document] == [
            ("hr/leave.md", text)
        ]


def test_a_folder_that_moved_into_another_is_followed(base, docs):
    (everything := docs.with_name("all")).mkdir()
    (everything / "taxi.txt").write_text("Taxis are black.")
    docs.rename(everything / "travel")
    (everything / "travel/tram.txt").write_text("Trams are now yellow.")
    indexing.index(base, [everything])
    assert (len(base.documents()), found(base, "trams")) == (3, ["Trams are now yellow."])


@pytest.mark.parametrize("is_mounted", [True, False])
def test_shared_boilerplate_costs_no_folder_its_documents(base, docs, is_mounted):
    (other := docs.with_name("other")).mkdir()
    shutil.copy(docs / "ferry.md", other)
    for name in ("tram", "a", "b"):
        (other / f"{name}.txt").write_text("Dogs travel free.")
    if not is_mounted:
        shutil.rmtree(docs)
    assert indexing.index(base, [other]).removed == []
    assert found(base, "green") == ["Trams are green."]


def test_an_inner_folder_that_is_suddenly_empty_keeps_its_documents(base, docs):
    (share := docs / "share").mkdir()
    for name in "ab":
        (share / f"{name}.txt").write_text(f"Plan {name} is on the share.")
    indexing.index(base, [docs])
    for file in list(share.iterdir()):
        file.unlink()
    assert "--remove-all" in indexing.index(base, [docs]).failures[0]
    assert len(base.documents()) == 4
    assert len(indexing.index(base, [docs], remove_all=True).removed) == 2


def test_an_emptied_folder_loses_its_documents_only_on_request(base, docs, capsys):
    for file in list(docs.iterdir()):
        file.unlink()
    status, output = run(capsys, "index", base.path, docs)
    assert (status, len(base.documents()), "--remove-all" in output) == (1, 2, True)
    assert run(capsys, "index", base.path, docs, "--remove-all")[0] == 0
    assert base.documents() == []


def test_a_file_with_no_text_replaces_nothing(base, docs, capsys):
    (docs / "tram.txt").write_text("\n")
    status, output = run(capsys, "index", "--words-only", base.path, docs)
    assert (status, "tram.txt: it holds no text" in output) == (1, True)
    with pytest.raises(KgBartError, match="no text"):
        indexing.add_document(base, "tram.txt", b"")
    assert found(base, "trams") == ["Trams are green."]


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
        yield Section("Ferry", blocks=[paragraph("The ferry leaves at dawn. " * 50_000)])
        assert found(base, "leaves") == ["The ferry leaves at noon."]
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        base.put([Version("ferry.md", b"", sections())])
    assert found(base, "leaves") == ["The ferry leaves at noon."]


def write_version(path, version):
    path.write_text("\n".join(json.dumps({"text": f"Item {n} is at version {version}."}) for n in range(4000)))


def versions(base):
    with contextlib.closing(sqlite3.connect(base.path)) as db:
        assert db.execute("PRAGMA integrity_check").fetchone() == ("ok",)
        texts = [
            json.loads(row)[0][1] for (row,) in db.execute("SELECT pieces FROM windows WHERE pieces LIKE '%Item%'")
        ]
    assert len(texts) == 4000
    return {text.split()[-1] for text in texts}


def index_in_a_process(base, path, before="pass"):
    script = f"import sys; from kg_bart_agent.cli import main; {before}; sys.exit(main(sys.argv[1:]))"
    return subprocess.Popen(
        [sys.executable, "-c", script, "index", "--words-only", base.path, path], stderr=subprocess.PIPE
    )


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


def test_a_removed_or_replaced_documents_words_leave_the_file(base, docs):
    for number in range(30):  # each write adds a segment to the index
        indexing.add_document(base, f"uploads/{number}.txt", f"Xylograph{number} belongs to Quenby.".encode())
    assert b"quenbi" in base.path.read_bytes()
    base.remove(f"uploads/{number}.txt" for number in range(30))
    (docs / "tram.txt").write_text("Buses are blue.")
    indexing.index(base, [docs])
    left = base.path.read_bytes().lower()
    assert [word for word in (b"xylograph", b"quenb", b"green") if word in left] == []


def lockers(name, codes):
    sections = [Section("Lockers", blocks=[paragraph(f"A locker opens with {code}.")]) for code in codes]
    return Version(name, b"", sections)


def random_codes(count, seed):
    """Long and unlike each other, so that the index's prefix compression leaves their ends whole."""
    chance = random.Random(seed)
    return [str(chance.randrange(10**15, 10**16)) for _ in range(count)]


def codes_in_file(base, codes):
    numbers = b" ".join(re.findall(rb"[0-9]{11,}", base.path.read_bytes()))
    return [code for code in codes if code[5:].encode() in numbers]


def structure_record(base):
    """FTS5's list of levels and their segments."""
    with contextlib.closing(sqlite3.connect(base.path)) as db:
        return db.execute("SELECT block FROM search_data WHERE id = 10").fetchone()[0]


def write_structure_record(base, record):
    with contextlib.closing(sqlite3.connect(base.path, isolation_level=None)) as db:
        db.execute("UPDATE search_data SET block = ? WHERE id = 10", [record])


def test_words_leave_the_file_when_most_of_the_base_is_replaced(base):
    """A write as large as the index brings every segment to one level, where a newer SQLite keeps delete markers."""
    old, new = random_codes(300, seed=0), random_codes(600, seed=1)
    base.put([lockers("lockers.txt", old)])
    for number in range(4):
        indexing.add_document(base, "news.txt", f"Bulletin {number} is out.".encode())
    base.put([lockers("lockers.txt", new)])
    base.scrub()
    assert codes_in_file(base, old) == []
    assert len(found(base, new[0])) == 1
    assert not structure_record(base).endswith(bytes(2))  # the cause, an empty last level, shows in any SQLite


@pytest.fixture
def statements(monkeypatch):
    """The SQL that is run from here on. Nothing is synced to the disk, so that many writes are quick."""
    seen, connect = [], sqlite3.connect

    def traced(*arguments, **options):
        db = connect(*arguments, **options)
        db.execute("PRAGMA synchronous = OFF")
        db.set_trace_callback(seen.append)
        return db

    monkeypatch.setattr(sqlite3, "connect", traced)
    return seen


def test_small_edits_never_reach_the_level_limit_and_seldom_rewrite_a_large_base(base, statements, monkeypatch):
    """In SQLite 3.40, each edit adds two levels to an index that is larger than the edit."""
    monkeypatch.setattr(store, "_VACUUM_LIMIT", 0)
    base.put([lockers("lockers.txt", random_codes(300, seed=0))])
    set_levels(base, 1880)
    for number in range(80):
        base.put([lockers("news.txt", [number])])
        base.scrub()
    assert (found(base, "79"), found(base, "78")) == (["A locker opens with 79."], [])
    assert sum("'rebuild'" in statement or statement == "VACUUM" for statement in statements) <= 1


def test_no_stale_copy_of_a_row_outlives_its_document(base, statements):
    """Rows that move between pages leave copies in the unused part of a page."""
    chance, held = random.Random(0), {}
    for step in range(25):
        name = chance.choice(["a.txt", "b.txt", "c.txt"])
        replaced = held.get(name, [])
        held[name] = random_codes(chance.choice([1, 100, 300]), seed=step)
        base.put([lockers(name, held[name])])
        base.scrub()
        assert codes_in_file(base, replaced) == []


def set_levels(base, levels):
    """Merge the index, and put empty levels under it until it has this many, as a long run of edits would."""
    with contextlib.closing(sqlite3.connect(base.path, isolation_level=None)) as db:
        db.execute("INSERT INTO search (search) VALUES ('optimize')")
    record = structure_record(base)
    cookie, had, counters, old_levels = record[:4], record[4], record[5:7], record[7:]
    varint = bytes([0x80 | levels >> 7, levels & 0x7F])
    write_structure_record(base, cookie + varint + counters + bytes(2) * (levels - had) + old_levels)


def stored_rows(base):
    with contextlib.closing(sqlite3.connect(base.path)) as db:
        db.execute("INSERT INTO search (search, rank) VALUES ('integrity-check', 1)")
        tables = ("documents", "sections", "windows", "vectors", "terms", "state")
        return [db.execute(f"SELECT * FROM {table}").fetchall() for table in tables]


@pytest.mark.parametrize("levels", [1900, 1999, 2000, 2002])
def test_a_base_near_or_past_the_level_limit_is_safe_from_its_next_write(base, levels):
    base.put([lockers("lockers.txt", random_codes(300, seed=0))])
    set_levels(base, levels)
    indexing.add_document(base, "tram.txt", b"Trams are yellow.")
    assert found(base, "trams") == ["Trams are yellow."]
    assert b"green" not in base.path.read_bytes()
    base.remove(["tram.txt"])
    assert len(structure_record(base)) < 200


@pytest.mark.parametrize("writable", [True, False])
def test_a_base_past_the_level_limit_is_repaired_on_opening_with_nothing_lost(base, monkeypatch, writable):
    base.add_vectors({1: b"vector"})
    rows = stored_rows(base)
    set_levels(base, 2002)
    with pytest.raises(KgBartError, match="damaged"):
        found(base, "trams")
    before = base.path.read_bytes()
    if not writable:
        access = os.access  # root may write anywhere
        monkeypatch.setattr(
            os, "access", lambda path, mode: (path, mode) != (base.path, os.W_OK) and access(path, mode)
        )
    repaired = KnowledgeBase(base.path)
    assert found(repaired, "trams") == ["Trams are green."]
    assert stored_rows(repaired) == rows
    assert (base.path.read_bytes() != before) == writable


def test_a_new_base_is_private_and_reading_leaves_no_side_file(base):
    assert stat.S_IMODE(base.path.stat().st_mode) == 0o600
    with base.reading() as snapshot:
        assert snapshot.db.execute("PRAGMA journal_mode").fetchone() == ("delete",)
        assert [path.name for path in base.path.parent.glob("kb.db*")] == ["kb.db"]


@pytest.mark.parametrize("name", ["100% ?#.db", "a b/ü.db"])
def test_a_bases_path_is_never_read_as_a_uri(tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    assert KnowledgeBase(f"/{tmp_path / name}", create=True).documents() == []  # two slashes, as a share's path has
    assert (tmp_path / name).stat().st_size


@given(st.lists(st.tuples(st.sampled_from("abc"), st.lists(st.sampled_from(["owl", "elk bee", "bee"]), max_size=3))))
def test_any_run_of_changes_leaves_the_index_as_if_new(tmp_path_factory, changes):
    base, held = KnowledgeBase(tmp_path_factory.mktemp("changes") / "kb.db", create=True), {}
    for name, texts in changes[:4]:
        held[name] = texts
        if texts:
            base.put([Version(name, b"", [Section("t", blocks=[paragraph(text)]) for text in texts])])
        else:
            base.remove([name])
    texts = [text for own in held.values() for text in own]
    counts = Counter(word for text in texts for word in text.split())
    with base.reading() as snapshot:
        assert (snapshot.size, snapshot.frequencies(["owl", "elk", "bee"])) == (len(texts), counts)
        assert len(snapshot.best_matches(["bee"], 99)) == counts["bee"]
