"""A turn over ten thousand passages and over a million: `python -m benchmarks.scale FILE`.

The large base is the small one and then renamed copies of the whole file. Embedding those would take over an hour
on two cores, so each gets a real vector with noise added, which costs a search the same.
"""

import argparse
import json
import sys
import tempfile
import time
from itertools import count, islice
from pathlib import Path

import numpy as np

from benchmarks.common import KG_BART, hardware, measured
from kg_bart_agent import Chat, Utterance
from kg_bart_agent.documents.sentences import sentences
from kg_bart_agent.documents.store import KnowledgeBase

SMALL, LARGE = 10_000, 1_000_000
TURNS = 40


def write_documents(records: list[dict], path: Path, passages: int) -> list[dict]:
    copies = ({"title": f"{r['title']} {n or ''}".strip(), "text": r["text"]} for n in count() for r in records)
    written = []
    while passages > 0:
        written.append(next(copies))
        passages -= len(list(sentences(written[-1]["text"])))
    path.write_text("\n".join(map(json.dumps, written)))
    return written


def add_noisy_vectors(base: KnowledgeBase) -> None:
    with base.reading() as snapshot:
        real = np.array([np.frombuffer(vector, np.int8) for _, vector in snapshot.all_vectors()])
        missing = snapshot.ids()[len(real) :]
    chance = np.random.default_rng(0)
    noisy = real[chance.integers(len(real), size=len(missing))] // 2
    noisy += chance.integers(-20, 21, noisy.shape, np.int8)
    base.add_vectors({window: row.tobytes() for window, row in zip(missing, noisy, strict=True)})


def time_turns(path: str, titles: list[str]) -> None:
    """Runs in a process of its own, whose peak memory is measured."""
    chat = Chat(path, replies="quoted")
    chat.say("what is the history of the city")
    start = time.perf_counter()
    for title in titles:
        first = [Utterance(f"what do you know about the history of {title}")]
        (reply,) = chat.replies([first])
        chat.replies([[*first, Utterance(reply.text, wizard=True), Utterance("where is it best known")]])
    Path(f"{path}.seconds").write_text(str((time.perf_counter() - start) / (2 * len(titles))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("documents", type=Path, help="JSON Lines with `title` and `text`")
    records = [json.loads(line) for line in parser.parse_args().documents.read_text(encoding="utf-8").splitlines()]
    print(hardware())
    with tempfile.TemporaryDirectory() as folder:
        documents, path = Path(folder, "documents.jsonl"), Path(folder, "base.db")
        titles: list[str] = []
        for size in (SMALL, LARGE):
            written = write_documents(records, documents, size)
            titles = titles or [record["title"] for record in islice(written, 0, 50 * TURNS // 2, 50)]
            reading, peak = measured(*KG_BART, "index", "--words-only", path, documents)
            base = KnowledgeBase(path)
            with base.reading() as snapshot:
                windows = snapshot.size
            print(f"{base.documents()[0].passages:,} passages, {windows:,} windows: {reading:.1f} s, {peak:.0f} MB")
            if size == SMALL:
                embedding, peak = measured(*KG_BART, "index", path)
                print(f"  embedded in {embedding:.1f} s ({windows / embedding:.0f} windows a second), {peak:.0f} MB")
            else:
                add_noisy_vectors(base)
            script = f"from benchmarks.scale import time_turns; time_turns({str(path)!r}, {titles!r})"
            _, peak = measured(sys.executable, "-c", script)
            turn = float(Path(f"{path}.seconds").read_text())
            print(
                f"  a turn {1000 * turn:.0f} ms, {peak:.0f} MB; the file {path.stat().st_size / 1e6:.0f} MB", flush=True
            )


if __name__ == "__main__":
    main()
