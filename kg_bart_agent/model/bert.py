"""Two small public BERTs for ordinary retrieval work: a reranker and a sentence embedder.

BERT's layers are the same as those of BART's encoder, so they run on ours, packed.
"""

import json
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from tokenizers import Tokenizer
from torch import Tensor, nn

from kg_bart_agent.model import pretrained
from kg_bart_agent.model.layers import EncoderLayer, LayerShape, Linear
from kg_bart_agent.model.tokens import encodable
from kg_bart_agent.runtime import precision as precisions
from kg_bart_agent.runtime.cache import Cache
from kg_bart_agent.runtime.packing import Encoded, Packing, chunks

RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
CACHED_VECTORS = 32768
_PARTS = {
    "qkv": ["attention.self.query", "attention.self.key", "attention.self.value"],
    "out": ["attention.output.dense"],
    "norm": ["attention.output.LayerNorm"],
    "fc1": ["intermediate.dense"],
    "fc2": ["output.dense"],
    "final_norm": ["output.LayerNorm"],
}


class Bert:
    def __init__(self, name: str, longest: int, precision: str, device: torch.device | None) -> None:
        self.device = device or torch.device("cpu")
        with pretrained.reading(name, "Or put a copy into the Hugging Face cache."):
            config = json.loads(Path(pretrained.fetch(name, "config.json")).read_bytes())
            self.tokenizer = Tokenizer.from_file(pretrained.fetch(name, "tokenizer.json"))
            weights = pretrained.read_weights(name)
        self.weights = {key.removeprefix("bert."): weights.pop(key).to(self.device) for key in list(weights)}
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
        precision = precisions.resolve(precision, self.device, self.shape.width)
        for module in self.layers.modules():
            if isinstance(module, Linear):
                module.pack(precision, release=True)

    def affine(self, name: str) -> tuple[Tensor, Tensor]:
        return self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]

    def encode(self, inputs: Sequence[Sequence[str]], *, brief: bool = False) -> Iterator[Encoded]:
        """The states of each text or pair of texts, a chunk at a time."""
        texts = ([encodable(text[:4000]) for text in parts] for parts in inputs)
        for chunk in chunks(
            [self.tokenizer.encode(parts[0], parts[1] if parts[1:] else None) for parts in texts], self.device
        ):
            packing = Packing([len(tokens) for tokens in chunk], self.device, brief * len(chunk))
            indexes = {
                "word": packing.join([tokens.ids for tokens in chunk]),
                "token_type": packing.join([tokens.type_ids for tokens in chunk]),
                "position": packing.positions,
            }
            tables = (self.weights[f"embeddings.{kind}_embeddings.weight"] for kind in indexes)
            x = torch.stack(list(map(F.embedding, indexes.values(), tables))).sum(0)
            x = F.layer_norm(x, x.shape[-1:], *self.affine("embeddings.LayerNorm"), self.shape.epsilon)
            for layer in self.layers:
                x = layer(x, packing, layer is self.layers[-1])
            yield packing.split(x)


class Reranker(Bert):
    def __init__(self, precision: str = "auto", device: torch.device | None = None) -> None:
        super().__init__(RERANKER, 192, precision, device)

    @torch.inference_mode()
    def __call__(self, question: str, passages: Sequence[str]) -> list[float]:
        """How well each passage answers the question, as a logit."""
        scores: list[float] = []
        for chunk in self.encode([(question, passage) for passage in passages], brief=True):
            pooled = F.linear(chunk.markers.float(), *self.affine("pooler.dense"))
            scores += F.linear(pooled.tanh(), *self.affine("classifier"))[:, 0].tolist()
        return scores


class Embedder(Bert):
    def __init__(self, name: str, precision: str = "auto", device: torch.device | None = None) -> None:
        super().__init__(name, 64, precision, device)
        self.cache: Cache[str] = Cache(CACHED_VECTORS)

    @torch.inference_mode()
    def __call__(self, texts: Sequence[str]) -> dict[str, np.ndarray]:
        """Each text's mean token state, as a unit vector."""
        found = self.cache.read(texts)
        missing = sorted({text for text in texts if text not in found}, key=lambda text: (len(text), text))
        vectors = (
            vector
            for chunk in self.encode([(text,) for text in missing])
            for vector in F.normalize(torch.stack([states.float().mean(0) for states in chunk.states])).cpu().split(1)
        )
        self.cache.write(new := dict(zip(missing, vectors, strict=True)))
        return {text: vector.numpy()[0] for text, vector in (found | new).items()}


@lru_cache(maxsize=2)
def shared_embedder(name: str, precision: str, device: torch.device) -> Embedder:
    """It is frozen, so the selector and the filter can share one, and its cache outlives training steps."""
    return Embedder(name, precision, device)
