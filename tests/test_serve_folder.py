"""From a folder to a chat: the commands, following the folder, and uploads beside it."""

import contextlib
import io
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from kg_bart_agent import Chat, cli
from kg_bart_agent.documents import indexing
from kg_bart_agent.documents.store import KnowledgeBase
from kg_bart_agent.serve import documents, guard, library
from kg_bart_agent.serve.folder import Folder
from tests.serving import ask, call, send, serving, wait_until

HOLIDAY = "How many days of holiday does everyone get?"


def leave(days):
    return f"# Leave\n\nEveryone gets {days} days of holiday a year."


def names(server):
    return [document["name"] for document in call(server, "GET", "/v1/documents")[1]["data"]]


def stall(server):
    return contextlib.closing(send(server, "PUT", "/v1/documents/slow.txt", "The start", Content_Length="1000"))


@pytest.fixture
def handbook(tmp_path, monkeypatch):
    for variable in ("XDG_DATA_HOME", "WIN_PD_OVERRIDE_LOCAL_APPDATA"):
        monkeypatch.setenv(variable, str(tmp_path / "data"))
    (tmp_path / "handbook" / "hr").mkdir(parents=True)
    (tmp_path / "handbook" / "hr" / "leave.md").write_text(leave(25))
    return tmp_path / "handbook"


@pytest.fixture
def following(handbook, shipped, tmp_path, monkeypatch):
    monkeypatch.setattr(library, "LOOK_SECONDS", 0.05)
    folder = Folder(handbook, KnowledgeBase(tmp_path / "kb.db", create=True))
    folder.index()
    chat = Chat(folder.base.path)
    chat.assistant.models = shipped.assistant.models  # loading them again would only take time
    with serving(chat, folder=folder) as server:
        yield server


def test_the_server_follows_the_folder_and_fills_in_the_vectors(following, handbook):
    (handbook / "hr" / "leave.md").write_text(leave(30))
    (handbook / "gate.txt").write_text("The gate code is 4711.")
    wait_until(lambda: "gate.txt" in names(following) and not following.worker.library.is_indexing())
    assert following.worker.library.count_unembedded() == 0
    assert "30 days" in ask(following, HOLIDAY).content
    assert "pipeline" not in vars(following.worker.chat)
    (handbook / "gate.txt").unlink()
    wait_until(lambda: names(following) == ["hr/leave.md"])


def test_an_upload_replaces_an_indexed_file_until_that_file_changes(following, handbook):
    status, taken = call(following, "PUT", "/v1/documents/leave.md", leave(28), If_None_Match="*")
    assert (status, taken["error"]["existing"]) == (412, "hr/leave.md")
    assert call(following, "PUT", "/v1/documents/leave.md", "")[0] == 422
    assert "25 days" in ask(following, HOLIDAY).content
    assert call(following, "PUT", "/v1/documents/leave.md", leave(28))[1]["name"] == "hr/leave.md"
    assert indexing.index(following.worker.library.base, [handbook]).unchanged == 1
    assert "28 days" in ask(following, HOLIDAY).content
    (handbook / "hr" / "leave.md").write_text(leave(30))
    wait_until(lambda: "30 days" in ask(following, HOLIDAY).content)


def test_a_document_can_be_removed_only_once_its_file_has_left_the_folder(following, handbook, caplog):
    assert call(following, "DELETE", "/v1/documents/hr/leave.md")[0] == 409
    (handbook / "hr" / "leave.md").unlink()
    wait_until(lambda: "it has no documents" in caplog.text)
    assert [call(following, "DELETE", "/v1/documents/hr/leave.md")[0] for _ in range(2)] == [200, 404]
    assert "no documents yet" in ask(following, "who are you").content


def test_chat_answers_while_a_change_holds_the_base(following):
    held = following.worker.library
    with ThreadPoolExecutor(1) as pool:
        with held._changing(), held.base._writing():
            upload = pool.submit(call, following, "PUT", "/v1/documents/gate.txt", "The gate code is 4711.")
            assert "25 days" in ask(following, HOLIDAY).content
            assert call(following, "GET", "/v1/overview")[1]["indexing"]
        assert upload.result()[0] == 200


def test_stalled_uploads_are_bounded_in_number_and_time(shipped, monkeypatch):
    monkeypatch.setattr(guard, "STALL_SECONDS", 1.0)
    monkeypatch.setattr(documents, "UPLOADS_IN_MEMORY", 1)
    monkeypatch.setattr(documents, "UPLOADS_WAITING", 1)
    with serving(shipped) as server:
        assert call(server, "GET", "/health")[0] == 200
        with stall(server) as first, stall(server) as second, stall(server) as third:
            statuses = [connection.getresponse().status for connection in (first, second, third)]
        assert sorted(statuses) == [408, 408, 429]
        assert call(server, "PUT", "/v1/documents/empty.txt", "")[0] == 422


def test_one_command_chats_in_the_terminal(handbook, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "stdin", io.StringIO(f"{'a' * 10_001}\n/new\n{HOLIDAY}\n"))
    assert cli.main(["chat", str(handbook)]) == 0
    printed = capsys.readouterr()
    assert "25 days" in printed.out and "Source: hr/leave.md" in printed.out
    assert "the limit is 10,000" in printed.err
    assert len(list(tmp_path.glob("data/kg-bart/handbook-*.db"))) == 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["chat", "nowhere"], "no folder or document"),
        (["chat", "--knowledge-base", "kb.db"], "no knowledge base"),
        (["serve", "--port", "0", "--knowledge-base", "handbook"], "without --knowledge-base"),
    ],
)
def test_a_wrong_path_is_named_and_nothing_is_made(handbook, tmp_path, monkeypatch, capsys, arguments, cause):
    monkeypatch.chdir(tmp_path)
    assert cli.main(arguments) == 1
    assert cause in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [handbook]


def test_the_command_serves_a_new_base_and_stops_despite_a_stalled_upload(tmp_path, capfd):
    command = [sys.executable, "-m", "kg_bart_agent", "serve", "--port", "0", "--knowledge-base", tmp_path / "new.db"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            server = SimpleNamespace(port=int(process.stdout.readline().rpartition(b":")[2]))
            with stall(server):
                _, overview = call(server, "GET", "/v1/overview")
                process.terminate()
                assert process.wait(10) == 0
        finally:
            process.kill()
    assert (overview["documents"], overview["temporary"], overview["questions"]) == (0, False, [])
    assert "Traceback" not in capfd.readouterr().err
