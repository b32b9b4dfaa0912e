"""Does a reply rest on its passages? Citations, and the support check for a knowledge base.

The check is strict and literal. A sentence passes only if all of its words stand in one
passage, in that order and unbroken, with none of the passage's negations or conditions left out.
Paraphrases fail, and cost only fluency: the passage is then quoted.
"""

import re
from collections.abc import Sequence

import sentencex

from kg_bart_agent.values import NO_PASSAGE, Passage, Purpose, Reply
from kg_bart_agent.words import share, terms, word_set, words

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


def best_match(reply: str, pool: Sequence[Passage]) -> Passage:
    """The passage that a reply most likely came from, for training turns with no gold label."""

    def overlap(passage: Passage) -> float:
        common = len(terms(reply) & terms(passage.text))
        return 2 * common / (len(terms(reply)) + len(terms(passage.text))) if common else 0.0

    best = max(pool, key=overlap, default=NO_PASSAGE)
    return best if overlap(best) >= 0.15 else NO_PASSAGE


def cite(reply: str, passages: Sequence[Passage]) -> tuple[Passage, ...]:
    """The passages that the reply took words from, each for words that no other supplied."""
    left = terms(reply)
    cited: list[Passage] = []
    options = [passage for passage in passages if passage != NO_PASSAGE]
    while options:
        best = max(options, key=lambda p: len(left & terms(p.text) - terms(p.title)))
        taken = left & terms(best.text) - terms(best.title)
        if len(taken) < 2 and (cited or not taken or share(left, terms(best.text)) < 0.5):
            break
        cited.append(best)
        left -= terms(best.text)
    return tuple(cited)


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


def checked(reply: Reply, purpose: Purpose, best: Passage) -> Reply:
    """Keep what the passages support. If that leaves no fact, or half an answer, quote `best`."""
    asked = purpose is Purpose.QUESTION
    kept: list[str] = []
    cited: dict[Passage, None] = {}
    for sentence in (part.strip() for part in sentencex.segment("en", reply.text)):
        if _PLEASANTRY.fullmatch(sentence) and not (asked or kept):
            kept.append(sentence)
            continue
        claim = sentence if sentence in best.text else _LEAD_IN.sub("", sentence)
        claim = claim[:1].upper() + claim[1:].replace("?", ".") if claim != sentence else claim
        for passage in [best] if asked else reply.passages:
            exact = _figures(claim) <= _figures(f"{passage.title} {passage.text}")
            if passage not in cited and exact and claim[-1:] in '.!"' and supports(passage, claim):
                kept.append(claim)
                cited[passage] = None
                break
    text = " ".join(kept)
    whole = terms(_ASIDE.sub("", best.text)) <= terms(text) and _figures(best.text) <= _figures(text)
    if not cited or (asked and not whole):
        text, cited = best.text, {best: None}
    return Reply(text, reply.passages, tuple(cited))
