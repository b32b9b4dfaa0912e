"""The files of a public model, from a folder, the Hugging Face cache or the hub.

A cached model is used without asking the hub, so a machine with no network waits for nothing.
"""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import (
    HfHubHTTPError,
    HFValidationError,
    LocalEntryNotFoundError,
    RepositoryNotFoundError,
    RevisionNotFoundError,
)
from huggingface_hub.utils import validate_repo_id

from kg_bart_agent.errors import KgBartError

# The shipped weights were trained on these commits, and the report's scores measured with them.
REVISIONS = {
    "facebook/bart-base": "aadd2ab0ae0c8268c7c9693540e9904811f36177",
    "sentence-transformers/all-MiniLM-L6-v2": "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    "intfloat/e5-small-v2": "ffb93f3bd4047442299a41ebb6fa998a38507c52",
    "cross-encoder/ms-marco-MiniLM-L6-v2": "233902d25c440f23af6f7d6e94d2946bac0bee0a",
    "deepset/tinyroberta-squad2": "12b287c9df677e28b07f0a023850dba68c997dbf",
    "cross-encoder/nli-MiniLM2-L6-H768": "b95119ce93d3e065de6214e38cd4a97b0f2f2c6d",
    "FacebookAI/roberta-base": "e2da8e2f811d1448a5b465c236feacd80ffbac7b",
}
# Any one of each of these will do. The first is preferred.
_WEIGHTS = ("model.safetensors", "model.safetensors.index.json", "pytorch_model.bin", "pytorch_model.bin.index.json")
_TOKENIZERS = ("tokenizer.json", "vocab.json")
_TOKENIZER_SETTINGS = ("tokenizer_config.json", "special_tokens_map.json", "added_tokens.json")


class HubError(KgBartError):
    """A model's files cannot be had."""


def config_folder(name: str) -> Path:
    """A folder with the model's config and tokenizer."""
    config = fetch(name, "config.json")
    if _find(name, _TOKENIZERS) is None:
        # Settings come first: once the tokenizer is cached, nothing more is asked for.
        for filename in _TOKENIZER_SETTINGS:
            _download(name, filename)
    if fetch(name, *_TOKENIZERS).name == "vocab.json":
        fetch(name, "merges.txt")
    return config.parent


def weight_files(name: str) -> list[Path]:
    """One file, or the shards."""
    path = fetch(name, *_WEIGHTS)
    if path.suffix != ".json":
        return [path]
    shards = set(json.loads(path.read_bytes())["weight_map"].values())
    return [fetch(name, shard) for shard in sorted(shards)]


def model_folder(name: str) -> Path:
    """A folder with the whole model, as `transformers` reads it."""
    folder = config_folder(name)
    weight_files(name)
    return folder


def fetch(name: str, *filenames: str) -> Path:
    """The first of these files that is here already, or else the first that the hub has."""
    if path := _find(name, filenames):
        return path
    for filename in filenames:
        if path := _download(name, filename):
            return path
    raise HubError(f"Cannot load {name!r}: it has no {' or '.join(filenames)}. Check the name.")


def _find(name: str, filenames: Sequence[str]) -> Path | None:
    for filename in filenames:
        path = Path(name, filename) if _is_folder(name) else try_to_load_from_cache(name, filename, None, _commit(name))
        if isinstance(path, str | Path) and Path(path).is_file():
            return Path(path)
    return None


def _is_folder(name: str) -> bool:
    """Otherwise it is a name on the hub."""
    if Path(name).is_dir():
        return True
    if Path(name).is_absolute():
        raise KgBartError(f"There is no folder {name}. Say where the model is now with --bart-model or --embedder.")
    try:
        validate_repo_id(name)
    except HFValidationError as error:
        raise HubError(f"{name!r} is neither a folder nor a name on the Hugging Face hub. Check the name.") from error
    return False


def _commit(name: str) -> str:
    """A model that is not pinned stays at the commit of its cached config, so that its files belong together."""
    if name in REVISIONS:
        return REVISIONS[name]
    config = try_to_load_from_cache(name, "config.json")
    return Path(config).parent.name if isinstance(config, str) else "main"


def _download(name: str, filename: str) -> Path | None:
    """None if the model has no such file."""
    if _is_folder(name):
        return None
    constants.HF_HUB_DISABLE_TELEMETRY = True  # its environment variable is read on import, which may be past
    try:
        return Path(hf_hub_download(name, filename, revision=_commit(name)))
    except Exception as error:  # the client lets through the errors of whichever transport it used
        is_model_missing = isinstance(error, RepositoryNotFoundError | RevisionNotFoundError)
        if _status(error) == 404 and not is_model_missing:
            return None
        raise HubError(f"Cannot download {name!r}: {_explained(error)}") from error


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__


def _status(error: Exception) -> int | None:
    """The hub's HTTP status, if it answered. The client wraps most in an error about the cache."""
    for cause in _causes(error):
        if isinstance(cause, HfHubHTTPError):
            return cause.response.status_code
    return None


def _explained(error: Exception) -> str:
    """The cause and the cure."""
    status = _status(error)
    if status == 429:
        return "the hub has had too many requests (HTTP 429). Wait a few minutes, or set HF_TOKEN for a higher limit."
    if isinstance(error, RevisionNotFoundError):
        return "the hub lacks the commit that is needed. If HF_ENDPOINT names a mirror, try without it."
    if status in (401, 403, 404):
        return (
            f"the hub has no such model, or refuses it (HTTP {status}). Check the name, and HF_TOKEN if you need one."
        )
    if status is not None:
        return f"the hub answered HTTP {status}. Try again later."
    if isinstance(error, LocalEntryNotFoundError):
        why = "HF_HUB_OFFLINE is set" if constants.HF_HUB_OFFLINE else f"{constants.ENDPOINT} cannot be reached"
        return f"it is not cached, and {why}. With a connection, run this again or `kg-bart download`."
    if isinstance(error, OSError) and error.errno:
        return f"the cache cannot be written ({error}). Make room, or set HF_HUB_CACHE to another folder."
    if "Timeout" in type(error).__name__:
        return "the download stalled. Try again, with HF_HUB_DOWNLOAD_TIMEOUT=60 on a slow line."
    return f"the download was cut ({first_line(error)}). Check your connection, and try again."


def first_line(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0][:200]
