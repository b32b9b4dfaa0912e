"""Conversations over documents, with what a right reply must hold.

DATA is a folder with `manuals/NAME/documents/` and `grounded/NAME/{documents,train,valid,test}.jsonl.gz`.
"""

import gzip
import json
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import pairwise
from pathlib import Path

from kg_bart_agent.values import Passage, Utterance
from kg_bart_agent.words import words

HERE = Path(__file__).parent
MANUALS = ("tts-handbook", "mkdocs-manual", "click-manual", "open-source-guides")
ARTICLES = {"a", "an", "the"}
_DISTINCTIVE = 4  # words; a shorter phrase counts only in its own file


@lru_cache(maxsize=1 << 16)
def spaced(text: str) -> str:
    """Its words alone, so that markup and punctuation make no difference."""
    return f" {' '.join(words(text))} "


def word_pairs(text: str) -> set[tuple[str, str]]:
    return set(pairwise([word for word in words(text) if word not in ARTICLES]))


@dataclass(frozen=True)
class Question:
    """A model-written turn has `phrases`, all of which a right reply holds. A recorded one has `spans` of evidence."""

    kind: str
    message: str
    phrases: tuple[str, ...] = ()
    spans: tuple[str, ...] = ()
    file: str = ""
    before: tuple[Utterance, ...] | None = None  # a recorded history; otherwise the bot's own replies make it

    @property
    def answerable(self) -> bool:
        return bool(self.phrases or self.spans)

    def parts(self) -> list["Question"]:
        """One for each phrase or span."""
        return [replace(self, phrases=(p,)) for p in self.phrases] or [replace(self, spans=(s,)) for s in self.spans]

    def is_answered_by(self, reply: str, cited: str) -> bool:
        """The reply's first 120 words hold every phrase, or its citations share half of a span's word pairs."""
        if self.phrases:
            read = spaced(" ".join(reply.split()[:120]))
            return all(phrase in read for phrase in self.phrases)
        ours = word_pairs(" ".join(cited.split()[:100]))
        return any(ours and span and 2 * len(ours & span) >= min(len(ours), len(span)) for span in self._span_pairs())

    def is_right(self, reply: str, citations: Sequence[Passage]) -> bool:
        """Answered if it can be, and otherwise refused. A refusal has no citations."""
        if not (self.answerable and citations):
            return not (self.answerable or citations)
        return self.is_answered_by(reply, " ".join(cited.text for cited in citations))

    def is_evidence(self, text: str, document: str) -> bool:
        """Whether a piece or window holds a phrase, or much of a span."""
        if self.phrases:
            own = spaced(text)
            usable = (p for p in self.phrases if document == self.file or len(p.split()) >= _DISTINCTIVE)
            return any(phrase in own for phrase in usable)
        ours = word_pairs(text)
        return any(2 * len(ours & span) >= max(min(len(ours), len(span)), 3) for span in self._span_pairs())

    def _span_pairs(self) -> list[set[tuple[str, str]]]:
        return [word_pairs(span) for span in self.spans]


@dataclass
class Collection:
    """Documents, and conversations about them."""

    source: str
    folder: Path
    conversations: list[list[Question]] = field(default_factory=list)

    def base_path(self, scratch: Path) -> Path:
        return scratch / f"{self.source}-{self.folder.name}.db"


def records(path: Path) -> list[dict]:
    data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    return [json.loads(line) for line in data.splitlines() if line]


def written(data: Path) -> Iterator[Collection]:
    """The model-written conversations of `turns/`, which point into the manuals and into `small/`."""
    for source in (*MANUALS, "small"):
        folders = defaultdict(list)
        for conversation in records(HERE / f"turns/{source}.jsonl"):
            own = conversation.get("folder")
            folder = HERE / "small" / own if own else data / "manuals" / source / "documents"
            folders[folder].append([_question(turn, folder) for turn in conversation["turns"]])
        yield from (Collection(source, folder, conversations) for folder, conversations in folders.items())


def with_strangers(small: Sequence[Collection], scratch: Path) -> Iterator[Collection]:
    """Each small base, and one line of it as a base of its own, asked about the subjects of other bases.

    They teach that the best of very few windows may still be no answer.
    """
    chance = random.Random(0)
    openings = {c.folder: [talk[0] for talk in c.conversations if talk[0].kind == "fact"] for c in small}
    for folder, own in openings.items():
        others = [question for other, asked in openings.items() if other != folder for question in asked]
        strangers = [[Question("elsewhere", question.message)] for question in chance.sample(others, 3)]
        yield Collection("small", folder, strangers[:1])
        for question in own[:1]:
            lines = (folder / question.file).read_text(encoding="utf-8").splitlines()
            line = next((line for line in lines if all(p in spaced(line) for p in question.phrases)), "")
            if line[:1].isalpha() and line.endswith("."):
                (alone := scratch / "lines" / folder.name).mkdir(parents=True, exist_ok=True)
                (alone / "notes.txt").write_text(line, encoding="utf-8")
                yield Collection("lines", alone, [[replace(question, file="notes.txt")], *strangers[1:]])


def _question(turn: dict, folder: Path) -> Question:
    phrases, file = [], ""
    for span in turn["evidence"]:
        file = span["file"]
        phrases.append(spaced((folder / file).read_bytes().decode()[span["start"] : span["end"]]))
    return Question(turn["kind"], turn["user"], tuple(phrases), file=file)


def recorded(data: Path, name: str, split: str, scratch: Path, most: int | None = None) -> Collection:
    """People's turns, less the agent's own questions and the bare answers to them."""
    folder = scratch / name
    if not folder.exists():
        folder.mkdir(parents=True)
        for number, document in enumerate(records(data / f"grounded/{name}/documents.jsonl.gz")):
            (folder / f"{number}.md").write_text(f"# {document['title']}\n\n{document['text']}\n", encoding="utf-8")
    questions = []
    for turn in records(data / f"grounded/{name}/{split}.jsonl.gz"):
        *before, message = turn["history"]
        if turn["kind"] != "clarify" and len(message.split()) >= 3:
            spans = tuple(evidence["text"] for evidence in turn["evidence"])
            questions.append(Question(turn["kind"], message, spans=spans, before=_history(before)))
    if most is not None and most < len(questions):
        questions = random.Random(0).sample(questions, most)
    return Collection(name, folder, [[question] for question in questions])


def _history(lines: Sequence[str]) -> tuple[Utterance, ...]:
    return tuple(Utterance(text, wizard=(len(lines) - at) % 2 == 1) for at, text in enumerate(lines))
