"""Plain text, where only the layout of the lines shows headings, questions, lists, tables and code."""

import re
import textwrap
from collections.abc import Sequence
from itertools import chain, groupby, pairwise

from kg_bart_agent.documents.aligned import aligned_table, may_be_row
from kg_bart_agent.documents.blocks import LONGEST_HEADING, Block, Kind, Outline, Section, code, item, label, paragraph
from kg_bart_agent.documents.plain_lines import (
    ANSWER,
    BULLET,
    FENCE,
    QUESTION,
    SMALLEST_INDENT,
    chunks,
    indent_of,
    unwrap,
)

_RULE = re.compile(r"\s*([-=_*~])\1{2,}\s*")
_HEADING = re.compile(r"(?P<number>\d+(\.\d+)*\.? )?[^\W\d_a-z][^:=]{0,70}[^\s.,;:!?=\"')]")
_HASHES = re.compile(r"(#{1,6}) +(?=\w)")
_QUESTION_THEN_ANSWER = re.compile(r"([A-Z][^.?!]{8,200}\?)\s+(?=\S)")
_SENTENCE_END = re.compile(r"[\w)\"'’”][.!?:][)\"'’”]?$")
_CODE_SIGNS = re.compile(r"[{}=$<>\\]|\w\(|\s--?[a-z]")
_CONTENTS_LINE = re.compile(r"\.{4} ?\d{1,4}$")
_TERMINAL_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_DEEPEST_LIST = 10
_LONGEST_HEADING_LINE = 99  # characters
_MOST_HEADING_WORDS = 6
_MOST_NUMBER_DIGITS = 3
_TITLE_LEVEL, _SECTION_LEVEL = 1, 2
_QUESTION_LEVEL = 9  # under any other heading


def read_text(text: str, name: str, notes: list[str]) -> list[Section]:
    outline = Outline(name)
    layout = _Layout(outline, headings=True)
    layout.add_text(_TERMINAL_COLOUR.sub("", text))
    if layout.skipped_contents:
        notes.append("its table of contents is left out")
    return outline.sections()


def text_blocks(text: str) -> list[Block]:
    """For text that has a title already, so no line of it is a heading."""
    outline = Outline("")
    _Layout(outline, headings=False).add_text(text)
    blocks: list[Block] = []
    for section in outline.sections():
        blocks += section.blocks
    return blocks


def _previous_number(number: str) -> str | None:
    """Gives "2." for "3.", and None for what is not a step's number."""
    digits, mark = number[:-1], number[-1:]
    if len(digits) > _MOST_NUMBER_DIGITS or not digits.isdecimal():
        return None
    return f"{int(digits) - 1}{mark}"


def _number_depth(heading: str) -> int:
    """0 for "2. Fees" or an unnumbered heading, 1 for "2.1 Fees", and so on."""
    if not heading[0].isdigit():
        return 0
    number = heading.split()[0]
    return number.rstrip(".").count(".")


def _has_heading_shape(line: str) -> bool:
    if len(line) > _LONGEST_HEADING_LINE or len(line.split()) > _MOST_HEADING_WORDS:
        return False
    return bool(_HEADING.fullmatch(line)) and not may_be_row(line) and not QUESTION.match(line)


def _is_underlined(line: str, rest: list[str]) -> bool:
    """Whether it is a heading over a rule. A table's header has a rule under it too, but then rows."""
    if not rest or not _RULE.fullmatch(rest[0]):
        return False
    is_table_header = may_be_row(line) and len(rest) > 1 and may_be_row(rest[1])
    return not is_table_header


def _is_one_question(text: str) -> bool:
    return text.endswith("?") and text[0].isupper() and len(text) <= LONGEST_HEADING and ". " not in text


def _may_be_table_row(line: str) -> bool:
    return may_be_row(line) and not BULLET.match(line)


class _Layout:
    """Adds chunks of lines to an outline, remembering the lists and the question that are still open."""

    def __init__(self, outline: Outline, *, headings: bool) -> None:
        self.outline = outline
        self.headings = headings
        self.skipped_contents = False
        self._items: list[tuple[int, Block]] = []  # the open ones, outermost first, with their indents
        self._last: Block | None = None
        self._margin: int | None = None  # the indent of the last prose under this heading
        self._code: list[str] = []
        self._title = ""  # the last heading
        self._unanswered = False  # whether that heading is a question with nothing under it yet

    def add_text(self, text: str) -> None:
        for chunk, following in pairwise(chain(chunks(text), [[""]])):
            if chunk[0] != FENCE and self._is_code(chunk):
                self._code += [*chunk, ""]
                continue
            self._end_code()
            if chunk[0] == FENCE:
                self._code = chunk[1:]
                self._end_code()
            else:
                self._add_chunk(self._after_heading(chunk, following[0]))
        self._end_code()

    def _add_lines(self, lines: Sequence[str]) -> None:
        for line, following in pairwise(chain(unwrap(lines), [""])):
            if not (self.headings and self._add_question(line, following)):
                self._add_line(line)

    def _add_chunk(self, lines: list[str]) -> None:
        if "contents" in self._title.lower() and lines and all(map(_CONTENTS_LINE.search, lines)):
            self.skipped_contents = True
            return
        prose: list[str] = []
        for tabular, members in groupby(lines, key=_may_be_table_row):
            run = list(members)
            if tabular and (rows := aligned_table(run)):
                self._add_lines(prose)
                prose = []
                for row in rows:
                    self._add(row, indent_of(run[0]))
            else:
                prose += [line for line in run if not _RULE.fullmatch(line)]
        self._add_lines(prose)

    def _is_code(self, lines: list[str]) -> bool:
        """Code is indented from the prose above, and is not itself prose, a list or a table."""
        if self._margin is None or min(map(indent_of, lines)) < self._margin + SMALLEST_INDENT:
            return False
        code_lines = sum(bool(_CODE_SIGNS.search(line)) for line in lines)
        ends_sentence = _SENTENCE_END.search(lines[-1][-3:])
        is_prose = ends_sentence and code_lines <= len(lines) / 2
        if is_prose or BULLET.match(lines[0]):
            return False
        if code_lines:
            return True
        if all(map(may_be_row, lines)) and aligned_table(lines):
            return False
        return bool(self._code) or self._follows_colon()

    def _follows_colon(self) -> bool:
        return self._last is not None and self._last.text.endswith(":")

    def _end_code(self) -> None:
        if self._code:
            self._add(code(textwrap.dedent("\n".join(self._code))), indent_of(self._code[0]))
            self._code = []

    def _after_heading(self, lines: list[str], following: str) -> list[str]:
        """Adds the heading that opens these lines, if one does, and returns the rest."""
        is_between_rules = len(lines) > 2 and _RULE.fullmatch(lines[0]) and _RULE.fullmatch(lines[2])
        if is_between_rules:
            lines = lines[1:]
        first, rest = lines[0].strip(), lines[1:]
        if not self.headings or _RULE.fullmatch(first):
            return lines
        if hashes := _HASHES.match(first):
            self._heading(len(hashes[1]), first[hashes.end() :])
        elif _is_underlined(first, rest):
            level = _TITLE_LEVEL if "=" in rest[0] else self._level(rest, following)
            self._heading(level, first)
        elif self._is_heading(first, rest, following) or (not rest and self._is_next_clause(first)):
            self._heading(self._level(rest, following) + _number_depth(first), first)
        else:
            return lines
        return rest

    def _level(self, rest: list[str], following: str) -> int:
        """The first heading is the document's title if another heading comes straight after it."""
        is_title = not self._title and len(rest) <= 1 and _HEADING.fullmatch(following)
        return _TITLE_LEVEL if is_title else _SECTION_LEVEL

    def _is_heading(self, line: str, rest: list[str], following: str) -> bool:
        """Whether an unmarked line is a heading. `rest` is the rest of its chunk, and `following` opens the next."""
        if line[0].isdigit() and line.istitle() and not rest:  # "2. Late Fees."
            line = line.removesuffix(".")
        content_is_due = self._unanswered or self._follows_colon()
        if content_is_due or not _has_heading_shape(line) or self._is_step(line, rest, following):
            return False
        if not rest:
            return True
        below = rest[0]
        if line.isupper() and not below.isupper():
            return True
        return len(line) < len(below) / 2 and not below.lstrip()[0].islower()

    def _is_step(self, line: str, rest: list[str], following: str) -> bool:
        """A line such as "2. Fees" is a step if another step is next to it, or indented text is under it."""
        bullet = BULLET.match(line)
        if not bullet:
            return False
        bullet_below = BULLET.match(rest[0] if rest else following)
        if self._follows_step(bullet["number"]) or (bullet_below and bullet_below["number"]):
            return True
        return bool(rest) and indent_of(rest[0]) >= SMALLEST_INDENT

    def _is_next_clause(self, line: str) -> bool:
        """After the heading "2. Fees", a lone line that starts with "3." is a heading too, unless it is a step."""
        if len(line) > _LONGEST_HEADING_LINE:
            return False
        number = line.split()[0]
        heading_number = self._title.partition(" ")[0]
        return _previous_number(number) == heading_number and not self._follows_step(number)

    def _follows_step(self, number: str) -> bool:
        return any(block.number == _previous_number(number) for _, block in self._items)

    def _heading(self, level: int, text: str) -> None:
        self.outline.heading(level, text)
        self._items = []
        self._last = None
        self._margin = None
        self._title = text
        self._unanswered = level == _QUESTION_LEVEL

    def _add_question(self, line: str, following: str) -> bool:
        """Adds a question as the heading of its answer. Returns whether the line was one."""
        if mark := QUESTION.match(line):
            self._add_marked_question(line[mark.end() :], following)
            return True
        bullet = BULLET.match(line)
        text = line[bullet.end() :] if bullet else line.strip()
        in_a_list = bullet and (not following or BULLET.match(following))
        if in_a_list or not _is_one_question(text):
            return False
        self._heading(_QUESTION_LEVEL, text)
        return True

    def _add_marked_question(self, text: str, following: str) -> None:
        """The text after "Q:" may hold the answer too."""
        answered_below = text.endswith("?") or ANSWER.match(following)
        if not answered_below and (both := _QUESTION_THEN_ANSWER.match(text)):
            self._heading(_QUESTION_LEVEL, both[1])
            self._add_line(text[both.end() :])
        else:
            self._heading(_QUESTION_LEVEL, text)

    def _add_line(self, line: str) -> None:
        bullet = BULLET.match(line)
        answer = ANSWER.match(line) if self._unanswered else None
        opening = answer or bullet
        text = line[opening.end() :] if opening else line.strip()
        if bullet:
            block = item(text, bullet["number"] or "")
        elif self.headings and (both := _QUESTION_THEN_ANSWER.match(text)):
            block = label(both[1], [paragraph(text[both.end() :])])
        else:
            block = paragraph(text)
        self._add(block, indent_of(line))
        self._margin = indent_of(line)

    def _add(self, block: Block, indent: int) -> None:
        """A block that is indented under an open item becomes its child."""
        while self._items and self._items[-1][0] >= indent:
            self._items.pop()
        if self._items:
            self._items[-1][1].children.append(block)
        else:
            self.outline.add(block)
        if block.kind in (Kind.ITEM, Kind.STEP) and len(self._items) < _DEEPEST_LIST:
            self._items.append((indent, block))
        self._last = block
        self._unanswered = False
