"""What a release stored must open in every later one. Never write these fixtures again: add a folder."""

import json
import shutil
from pathlib import Path

import pytest

from kg_bart_agent.assistant import lookup
from kg_bart_agent.documents import indexing
from kg_bart_agent.documents.store import KnowledgeBase
from tests import tiny

FORMATS = sorted((Path(__file__).parent / "fixtures").glob("format*"))


@pytest.mark.parametrize("folder", FORMATS, ids=lambda folder: folder.name)
def test_a_stored_model_still_gives_its_reply(folder):
    recorded = json.loads((folder / "reply.json").read_text())
    reply = tiny.ask(tiny.agent("-mf", folder / "model", "--copy-bonus", 0), **recorded["message"])
    assert reply["text"] == recorded["text"]
    assert {p["text"]: p["score"] for p in reply["passages"]} == pytest.approx(recorded["scores"], abs=1e-3)


@pytest.mark.parametrize("folder", FORMATS, ids=lambda folder: folder.name)
def test_a_stored_base_can_be_searched_and_updated(folder, tmp_path):
    base = KnowledgeBase(shutil.copy(folder / "base.db", tmp_path))

    def found(query):
        with base.reading() as snapshot:
            return [(hit.row.headed, hit.row.passage.source) for hit in lookup.look_up(snapshot, query, 5).hits]

    assert found("torshavn") == [("Harbour Ferry: It calls at Tórshavn.", "uploads/ferry.md, Harbour > Ferry")]
    indexing.add_document(base, "uploads/ferry.md", b"It is cancelled.")
    assert found("torshavn") == []
    assert len(found("cancelled")) == 1
