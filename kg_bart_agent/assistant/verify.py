"""The support check: does what BART wrote rest on its passage?

The check is strict and literal. A sentence passes only if all of its words stand in the
passage, in that order and unbroken, with none of the passage's negations or conditions left out.
Paraphrases fail, and cost only fluency: the passage is then quoted.
"""

import re

import sentencex

from kg_bart_agent.values import Passage
from kg_bart_agent.words import terms, word_set, words

# Words that change what a sentence claims. A reply may neither add nor drop one.
_GUARDS = word_set("""
    no not t cannot never nor neither none nothing without except unless if only until may might
    could should must myth false falsely wrongly formerly claim claimed claims alleged allegedly
    when while once provided but
""")
_LEAD_IN = re.compile(
    r"^\W*((yes|yeah|oh|ah|well|wow|sure|and|but|so|me too|i agree|did you know( that)?"
    r"|i( do|'ve| have)? (know|heard|read|think|believe)( that)?|i'm not sure)\b[\s,!]*)+",
    re.I,
)
_PLEASANTRY = re.compile(
    r"\W*((oh|wow|well)\W+)?(that'?s|that is|that sounds|how)? ?(so |very |really )?"
    r"(great|cool|nice|awesome|interesting|good)( to hear)?\W*",
    re.I,
)
_ASIDE = re.compile(r"\([^()]*\)|\[[^\[\]]*\]")


def _run(text: str) -> str:
    """The words in order, without an opening article."""
    return re.sub(r"^ (the|an?) ", " ", f" {' '.join(words(text))} ")


def supports(passage: Passage, sentence: str) -> bool:
    if len(terms(sentence)) < 2 or not _GUARDS.intersection(words(passage.text)) <= set(words(sentence)):
        return False
    claim, title = _run(sentence), _run(passage.title)
    for source in (_run(passage.text), _run(_ASIDE.sub("", passage.text))):
        named = re.sub(r"^ (it|they) ", title, source) if passage.title else source
        # It must be said of the same thing: it starts where the passage does, or with the title.
        if source.startswith(claim) or named.startswith(claim) or (claim.startswith(title) and claim in source):
            return True
    return False


def _figures(text: str) -> set[str]:
    return set(re.findall(r"[-−$€£]?\d(?:[\d,.:/]*\d)?%?", text))


def checked(reply: str, passage: Passage) -> str:
    """The first sentence that the passage supports, after any pleasantry. If there is none, the passage itself."""
    opening = ""
    for sentence in (part.strip() for part in sentencex.segment("en", reply)):
        if _PLEASANTRY.fullmatch(sentence):
            opening = opening or f"{sentence} "
            continue
        claim = sentence if sentence in passage.text else _LEAD_IN.sub("", sentence)
        claim = claim[:1].upper() + claim[1:].replace("?", ".") if claim != sentence else claim
        exact = _figures(claim) <= _figures(f"{passage.title} {passage.text}")
        if exact and claim[-1:] in '.!"' and supports(passage, claim):
            return opening + claim
    return passage.text
