"""The lines of plain text: which belong together, and which were only wrapped."""

import re
from collections.abc import Iterator, Sequence

BULLET = re.compile(r"\s*(?:[-*+•◦▪●–\x7f\uf0b7]|(?P<number>\d{1,3}[.)]|\(?[a-z]\)|\([\divx]{1,4}\)|[a-z]\.))\s+")
_CLAUSE = re.compile(r"\s*(?:\d{1,3}(?:\.\d{1,3}){1,4}\.?|Step \d{1,3}[.:]?)\s+[A-Z]")
_FIELD = re.compile(r"\s*[A-Z][\w ]{0,24}:\s")
QUESTION = re.compile(r"\s*(?:Q|Question) ?\d{0,3}[:.)]\s+")
ANSWER = re.compile(r"\s*(?:A|Ans|Answer) ?\d{0,3}[:.)]\s+")
FENCE = "```"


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
    """A line was wrapped if the next word would hardly have fitted on it."""
    first, last = block[0], block[-1]
    full = 30 <= width <= 200 and len(last) + len(line.split(None, 1)[0]) >= 0.8 * width
    lower = line.lstrip()[0].islower()
    if BULLET.match(line) or _CLAUSE.match(line):
        return full and last[-1] not in ".:;!?" and not (BULLET.match(first) or _CLAUSE.match(first))
    if QUESTION.match(line) or ANSWER.match(line) or (_FIELD.match(line) and _FIELD.match(last)):
        return False
    if last.endswith("?") and len(block) < 4 and not lower:
        return False
    if line.rstrip().endswith("?") and last[-1] in ".!" and not lower:
        return False
    hangs = len(first) < 200 and BULLET.match(first) is not None and indent_of(line) > indent_of(first)
    return full or lower or hangs


def indent_of(line: str) -> int:
    return len(line[: len(line) - len(line.lstrip())].expandtabs(4))


def chunks(text: str) -> Iterator[list[str]]:
    """Runs of lines, parted by blank lines, by fences, and around lines that are indented after a colon."""
    chunk: list[str] = []
    introduced = 0  # the indent of a chunk that follows a colon
    lines = map(str.rstrip, text.splitlines())
    for line in lines:
        fence = line.lstrip().startswith(FENCE) and line.count(FENCE) == 1
        opens = (
            bool(chunk) and not introduced and chunk[-1].endswith(":") and indent_of(line) > indent_of(chunk[-1]) + 1
        )
        if chunk and (not line or fence or opens or (introduced and indent_of(line) < introduced)):
            yield chunk
            chunk, introduced = [], indent_of(line) if opens else 0
        if fence:
            yield [FENCE, *_until_fence(lines)]
        elif line:
            chunk.append(line)
    if chunk:
        yield chunk


def _until_fence(lines: Iterator[str]) -> Iterator[str]:
    for line in lines:
        if line.strip() == FENCE:
            return
        yield line
