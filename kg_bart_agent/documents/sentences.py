"""A paragraph's sentences."""

import re
from collections.abc import Iterator

import sentencex

from kg_bart_agent.words import word_set

LONGEST_PASSAGE = 480  # characters, which is about as many tokens as BART reads of a passage
_SPLIT_AT_ONCE = 20_000  # characters that the sentence splitter sees together
_INNER_END = re.compile(r"[.!?…。！？].")
_QUOTED_OR_INCHES = re.compile(r'(?<![^ (\[])"[^"]*"|(?<=\d)"')
_MASK = "\0"  # clean text has none
# These stand before what they qualify, so they hardly ever end a sentence.
_QUALIFIERS = word_set("""
    abbr abt acct addr approx appt apx assoc asst attn avg ca cf coord dept deg dir esp est ex excl ext fig incl intl
    natl orig para ph pp ref resp rm sec sect ste tel univ ver viz vol vs
""")
_SHORT_WORD = re.compile(r"(?<![^ (\[/-])\d*([A-Za-z]{1,6})\.$")
_NO_VOWEL = re.compile(r"[B-DF-HJ-NP-TV-Z][b-df-hj-np-tv-xz]{1,4}")
_ONLY_A_NUMBER = re.compile(r"\(?(\d{1,3}(\.\d{1,3}){0,4}|[a-zA-Z])\.")


def sentences(paragraph: str) -> Iterator[str]:
    """A sentence over `LONGEST_PASSAGE` comes in parts."""
    for part in cut(paragraph, _SPLIT_AT_ONCE, r"(?<=[.!?]) "):
        for sentence in _split(part) if _INNER_END.search(part) else [part]:
            yield from cut(sentence, LONGEST_PASSAGE, r"(?<=[,;:]) ")


def _split(text: str) -> Iterator[str]:
    """The library's splits, less the doubtful ones: two sentences together do less harm than half of one."""
    masked = '"' in text and _MASK not in text
    if masked:  # two inch marks would read as a quotation, within which nothing is split
        text = _QUOTED_OR_INCHES.sub(lambda found: _MASK if found[0] == '"' else found[0], text)
    sentence = ""
    for segment in sentencex.segment("en", text):
        if sentence and _is_boundary(sentence[-40:], segment):
            yield sentence.replace(_MASK, '"') if masked else sentence
            sentence = ""
        sentence += segment
    yield sentence.replace(_MASK, '"') if masked else sentence


def _is_boundary(before: str, after: str) -> bool:
    if not (before[-1].isspace() or after[:1].isspace()):
        return before[-1] in "。！？"  # otherwise it is inside a name or an address
    before, opening = before.strip(), after.lstrip()[:1]
    if _ONLY_A_NUMBER.fullmatch(before):
        return False
    short = _SHORT_WORD.search(before, max(0, len(before) - 12))
    if not short:
        return True
    word = short[1]
    if (word.lower() in _QUALIFIERS and not word.isupper()) or _NO_VOWEL.fullmatch(word):
        return False
    return not (opening.islower() or opening.isdigit() or opening in "$£€#&,;")  # any short word may be abbreviated


def cut(text: str, limit: int, pause: str) -> Iterator[str]:
    """Pieces of at most `limit` characters, cut at a pause or else a space, and none a stub."""
    start = 0
    while len(text) - start > limit:
        window = text[start : start + min(limit, (len(text) - start) * 2 // 3)]
        pauses = [found.start() for found in re.finditer(pause, window)]
        good = [at for at in (*pauses[-1:], window.rfind(" ")) if at > len(window) // 3]
        size = good[0] if good else len(window)
        if piece := window[:size].strip():
            yield piece
        start += size
    if rest := text[start:].strip():
        yield rest
