"""The support check: does a written reply say only what its evidence does?

Names, figures and code are compared exactly. Meaning is judged by the entailment model, a sentence at a time.
"""

import re
from collections import Counter
from collections.abc import Sequence
from enum import Enum, auto

from kg_bart_agent.assistant.models import Models
from kg_bart_agent.documents.sentences import sentences
from kg_bart_agent.values import Passage
from kg_bart_agent.words import all_stems, stem, stems, terms, word_set, words

_FIGURE = re.compile(r"(?:(?<!\w)[-−])?[$€£]?\d(?:[\d,.:/]*\d)?%?")
_NUMBER_WORDS = word_set("""
    two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen
    nineteen twenty thirty forty fifty sixty seventy eighty ninety hundred thousand million billion trillion
""")
_LETTER = re.compile(r"(?<=\w )[A-HJ-Z]\b|\b[A-Z](?=\d)")  # of "vitamin C" or "pitch A4"
_PRONOUNS = word_set("it he she they")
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
        if is_fact and not _only_names_subject(sentence, evidence):
            passes = verdict.supported >= models.entailment.fact_bar
        else:
            passes = verdict.supported + verdict.no_claim >= models.entailment.bar
        passes &= is_exact(sentence, source, models) and not _YES_OR_NO.match(sentence)
        passes &= evidence is not None or not is_fact
        role = Role.FACT if is_fact else Role.NO_CLAIM
        checked.append((sentence, role if passes else Role.UNSUPPORTED))
    return checked


def subject_of(title: str) -> str:
    """Without the brackets that tell like titles apart."""
    return title.partition(" (")[0]


def _only_names_subject(sentence: str, evidence: Passage | None) -> bool:
    """Whether it is the evidence word for word, but for an opening pronoun that has become the title."""
    if evidence is None:
        return False
    opening, *rest = words(evidence.text) or [""]
    subject = words(subject_of(evidence.title))
    return opening in _PRONOUNS and words(sentence) in ([*subject, *rest], ["the", *subject, *rest])


def supports(checked: Checked) -> bool:
    """Whether a reply has a fact from its evidence, and nothing unsupported."""
    roles = {role for _, role in checked}
    return Role.FACT in roles and Role.UNSUPPORTED not in roles


def repeats(facts: str, evidence: Passage) -> bool:
    """Whether a word comes more often than in the evidence. Such a sentence is garbled, but still entailed."""
    allowed = Counter(stems(evidence.text))
    return any(count > max(allowed[term], 1) for term, count in Counter(stems(facts)).items())


def is_complete(facts: str, evidence: Passage) -> bool:
    """Whether no content word of the evidence is lost. Any of them may be what a question asked for."""
    return terms(evidence.text) <= terms(facts)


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
