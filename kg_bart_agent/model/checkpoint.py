"""A model on disk: one safetensors file, so loading it runs no code.

The file holds the trained weights, BART's shape and its tokenizer. A model with adapters also
names its base weights, with a fingerprint to tell that they are still the same.
"""

import hashlib
import json
import zlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from kg_bart_agent.errors import KgBartError
from kg_bart_agent.files import write_whole
from kg_bart_agent.model import pretrained
from kg_bart_agent.model.bart import Bart, BartShape
from kg_bart_agent.model.network import Architecture, KgBart
from kg_bart_agent.model.tokens import Vocabulary

FORMAT = 2  # 2 added control tokens, the key weight, and weights in half precision
SHIPPED = Path(__file__).parent.parent / "zoo" / "base" / "model"


@dataclass
class Checkpoint:
    shape: BartShape
    tokenizer: str
    architecture: Architecture
    bart_model: str
    fingerprint: str = ""  # of the base weights; empty until they have been read
    options: dict[str, Any] = field(default_factory=dict)  # how it was trained
    trained_on: set[int] = field(default_factory=set)  # a hash of each training turn
    weights: dict[str, Tensor] = field(default_factory=dict)
    optimizer: dict[str, Tensor] = field(default_factory=dict)
    progress: dict[str, Any] = field(default_factory=dict)

    @property
    def public_name(self) -> str:
        """The base's name on the hub or, of a folder, the last part."""
        base = Path(self.bart_model)
        return base.name if base.is_absolute() else self.bart_model

    @classmethod
    def new(cls, bart_model: str, architecture: Architecture) -> "Checkpoint":
        return cls(*pretrained.bart_shape_and_tokenizer(bart_model), architecture, bart_model)

    @classmethod
    def read(cls, path: str | Path) -> "Checkpoint":
        if not Path(path).is_file():
            raise KgBartError(f"There is no model at {path}. Check the path, or train one first.")
        try:
            with safe_open(path, "pt", backend="pread") as file:
                head = json.loads(file.metadata()["kg_bart"])
                if head["format"] > FORMAT:
                    raise KgBartError(
                        f"{path} has format {head['format']}, and this release reads up to "
                        f"{FORMAT}. Upgrade kg_bart_agent."
                    )
                tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            if head["checksum"] != _checksum(tensors):
                raise ValueError("its checksum is wrong")
            return cls(
                BartShape(**head["shape"]),
                zlib.decompress(tensors["tokenizer"].numpy().tobytes()).decode(),
                Architecture(**head["architecture"]),
                head["bart_model"],
                head["fingerprint"],
                head["options"],
                set(tensors["trained_on"].tolist()),
                _section(tensors, "weights/"),
                _section(tensors, "optimizer/"),
                head["progress"],
            )
        except (SafetensorError, OSError, KeyError, TypeError, ValueError) as error:
            raise KgBartError(
                f"{path} is damaged, or is not a kg_bart_agent model ({error}). Copy it again, or train a new one."
            ) from error

    def write(self, path: str | Path) -> None:
        packed = bytearray(zlib.compress(self.tokenizer.encode()))
        tensors = {
            "tokenizer": torch.frombuffer(packed, dtype=torch.uint8),
            "trained_on": torch.tensor(sorted(self.trained_on), dtype=torch.int64),
            **{f"weights/{name}": value for name, value in self.weights.items()},
            **{f"optimizer/{name}": value for name, value in self.optimizer.items()},
        }
        tensors = {name: value.detach().cpu().contiguous() for name, value in tensors.items()}
        head = {
            "format": FORMAT,
            "checksum": _checksum(tensors),
            "shape": asdict(self.shape),
            "architecture": asdict(self.architecture),
            # Only adapters need to find their base again; other models keep no folder's path.
            "bart_model": self.bart_model if self.architecture.lora_rank else self.public_name,
            "fingerprint": self.fingerprint,
            "options": self.options,
            "progress": self.progress,
        }
        write_whole(path, save(tensors, {"kg_bart": json.dumps(head)}))

    def build(self, dropout: float | None = None) -> KgBart:
        """The network, on the CPU. It may share tensors with this object, which the caller should then let go."""
        shape, weights = self.shape, self.weights
        if dropout is not None:
            shape = replace(shape, dropout=dropout, attention_dropout=dropout, activation_dropout=dropout)
        with torch.device("meta"):
            bart = Bart(shape)
        if weights and not self.architecture.lora_rank:
            base = {name: value.float() for name, value in _section(weights, "bart.").items()}
        else:
            base = pretrained.bart_weights(self.bart_model, shape)
            fingerprint = _fingerprint(base)
            if self.fingerprint not in ("", fingerprint):
                raise KgBartError(
                    f"{self.bart_model!r} holds the wrong base weights: this model's adapters were "
                    "trained on others. Give the original ones with --bart-model."
                )
            self.fingerprint = fingerprint
        bart.load_state_dict(base, assign=True)
        network = KgBart(bart, self.vocabulary(), self.architecture)
        if network.flow is None:  # the model may have one that is not wanted
            weights = {name: value for name, value in weights.items() if not name.startswith("flow.")}
        if weights:
            network.load_state_dict(network.state_dict() | weights)
        return network

    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self.tokenizer, self.shape, self.architecture.start_token, self.architecture.control_tokens)

    def holding(self, network: KgBart) -> "Checkpoint":
        """A copy with the network's weights: all of them, or only adapters and the new parts."""
        whole = not network.architecture.lora_rank
        if whole and not all(hasattr(layer, "weight") for layer in network.linear_layers()):
            raise KgBartError("A chat keeps only packed weights, so it cannot save this model. Copy its file instead.")
        weights = {name: p for name, p in network.named_parameters() if whole or p.requires_grad}
        return replace(self, weights=dict(weights))


def _section(tensors: Mapping[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}


def _checksum(tensors: Mapping[str, Tensor]) -> int:
    total = 0
    for name in sorted(tensors):
        total = zlib.crc32(tensors[name].reshape(-1).numpy().data, total)
    return total


def _fingerprint(weights: Mapping[str, Tensor]) -> str:
    digest = hashlib.sha256()
    for name in sorted(weights):
        values = weights[name].flatten()
        digest.update(f"{name}{tuple(weights[name].shape)}".encode())
        digest.update(values[:: len(values) // 1000 + 1].numpy().tobytes())
    return digest.hexdigest()[:16]
