"""Lines that act as headings without being marked as such: bold ones, and the questions of an FAQ."""

import re
from typing import NamedTuple

from kg_bart_agent.documents.blocks import Block, Kind, clean, label, paragraph

BOLD_LEVEL = 7  # below every real heading
_LONGEST_BOLD = 100  # characters; a longer bold line is emphasis
_LONGEST_QUESTION = 200
_QUESTION_MARK = re.compile(r"(?:Q|Question) ?\d{0,3}[:.)] ")
_SENTENCE_END = re.compile(r"[a-z]{2}[.!] ")


class Heading(NamedTuple):
    level: int
    text: str


Part = Block | Heading


def from_line(bold: str, rest: str) -> list[Part]:
    """A run of inline text, as the bold words that open it and the rest. Both still have their line ends."""
    title, after = clean(bold), clean(rest)
    if not title and not after:
        return []
    if title and after == "?":
        title, after = f"{title}?", ""
    is_heading = _is_question(title) or (_is_bold_title(title) and (not after or _breaks_line(bold, rest)))
    if not is_heading or (after and not _starts_sentence(after)):
        return _split_questions((bold + rest).strip())
    level = BOLD_LEVEL + 1 if title.endswith("?") else BOLD_LEVEL  # a question goes under a bold title
    heading = Heading(level, title)
    return [heading, paragraph(after)] if after else [heading]


def _is_bold_title(text: str) -> bool:
    return 0 < len(text) <= _LONGEST_BOLD and text[-1] not in ".,;:!"


def _breaks_line(before: str, after: str) -> bool:
    return before.rstrip(" ").endswith("\n") or after.lstrip(" ").startswith("\n")


def _starts_sentence(text: str) -> bool:
    return text[0].isupper() or text[0].isdigit() or text[0] in "$£€"


def _split_questions(text: str) -> list[Part]:
    """A question on a line of its own, or after "Q:", is parted from the answer that follows it."""
    opening = _opening_question(text)
    if not opening:
        return [paragraph(text)]
    answers: list[tuple[str, list[str]]] = [(opening, [])]
    for line in text[len(opening) :].split("\n"):
        question = _opening_question(f"{line.strip()}\nA")  # as if an answer followed
        if question and "".join(answers[-1][1][-2:]).strip() and not question[0].islower():
            answers.append((question, []))
        else:
            question = ""
        answers[-1][1].append(line.strip()[len(question) :])
    return [label(question, [paragraph(" ".join(lines))]) for question, lines in answers]


def _opening_question(text: str) -> str:
    question, mark, answer = text.partition("?")
    apart = answer.lstrip(" ").startswith("\n") or _QUESTION_MARK.match(question)
    if apart and answer.strip() and _is_question(clean(question + mark)) and not answer.lstrip()[0].islower():
        return question + mark
    return ""


def _is_question(text: str) -> bool:
    return text.endswith("?") and len(text) <= _LONGEST_QUESTION and not _SENTENCE_END.search(text, 10)


def with_answers(parts: list[Part]) -> list[Part]:
    """A paragraph that is only a question becomes the label of what follows, up to the next question or heading."""
    joined: list[Part] = []
    question: Block | None = None
    for part in parts:
        if isinstance(part, Heading):
            question = None
        elif part.kind in (Kind.PARAGRAPH, Kind.LABEL) and _is_question(part.text):
            question = part
        elif question:
            question.kind = Kind.LABEL
            question.children.append(part)
            continue
        joined.append(part)
    return joined


def nest(parts: list[Part]) -> list[Block]:
    """Inside an item or a box, a heading starts no section. It labels what follows it there."""
    blocks: list[Block] = []
    open_headings: list[tuple[int, Block]] = []
    for part in with_answers(parts):
        while isinstance(part, Heading) and open_headings and open_headings[-1][0] >= part.level:
            open_headings.pop()
        block = paragraph(part.text) if isinstance(part, Heading) else part
        if open_headings:
            open_headings[-1][1].kind = Kind.LABEL
            open_headings[-1][1].children.append(block)
        else:
            blocks.append(block)
        if isinstance(part, Heading):
            open_headings.append((part.level, block))
    return blocks
