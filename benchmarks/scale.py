"""Indexing and look-up on a JSON Lines file, and on ten times it: `python -m benchmarks.scale FILE PREFIX`."""

import argparse
import json
import tempfile
import time
from functools import partial
from pathlib import Path

from benchmarks.common import KG_BART, hardware, measured, seconds
from kg_bart_agent import Chat, Utterance
from kg_bart_agent.assistant.filter import Filter
from kg_bart_agent.documents.store import KnowledgeBase
from kg_bart_agent.tasks.questions import read_questions
from kg_bart_agent.values import Turn

COMMON_WORDS = "which is the first known american state name used in the united world"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("documents", type=Path, help="with `title` and `text`")
    parser.add_argument("prefix", help="of the questions to time, as for benchmarks.questions")
    args = parser.parse_args()
    records = [json.loads(line) for line in args.documents.read_text(encoding="utf-8").splitlines()]
    asked = [question.text for question in read_questions(args.prefix)[::10]]
    asked += [f"what do you know about the history of {record['title']}" for record in records[::500]]
    print(hardware())
    for copies in (1, 10):
        with tempfile.TemporaryDirectory() as folder:
            documents, path = Path(folder, "documents.jsonl"), Path(folder, "base.db")
            lines = (json.dumps({**r, "title": f"{r['title']} {n or ''}"}) for n in range(copies) for r in records)
            documents.write_text("\n".join(lines))
            command = (*KG_BART, "index", path, documents)
            (first, peak), (again, _) = measured(*command), measured(*command)
            base, chat = KnowledgeBase(path), Chat(path)
            size = base.documents()[0].passages
            print(f"{size:,} passages: {size / first:,.0f} a second, {peak:.0f} MB; again {first / again:.0f}x quicker")

            chat.say(asked[-1])
            look_up = partial(Filter(lambda _, texts: [99.0] * len(texts), chat.retriever.embed).fill, base)
            looking = [seconds(partial(look_up, Turn((Utterance(text),)))) for text in asked]
            common = seconds(partial(look_up, Turn((Utterance(COMMON_WORDS),))))
            times = {True: [], False: []}
            for text in asked:
                start = time.perf_counter()
                (reply,) = chat.replies([[Utterance(text)]])
                times[bool(reply.citations)].append(time.perf_counter() - start)
            mean = [1000 * sum(some) / max(len(some), 1) for some in (looking, times[True], times[False])]
            print("  look-up {:.1f} ms, cited reply {:.0f} ms, refusal {:.0f} ms".format(*mean), end="")
            print(f"; look-up of common words alone {1000 * common:.1f} ms", flush=True)


if __name__ == "__main__":
    main()
