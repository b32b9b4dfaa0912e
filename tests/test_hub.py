"""Downloads, against a mock of the Hugging Face hub on loopback."""

import hashlib
import io
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import torch
from huggingface_hub import constants, hf_hub_download
from safetensors.torch import load_file, save
from tokenizers import Tokenizer
from torch.testing import assert_close
from transformers import BartForConditionalGeneration, BertConfig, BertModel

from kg_bart_agent import KgBartError, cli
from kg_bart_agent.assistant.models import Models
from kg_bart_agent.model import bert
from kg_bart_agent.model.checkpoint import Checkpoint
from kg_bart_agent.model.hub import REVISIONS
from kg_bart_agent.model.network import Architecture
from kg_bart_agent.plugin.options import RECIPES
from kg_bart_agent.report.judges import JUDGES
from tests import tiny

BASE, LARGE = "facebook/bart-base", "facebook/bart-large"
FILTER = {bert.EMBEDDER, bert.RETRIEVER, bert.RERANKER, bert.READER}
MAIN = "a" * 40


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.commits = {}  # the files of each (name, commit)
        self.requests = []  # (name, revision, user agent)
        self.fault = None
        self.closing = threading.Event()

    def publish(self, name, files, commit=None):
        self.commits[name, commit or REVISIONS.get(name, MAIN)] = files

    def go_down(self):
        self.fault = "down"
        self.requests.clear()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server
        name, _, rest = self.path[1:].partition("/resolve/")
        revision, _, filename = rest.partition("/")
        hub.requests.append((name, revision, self.headers["User-Agent"]))
        commit = MAIN if revision == "main" else revision
        files = hub.commits.get((name, commit))
        if hub.fault == "down":
            return
        if hub.fault in (f"429 {self.command}", f"503 {self.command}"):
            self.head(int(hub.fault[:3]), {})
        elif files is None:
            self.head(401, {"X-Error-Code": "RepoNotFound"})
        elif filename in files:
            self.send_file(files[filename], commit)
        elif hub.fault == "bare 404":  # as a mirror may answer
            self.head(404, {})
        else:
            self.head(404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit})

    do_HEAD = do_GET

    def send_file(self, body, commit):
        self.head(200, {"X-Repo-Commit": commit, "ETag": hashlib.sha256(body).hexdigest()}, len(body))
        if self.command == "GET":
            self.wfile.write(body[:10] if self.server.fault in ("cut", "stall") else body)
            if self.server.fault == "stall":
                self.server.closing.wait()

    def head(self, status, headers, length=0):
        self.send_response(status)
        for key, value in {**headers, "Content-Length": length}.items():
            self.send_header(key, value)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """The mock, an empty cache, and a client that retries without waiting."""
    with Hub() as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", False)
        monkeypatch.setenv("HF_TOKEN", "mock")
        monkeypatch.setattr(time, "sleep", lambda seconds: None)
        bert.shared_embedder.cache_clear()
        yield server
        bert.shared_embedder.cache_clear()
        server.closing.set()
        server.shutdown()


def files_of(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


@pytest.fixture(scope="module")
def large_layout(bart):
    """As facebook/bart-large: a bare `BartModel` in half precision, pickled in PyTorch's old format."""
    stored = BartForConditionalGeneration.from_pretrained(bart).model.half().state_dict()
    stored |= {"encoder.version": torch.ones(1), "decoder.version": torch.ones(1)}
    torch.save(stored, pickled := io.BytesIO(), _use_new_zipfile_serialization=False)
    files = files_of(bart)
    tokenizer = json.loads(files["tokenizer.json"])["model"]
    return {
        "config.json": files["config.json"],
        "pytorch_model.bin": pickled.getvalue(),
        "tokenizer.json": files["tokenizer.json"],
        "tokenizer_config.json": b'{"model_max_length": 1024}',
        "vocab.json": json.dumps(tokenizer["vocab"]).encode(),
        "merges.txt": "\n".join(["#version: 0.2", *map(" ".join, tokenizer["merges"])]).encode(),
    }


@pytest.fixture(scope="module")
def tiny_bert(bart):
    config = BertConfig(vocab_size=400, hidden_size=8, num_hidden_layers=1, num_attention_heads=2, intermediate_size=8)
    return {
        "config.json": config.to_json_string().encode(),
        "model.safetensors": save(BertModel(config).state_dict()),
        "tokenizer.json": files_of(bart)["tokenizer.json"],
    }


def start(name):
    return Checkpoint.new(name, Architecture()).build()


@pytest.mark.parametrize("fault", [None, "bare 404"])
def test_bart_larges_layout_trains_offline_after_a_download(hub, large_layout, bart, tmp_path, fault):
    hub.publish(LARGE, large_layout)
    hub.fault = fault
    assert cli.main(["download", "--recipe", "paper"]) == 0
    hub.go_down()
    tiny.train(None, tmp_path / "model", "--recipe", "paper", "-tstep", 1, "-vme", 1, "--short-final-eval", "true")
    assert_close(start(LARGE).bart.half().state_dict(), start(bart).bart.half().state_dict(), atol=0, rtol=0)
    assert hub.requests == []


@pytest.mark.parametrize("left_out", [["tokenizer.json"], ["tokenizer_config.json", "vocab.json", "merges.txt"]])
def test_a_cache_that_another_program_filled_needs_no_hub(hub, large_layout, bart, left_out):
    hub.publish(LARGE, large_layout)
    for filename in large_layout.keys() - left_out:
        hf_hub_download(LARGE, filename)
    hub.go_down()
    assert start(LARGE).vocabulary.encode(" the owl eats") == start(bart).vocabulary.encode(" the owl eats")
    assert hub.requests == []


def test_sharded_weights_load(hub, bart, tmp_path):
    BartForConditionalGeneration.from_pretrained(bart).save_pretrained(tmp_path / "shards", max_shard_size="100KB")
    files = files_of(bart) | files_of(tmp_path / "shards")
    del files["model.safetensors"]
    hub.publish("someone/bart", files)
    assert_close(start("someone/bart").bart.state_dict(), start(bart).bart.state_dict())


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ([], {*FILTER, BASE, bert.ENTAILMENT}),
        (["--replies", "written"], {*FILTER, BASE}),
        (["--replies", "quoted"], FILTER),
        (["--recipe", "fast"], {BASE, bert.EMBEDDER}),
        (["--recipe", "paper", "--bart-model", BASE, "--scores", "groundedness"], {BASE, bert.ENTAILMENT}),
    ],
)
def test_download_fetches_what_is_needed_at_its_pinned_commit(hub, bart, tiny_bert, options, expected):
    for name in REVISIONS:
        hub.publish(name, files_of(bart) if name == BASE else tiny_bert)
    assert cli.main(["download", *options]) == 0
    assert {request[:2] for request in hub.requests} == {(name, REVISIONS[name]) for name in expected}
    assert not any("torch/" in agent or "agent/" in agent for *_, agent in hub.requests)  # the telemetry
    hub.go_down()
    assert cli.main(["download", *options]) == 0
    assert hub.requests == []


def test_a_users_model_loads_offline_after_a_download(hub, bart, tiny_bert, tmp_path):
    for name in [*FILTER, bert.ENTAILMENT, "someone/embedder"]:
        hub.publish(name, tiny_bert)
    hub.publish("someone/bart", files_of(bart))
    architecture = Architecture(lora_rank=2, flow_features=True, embedder="someone/embedder")
    saved = Checkpoint.new(bart, architecture)
    saved = saved.holding(saved.build())
    saved.bart_model = "someone/bart"
    saved.write(tmp_path / "model")
    assert cli.main(["download", "-mf", str(tmp_path / "model")]) == 0
    hub.go_down()
    Models("fp32", "cpu").load()
    Checkpoint.read(tmp_path / "model").build().flow.features([tiny.examples(1)[0].turn], "fp32")
    assert hub.requests == []


def test_a_change_upstream_does_not_reach_a_pinned_model(hub, bart, lively_bart):
    hub.publish(BASE, files_of(bart))
    hub.publish(BASE, files_of(lively_bart), MAIN)
    assert_close(start(BASE).bart.state_dict(), start(bart).bart.state_dict())


def test_every_default_model_is_pinned():
    used = {*FILTER, bert.ENTAILMENT, RECIPES["fast"]["bart_model"], RECIPES["fast"]["embedder"]}
    used.update(*(judge.models for judge in JUDGES.values()))
    assert used == REVISIONS.keys()


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("stall", "stalled"),
        ("cut", "was cut"),
        ("429 HEAD", "too many requests"),
        ("429 GET", "too many requests"),
        ("503 HEAD", "HTTP 503"),
        ("down", "cannot be reached"),
    ],
)
def test_each_failure_has_its_own_message_and_a_second_try_works(hub, bart, monkeypatch, fault, message):
    hub.publish(BASE, files_of(bart))
    hub.fault = fault
    with monkeypatch.context() as patch, pytest.raises(KgBartError, match=message) as caught:
        if fault == "stall":
            patch.setattr(constants, "HF_HUB_DOWNLOAD_TIMEOUT", 0.05)
        start(BASE)
    assert "the name" not in str(caught.value) and "\n" not in str(caught.value)
    hub.fault = None
    assert_close(start(BASE).bart.state_dict(), start(bart).bart.state_dict())


@pytest.mark.parametrize("name", ["someone/absent", "not a name"])
def test_a_wrong_name_is_blamed_on_the_name(hub, capsys, name):
    assert cli.main(["download", "--recipe", "paper", "--bart-model", name]) == 1
    assert "Check the name" in capsys.readouterr().err


class Payload:
    def __reduce__(self):
        return print, ("the pickle ran",)


def test_pickled_weights_that_are_damaged_or_hold_code_are_refused(large_layout, tmp_path, capsys):
    torch.save({"shared.weight": Payload()}, hostile := io.BytesIO())
    for weights in (hostile.getvalue(), large_layout["pytorch_model.bin"][:5000], b""):
        for filename, body in (large_layout | {"pytorch_model.bin": weights}).items():
            (tmp_path / filename).write_bytes(body)
        with pytest.raises(KgBartError, match="Cannot load"):
            start(str(tmp_path))
    assert "the pickle ran" not in capsys.readouterr().out


def test_a_mask_token_outside_the_table_trains_under_the_papers_recipe(bart, tmp_path):
    """As in facebook/bart-large-cnn."""
    files = files_of(bart)
    size = json.loads(files["config.json"])["vocab_size"]
    tokenizer = json.loads(files["tokenizer.json"])
    vocabulary = tokenizer["model"]["vocab"]
    vocabulary["madeupword"], vocabulary["<mask>"] = vocabulary["<mask>"], size
    next(token for token in tokenizer["added_tokens"] if token["content"] == "<mask>")["id"] = size
    for filename, body in (files | {"tokenizer.json": json.dumps(tokenizer).encode()}).items():
        (tmp_path / filename).write_bytes(body)
    path = tmp_path / "run" / "model"
    tiny.train(tmp_path, path, "--recipe", "paper", "-tstep", 2, "-vme", 1, "--short-final-eval", "true")
    assert Tokenizer.from_str(Checkpoint.read(path).tokenizer).token_to_id("<mask>") == size
    assert load_file(path)["weights/query_and_key"].isfinite().all()
