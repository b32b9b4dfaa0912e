"""Public weights, configs and tokenizers, under our names.

`transformers` takes seconds to import, so it is imported only to start a new model.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from kg_bart_agent.errors import KgBartError
from kg_bart_agent.model.bart import BartShape
from kg_bart_agent.model.hub import HubError, config_folder, fetch, first_line, weight_files

# Our name for each part of a layer, and Hugging Face's. Several names are stacked into one matrix.
_PARTS = {
    "qkv": ["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"],
    "out": ["self_attn.out_proj"],
    "norm": ["self_attn_layer_norm"],
    "fc1": ["fc1"],
    "fc2": ["fc2"],
    "final_norm": ["final_layer_norm"],
}
_DECODER_PARTS = _PARTS | {
    "cross_q": ["encoder_attn.q_proj"],
    "cross_kv": ["encoder_attn.k_proj", "encoder_attn.v_proj"],
    "cross_out": ["encoder_attn.out_proj"],
    "cross_norm": ["encoder_attn_layer_norm"],
}
_WORD_TABLES = ("word_embeddings.weight", "shared.weight", "embed_tokens.weight")


@contextmanager
def reading(name: str, cure: str = "Or give --bart-model a folder that holds the model.") -> Iterator[None]:
    """Turn a damaged file into one short error, and add the caller's cure to that of a failed download."""
    try:
        yield
    except HubError as error:
        raise HubError(f"{error} {cure}".strip()) from error
    except (OSError, ValueError, KeyError, SafetensorError) as error:
        raise KgBartError(
            f"Cannot load {name!r} ({first_line(error)}). Its files are damaged: delete them, and fetch them again."
        ) from error


def read_weights(name: str) -> dict[str, Tensor]:
    weights: dict[str, Tensor] = {}
    for path in weight_files(name):
        weights |= _map(path) if path.suffix == ".safetensors" else _unpickle(path)
    if Path(name).is_dir():  # unlike the hub's files, a user's own may be overwritten while they are in use
        weights |= {key: value.clone() for key, value in weights.items() if key.endswith(_WORD_TABLES)}
    return weights


def _map(path: Path) -> dict[str, Tensor]:
    """The layers' matrices stay mapped, as packing reads each only once. Their mapping then ends, and frees its pages.

    So the small tensors are copied. The word table gets a mapping of its own, which is read only as it is needed.
    """
    weights, apart = load_file(path), load_file(path)
    for name, value in weights.items():
        is_layer_matrix = value.dim() == 2 and (".layer." in name or ".layers." in name)
        if name.endswith(_WORD_TABLES):
            weights[name] = apart[name]
        elif not is_layer_matrix:
            weights[name] = value.clone()
    return weights


def _unpickle(path: Path) -> dict[str, Tensor]:
    """Tensors only, so that the file cannot run code."""
    try:
        return torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # a damaged pickle can raise anything
        raise ValueError(f"{path} is not a whole file of plain tensors") from error


def rename(weights: dict[str, Tensor], theirs: str, ours: str, parts: Mapping[str, list[str]]) -> dict[str, Tensor]:
    """Take one layer's weights out, under our names."""
    renamed = {}
    for part, names in parts.items():
        for kind in ("weight", "bias"):
            found = [weights.pop(f"{theirs}{name}.{kind}") for name in names]
            renamed[f"{ours}{part}.{kind}"] = torch.cat(found) if len(found) > 1 else found[0]
    return renamed


def rename_bart(weights: dict[str, Tensor], shape: BartShape) -> dict[str, Tensor]:
    """Empty a Hugging Face state dict into one for our `Bart`."""
    for name in list(weights):
        weights[name.removeprefix("model.")] = weights.pop(name).float()
    tied = ("shared.weight", "decoder.embed_tokens.weight", "encoder.embed_tokens.weight")
    renamed = {
        "output.weight": weights[next((name for name in tied if name in weights), tied[0])],
        "output.bias": weights.get("final_logits_bias", torch.zeros(1, shape.vocab_size))[0],
    }
    for stack, depth, parts in (
        ("encoder.", shape.encoder_layers, _PARTS),
        ("decoder.", shape.decoder_layers, _DECODER_PARTS),
    ):
        renamed[f"{stack}positions"] = weights[f"{stack}embed_positions.weight"]
        renamed |= rename(weights, stack, stack, {"norm": ["layernorm_embedding"]})
        for layer in (f"{stack}layers.{index}." for index in range(depth)):
            renamed |= rename(weights, layer, layer, parts)
    return renamed


def bart_weights(name: str, shape: BartShape) -> dict[str, Tensor]:
    with reading(name):
        weights = read_weights(name)
    try:
        return rename_bart(weights, shape)
    except KeyError as error:
        raise KgBartError(f"{name!r} holds the wrong base weights: it has no {error}. Check --bart-model.") from error


def bart_shape_and_tokenizer(name: str) -> tuple[BartShape, str]:
    """The shape of a BART, and its tokenizer as JSON."""
    with reading(name):
        path = fetch(name, "config.json")
        from transformers import AutoTokenizer, BartConfig

        config = BartConfig.from_json_file(path)
        if config.model_type != "bart" or config.activation_function != "gelu":
            raise KgBartError(f"{name!r} is not a BART. Try --bart-model facebook/bart-base.")
        tokenizer = AutoTokenizer.from_pretrained(config_folder(name), local_files_only=True)
    return BartShape(
        **{f.name: getattr(config, f.name) for f in fields(BartShape)}
    ), tokenizer.backend_tokenizer.to_str()
