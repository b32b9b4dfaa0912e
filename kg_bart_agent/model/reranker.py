"""A small public cross-encoder that says how well a passage answers a question.

It is a BERT, whose layers are the same as those of BART's encoder, so it runs on ours.
"""

import json
from collections.abc import Sequence
from pathlib import Path

import torch
import torch.nn.functional as F
from tokenizers import Tokenizer
from torch import nn

from kg_bart_agent.model import precision as precisions
from kg_bart_agent.model import pretrained
from kg_bart_agent.model.layers import EncoderLayer, LayerShape, Linear, Packing, chunks

RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
_LONGEST = 192  # tokens in a question and its passage
_PARTS = {
    "qkv": ["attention.self.query", "attention.self.key", "attention.self.value"],
    "out": ["attention.output.dense"],
    "norm": ["attention.output.LayerNorm"],
    "fc1": ["intermediate.dense"],
    "fc2": ["output.dense"],
    "final_norm": ["output.LayerNorm"],
}


class Reranker:
    def __init__(self, precision: str = "auto", device: torch.device | None = None) -> None:
        self.device = device or torch.device("cpu")
        with pretrained.reading(RERANKER, "Or put a copy into the Hugging Face cache."):
            config = json.loads(Path(pretrained.fetch(RERANKER, "config.json")).read_bytes())
            self.tokenizer = Tokenizer.from_file(pretrained.fetch(RERANKER, "tokenizer.json"))
            weights = {k: v.to(self.device) for k, v in pretrained.read_weights(RERANKER).items()}
        self.tokenizer.encode_special_tokens = True
        self.tokenizer.no_padding()
        self.tokenizer.enable_truncation(_LONGEST)
        self.shape = LayerShape(
            config["hidden_size"],
            config["num_attention_heads"],
            config["intermediate_size"],
            epsilon=config["layer_norm_eps"],
        )
        self.layers = nn.ModuleList(EncoderLayer(self.shape) for _ in range(config["num_hidden_layers"]))
        for depth, layer in enumerate(self.layers.eval()):
            own = pretrained.rename(weights, f"bert.encoder.layer.{depth}.", "", _PARTS)
            layer.load_state_dict(own, assign=True)
        for module in self.layers.modules():
            if isinstance(module, Linear):
                module.pack(precisions.resolve(precision, self.device, self.shape.width), release=True)
        self.weights = {name.removeprefix("bert."): value for name, value in weights.items()}

    def _affine(self, name: str) -> tuple[torch.Tensor, torch.Tensor]:
        return self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]

    @torch.inference_mode()
    def __call__(self, question: str, passages: Sequence[str]) -> list[float]:
        """A logit for each passage."""
        scores: list[float] = []
        for pairs in chunks([self.tokenizer.encode(question, text) for text in passages], self.device):
            packing = Packing([len(pair) for pair in pairs], self.device)
            inputs = {
                "word": packing.join([pair.ids for pair in pairs]),
                "token_type": packing.join([pair.type_ids for pair in pairs]),
                "position": packing.positions,
            }
            tables = (self.weights[f"embeddings.{kind}_embeddings.weight"] for kind in inputs)
            x = torch.stack(list(map(F.embedding, inputs.values(), tables))).sum(0)
            x = F.layer_norm(x, x.shape[-1:], *self._affine("embeddings.LayerNorm"), self.shape.epsilon)
            for layer in self.layers:
                x = layer(x, packing)
            pooled = F.linear(x[packing.starts], *self._affine("pooler.dense")).tanh()
            scores += F.linear(pooled, *self._affine("classifier"))[:, 0].tolist()
        return scores
