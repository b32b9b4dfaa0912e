"""Finding windows, by words and by meaning."""

import json

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from kg_bart_agent import Chat, Utterance, cli
from kg_bart_agent.assistant import lexical, vectors
from kg_bart_agent.assistant.query import read_query
from kg_bart_agent.assistant.retrieve import retrieve
from kg_bart_agent.assistant.signals import retrieval_signals
from kg_bart_agent.documents import indexing
from kg_bart_agent.documents.blocks import Section, paragraph
from kg_bart_agent.documents.schema import Version
from kg_bart_agent.documents.store import KnowledgeBase


def base_of(folder, texts):
    base = KnowledgeBase(folder / "kb.db", create=True)
    base.put([Version("a", b"", [Section("a", place=str(n), blocks=[paragraph(t)]) for n, t in enumerate(texts)])])
    return base


def found(base, message):
    with base.reading() as snapshot:
        return [window.text for window in snapshot.windows(lexical.search(snapshot, message, 10))]


def random_vectors(texts):
    rows = np.array([np.random.default_rng(list(text.encode())).normal(size=(2, vectors.WIDTH)) for text in texts])
    return rows / np.linalg.norm(rows, axis=2, keepdims=True)


@pytest.fixture(scope="module")
def crowded(tmp_path_factory):
    texts = ["A city lies here.", "A river flows there."] * (lexical.POSTINGS + 1)
    texts += [f"Zebras graze in pen {n}." for n in range(200)]
    return base_of(tmp_path_factory.mktemp("crowded"), [*texts, "The city has a river.", "Zebras like the city."])


def test_common_words_still_find_a_late_window(crowded):
    assert found(crowded, "city river")[0] == "The city has a river."
    assert found(crowded, "zebras city")[0] == "Zebras like the city."


@given(st.lists(st.text(max_size=5) | st.sampled_from(['"', "*", " NOT ", " NEAR(", "terms:", "^", "-", "'; --"])))
def test_operators_in_a_question_are_only_text(crowded, pieces):
    assert any("Zebras" in text for text in found(crowded, "".join(pieces) + " zebras graze pen"))


@pytest.mark.parametrize(("asked", "meant"), [("SO2", "SO₂"), ("F#", "F#"), ("g++", "G++"), ("Zurich", "Zürich")])
def test_the_index_and_the_query_spell_a_word_alike(tmp_path, asked, meant):
    base = base_of(
        tmp_path, [f"The limit for {name} is low." for name in ("NO₂", "F", "G", "SO₂", "F#", "G++", "Zürich")]
    )
    assert found(base, f"limit for {asked}")[0] == f"The limit for {meant} is low."


def test_a_typo_is_mended_but_a_word_or_code_is_not(tmp_path):
    with base_of(tmp_path, ["Reimbursement of parts for model AB12 takes a fortnight."]).reading() as snapshot:
        mended = lexical.corrected(snapshot, "Rembursement in Paris for AB13, a fortnihgt?", {"paris"}.__contains__)
    assert mended == "reimbursement in Paris for AB13, a fortnight?"


def test_the_int8_search_finds_what_exact_cosines_do(tmp_path):
    base = base_of(tmp_path, [f"Fact {n}." for n in range(600)])
    vectors.fill(base, random_vectors)
    held, queries = vectors.Vectors(random_vectors), random_vectors(["one", "two"])
    with base.reading() as snapshot:
        held.follow(snapshot)
        windows = snapshot.windows(snapshot.ids())
    exact = random_vectors([window.headed for window in windows])
    assert held.of(windows) == pytest.approx(exact, abs=0.002)
    for embedder in range(2):
        for query, ids in zip(queries[:, embedder], held.nearest(embedder, queries[:, embedder], 5), strict=True):
            cosines = exact[:, embedder] @ query
            assert cosines[np.array(ids) - 1] == pytest.approx(np.sort(cosines)[:-6:-1], abs=0.004)


def test_filling_in_vectors_resumes_where_it_was_stopped(tmp_path):
    base, embedded = base_of(tmp_path, [f"Fact {n}." for n in range(2 * vectors.BATCH + 9)]), []

    def embed(texts):
        embedded.append(len(texts))
        if len(embedded) == 2:
            raise KeyboardInterrupt
        return random_vectors(texts)

    with pytest.raises(KeyboardInterrupt):
        vectors.fill(base, embed)
    vectors.fill(base, embed)
    assert embedded == [vectors.BATCH] * 3 + [9]
    with base.reading() as snapshot:
        assert snapshot.count_unembedded() == 0


def test_one_of_many_like_records_is_found_before_and_after_its_vector_is_in(tmp_path):
    path, file = tmp_path / "kb.db", tmp_path / "lockers.json"
    file.write_text(json.dumps([{"locker": f"L{n}", "code": 7000 + 3 * n} for n in range(400)]))
    indexing.index(KnowledgeBase(path, create=True), [file])
    chat = Chat(path)
    with pytest.warns(UserWarning, match="no vectors yet"):
        assert "7969" in chat.say("what is the code of locker L323?").text
    assert cli.main(["index", str(path)]) == 0
    chat.reset()
    assert "7051" in chat.say("what is the code of locker L17?").text
    assert chat.assistant.vectors.missing == 0


def test_a_search_by_meaning_leaves_the_models_their_threads():
    held = vectors.Vectors(None)
    held.ids, held.rows = np.arange(3), np.ones((3, 2, 384), np.int8)
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        assert held.nearest(0, np.ones((1, 384)), 2) == [[0, 1]]
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(before)


def test_a_follow_up_stays_with_its_record_in_a_collection(tmp_path, shipped):
    articles = {"Otter": "Otters eat fish.", "Panda": "Pandas eat bamboo.", "Koala": "Koalas eat leaves."}
    (tmp_path / "animals.jsonl").write_text("\n".join(json.dumps({"title": k, "text": v}) for k, v in articles.items()))
    base = KnowledgeBase(tmp_path / "kb.db", create=True)
    indexing.index(base, [tmp_path / "animals.jsonl"])
    models, acts = shipped.assistant.models, shipped.assistant.filter.acts
    history = [Utterance("what do otters eat"), Utterance("Otters eat fish.", wizard=True), Utterance("why is that?")]
    with base.reading() as snapshot:
        query = read_query(snapshot, history, models, acts)
        found = retrieve(snapshot, vectors.Vectors(models.embed_windows), models, query)
    echoes = zip(found.windows, retrieval_signals(found)["document echoes reply"], strict=True)
    assert {window.title: echo for window, echo in echoes} == {"Otter": 1, "Panda": 0, "Koala": 0}
