"""`-t kg_bart_questions`: questions about documents. The reply is the sentence that holds the answer."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from parlai.core.opt import Opt
from parlai.core.params import ParlaiParser

from kg_bart_agent.assistant.pools import training_pool
from kg_bart_agent.documents import indexing
from kg_bart_agent.documents.blocks import clean
from kg_bart_agent.documents.store import KnowledgeBase
from kg_bart_agent.errors import KgBartError
from kg_bart_agent.plugin.patches import as_typed
from kg_bart_agent.tasks.episodes import (
    Episode,
    EpisodeTeacher,
    read_records,
    split_of,
    turn_fields,
)
from kg_bart_agent.values import Passage, Style, Turn, Utterance
from kg_bart_agent.words import share, terms, words

_AROUND = 60  # characters on each side of an answer's offset


@dataclass(frozen=True)
class Question:
    text: str
    title: str
    answers: tuple[str, ...]
    around: str = ""  # the document's text at the answer, if its offset is known

    def is_answered_by(self, passage: Passage) -> bool:
        return passage.title == self.title and any(answer in passage.text for answer in self.answers)


def read_questions(prefix: str) -> list[Question]:
    """The answerable questions of PREFIX_questions.jsonl."""
    documents = {}
    for _, document in read_records(Path(f"{prefix}_documents.jsonl")):
        documents[document.get("title")] = document.get("text", "")
    questions = []
    for place, record in read_records(Path(f"{prefix}_questions.jsonl")):
        text, title, answers = record.get("question"), record.get("title"), record.get("answers")
        if not (isinstance(text, str) and isinstance(title, str) and isinstance(answers, list)):
            raise KgBartError(f"{place} needs `question`, `title` and a list of `answers`.")
        if title not in documents:
            raise KgBartError(f"{place}: no document has the title {title!r}.")
        start = record.get("start")
        around = documents[title][max(0, start - _AROUND) : start + _AROUND] if isinstance(start, int) else ""
        if answers:
            cleaned = tuple(clean(str(answer)) for answer in answers)
            questions.append(Question(text, clean(title), cleaned, around))
    return questions


class DefaultTeacher(EpisodeTeacher):
    id = "kg_bart_questions"

    @classmethod
    def add_cmdline_args(cls, parser: ParlaiParser, partial_opt: Opt | None = None) -> ParlaiParser:
        super().add_cmdline_args(parser, partial_opt)
        parser.add_argument_group(cls.id).add_argument(
            "--questions",
            type=as_typed,
            metavar="PREFIX",
            help="reads PREFIX_documents.jsonl and PREFIX_questions.jsonl, and splits them by "
            "document (default: a small example)",
        )
        return parser

    def load(self, split: str) -> list[Episode]:
        prefix = self.opt.get("questions") or str(self.example("example", "--questions"))
        questions = read_questions(prefix)
        splits = split_of([question.title for question in questions])
        with TemporaryDirectory() as folder:
            base = KnowledgeBase(Path(folder, "documents.db"), create=True)
            if failures := indexing.index(base, [f"{prefix}_documents.jsonl"]).failures:
                raise KgBartError(failures[0])
            in_split = [question for question, name in zip(questions, splits, strict=True) if name == split]
            episodes = []
            for number, question in enumerate(in_split):
                if episode := _episode(base, question, casual=number % 2 == 1):
                    episodes.append(episode)
            return episodes


def _episode(base: KnowledgeBase, question: Question, *, casual: bool) -> Episode:
    """Empty if the pool misses the answer. A casual question has no capitals or punctuation."""
    text = " ".join(words(question.text)) if casual else question.text
    pool = training_pool(base, Turn((Utterance(text),)))
    answering = [passage for passage in pool if question.is_answered_by(passage)]
    if not answering:
        return []
    # Several passages may hold the answer's words. The gold is the one most like the text at its offset.
    gold = max(answering, key=lambda passage: share(terms(question.around), terms(passage.text)))
    return [turn_fields(text, gold.text, pool, [gold]) | {"reply_style": Style.QUOTE}]
