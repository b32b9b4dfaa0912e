"""Questions put to a knowledge base: `python -m benchmarks.questions PREFIX OTHER_DOCUMENTS`."""

import argparse
import json
import re
import tempfile
from collections import defaultdict
from pathlib import Path

from benchmarks.common import interval
from kg_bart_agent import Chat, Utterance
from kg_bart_agent.assistant import vectors
from kg_bart_agent.documents import indexing
from kg_bart_agent.documents.store import KnowledgeBase
from kg_bart_agent.tasks.questions import Question, read_questions


def measure(chat: Chat, questions: list[Question]) -> dict[str, list[bool]]:
    results = defaultdict(list)
    for question in questions:
        (reply,) = chat.replies([[Utterance(question.text)]])
        results["a citation of the right document holds the answer"].append(
            any(map(question.is_answered_by, reply.citations))
        )
        results["reply holds the answer"].append(any(answer in reply.text for answer in question.answers))
        results["says it does not know"].append(not reply.citations and "don't know" in reply.text)
    return results


def use(chat: Chat, path: Path, documents: str | Path) -> None:
    chat.assistant.base = KnowledgeBase(path, create=True)
    indexing.index(chat.assistant.base, [documents])
    vectors.fill(chat.assistant.base, chat.assistant.models.embed_windows)


def edited_facts(chat: Chat, documents: Path, questions: list[Question], folder: Path) -> list[bool]:
    """Change each numeric answer in its document, index again, and ask the same running chat."""
    records = [json.loads(line) for line in documents.read_text(encoding="utf-8").splitlines()]
    copy, results = folder / "edited.jsonl", []
    for question in (q for q in questions if q.answers[0].isdecimal() and q.answers[0] not in q.text):
        old, new = question.answers[0], str(int(question.answers[0]) + 137)
        edited = [
            {**r, "text": re.sub(rf"\b{old}\b", new, r["text"])} if r["title"] == question.title else r for r in records
        ]
        copy.write_text("\n".join(map(json.dumps, edited)))
        use(chat, folder / "edited.db", copy)
        results.append(new in chat.replies([[Utterance(question.text)]])[0].text)
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", help="of PREFIX_documents.jsonl and PREFIX_questions.jsonl")
    parser.add_argument("others", nargs="*", help="documents on other subjects; each makes its own base")
    parser.add_argument("--every", type=int, default=1, help="use every nth question")
    args = parser.parse_args()
    questions, documents = read_questions(args.prefix)[:: args.every], Path(f"{args.prefix}_documents.jsonl")
    chat = Chat(replies="quoted")

    def report(label: str, results: dict[str, list[bool]]) -> None:
        for name, column in results.items():
            print(f"{label}: {name} {interval(column)} of {len(column)}", flush=True)

    with tempfile.TemporaryDirectory() as folder:
        use(chat, Path(folder, "own.db"), documents)
        report("own documents", measure(chat, questions))
        for number, other in enumerate(args.others):
            use(chat, Path(folder, f"{number}.db"), other)
            name = "says it does not know"
            report(f"{Path(other).name} alone", {name: measure(chat, questions[::4])[name]})
        report("edited", {"reply gives the new value": edited_facts(chat, documents, questions, Path(folder))})


if __name__ == "__main__":
    main()
