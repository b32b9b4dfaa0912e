"""BART's part in a chat over documents: putting the assistant's answer into its own words."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import dropwhile

from kg_bart_agent.assistant import verify
from kg_bart_agent.assistant.assistant import Answer, Occasion
from kg_bart_agent.assistant.models import Models
from kg_bart_agent.assistant.quote import Quote
from kg_bart_agent.assistant.stock import admits_ignorance
from kg_bart_agent.assistant.verify import Checked, Role
from kg_bart_agent.assistant.whole import limits
from kg_bart_agent.documents.blocks import Kind
from kg_bart_agent.model.hub import HubError
from kg_bart_agent.pipeline import Pipeline
from kg_bart_agent.runtime.decoding import Decoding
from kg_bart_agent.values import NO_PASSAGE, Replies, Reply, Style, Turn
from kg_bart_agent.words import terms

DRAFTS = 3  # of each reply
_BLOCKED_NGRAM = 6
MOST_SENTENCES = 2  # of evidence that is reworded; the voice was trained on one or two


@dataclass(frozen=True)
class Writer:
    """`pipeline` is called only if some reply needs BART."""

    mode: Replies
    models: Models
    pipeline: Callable[[], Pipeline]
    failures: list[HubError] = field(default_factory=list)  # after one, the download is not tried at every turn

    def load(self) -> None:
        """Its models, now, in place of a pause before the first written reply."""
        if self.mode == Replies.QUOTED:
            return
        with self._quoting_on_failure():
            self.pipeline()
            if self.mode == Replies.AUTO:
                _ = self.models.entailment

    def __call__(self, answers: Sequence[Answer]) -> list[Reply]:
        """Each answer's final reply. Under `auto`, it is the quotation if a model cannot be downloaded."""
        if not self.failures:
            with self._quoting_on_failure():
                return self._write(answers)
        return [answer.reply for answer in answers]

    @contextmanager
    def _quoting_on_failure(self) -> Iterator[None]:
        try:
            yield
        except HubError as error:
            if self.mode == Replies.WRITTEN:
                raise
            self.failures.append(error)
            warnings.warn(f"Replies stay quotations until the next start. {error}", stacklevel=2)

    def _write(self, answers: Sequence[Answer]) -> list[Reply]:
        replies = [answer.reply for answer in answers]
        rows = [row for row, answer in enumerate(answers) if self._is_written(answer)]
        if not rows:
            return replies
        for row, drafts in zip(rows, self.drafts([answers[row] for row in rows]), strict=True):
            text = drafts[0] if self.mode == Replies.WRITTEN else self.checked(answers[row], drafts)
            replies[row] = replace(replies[row], text=text or replies[row].text)
        return replies

    def _is_written(self, answer: Answer) -> bool:
        if self.mode == Replies.QUOTED or answer.occasion == Occasion.FIXED:
            return False
        if self.mode == Replies.WRITTEN or not answer.quotes:
            return True
        first, *others = answer.quotes
        return not others and _is_plain_prose(first) and not verify.is_binding(first.citation, self.models)

    def drafts(self, answers: Sequence[Answer]) -> list[list[str]]:
        """What BART writes with each answer's citations as its whole memory, likeliest first."""
        memories = [answer.reply.citations or (NO_PASSAGE,) for answer in answers]
        turns = [Turn(answer.turn.history, style=Style.VOICE) for answer in answers]
        pipeline = self.pipeline()
        if self.mode == Replies.AUTO:
            pipeline = replace(pipeline, decoding=_for_checking(pipeline.decoding))
        drafts = []
        for reply in pipeline.reply(pipeline.given(turns, memories)):
            drafts.append([text for text, _ in reply.alternatives[:DRAFTS]])
        return drafts

    def checked(self, answer: Answer, drafts: Sequence[str]) -> str | None:
        """The first draft that may stand in for the answer. Failing that, a remark keeps the first one's reaction."""
        evidence = answer.quotes[0].citation if answer.quotes else None
        failed = []
        for draft in drafts:
            if admits_ignorance(draft) != (answer.occasion == Occasion.NOTHING_TO_ADD):
                continue
            checked = verify.check(draft, evidence, answer.turn.message, self.models)
            if text := _accepted(checked, answer):
                return text
            failed.append(checked)
        if failed and answer.occasion == Occasion.REMARK:
            return _around_quotation(failed[0], answer)
        return None


def _for_checking(decoding: Decoding) -> Decoding:
    """A copy bonus pulls the evidence's words into the reaction, and blocking trigrams misspells long names."""
    decoding = replace(decoding, copy_bonus=0.0, beam_block_ngram=_BLOCKED_NGRAM)
    if decoding.inference == "greedy":  # a beam garbles less, and gives the check a choice
        return replace(decoding, inference="beam", beam_size=DRAFTS)
    return decoding


def _accepted(checked: Checked, answer: Answer) -> str | None:
    """A draft as the user would get it, if all of it passes."""
    if not answer.quotes:
        claims_nothing = all(role == Role.NO_CLAIM for _, role in checked)
        return " ".join(sentence for sentence, _ in checked) if claims_nothing else None
    evidence = answer.quotes[0].citation
    facts = " ".join(sentence for sentence, role in checked if role == Role.FACT)
    if not verify.supports(checked) or verify.repeats(facts, evidence):
        return None
    is_question = answer.occasion == Occasion.QUESTION
    if (is_question or limits(evidence.text)) and not verify.is_complete(facts, evidence):
        return None
    if is_question:  # a reaction before an answer could read as a yes
        checked = list(dropwhile(lambda part: part[1] != Role.FACT, checked))
    return _with_headings(checked, answer, facts)


def _is_plain_prose(quote: Quote) -> bool:
    """Not a step, an item, a row or code, nor what leads to one."""
    is_prose = all(piece.kind == Kind.PARAGRAPH and "`" not in piece.text for piece in quote.pieces)
    is_one_paragraph = "\n" not in quote.body
    is_limited = any(map(limits, quote.headings))
    return is_prose and is_one_paragraph and not is_limited and len(quote.pieces) <= MOST_SENTENCES


def _around_quotation(checked: Checked, answer: Answer) -> str:
    """The quotation, in the place of a fact that failed. An opening reaction and a closing question stay."""
    said = [(answer.quotes[0].body, Role.FACT)]
    if checked and checked[0][1] == Role.NO_CLAIM:
        said.insert(0, checked[0])
    if len(checked) > 1 and checked[-1][1] == Role.NO_CLAIM:
        said.append(checked[-1])
    return _with_headings(said, answer, answer.quotes[0].body)


def _with_headings(checked: Checked, answer: Answer, facts: str) -> str:
    """The fact comes after the headings that it leaves unsaid, as a quotation does.

    After a remark, the title is left to the citation if the chat has just named it, brackets apart.
    """
    quote = answer.quotes[0]
    subject = verify.subject_of(quote.window.title)
    is_named = terms(subject) <= terms(f"{facts} {answer.turn.message}")
    is_needed = answer.occasion == Occasion.QUESTION or bool(quote.window.above) or not is_named
    first = next(at for at, (_, role) in enumerate(checked) if role == Role.FACT)
    said = [sentence for sentence, _ in checked]
    if is_needed:
        said[first] = quote.headed(said[first], facts)
    return " ".join(said)
