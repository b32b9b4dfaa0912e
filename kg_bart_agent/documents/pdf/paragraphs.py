"""Decides whether a line continues the paragraph before it.

The pitch of two lines is the distance from the middle of one to the middle of the next, in ems.
"""

import re
from dataclasses import dataclass

from kg_bart_agent.documents.pdf.page import MARKER, Page, Span

# In ems.
_NARROWEST_COLUMN = 13  # a shorter line was ended by its author
_WIDE_LINE = 22  # a longer line may be double-spaced
_SINGLE_SPACED, _DOUBLE_SPACED, _CODE_SPACED = 1.6, 2.5, 3  # the pitch is less
_SAME_SIZE = 0.12  # the most by which two lines of a paragraph differ in font size

_PITCH_TOLERANCE = 1.2  # times the paragraph's pitch so far
_FULL_LINE = 0.85  # of the available width
_HANGING_INDENT = 2  # points, at the least
_ENDING_LENGTH = 20  # characters searched for the end of a sentence

_SENTENCE_END = re.compile(r"[.!?:][\"'”’)]?( \[[\w,–-]+\])?$")  # maybe with a quote or a footnote mark after it
_NAMED_VALUE = re.compile(r"[A-Z][^:.,]{0,30}: \S")  # "Due date: 4 May"
DOT_LEADER = re.compile(r" ?(?:\. ?){4,}+")


@dataclass
class Paragraph:
    lines: list[Span]
    page: Page  # of its first line

    @property
    def first(self) -> Span:
        return self.lines[0]

    @property
    def is_code(self) -> bool:
        return self.first.monospaced and self.lines[-1].monospaced

    def is_continued_by(self, line: Span, page: Page) -> bool:
        last = self.lines[-1]
        if not _may_share_paragraph(last, line):
            return False
        pitch = self._pitch_to(line, page)
        if self.is_code:
            return line.monospaced and pitch is not None and pitch < _CODE_SPACED
        ends_sentence = _SENTENCE_END.search(last.text[-_ENDING_LENGTH:])
        if ends_sentence:
            return self._has_next_sentence_in(line, pitch)
        if MARKER.match(line.text) and not self._marker_is_figure(line):
            return False
        if pitch is None:
            return self._sentence_continues_in_next_column(line)
        return self._sentence_continues_below(line, pitch)

    def _pitch_to(self, line: Span, page: Page) -> float | None:
        """None if the line is not below the paragraph, but in another column or on another page."""
        last = self.lines[-1]
        pitch = (line.middle - last.middle) / last.size
        is_below = page is self.page and pitch > 0 and line.left < last.right
        return pitch if is_below else None

    def _has_next_sentence_in(self, line: Span, pitch: float | None) -> bool:
        if pitch is None or line.monospaced or MARKER.match(line.text):
            return False
        return pitch < _SINGLE_SPACED and self.lines[-1].bold == line.bold and self._is_full(line)

    def _sentence_continues_in_next_column(self, line: Span) -> bool:
        last = self.lines[-1]
        if last.bold != line.bold:
            return False
        return _is_mid_sentence(last, line) or (len(self.lines) > 1 and self._is_full(line))

    def _sentence_continues_below(self, line: Span, pitch: float) -> bool:
        last = self.lines[-1]
        mid_sentence = _is_mid_sentence(last, line)
        bold_ends = last.bold and not line.bold  # as after a heading
        if mid_sentence and not bold_ends:
            is_long = last.width > _NARROWEST_COLUMN * last.size
            return pitch < (_DOUBLE_SPACED if is_long else _SINGLE_SPACED)
        if _NAMED_VALUE.match(last.text) and _NAMED_VALUE.match(line.text):
            return False
        weight_fits = last.bold == line.bold or len(self.lines) > 1 or mid_sentence
        return pitch < self._max_pitch() and weight_fits and self._is_full(line)

    def _max_pitch(self) -> float:
        """From the paragraph's last two lines; or, if it has no such pair, from the width of its last."""
        last = self.lines[-1]
        if len(self.lines) > 1 and last.middle > self.lines[-2].middle:
            return _PITCH_TOLERANCE * (last.middle - self.lines[-2].middle) / last.size
        return _DOUBLE_SPACED if last.width > _WIDE_LINE * last.size else _SINGLE_SPACED

    def _is_full(self, line: Span) -> bool:
        """Whether the first word of `line` would hardly have fitted on the last line, so that the text wrapped."""
        last = self.lines[-1]
        first_word = line.text.partition(" ")[0]
        word_width = line.width * (len(first_word) + 1) / len(line.text)
        if self.page.title_size and not self._has_hanging_indent(line):
            return last.right + word_width > _FULL_LINE * self.page.width  # a slide's lines are short, and seldom wrap
        column_width = max(span.width for span in [*self.lines[-2:], line])  # only the nearest lines show it
        full_width = max(_FULL_LINE * column_width, _NARROWEST_COLUMN * last.size)
        return last.width + word_width >= full_width and not DOT_LEADER.search(last.text)

    def _has_hanging_indent(self, line: Span) -> bool:
        """Whether this is a list item, and the line is indented under its text."""
        return bool(MARKER.match(self.first.text)) and line.left > self.first.left + _HANGING_INDENT

    def _marker_is_figure(self, line: Span) -> bool:
        """A wrapped sentence may end in "25." at the start of a line, which looks like a list's marker."""
        if MARKER.match(self.first.text) or self.first.bold or not line.text[0].isdigit():
            return False
        opens_list = line.text.startswith("1") and not line.text[1].isdigit()
        return not opens_list and self._is_full(line)


def _may_share_paragraph(last: Span, line: Span) -> bool:
    if last.alone or line.alone or last.heading or line.heading:
        return False
    return abs(last.size - line.size) <= _SAME_SIZE * last.size


def _is_mid_sentence(last: Span, line: Span) -> bool:
    return line.starts_lowercase or last.text[-1] in ",-\xad"
