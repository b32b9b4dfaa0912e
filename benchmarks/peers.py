"""The chat's four models on sentence-transformers, and its search by words on bm25s, each at its best settings.

The rest of a turn is our own code, so the signals are the same. These libraries do not fit our pins, so this module
runs in an environment of its own, made from `peers.txt`. `benchmarks.turns` drives it.
"""

import os
import shutil
import timeit
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import chain
from pathlib import Path
from queue import SimpleQueue
from typing import Any, NamedTuple

# OpenVINO, NNCF and ONNX Runtime send usage reports unless these are set before they are imported.
os.environ.update(CI="true", NNCF_CI="1", ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")

import bm25s
import numpy as np
import torch
import torch.nn.functional as F
from cachetools import LRUCache
from safetensors import safe_open
from sentence_transformers import CrossEncoder, SentenceTransformer
from transformers import AutoModelForQuestionAnswering, AutoTokenizer

from kg_bart_agent import Chat, Reply, Utterance
from kg_bart_agent.assistant.models import Models
from kg_bart_agent.documents.snapshot import Snapshot
from kg_bart_agent.model import hub
from kg_bart_agent.model.bert import CACHED_VECTORS, EMBEDDER, READER, RERANKER, RETRIEVER, SENTENCE_TOKENS, Reading
from kg_bart_agent.runtime.precision import fast_bf16
from kg_bart_agent.words import all_stems, stems

Pair = tuple[str, str]

TASKS = {
    EMBEDDER: "FeatureExtraction",
    RETRIEVER: "FeatureExtraction",
    RERANKER: "SequenceClassification",
    READER: "QuestionAnswering",
}
WINDOW_TOKENS, READER_TOKENS = 256, 320  # our own truncation lengths
CONTEXT_TERMS = 8  # as in `lexical.search`
BATCH_SIZES = (1, 2, 4, 8, 16, 32, 64)
UNTUNED_BATCH_SIZE = 8
TUNING_CALLS = 4  # of each kind, replayed at each batch size
TUNING_PATIENCE = 1.25  # larger batches are not tried after one that takes this many times the best
LONG_TEXT = 300  # characters: windows and sentences are reranked at batch sizes of their own
CPU = torch.device("cpu")


def export(variant: str, scratch: Path, samples: Sequence[Pair]) -> dict[str, Path]:
    """Each model's folder for this variant, made if it is missing. `samples` calibrate OpenVINO's int8."""
    folders = {}
    for name in TASKS:
        if variant == "torch":
            folders[name] = hub.model_folder(name)
            continue
        folder = folders[name] = scratch / variant / Path(name).name
        if not folder.exists():
            partial_folder = folder.with_name("partial")  # so that an interrupted export is not taken for a whole one
            shutil.rmtree(partial_folder, ignore_errors=True)
            if variant.startswith("onnx"):
                _export_onnx(name, partial_folder, int8=variant.endswith("int8"))
            else:
                _export_openvino(name, partial_folder, samples if variant.endswith("int8") else None)
            AutoTokenizer.from_pretrained(hub.model_folder(name)).save_pretrained(partial_folder)
            partial_folder.rename(folder)
    return folders


def _export_onnx(name: str, folder: Path, int8: bool) -> None:
    """With every fusion that is meant for a CPU (O3), and then dynamic quantisation."""
    import onnx
    from onnxruntime.quantization import quantize_dynamic
    from optimum import onnxruntime as optimum

    model = getattr(optimum, f"ORTModelFor{TASKS[name]}").from_pretrained(hub.model_folder(name), export=True)
    optimum.ORTOptimizer.from_pretrained(model).optimize(optimum.AutoOptimizationConfig.O3(), folder, file_suffix="")
    if int8:
        path = folder / "model.onnx"
        quantize_dynamic(path, path, per_channel=True, extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT})


def _export_openvino(name: str, folder: Path, samples: Sequence[Pair] | None) -> None:
    """With samples, it is quantised statically, as sentence-transformers does it."""
    import nncf
    from optimum import intel

    source = hub.model_folder(name)
    model = getattr(intel, f"OVModelFor{TASKS[name]}").from_pretrained(source, export=True, compile=False)
    if samples is not None:
        tokenize = partial(AutoTokenizer.from_pretrained(source), truncation=True, max_length=WINDOW_TOKENS)
        inputs = []
        for question, text in samples:
            texts = [text] if TASKS[name] == "FeatureExtraction" else [question, text]
            inputs.append(dict(tokenize(*texts, return_tensors="np")))
        model.model = nncf.quantize(
            model.model, nncf.Dataset(inputs), subset_size=len(inputs), model_type=nncf.ModelType.TRANSFORMER
        )
    model.save_pretrained(folder)


def _model_options(backend: str, threads: int) -> dict[str, Any]:
    if backend == "torch":
        return {"dtype": torch.bfloat16 if fast_bf16(CPU) else torch.float32}
    if backend == "openvino":
        precision = "bf16" if fast_bf16(CPU) else "f32"
        hints = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_PRECISION_HINT": precision}
        return {"ov_config": hints | {"INFERENCE_NUM_THREADS": str(threads)}}
    import onnxruntime  # it has no bf16 on x86

    session = onnxruntime.SessionOptions()
    session.intra_op_num_threads = threads
    # Each model has a thread pool, which would otherwise keep a core busy while the next model runs.
    session.add_session_config_entry("session.force_spinning_stop", "1")
    return {"provider": "CPUExecutionProvider", "session_options": session}


def _reader_class(backend: str) -> Any:
    """sentence-transformers has no extractive reader, so it comes from the library under the same back end."""
    if backend == "onnx":
        from optimum.onnxruntime import ORTModelForQuestionAnswering

        return ORTModelForQuestionAnswering
    if backend == "openvino":
        from optimum.intel import OVModelForQuestionAnswering

        return OVModelForQuestionAnswering
    return AutoModelForQuestionAnswering


class Backend:
    """The four models. A call has a `kind`, which names its model, its truncation length and its batch size."""

    def __init__(self, variant: str, folders: dict[str, Path], threads: int, batch_sizes: dict[str, int]) -> None:
        backend = variant.removesuffix("-int8")
        # Beside another runtime, PyTorch only pools, and its idle threads would spin on that runtime's cores.
        torch.set_num_threads(threads if backend == "torch" else 1)

        def load(model_class: Any, name: str) -> Any:
            options = _model_options(backend, threads)
            return model_class(str(folders[name]), device="cpu", backend=backend, model_kwargs=options)

        self.embedder = load(SentenceTransformer, EMBEDDER)
        self.retriever = load(SentenceTransformer, RETRIEVER)
        self.reranker = load(CrossEncoder, RERANKER)
        self.reranker.max_seq_length = WINDOW_TOKENS
        self.reader = _reader_class(backend).from_pretrained(folders[READER], **_model_options(backend, threads))
        self.reader_tokenizer = AutoTokenizer.from_pretrained(folders[READER])
        self.kinds: dict[str, Callable[[list, int], Sequence]] = {
            "embed windows": partial(self._embed, self.embedder, WINDOW_TOKENS),
            "embed passages": partial(self._embed, self.retriever, WINDOW_TOKENS),
            "embed sentences": partial(self._embed, self.embedder, SENTENCE_TOKENS),
            "embed queries": partial(self._embed, self.retriever, SENTENCE_TOKENS),
            "rerank windows": self._rerank,
            "rerank sentences": self._rerank,
            "read": self._read,
        }
        self.batch_sizes = batch_sizes
        self.first_calls: dict[str, list[list]] = defaultdict(list)

    def __call__(self, kind: str, inputs: list) -> Sequence:
        """One output for each input."""
        if len(self.first_calls[kind]) < TUNING_CALLS:
            self.first_calls[kind].append(inputs)
        return self.kinds[kind](inputs, self.batch_sizes.get(kind, UNTUNED_BATCH_SIZE))

    def best_batch_sizes(self) -> dict[str, int]:
        """For each kind of call so far, found by replaying its first calls."""
        best = {}
        for kind, calls in self.first_calls.items():
            seconds = {}
            for size in BATCH_SIZES:
                replays = [partial(self.kinds[kind], inputs, size) for inputs in calls]
                seconds[size] = sum(min(timeit.repeat(replay, number=1, repeat=2)) for replay in replays)
                if size >= max(map(len, calls)) or seconds[size] > TUNING_PATIENCE * min(seconds.values()):
                    break
            best[kind] = min(seconds, key=seconds.__getitem__)
        return best

    def _embed(self, model: SentenceTransformer, longest: int, texts: list[str], batch_size: int) -> Sequence:
        model.max_seq_length = longest
        vectors = model.encode(texts, batch_size=batch_size, convert_to_tensor=True, show_progress_bar=False)
        return list(F.normalize(vectors.float()).numpy())

    def _rerank(self, pairs: list[Pair], batch_size: int) -> list[float]:
        logits = torch.nn.Identity()
        return self.reranker.predict(
            pairs, batch_size=batch_size, activation_fn=logits, show_progress_bar=False
        ).tolist()

    @torch.inference_mode()
    def _read(self, pairs: list[Pair], batch_size: int) -> list[Reading]:
        """In batches of like length, as sentence-transformers makes them."""
        order = sorted(range(len(pairs)), key=lambda row: len(pairs[row][0]) + len(pairs[row][1]))
        readings = {}
        for start in range(0, len(order), batch_size):
            rows = order[start : start + batch_size]
            batch = self.reader_tokenizer(
                [pairs[row] for row in rows],
                padding=True,
                truncation=True,
                max_length=READER_TOKENS,
                return_tensors="pt",
            )
            output = self.reader(**batch)
            logits = torch.stack([output.start_logits, output.end_logits], dim=2).float().numpy()  # [rows, tokens, 2]
            for row, tokens, own in zip(rows, batch.encodings, logits, strict=True):
                in_text = np.array(tokens.sequence_ids) == 1
                starts, ends = (own - own[0])[in_text].T
                readings[row] = Reading(np.array(tokens.offsets)[in_text, 0], starts, ends)
        return [readings[row] for row in range(len(pairs))]


class PeerModels(Models):
    """It skips `Models.__init__`, so a method that it does not override fails and cannot run our own models."""

    def __init__(self, backend: Backend) -> None:
        self.device = CPU
        self.run: Callable[[str, list], Sequence] = backend
        self.memo: LRUCache[tuple[str, str], np.ndarray] = LRUCache(2 * CACHED_VECTORS)  # ours has one an embedder
        self.tokenizer = AutoTokenizer.from_pretrained(hub.model_folder(EMBEDDER)).backend_tokenizer
        self.tokenizer.no_padding()
        with safe_open(hub.weight_files(EMBEDDER)[0], "pt") as file:
            self.word_table = file.get_tensor("embeddings.word_embeddings.weight")

    def load(self) -> None:
        """The back end has loaded them."""

    def embed_windows(self, texts: Sequence[str]) -> np.ndarray:
        passages = self.run("embed passages", [f"passage: {text}" for text in texts])
        return np.stack([self.run("embed windows", list(texts)), passages], axis=1)

    def embed_queries(self, texts: Sequence[str]) -> np.ndarray:
        queries = self._memoized("embed queries", [f"query: {text}" for text in texts])
        return np.stack([self.embed_sentences(texts), queries], axis=1)

    def embed_sentences(self, texts: Sequence[str]) -> np.ndarray:
        return self._memoized("embed sentences", texts)

    def embed_words(self, words: Sequence[str]) -> np.ndarray:
        ids: list[int] = []
        starts = []
        for tokens in self.tokenizer.encode_batch(words):
            starts.append(len(ids))
            ids += tokens.ids[1:-1] or tokens.ids
        return F.normalize(F.embedding_bag(torch.tensor(ids), self.word_table, torch.tensor(starts))).numpy()

    def is_word(self, word: str) -> bool:
        return self.tokenizer.token_to_id(word) is not None

    def rerank(self, pairs: Sequence[Pair]) -> list[float]:
        are_long = sum(len(text) for _, text in pairs) > LONG_TEXT * len(pairs)
        return list(self.run("rerank windows" if are_long else "rerank sentences", list(pairs)))

    def read(self, pairs: Sequence[Pair]) -> list[Reading]:
        return list(self.run("read", list(pairs)))

    def _memoized(self, kind: str, texts: Sequence[str]) -> np.ndarray:
        missing = [text for text in dict.fromkeys(texts) if (kind, text) not in self.memo]
        if missing:
            for text, vector in zip(missing, self.run(kind, missing), strict=True):
                self.memo[kind, text] = vector
        return np.array([self.memo[kind, text] for text in texts])


class WordSearch:
    """`lexical.search` on bm25s, in memory, with the same terms and with SQLite's BM25 constants."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.ids = np.array(snapshot.ids())
        self.index = bm25s.BM25(k1=1.2, b=0.75, method="robertson")
        self.index.index([window.terms.split() for window in snapshot.windows(snapshot.ids())], show_progress=False)
        self.frequencies = snapshot.frequencies(self.index.vocab_dict)

    def __call__(self, snapshot: Snapshot, message: str, limit: int, context: str = "") -> list[int]:
        own = set(stems(message) or all_stems(message))
        own.update(term for term in all_stems(message) if len(term) <= 2)
        terms = sorted(own & self.frequencies.keys())
        if context:
            others = sorted((set(stems(context)) - own) & self.frequencies.keys())
            terms = 2 * terms + sorted(others, key=self.frequencies.__getitem__)[:CONTEXT_TERMS]
        if not terms:
            return []
        scores = self.index.get_scores(terms)
        best = np.argsort(-scores, kind="stable")[:limit]
        return self.ids[best[scores[best] > 0]].tolist()


class Request(NamedTuple):
    kind: str
    inputs: list
    outputs: Future


def batched_replies(chat: Chat, models: PeerModels, histories: Sequence[Sequence[Utterance]]) -> list[Reply]:
    """Each turn runs in a thread. When all are waiting, the commonest kind of call is made for all that want it."""
    backend = models.run
    arrivals: SimpleQueue[Request | None] = SimpleQueue()  # None says that a turn has ended

    def wait_for_batch(kind: str, inputs: list) -> Sequence:
        request = Request(kind, inputs, Future())
        arrivals.put(request)
        return request.outputs.result()

    models.run = wait_for_batch
    with ThreadPoolExecutor(len(histories)) as pool:
        turns = [pool.submit(chat.replies, [history]) for history in histories]
        for turn in turns:
            turn.add_done_callback(lambda _: arrivals.put(None))
        waiting: dict[str, list[Request]] = defaultdict(list)
        running = len(turns)
        while running:
            running -= 1
            if request := arrivals.get():
                waiting[request.kind].append(request)
            if waiting and not running:
                requests = waiting.pop(max(waiting, key=lambda kind: len(waiting[kind])))
                _serve(backend, requests)
                running = len(requests)
    models.run = backend
    return [turn.result()[0] for turn in turns]


def _serve(backend: Callable[[str, list], Sequence], requests: Sequence[Request]) -> None:
    """An input that several turns share is run once."""
    distinct = list(dict.fromkeys(chain.from_iterable(request.inputs for request in requests)))
    try:
        outputs = dict(zip(distinct, backend(requests[0].kind, distinct), strict=True))
    except Exception as error:  # the turns must hear of it, or they would wait for ever
        for request in requests:
            request.outputs.set_exception(error)
        return
    for request in requests:
        request.outputs.set_result([outputs[one] for one in request.inputs])
