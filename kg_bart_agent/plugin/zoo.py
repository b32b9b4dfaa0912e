"""`zoo:kg_bart/base/model`. The model ships in the package, so "downloading" it is a copy."""

from pathlib import Path

from filelock import FileLock

from kg_bart_agent.errors import KgBartError
from kg_bart_agent.files import write_whole
from kg_bart_agent.model.checkpoint import SHIPPED


def download(datapath: str) -> None:
    """Copy the shipped model into ParlAI's data folder, unless the copy there is the same."""
    folder = Path(datapath, "models", "kg_bart", "base")
    for source in SHIPPED.parent.iterdir():
        target, data = folder / source.name, source.read_bytes()
        if target.exists() and target.read_bytes() == data:
            continue
        try:
            with FileLock(f"{folder}.lock"):  # first runs may start together, such as one for each split
                write_whole(target, data)
        except OSError as error:
            raise KgBartError(f"Cannot write {target} ({error.strerror}). Check PARLAI_DATAPATH.") from error
