"""Held-out conversations over documents, beside a plain pipeline: `python -m benchmarks.conversations DATA`.

DATA is laid out as for `fitting`. A manual with a `conversations.jsonl` is a test set: each line has `turns`,
each with `kind`, `user` and `expect`. A right reply holds one string from every group of `expect` in its first
120 words, or cites nothing where that is null.
"""

import argparse
import re
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np

from benchmarks.common import interval
from fitting import data
from fitting.examples import build_base
from fitting.stages import RECORDED
from kg_bart_agent import Chat, Reply, Utterance
from kg_bart_agent.assistant import lexical
from kg_bart_agent.assistant.models import Models
from kg_bart_agent.values import Turn

RERANKED = 16
Tally = dict[str, list[float]]


def chat_over(folder: Path, scratch: Path, replies: str = "quoted") -> Chat:
    path = scratch / f"{folder.parent.name}-{folder.name}.db"
    build_base(path, folder, Models())
    return Chat(path, replies=replies)


def plain_reply(chat: Chat, message: str, before: str) -> tuple[str, float]:
    """The usual pipeline on our windows: BM25 and MiniLM fused by rank, then reranked. It returns a whole window.

    Every step is run on the message, and on the message after the question before.
    """
    assistant = chat.assistant
    queries = [message, f"{before} {message}".strip()]
    fused: dict[int, float] = defaultdict(float)
    with assistant.base.reading() as snapshot:
        assistant.vectors.follow(snapshot)
        rankings = [lexical.search(snapshot, query, 50) for query in queries]
        rankings += assistant.vectors.nearest(0, assistant.models.embed_sentences(queries), 50)
        for ranking in rankings:
            for place, window in enumerate(ranking):
                fused[window] += 1 / (60 + place)
        windows = snapshot.windows(sorted(fused, key=lambda window: -fused[window])[:RERANKED])
    scores = sum(np.array(assistant.models.rerank([(q, window.headed) for window in windows])) for q in queries)
    return windows[int(np.argmax(scores))].headed, float(np.max(scores))


def holds(text: str, expect: list[list[str]]) -> bool:
    def plain(text: str) -> list[str]:
        return re.sub("[*`]", "", text).replace("’", "'").lower().split()

    read = " ".join(plain(text)[:120])
    return all(any(" ".join(plain(option)) in read for option in group) for group in expect)


def manuals(folder: Path, scratch: Path, replies: str, with_plain: bool) -> None:
    ours: Tally = defaultdict(list)
    plain: Tally = defaultdict(list)
    for path in sorted(folder.glob("manuals/*/conversations.jsonl")):
        chat = chat_over(path.with_name("documents"), scratch, replies)
        for conversation in data.records(path):
            history: tuple[Utterance, ...] = ()
            before = ""
            for turn in conversation["turns"]:
                history += (Utterance(turn["user"]),)
                answer = chat.assistant.answer(Turn(history))
                (reply,) = chat.writer([answer])
                history += (Utterance(reply.text, wizard=True),)
                _count(ours, turn, reply, answer.reply)
                if not with_plain:
                    continue
                text, score = plain_reply(chat, turn["user"], before)
                if turn["expect"]:
                    plain["right"].append(holds(text, turn["expect"]))
                    plain["words"].append(len(text.split()))
                plain["score" if turn["expect"] else turn["kind"]].append(score)
                before = turn["user"]
    _show("Manuals", ours)
    if not with_plain:
        return
    bar = np.quantile(plain["unanswerable"], np.mean(ours["unanswerable"]))
    answered = np.array(plain["right"]) * (np.array(plain["score"]) > bar)
    rows = {"right, never refusing": plain["right"], "right, refusing as many unanswerable turns": answered.tolist()}
    _show("Plain pipeline", rows | {"words": plain["words"]})


def _count(tally: Tally, turn: dict, reply: Reply, quoted: Reply) -> None:
    right = holds(reply.text, turn["expect"]) if turn["expect"] else not reply.citations
    tally[turn["kind"]].append(right)
    if turn["expect"]:
        tally["right"].append(right)
        tally["right, had each turn been quoted"].append(holds(quoted.text, turn["expect"]))
        tally["written by BART"].append(reply.text != quoted.text)
        tally["wrongly refused"].append(not reply.citations)
        tally["words"].append(len(reply.text.split()))


def recorded(folder: Path, scratch: Path, name: str) -> None:
    collection = data.recorded(folder, name, "test", scratch)
    chat, tally = chat_over(collection.folder, scratch), defaultdict(list)
    for (question,) in collection.conversations:
        (reply,) = chat.replies([[*(question.before or ()), Utterance(question.message)]])
        if question.answerable:
            cited = " ".join(passage.text for passage in reply.citations)
            tally["found"].append(question.is_answered_by(reply.text, cited))
            tally["wrongly refused"].append(not reply.citations)
        else:
            tally["unanswerable refused"].append(not reply.citations)
    _show(name, tally)


def _show(title: str, tally: Tally) -> None:
    print(title)
    for name, values in sorted(tally.items()):
        figure = f"{np.mean(values):.1f}" if name == "words" else interval(values)
        print(f"  {name}: {figure} of {len(values)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=["manuals", *RECORDED], default=["manuals", *RECORDED])
    parser.add_argument("--replies", default="auto", help="on the manuals")
    parser.add_argument("--no-plain", action="store_true", help="leave out the plain pipeline")
    parser.add_argument("--scratch", type=Path, help="keeps the bases for the next run")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        scratch = args.scratch or Path(temporary)
        for name in args.only:
            if name == "manuals":
                manuals(args.data, scratch, args.replies, not args.no_plain)
            else:
                recorded(args.data, scratch, name)


if __name__ == "__main__":
    main()
