"""Reading each format at its usual size and ten times that, and hostile shapes: `python -m benchmarks.formats`.

Files go through `Isolated` with its default limits, and are cut into pieces, as indexing does. Nothing is stored.
"""

import argparse
import contextlib
import time
from pathlib import Path

import psutil

from benchmarks.files import HOSTILE, ORDINARY, hostile
from kg_bart_agent.documents import readers
from kg_bart_agent.documents.isolation import Isolated
from kg_bart_agent.documents.pieces import pieces
from kg_bart_agent.errors import KgBartError

HOSTILE_SIZES = (200_000, 2_000_000)  # bytes
OPEN_BRACKETS = 20_000_000  # bytes, the most that a Markdown file may have
SMALL_FILES = 10_000


def peak_memory() -> str:
    """The reading process's, where the system tells."""
    for child in psutil.Process().children():
        with contextlib.suppress(OSError, IndexError):
            kilobytes = Path(f"/proc/{child.pid}/status").read_text().split("VmHWM:")[1].split()[0]
            return f", {int(kilobytes) * 1024 / 1e6:.0f} MB at the peak"
    return ""


def time_file(what: str, name: str, data: bytes) -> None:
    """A tiny file goes first, so that the time leaves out starting the process and importing the library."""
    suffix = Path(name).suffix
    with Isolated() as reader:
        list(reader.read(name, ORDINARY[suffix][2](1), []))
        start = time.perf_counter()
        try:
            count = sum(len(pieces(section.blocks)) for section in reader.read(name, data, []))
            outcome = f"{count:,} pieces"
        except KgBartError as error:
            outcome = f"refused: {error}"
        spent = time.perf_counter() - start
        print(f"{what}, {len(data) / 1e6:.2f} MB: {spent:.2f} s{peak_memory()}; {outcome}", flush=True)


def ordinary(scale: float) -> None:
    for extension, (usual, unit, write) in ORDINARY.items():
        for size in (max(1, round(usual * scale * times)) for times in (1, 10)):
            time_file(f"{extension} of {size:,} {unit}", f"file{extension}", write(size))


def shapes(scale: float) -> None:
    for name in HOSTILE:
        for size in HOSTILE_SIZES:
            time_file(name, name, hostile(name, round(size * scale)))
    for name in ("open brackets.md", "open brackets.json"):
        time_file(name, name, hostile(name, round(OPEN_BRACKETS * scale)))


def small(scale: float) -> None:
    """What the child process costs."""
    count, data = round(SMALL_FILES * scale), ORDINARY[".txt"][2](1)
    with Isolated() as reader:
        for where, read in (("this process", readers.read), ("the child", reader.read)):
            start = time.perf_counter()
            for _ in range(count):
                list(read("file.txt", data, []))
            print(f"{count:,} files of one page, in {where}: {time.perf_counter() - start:.2f} s", flush=True)


def main() -> None:
    parts = {part.__name__: part for part in (ordinary, shapes, small)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=list(parts))
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies every size; 0.01 is a quick check")
    options = parser.parse_args()
    for part in [parts[options.only]] if options.only else parts.values():
        part(options.scale)


if __name__ == "__main__":
    main()
