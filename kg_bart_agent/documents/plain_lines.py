"""The lines of plain text: which belong together, and which were only wrapped."""

import re
from collections.abc import Iterator, Sequence

BULLET = re.compile(r"\s*(?:[-*+•◦▪●–\x7f\uf0b7]|(?P<number>\d{1,3}[.)]|\(?[a-z]\)|\([\divx]{1,4}\)|[a-z]\.))\s+")
_CLAUSE = re.compile(r"\s*(?:\d{1,3}(?:\.\d{1,3}){1,4}\.?|Step \d{1,3}[.:]?)\s+[A-Z]")
_FIELD = re.compile(r"\s*[A-Z][\w ]{0,24}:\s")
QUESTION = re.compile(r"\s*(?:Q|Question) ?\d{0,3}[:.)]\s+")
ANSWER = re.compile(r"\s*(?:A|Ans|Answer) ?\d{0,3}[:.)]\s+")
FENCE = "```"
SMALLEST_INDENT = 2  # columns; one stray space is no indent
_NARROWEST_WRAP, _WIDEST_WRAP = 30, 200  # characters; text of any other width was not hard-wrapped
_FULL_LINE_SHARE = 0.8  # of the wrap width
_MOST_QUESTION_LINES = 3


def unwrap(lines: Sequence[str]) -> Iterator[str]:
    """Join hard-wrapped lines."""
    width = max(map(len, lines), default=0)
    block: list[str] = []
    for line in filter(str.strip, lines):
        if block and not _continues(block, line, width):
            yield " ".join(block)
            block = []
        block.append(line.rstrip())
    if block:
        yield " ".join(block)


def _continues(block: list[str], line: str, width: int) -> bool:
    """Whether `line` carries on from the last line of the block."""
    first, last = block[0], block[-1]
    if _opens_item(line):  # a wrap can leave a dash or a number at the start of a line
        return _is_full(last, line, width) and last[-1] not in ".:;!?" and not _opens_item(first)
    if QUESTION.match(line) or ANSWER.match(line) or (_FIELD.match(line) and _FIELD.match(last)):
        return False
    if line.lstrip()[0].islower():
        return True
    follows_question = last.endswith("?") and len(block) <= _MOST_QUESTION_LINES
    is_new_question = line.rstrip().endswith("?") and last[-1] in ".!"
    if follows_question or is_new_question:
        return False
    return _is_full(last, line, width) or _has_hanging_indent(first, line)


def _opens_item(line: str) -> bool:
    return bool(BULLET.match(line) or _CLAUSE.match(line))


def _is_full(line: str, following: str, width: int) -> bool:
    """A line was wrapped if the next word would hardly have fitted on it."""
    if not _NARROWEST_WRAP <= width <= _WIDEST_WRAP:
        return False
    next_word = following.split(maxsplit=1)[0]
    return len(line) + len(next_word) >= _FULL_LINE_SHARE * width


def _has_hanging_indent(first: str, line: str) -> bool:
    is_wrapped_item = len(first) < _WIDEST_WRAP and BULLET.match(first) is not None
    return is_wrapped_item and indent_of(line) > indent_of(first)


def indent_of(line: str) -> int:
    return len(line[: len(line) - len(line.lstrip())].expandtabs(4))


def chunks(text: str) -> Iterator[list[str]]:
    """Runs of lines, split at blank lines, at fences, and around a block that is indented after a colon."""
    chunk: list[str] = []
    block_indent = 0  # of the chunk, if it is such a block
    lines = map(str.rstrip, text.splitlines())
    for line in lines:
        is_fence = line.lstrip().startswith(FENCE) and line.count(FENCE) == 1
        opens_block = not block_indent and _is_indented_after_colon(line, chunk)
        closes_block = block_indent and indent_of(line) < block_indent
        if chunk and (not line or is_fence or opens_block or closes_block):
            yield chunk
            chunk = []
            block_indent = indent_of(line) if opens_block else 0
        if is_fence:
            yield [FENCE, *_until_fence(lines)]
        elif line:
            chunk.append(line)
    if chunk:
        yield chunk


def _is_indented_after_colon(line: str, before: list[str]) -> bool:
    if not before or not before[-1].endswith(":"):
        return False
    return indent_of(line) >= indent_of(before[-1]) + SMALLEST_INDENT


def _until_fence(lines: Iterator[str]) -> Iterator[str]:
    for line in lines:
        if line.strip() == FENCE:
            return
        yield line
