"""Questions put to a knowledge base: `python -m benchmarks.questions PREFIX OTHER_DOCUMENTS`."""

import argparse
import json
import re
import tempfile
from collections import defaultdict
from pathlib import Path

from benchmarks.common import interval
from kg_bart_agent import Chat, Utterance
from kg_bart_agent.assistant.filter import Filter
from kg_bart_agent.documents import indexing
from kg_bart_agent.documents.store import KnowledgeBase
from kg_bart_agent.tasks.questions import Question, read_questions
from kg_bart_agent.values import SHIPPED_NAME, Turn
from kg_bart_agent.words import words


def measure(chat: Chat, questions: list[Question], *, casual: bool = False) -> dict[str, list[bool]]:
    results = defaultdict(list)
    for question in questions:
        text = question.text.lower().rstrip("? ") if casual else question.text
        (reply,) = chat.replies([[Utterance(text)]])
        known = set(words(" ".join([text, *(f"{p.title} {p.text}" for p in reply.citations)])))
        named = words(" ".join(re.findall(r"(?<=\w )[A-Z]\w+|\w*\d\w*", reply.text))) if reply.citations else []
        results["top passage holds the answer"].append(question.is_answered_by(reply.passages[0]))
        results["reply holds the answer"].append(any(answer in reply.text for answer in question.answers))
        results["says it does not know"].append(not reply.citations and "don't know" in reply.text)
        results["unsupported name or number"].append(not known.issuperset(named))
    return results


def pool_recall(chat: Chat, questions: list[Question]) -> list[bool]:
    """With a reranker that accepts everything, so that a refusal does not empty the pool."""
    accepting = Filter(lambda _, texts: [99.0] * len(texts), chat.retriever.embed)
    return [
        any(map(q.is_answered_by, accepting.fill(chat.retriever.base, Turn((Utterance(q.text),))).pool))
        for q in questions
    ]


def edited_facts(chat: Chat, documents: Path, questions: list[Question], folder: Path) -> list[bool]:
    """Change each numeric answer in its document, index again, and ask the same running chat."""
    records = [json.loads(line) for line in documents.read_text(encoding="utf-8").splitlines()]
    copy, results = folder / "edited.jsonl", []
    chat.retriever.base = KnowledgeBase(folder / "edited.db", create=True)
    for question in (q for q in questions if q.answers[0].isdecimal() and q.answers[0] not in q.text):
        old, new = question.answers[0], str(int(question.answers[0]) + 137)
        edited = [
            {**r, "text": re.sub(rf"\b{old}\b", new, r["text"])} if r["title"] == question.title else r for r in records
        ]
        copy.write_text("\n".join(map(json.dumps, edited)))
        indexing.index(chat.retriever.base, [copy])
        results.append(new in chat.replies([[Utterance(question.text)]])[0].text)
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", help="of PREFIX_documents.jsonl and PREFIX_questions.jsonl")
    parser.add_argument("others", nargs="*", help="documents on other subjects; each makes its own base")
    parser.add_argument("-mf", "--model-file", default=SHIPPED_NAME)
    parser.add_argument("--every", type=int, default=1, help="use every nth question")
    args = parser.parse_args()
    questions, documents = read_questions(args.prefix)[:: args.every], Path(f"{args.prefix}_documents.jsonl")
    chat = Chat(model=args.model_file)

    def report(label: str, results: dict[str, list[bool]]) -> None:
        for name, column in results.items():
            print(f"{label}: {name} {interval(column)} of {len(column)}", flush=True)

    with tempfile.TemporaryDirectory() as folder:
        base = chat.retriever.base = KnowledgeBase(Path(folder, "own.db"), create=True)
        indexing.index(base, [documents])
        report("own documents", {"pool recall": pool_recall(chat, questions), **measure(chat, questions)})
        report("no capitals or question mark", measure(chat, questions[::3], casual=True))
        for number, other in enumerate(args.others):
            base = chat.retriever.base = KnowledgeBase(Path(folder, f"{number}.db"), create=True)
            indexing.index(base, [other])
            name = "says it does not know"
            report(f"{Path(other).name} alone", {name: measure(chat, questions)[name]})
            indexing.index(base, [documents])
            report(f"beside {Path(other).name}", {"pool recall": pool_recall(chat, questions)})
        report("edited", {"reply gives the new value": edited_facts(chat, documents, questions, Path(folder))})


if __name__ == "__main__":
    main()
