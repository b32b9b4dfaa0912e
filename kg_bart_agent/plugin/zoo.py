"""`zoo:kg_bart/base/model`. The model ships in the package, so "downloading" it is a copy."""

from pathlib import Path

from kg_bart_agent.files import write_whole
from kg_bart_agent.model.checkpoint import SHIPPED


def download(datapath: str) -> None:
    """Copy the shipped model into ParlAI's data folder, unless the copy there is the same."""
    for source in SHIPPED.parent.iterdir():
        target, data = Path(datapath, "models", "kg_bart", "base", source.name), source.read_bytes()
        if not target.exists() or target.read_bytes() != data:
            write_whole(target, data)
