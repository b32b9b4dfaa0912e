"""No file can stop a run: each is read in a child process."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from kg_bart_agent import KgBartError
from kg_bart_agent.documents import isolation, readers
from kg_bart_agent.documents.isolation import Isolated

# Stands in for a library that misbehaves, in the way that the file's text says.
FAULTY = """
import os, re, sys
sys.path[:] = sys.argv[2:]
from kg_bart_agent.documents import isolation, plain
from kg_bart_agent.documents.blocks import Section

def read_text(text, name, notes):
    print("chatter", flush=True)
    yield from [Section(str(os.getpid()))] * isolation._BATCH
    if text == "hang":
        re.match("(a+)+b", "a" * 99)
    elif text == "crash":
        os.abort()
    elif text == "eat":
        bytearray(10**9)

plain.read_text = read_text
isolation._GRACE = 0.5
isolation.serve(int(sys.argv[1]))
"""
ROWS = b"Boat,Berth\n" + b"".join(b"Tern %d,%d\n" % (number, number) for number in range(3000))


@pytest.fixture
def faulty(monkeypatch):
    monkeypatch.setattr(isolation, "_START", FAULTY)


def child(reader):
    return int([*reader.read("a.txt", b"fine", [])][0].title)


def test_sections_notes_and_errors_are_those_of_a_plain_read():
    with Isolated() as reader:
        for data in (ROWS, b"Tern,4\nAuk,5", b""):
            notes, plain_notes = [], []
            assert list(reader.read("a.csv", data, notes)) == list(readers.read("a.csv", data, plain_notes))
            assert notes == plain_notes
        with pytest.raises(KgBartError, match="line 1 is not valid JSON"):
            list(reader.read("a.json", b"{", []))


def test_a_file_that_is_left_half_read_does_not_reach_the_next():
    with Isolated() as reader:
        next(reader.read("a.csv", ROWS, []))
        assert [section.title for section in reader.read("b.txt", b"It is.", [])] == ["b"]


@pytest.mark.parametrize(("fault", "cause"), [("hang", "took over"), ("crash", "crashed"), ("eat", "too much memory")])
def test_a_fault_costs_only_its_file(faulty, fault, cause):
    if fault == "eat" and sys.platform != "linux":
        pytest.skip("only Linux caps memory")
    with Isolated(memory=500_000_000) as reader:
        assert child(reader) == child(reader) != os.getpid()
        reader.seconds = 0.3 if fault == "hang" else 60
        with pytest.raises(KgBartError, match=cause):
            list(reader.read("a.txt", fault.encode(), []))
        reader.seconds = 60
        assert child(reader)


def test_time_grows_with_size_and_leaves_out_the_caller_s():
    with Isolated(seconds_a_megabyte=0) as reader:
        list(reader.read("a.csv", b"a,b\nc,d", []))
        reader.seconds = 1
        sections = reader.read("a.csv", ROWS, [])
        next(sections)
        time.sleep(1.1)
        assert len(list(sections)) == 2999
    assert Isolated().allowed_seconds("a.md", 10**7) > Isolated().allowed_seconds("a.md", 10)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("text", ["fine", "hang"])
def test_the_child_ends_with_its_parent_and_needs_no_main_guard(tmp_path, text):
    script = tmp_path / "script.py"
    script.write_text(f"""
import os, sys
sys.path[:] = {sys.path!r}
from kg_bart_agent.documents import isolation
isolation._START = {FAULTY!r}
reader = isolation.Isolated()
list(reader.read("a.txt", b"fine", []))
reader.seconds = 0.5
sections = reader.read("a.txt", b"{text}", [])
print(next(sections).title, flush=True)
os._exit(0)
""")
    pid = int(subprocess.run([sys.executable, script], capture_output=True, check=True).stdout)
    deadline = time.monotonic() + 20
    while is_running(pid):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/exe").exists()
    except OSError:
        return False
