"""The support check: does a written reply say only what its evidence does?

Names, figures and code are compared exactly. Meaning is judged by the entailment model, a sentence at a time.
"""

import re
from collections.abc import Iterator, Sequence
from enum import Enum, auto

from kg_bart_agent.assistant.models import Models
from kg_bart_agent.assistant.whole import limits
from kg_bart_agent.documents.sentences import sentences
from kg_bart_agent.values import Passage
from kg_bart_agent.words import all_stems, stem, word_set, words

_FIGURE = re.compile(r"(?:(?<!\w)[-−])?[$€£]?\d(?:[\d,.:/]*\d)?%?")
_NUMBER_WORDS = word_set("""
    two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen
    nineteen twenty thirty forty fifty sixty seventy eighty ninety hundred thousand million billion trillion
""")
_LETTER = re.compile(r"(?<=\w )[A-HJ-Z]\b|\b[A-Z](?=\d)")  # of "vitamin C" or "pitch A4"
# The words that a rewording may change at will: articles, pronouns, and forms of "be" and "have".
_FREE_WORDS = word_set("""
    a an the and also of that which who it its he his him she her they their them is are was were s re has have had
""")
_ASIDE = re.compile(r"\([^()]*\)")
_CLAUSE_END = re.compile(r"[,;:.]\s")
_CODE = re.compile(r"`([^`]+)`")
_WORD = re.compile(r"[^\W\d_]{2,}")
_YES_OR_NO = re.compile(r"\W*((yes|yeah|yep|nope)\b|no\s*([,.!]|$))", re.IGNORECASE)


class Role(Enum):
    FACT = auto()
    NO_CLAIM = auto()  # a reaction, or a question back
    UNSUPPORTED = auto()


Checked = Sequence[tuple[str, Role]]  # a reply's sentences


def premise(evidence: Passage | None) -> str:
    return f"{evidence.title}: {evidence.text}" if evidence else "Nothing is known."


def is_binding(evidence: Passage, models: Models) -> bool:
    """Whether it holds a condition or a prohibition, which only its own words are trusted with."""
    (verdict,) = models.entailment([(premise(evidence), "")])
    return verdict.binding > 0.5


def check(reply: str, evidence: Passage | None, message: str, models: Models) -> Checked:
    """Each sentence of the reply, with its role. One that claims nothing may repeat names from the user's message."""
    known, said = premise(evidence), list(sentences(reply))
    verdicts = models.entailment([(known, sentence) for sentence in said])
    checked = []
    for sentence, verdict in zip(said, verdicts, strict=True):
        is_fact = verdict.supported > verdict.no_claim
        source = known if is_fact else f"{known} {message}"
        passes = verdict.supported + verdict.no_claim >= models.entailment.bar
        passes &= is_exact(sentence, source, models) and not _YES_OR_NO.match(sentence)
        passes &= evidence is not None or not is_fact
        role = Role.FACT if is_fact else Role.NO_CLAIM
        checked.append((sentence, role if passes else Role.UNSUPPORTED))
    return checked


def supports(checked: Checked) -> bool:
    """Whether a reply has a fact from its evidence, and nothing unsupported."""
    roles = {role for _, role in checked}
    return Role.FACT in roles and Role.UNSUPPORTED not in roles


def keeps_clauses(facts: str, evidence: Passage, *, whole: bool) -> bool:
    """Whether the facts have the words of the evidence's opening clauses, in order, and no part of another clause.

    Most of BART's faults are a word lost from a clause, or two clauses spliced, and the entailment model sees too
    few of them. The title's words may come anywhere. Unless `whole`, brackets and closing clauses may be left out.
    """
    title, said = set(all_stems(evidence.title)), set(all_stems(facts))
    source = _claim_words(evidence.text)
    taken = [word for word in _claim_words(facts) if word in source and word not in title]
    for version in [evidence.text] if whole or limits(evidence.text) else _shortenings(evidence.text):
        kept = _claim_words(version)
        if taken and said.issuperset(kept) and taken == [word for word in kept if word not in title]:
            return True
    return False


def _claim_words(text: str) -> list[str]:
    return [stem(word) for word in words(text) if word not in _FREE_WORDS]


def _shortenings(text: str) -> Iterator[str]:
    for version in (text, _ASIDE.sub("", text)):
        yield version
        for end in _CLAUSE_END.finditer(version):
            yield version[: end.start()]


def is_exact(sentence: str, source: str, models: Models) -> bool:
    """Whether the source has each of the sentence's figures, names and bits of code."""
    if not figures(sentence) <= figures(source):
        return False
    if not all(code in source for code in _CODE.findall(sentence)):
        return False
    if not all(re.search(rf"\b{letter}(?![^\W\d])", source) for letter in _LETTER.findall(sentence)):
        return False
    known = set(all_stems(" ".join(_WORD.findall(source))))
    for place, word in enumerate(_WORD.findall(sentence)):
        is_opening = place == 0 and sentence.lstrip("\"'").startswith(word)
        is_name = not word.islower() and not (is_opening and _is_english(word, models))
        if is_name and not known.issuperset(all_stems(word)):
            return False
    return True


def figures(text: str) -> set[str]:
    return {*_FIGURE.findall(text), *_NUMBER_WORDS.intersection(words(text))}


def _is_english(word: str, models: Models) -> bool:
    """A capital at the start of a sentence does not make a name of a common word."""
    return any(models.is_word(form) or models.is_word(stem(form)) for form in words(word))
