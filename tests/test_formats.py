"""What a release stored must open in every later one. Never write these fixtures again: add a folder."""

import json
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from kg_bart_agent import Chat
from kg_bart_agent.documents import indexing
from kg_bart_agent.documents.store import KnowledgeBase
from tests import tiny

FIXTURES = Path(__file__).parent / "fixtures"
FORMATS = sorted(path.parent for path in FIXTURES.glob("format*/model"))
BASES = sorted(FIXTURES.glob("format*/base.db"))


@pytest.mark.parametrize("folder", FORMATS, ids=lambda folder: folder.name)
def test_a_stored_model_still_gives_its_reply(folder):
    recorded = json.loads((folder / "reply.json").read_text())
    reply = tiny.ask(tiny.agent("-mf", folder / "model", "--copy-bonus", 0), **recorded["message"])
    assert reply["text"] == recorded["text"]
    assert {p["text"]: p["score"] for p in reply["passages"]} == pytest.approx(recorded["scores"], abs=1e-3)


@pytest.mark.parametrize("stored", BASES, ids=lambda path: path.parent.name)
def test_a_stored_base_answers_and_can_be_updated(stored, tmp_path):
    chat = Chat(shutil.copy(stored, tmp_path))
    (cited,) = chat.say("Where does the ferry call?").citations
    assert "It calls at Tórshavn." in cited.text
    assert cited.source == "uploads/ferry.md, Harbour > Ferry"
    indexing.add_document(chat.assistant.base, "uploads/ferry.md", b"The ferry is cancelled.")
    assert "Tórshavn" not in chat.say("Where does the ferry call?").text
    assert "cancelled" in chat.say("Is the ferry cancelled?").text


@pytest.mark.parametrize("writable", [True, False])
def test_a_format_1_base_is_converted_whole_and_a_read_only_one_is_left_alone(tmp_path, monkeypatch, writable):
    path = Path(shutil.copy(FIXTURES / "format1/base.db", tmp_path))
    with closing(sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)) as db:
        sentences = [text for (text,) in db.execute("SELECT text FROM passages WHERE id % (1 << 32) ORDER BY id")]
        documents = db.execute("SELECT name, passages FROM documents ORDER BY name").fetchall()
    before = path.read_bytes()
    access = os.access  # root may write anywhere
    monkeypatch.setattr(os, "access", lambda at, mode: access(at, mode) and (writable or (at, mode) != (path, os.W_OK)))
    base = KnowledgeBase(path)
    with base.reading() as snapshot:
        assert [piece.text for window in snapshot.windows(snapshot.ids()) for piece in window.pieces] == sentences
    assert [document[:2] for document in base.documents()] == documents
    assert (path.read_bytes() == before, list(tmp_path.iterdir())) == (not writable, [path])
