"""Small public BERTs for ordinary retrieval work: a sentence embedder, a reranker and an extractive reader.

BERT's layers are the same as those of BART's encoder, so they run on ours, packed.
"""

import json
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, chain
from typing import NamedTuple, Protocol

import numpy as np
import torch
import torch.nn.functional as F
from tokenizers import Encoding, Tokenizer
from torch import Tensor, nn

from kg_bart_agent.model import hub, pretrained
from kg_bart_agent.model.layers import EncoderLayer, LayerShape, Linear, measure_input_peaks
from kg_bart_agent.model.tokens import encodable
from kg_bart_agent.runtime import precision as precisions
from kg_bart_agent.runtime.cache import Cache
from kg_bart_agent.runtime.packing import Encoded, Packing, chunks

RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
RETRIEVER = "intfloat/e5-small-v2"
READER = "deepset/tinyroberta-squad2"
ENTAILMENT = "cross-encoder/nli-MiniLM2-L6-H768"
CACHED_VECTORS = 32768
SENTENCE_TOKENS = 64
_WORDS = "embeddings.word_embeddings.weight"
_PARTS = {
    "qkv": ["attention.self.query", "attention.self.key", "attention.self.value"],
    "out": ["attention.output.dense"],
    "norm": ["attention.output.LayerNorm"],
    "fc1": ["intermediate.dense"],
    "fc2": ["output.dense"],
    "final_norm": ["output.LayerNorm"],
}


class Tokenized(Protocol):
    @property
    def ids(self) -> list[int]: ...

    @property
    def type_ids(self) -> list[int]: ...

    def __len__(self) -> int: ...


class Bert:
    def __init__(self, name: str, longest: int, precision: str | None, device: torch.device | None) -> None:
        """With no precision, the layers are left for the caller to `pack`."""
        self.device = device or torch.device("cpu")
        with pretrained.reading(name, "Or put a copy into the Hugging Face cache."):
            config = json.loads((hub.config_folder(name) / "config.json").read_bytes())
            self.tokenizer = Tokenizer.from_file(str(hub.fetch(name, "tokenizer.json")))
            weights = pretrained.read_weights(name)
        prefix = f"{config['model_type']}."
        self.weights = {key.removeprefix(prefix): weights.pop(key).to(self.device).float() for key in list(weights)}
        self.first_position = config["pad_token_id"] + 1 if config["model_type"] == "roberta" else 0
        self.tokenizer.encode_special_tokens = True
        self.tokenizer.no_padding()
        self.tokenizer.enable_truncation(longest)
        self.shape = LayerShape(
            config["hidden_size"],
            config["num_attention_heads"],
            config["intermediate_size"],
            epsilon=config["layer_norm_eps"],
        )
        self.layers = nn.ModuleList(EncoderLayer(self.shape) for _ in range(config["num_hidden_layers"]))
        for depth, layer in enumerate(self.layers.eval()):
            own = pretrained.rename(self.weights, f"encoder.layer.{depth}.", "", _PARTS)
            layer.load_state_dict(own, assign=True)
        if precision is not None:
            self.pack(precision)

    def pack(self, precision: str) -> None:
        precision = precisions.resolve(precision, self.device, self.shape.width)
        peaks = {}
        if precision == "int8":
            peaks = measure_input_peaks(self.layers, lambda text: list(self.encode(self.tokenize([text]))))
        for module in self.layers.modules():
            if isinstance(module, Linear):
                module.pack(precision, peaks.get(module), release=True)

    def affine(self, name: str) -> tuple[Tensor, Tensor]:
        return self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]

    def tokenize(self, inputs: Sequence[str] | Sequence[tuple[str, str]]) -> list[Encoding]:
        def fit(text: str) -> str:
            return encodable(text[:4000])

        return self.tokenizer.encode_batch(
            [fit(one) if isinstance(one, str) else tuple(map(fit, one)) for one in inputs]
        )

    def encode(self, inputs: Sequence[Tokenized], *, marker_only: bool = False) -> Iterator[Encoded]:
        """The states of each text or pair of texts, a chunk at a time."""
        for chunk in chunks(inputs, self.device):
            packing = Packing([len(tokens) for tokens in chunk], self.device, marker_only * len(chunk))
            indexes = {
                "word": packing.join([tokens.ids for tokens in chunk]),
                "token_type": packing.join([tokens.type_ids for tokens in chunk]),
                "position": packing.positions + self.first_position,
            }
            tables = (self.weights[f"embeddings.{kind}_embeddings.weight"] for kind in indexes)
            x = torch.stack(list(map(F.embedding, indexes.values(), tables))).sum(0)
            x = F.layer_norm(x, x.shape[-1:], *self.affine("embeddings.LayerNorm"), self.shape.epsilon)
            for layer in self.layers:
                x = layer(x, packing, layer is self.layers[-1])
            yield packing.split(x)


class Reranker(Bert):
    def __init__(self, precision: str = "auto", device: torch.device | None = None) -> None:
        super().__init__(RERANKER, 256, precision, device)

    @torch.inference_mode()
    def __call__(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        """How well the text of each pair answers its question, as a logit."""
        scores: list[float] = []
        for chunk in self.encode(self.tokenize(pairs), marker_only=True):
            pooled = F.linear(chunk.markers.float(), *self.affine("pooler.dense"))
            scores += F.linear(pooled.tanh(), *self.affine("classifier"))[:, 0].tolist()
        return scores


class Reading(NamedTuple):
    """An extractive reader's logits for each token of a text, less those of giving no answer."""

    offsets: np.ndarray  # where each token starts, in characters
    starts: np.ndarray
    ends: np.ndarray


class Reader(Bert):
    def __init__(self, precision: str = "auto", device: torch.device | None = None) -> None:
        super().__init__(READER, 320, precision, device)

    @torch.inference_mode()
    def __call__(self, pairs: Sequence[tuple[str, str]]) -> list[Reading]:
        """Where in the text of each pair the answer to its question may start and end."""
        inputs = self.tokenize(pairs)
        states = [states for chunk in self.encode(inputs) for states in chunk.states]
        readings = []
        for tokens, own in zip(inputs, states, strict=True):
            logits = F.linear(own.float(), *self.affine("qa_outputs")).cpu().numpy()
            in_text = np.array(tokens.sequence_ids) == 1
            starts, ends = (logits - logits[0])[in_text].T
            readings.append(Reading(np.array(tokens.offsets)[in_text, 0], starts, ends))
        return readings


class Embedder(Bert):
    def __init__(self, name: str, precision: str = "auto", device: torch.device | None = None) -> None:
        super().__init__(name, 256, precision, device)
        self.cache: Cache[str] = Cache(CACHED_VECTORS)

    @torch.inference_mode()
    def embed(self, texts: Sequence[str], longest: int = 256) -> Tensor:
        """[texts, width]: each text's mean token state, as a unit vector."""
        self.tokenizer.enable_truncation(longest)
        means = [states.float().mean(0) for chunk in self.encode(self.tokenize(texts)) for states in chunk.states]
        return F.normalize(torch.stack(means)).cpu() if means else torch.empty(0, self.shape.width)

    def word_vectors(self, words: Sequence[str]) -> np.ndarray:
        """[words, width]: unit vectors from the embedding table alone, which are near for synonyms."""
        ids = [tokens.ids[1:-1] or tokens.ids for tokens in self.tokenize(words)]
        starts = torch.tensor([0, *accumulate(map(len, ids))][:-1], device=self.device)
        flat = torch.tensor(list(chain(*ids)), device=self.device)
        means = F.embedding_bag(flat, self.weights[_WORDS], starts)
        return F.normalize(means).cpu().numpy()

    @torch.inference_mode()
    def __call__(self, texts: Sequence[str]) -> dict[str, np.ndarray]:
        """The vectors of sentences, which are cached."""
        found = self.cache.read(texts)
        missing = sorted({text for text in texts if text not in found}, key=lambda text: (len(text), text))
        new = dict(zip(missing, self.embed(missing, SENTENCE_TOKENS)[:, None], strict=True))
        self.cache.write(new)
        return {text: vector.numpy()[0] for text, vector in (found | new).items()}


@lru_cache(maxsize=2)
def shared_embedder(name: str, precision: str, device: torch.device) -> Embedder:
    """It is frozen, so the selector and the filter can share one, and its cache outlives training steps."""
    return Embedder(name, precision, device)


@lru_cache(maxsize=1)
def shared_reranker(precision: str, device: torch.device) -> Reranker:
    return Reranker(precision, device)
