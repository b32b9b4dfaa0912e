"""Plain text, where only the layout of the lines shows headings, questions, lists, tables and code."""

import re
import textwrap
from collections.abc import Sequence
from itertools import chain, groupby, pairwise

from kg_bart_agent.documents.aligned import aligned_table, may_be_row
from kg_bart_agent.documents.blocks import LONGEST_HEADING, Block, Kind, Outline, Section, code, item, label, paragraph
from kg_bart_agent.documents.plain_lines import ANSWER, BULLET, FENCE, QUESTION, chunks, indent_of, unwrap

_RULE = re.compile(r"\s*([-=_*~])\1{2,}\s*")
_HEADING = re.compile(r"(?P<number>\d+(\.\d+)*\.? )?[^\W\d_a-z][^:=]{0,70}[^\s.,;:!?=\"')]")
_HASHES = re.compile(r"(#{1,6}) +(?=\w)")
_QUESTION_THEN_ANSWER = re.compile(r"([A-Z][^.?!]{8,200}\?)\s+(?=\S)")
_SENTENCE_END = re.compile(r"[\w)\"'’”][.!?:][)\"'’”]?$")
_CODE_SIGNS = re.compile(r"[{}=$<>\\]|\w\(|\s--?[a-z]")
_CONTENTS_LINE = re.compile(r"\.{4} ?\d{1,4}$")
_TERMINAL_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_DEEPEST_LIST = 10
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
    return [block for section in outline.sections() for block in section.blocks]


def _previous(number: str) -> str | None:
    return f"{int(number[:-1]) - 1}{number[-1]}" if len(number) < 5 and number[:-1].isdecimal() else None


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
        self._title = ""
        self._unanswered = False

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
        for tabular, members in groupby(lines, key=lambda line: may_be_row(line) and not BULLET.match(line)):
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
        """Set in from the prose above, and not itself prose, a list or a table."""
        if self._margin is None or min(map(indent_of, lines)) < self._margin + 2:
            return False
        signs = sum(bool(_CODE_SIGNS.search(line)) for line in lines)
        if BULLET.match(lines[0]) or (_SENTENCE_END.search(lines[-1][-3:]) and 2 * signs <= len(lines)):
            return False
        if not signs and all(map(may_be_row, lines)) and aligned_table(lines):
            return False
        return bool(signs or self._code or (self._last and self._last.text.endswith(":")))

    def _end_code(self) -> None:
        if self._code:
            self._add(code(textwrap.dedent("\n".join(self._code))), indent_of(self._code[0]))
            self._code = []

    def _after_heading(self, lines: list[str], following: str) -> list[str]:
        """Adds the heading that opens these lines, if one does, and returns the rest."""
        if len(lines) > 2 and _RULE.fullmatch(lines[0]) and _RULE.fullmatch(lines[2]):
            lines = lines[1:]
        first, rest = lines[0].strip(), lines[1:]
        if not self.headings or _RULE.fullmatch(first):
            return lines
        is_title = not self._title and not rest[1:] and _HEADING.fullmatch(following)  # a heading over a heading
        level = 1 if is_title else 2
        if hashes := _HASHES.match(first):
            self._heading(len(hashes[1]), first[hashes.end() :])
        elif rest and _RULE.fullmatch(rest[0]) and not (may_be_row(first) and rest[1:] and may_be_row(rest[1])):
            self._heading(1 if "=" in rest[0] else level, first)
        elif self._is_heading(first, rest, following) or (not rest and self._is_next_clause(first)):
            depth = first.split()[0].rstrip(".").count(".") if first[0].isdigit() else 0
            self._heading(level + depth, first)
        else:
            return lines
        return rest

    def _is_heading(self, line: str, rest: list[str], following: str) -> bool:
        if line[0].isdigit() and line.istitle() and not rest:  # "2. Late Fees."
            line = line.removesuffix(".")
        shape = len(line) < 100 and len(line.split()) <= 6 and _HEADING.fullmatch(line)
        awaited = self._unanswered or (self._last is not None and self._last.text.endswith(":"))
        if not shape or awaited or may_be_row(line) or QUESTION.match(line):
            return False
        below = rest[0] if rest else following
        if step := BULLET.match(line):  # "2. Fees" is a step if another stands beside it
            beside = BULLET.match(below)
            if self._follows_step(step["number"]) or (beside and beside["number"]) or (rest and indent_of(below) > 1):
                return False
        if not rest or line.isupper() > below.isupper():
            return True
        return len(line) < len(below) / 2 and not below.lstrip()[0].islower()

    def _is_next_clause(self, line: str) -> bool:
        """After the heading "2. Fees", a lone line that starts with "3." is a heading too, unless it is a step."""
        number = line.split()[0]
        return len(line) < 100 and _previous(number) == self._title.partition(" ")[0] and not self._follows_step(number)

    def _follows_step(self, number: str) -> bool:
        return any(block.number == _previous(number) for _, block in self._items)

    def _heading(self, level: int, text: str) -> None:
        self.outline.heading(level, text)
        self._items, self._last, self._margin, self._title = [], None, None, text
        self._unanswered = level == _QUESTION_LEVEL

    def _add_question(self, line: str, following: str) -> bool:
        """A question on a line of its own heads its answer."""
        marked, bullet = QUESTION.match(line), BULLET.match(line)
        opening = marked or bullet
        text = line[opening.end() :] if opening else line.strip()
        answered_below = text.endswith("?") or ANSWER.match(following)
        if marked and not answered_below and (both := _QUESTION_THEN_ANSWER.match(text)):
            self._heading(_QUESTION_LEVEL, both[1])
            self._add_line(text[both.end() :])
            return True
        alone = text.endswith("?") and text[0].isupper() and len(text) <= LONGEST_HEADING and ". " not in text
        in_a_list = bullet and (not following or BULLET.match(following))
        if not marked and (in_a_list or not alone):
            return False
        self._heading(_QUESTION_LEVEL, text)
        return True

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
        """What is set in from an open item belongs to it."""
        while self._items and self._items[-1][0] >= indent:
            self._items.pop()
        if self._items:
            self._items[-1][1].children.append(block)
        else:
            self.outline.add(block)
        if block.kind in (Kind.ITEM, Kind.STEP) and len(self._items) < _DEEPEST_LIST:
            self._items.append((indent, block))
        self._last, self._unanswered = block, False
