"""The server's API on a loopback port, with the real `openai` client."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from urllib.parse import quote

import openai
import pytest

from kg_bart_agent import cli
from kg_bart_agent.assistant.acts import Act
from kg_bart_agent.assistant.stock import STOCK_REPLIES
from kg_bart_agent.serve import worker as workers
from kg_bart_agent.serve.protocol import Completion
from kg_bart_agent.values import Replies
from tests.serving import MOON, ask, call, complete, send, serving, wait_until


@pytest.fixture(scope="module")
def server(shipped):
    with serving(shipped) as running:
        yield running


def test_the_openai_client_gets_a_cited_reply(server):
    assert [model.id for model in server.client.models.list()] == ["kg-bart"]
    assert server.client.models.retrieve("kg-bart").id == "kg-bart"
    history = [{"role": "system", "content": "Be brief."}, *MOON]
    first = complete(server, history).choices[0].message
    assert "384,400" in first.content
    assert first.citations[0]["title"] == "Moon"
    history += [first, {"role": "user", "content": [{"type": "text", "text": "how did it form?"}]}]
    assert "4.5 billion" in complete(server, history).choices[0].message.content


def test_the_sources_end_the_text_and_are_annotations(server):
    plain = complete(server, extra_body={"include_sources": False}).choices[0].message
    listed = complete(server).choices[0].message
    assert listed.content == f"{plain.content}\n\nSources:\n- [1] sample/moon.md, Moon"
    link = listed.annotations[0].url_citation
    assert listed.content[link.start_index : link.end_index] == listed.citations[0]["text"]
    assert link.url == f"{server.url}/v1/windows/{listed.citations[0]['window']}"
    returned = Completion.parse(json.dumps({"messages": [listed.to_dict(), *MOON]}).encode())
    assert returned.history[0].text == plain.content


def test_a_citation_opens_its_section_until_that_changes(server):
    call(server, "PUT", "/v1/documents/shed.md", "# Shed\n\nThe shed key hangs in the porch.\n\n- Lock it.")
    path = f"/v1/windows/{ask(server, 'where does the shed key hang?').citations[0]['window']}"
    _, section = call(server, "GET", path)
    assert (section["title"], section["text"]) == ("Shed", "The shed key hangs in the porch.\n- Lock it.")
    call(server, "DELETE", "/v1/documents/uploads/shed.md")
    assert [call(server, "GET", gone)[0] for gone in (path, "/v1/windows/x", f"/v1/windows/{10**30}")] == [404] * 3


def test_a_refusal_offers_the_nearest_sections(server):
    refusal = ask(server, "What is the boiling point of tungsten?")
    assert (refusal.citations, refusal.annotations) == ([], [])
    assert call(server, "GET", f"/v1/windows/{refusal.nearest[0]['window']}")[0] == 200


def test_a_newcomer_learns_what_the_base_holds(server):
    _, overview = call(server, "GET", "/v1/overview")
    assert (overview["documents"], overview["temporary"]) == (12, True)
    assert overview["questions"][0] == "Tell me about Cat"
    introduction = ask(server, "what can I ask you").content
    assert introduction.startswith(STOCK_REPLIES[Act.ABOUT_BOT])
    assert "12 documents" in introduction and "- Cat" in introduction


def test_an_overlong_message_does_not_spoil_later_turns(server):
    history = [{"role": "user", "content": "a" * 10_001}, *MOON]
    assert "384,400" in complete(server, history).choices[0].message.content


def test_a_stream_carries_the_same_reply(server):
    whole = complete(server)
    *chunks, last = complete(server, stream=True, stream_options={"include_usage": True})
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == whole.choices[0].message.content
    assert chunks[-1].choices[0].delta.citations[0]["title"] == "Moon"
    assert last.usage == whole.usage


def test_length_stop_and_sampling_work(server, monkeypatch):
    short = complete(server, max_tokens=2)
    assert (short.choices[0].finish_reason, short.usage.completion_tokens) == ("length", 2)
    assert complete(server, stop=["384"]).choices[0].message.content.endswith("about ")
    monkeypatch.setattr(server.worker.chat, "writer", replace(server.worker.chat.writer, mode=Replies.WRITTEN))
    engine, written = server.worker.chat.pipeline.engine, []
    generate = engine.generate
    monkeypatch.setattr(engine, "generate", lambda *args: written.append(generate(*args)) or written[-1])
    call(server, "PUT", "/v1/documents/otters.md", "# Otters\n\nOtters hold hands while they sleep in the water.")
    for seed in (1, 1, 2):
        complete(server, [{"role": "user", "content": "I really love otters"}], temperature=1.2, seed=seed)
    call(server, "DELETE", "/v1/documents/uploads/otters.md")
    assert written[0][0][0][0] == written[1][0][0][0] != written[2][0][0][0]


@pytest.mark.parametrize(
    "options", [{"n": 2}, {"presence_penalty": 1}, {"logprobs": True}, {"temperature": 9}, {"tool_choice": "required"}]
)
def test_an_unsupported_parameter_gets_openais_error(server, options):
    with pytest.raises(openai.BadRequestError) as refusal:
        complete(server, **options)
    assert refusal.value.param == next(iter(options))


@pytest.mark.parametrize(
    ("body", "headers", "status", "cause"),
    [
        ("{", {}, 400, "JSON"),
        ('{"messages": []}', {}, 400, "messages"),
        (json.dumps({"messages": [{"role": "user", "content": "a" * 10_001}]}), {}, 400, "10,000"),
        ('{"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}', {}, 400, "content.0.type"),
        (None, {"Content_Length": "2000000"}, 413, "1 MB"),
        ("{}", {"Origin": "http://other.example"}, 403, "Origin"),
        ("{}", {"Origin": "null"}, 403, "Origin"),
        ("{}", {"Host": "other.example"}, 403, "Host"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_request_gets_a_4xx_that_names_the_cause(server, body, headers, status, cause):
    code, answer = call(server, "POST", "/v1/chat/completions", body, **headers)
    assert code == status
    assert cause in answer["error"]["message"]


def test_documents_come_and_go_and_a_name_is_never_a_path(server, tmp_path):
    asked = [{"role": "user", "content": "what is the gate code"}]
    assert call(server, "PUT", "/v1/documents/a.txt", "x", Origin="http://other.example")[0] == 403
    assert call(server, "PUT", "/v1/documents/a.pdf", "x")[0] == 422
    assert call(server, "PUT", "/v1/documents/a.txt", "x", Content_Type="multipart/form-data; boundary=a")[0] == 415
    _, added = call(server, "PUT", f"/v1/documents/{tmp_path}/gate.txt", "The gate code is 4711.")
    assert not list(tmp_path.iterdir())
    assert {"name": added["name"], "passages": 1} in call(server, "GET", "/v1/documents")[1]["data"]
    assert "4711" in complete(server, asked).choices[0].message.content
    assert [call(server, "DELETE", f"/v1/documents/{added['name']}")[0] for _ in range(2)] == [200, 404]
    assert "4711" not in complete(server, asked).choices[0].message.content


def test_an_upload_replaces_only_a_document_of_the_same_name(server):
    names = ["Q: a.md", "A: a.md", "hr/a.md", "it/a.md", "it\\a.md", "9.41\u202fAM.md", "会議\u3000メモ.md", "hr/a.md"]
    answers = [call(server, "PUT", f"/v1/documents/{quote(name)}", "A fact.")[1] for name in names]
    assert [answer["replaced"] for answer in answers] == [False] * 7 + [True]
    assert {call(server, "DELETE", f"/v1/documents/uploads/{quote(name)}")[0] for name in set(names)} == {200}
    assert call(server, "PUT", "/v1/documents/a%1Bb.md", "A fact.")[0] == 400


def test_a_wrong_route_is_named(server):
    status, answer = call(server, "POST", "/chat/completions", "{}")
    assert (status, answer["error"]["message"]) == (404, "Not Found: POST /chat/completions.")
    assert call(server, "GET", "/v1/chat/completions")[0] == 405


def test_parameters_that_change_nothing_are_accepted(server):
    idle = {"functions": [], "function_call": "none", "stream_options": {"include_usage": None}, "stop": "zzz"}
    idle |= {
        "tools": [{"type": "function", "function": {"name": "now"}}],
        "reasoning_effort": "low",
        "verbosity": "low",
    }
    history = [{"role": "assistant", "content": None}, {"role": "tool", "content": "noon"}, *MOON]
    message = complete(server, history, extra_body={**idle, "include_candidates": True}).choices[0].message
    assert "384,400" in message.content
    thanks = complete(server, [{"role": "user", "content": "thanks"}], extra_body={"include_candidates": True})
    assert message.candidates and thanks.choices[0].message.candidates == []


def test_a_key_guards_the_api_and_other_addresses_need_one(shipped, capsys, monkeypatch):
    with serving(shipped, "secret") as locked:
        assert call(locked, "GET", "/v1/documents", Authorization="Bearer wrong")[0] == 401
        assert call(locked, "GET", "/health")[0] == 200
        assert complete(locked).choices[0].message.citations
    monkeypatch.delenv("KG_BART_API_KEY", raising=False)
    assert cli.main(["serve", "--host", "0.0.0.0"]) == 1
    assert "KG_BART_API_KEY" in capsys.readouterr().err


def test_waiting_requests_are_bounded_batched_and_freed_by_a_hang_up(server, monkeypatch):
    gate, sizes, write = threading.Event(), [], server.worker._write

    def held(answers, *how):
        sizes.append(len(answers))
        gate.wait(60)
        return write(answers, *how)

    monkeypatch.setattr(server.worker, "_write", held)
    monkeypatch.setattr(workers, "QUEUE", 3)
    questions = {"how far away is the moon": "384,400", "who created python": "Guido", "how high is everest": "8,849"}
    with ThreadPoolExecutor(4) as pool:
        busy = pool.submit(complete, server)
        wait_until(lambda: sizes)
        asked = [pool.submit(complete, server, [{"role": "user", "content": text}]) for text in questions]
        wait_until(lambda: len(server.worker.waiting) == 3)
        assert call(server, "GET", "/health")[0] == 200
        with pytest.raises(openai.RateLimitError):
            complete(server)
        monkeypatch.setattr(workers, "QUEUE", 4)
        leaver = send(server, "POST", "/v1/chat/completions", json.dumps({"messages": MOON}))
        wait_until(lambda: len(server.worker.waiting) == 4)
        leaver.close()
        wait_until(server.worker.waiting[-1].result.cancelled)
        gate.set()
        for future, answer in zip([busy, *asked], ["384,400", *questions.values()], strict=True):
            assert answer in future.result().choices[0].message.content
    assert sizes == [1, 3]
