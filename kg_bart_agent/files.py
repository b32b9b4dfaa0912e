"""Writing a file so that a kill or a full disk leaves the old one whole."""

import os
from pathlib import Path

from kg_bart_agent.errors import KgBartError


def write_whole(path: str | Path, data: bytes) -> None:
    partial = Path(f"{path}.partial")
    try:
        partial.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        if partial.exists():
            partial.unlink()
        raise KgBartError(f"Cannot write {path} ({error.strerror}). Any earlier copy is unchanged.") from error
