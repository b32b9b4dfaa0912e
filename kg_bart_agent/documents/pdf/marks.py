"""Superscripts, which a PDF shows only by their size and height. Exponents become "m^2", and footnotes "fee [2]"."""

import re
from collections import Counter, defaultdict
from statistics import median_low

from liteparse.types import ParsedPage, TextItem, WordBox

from kg_bart_agent.documents.pdf.page import Line

_MARK = re.compile(r"[-−+]?\d{1,3}(?:[,–-]\d{1,3}){0,5}|[a-z]")  # what a superscript may be
_BASE = re.compile(r"(?:.*[×x/(])?10|\d{1,2}|[\d.,]*(?:\w+/)?[^\W\d]{1,2}")  # takes an exponent, and no footnote
_BASE_LENGTH = 20  # characters matched against it
_FIGURE = re.compile(r"[$£€¥]?\d[\d.,%]{0,20}\d")
_TWO_DIGITS = re.compile(r"\d\d(?!\d)")

# Of the height of the text beside it.
_MARK_HEIGHT = 0.92  # a superscript is smaller
_MARK_BOTTOM = 0.85  # and ends higher
_TALL_WORD = 1.15  # a word with a superscript in it is taller

# In ems.
_DIGIT_WIDTH = 0.57
_BASELINE_SLACK = 0.03
_MARK_GAP = 0.4  # the most from a superscript to its word


def usual_heights(source: ParsedPage) -> dict[str, float]:
    """The median height of a word in each font, in ems."""
    heights: dict[str, list[float]] = defaultdict(list)
    for item in source.text_items:
        if item.font_height and not item.rotation:
            for word in item.words:
                heights[item.font_name or ""].append(word.height / item.font_height)
    return {font: median_low(found) for font, found in heights.items()}


def long_footnote_marks(source: ParsedPage) -> set[str]:
    """The two-digit numbers that open the small print in the lower half of the page."""
    words_by_size: Counter[float] = Counter()
    for item in source.text_items:
        if item.words:
            words_by_size[item.font_height or 0] += len(item.words)
    body_size = max(words_by_size, key=words_by_size.__getitem__, default=0)
    numbers = set()
    for item in source.text_items:
        is_footnote = (item.font_height or 0) < body_size and item.y > source.height / 2
        if is_footnote and (number := _TWO_DIGITS.match(item.text)):
            numbers.add(number[0])
    return numbers


def with_superscripts(item: TextItem, usual_height: float, footnotes: set[str]) -> str:
    """The item's text, with its superscripts written out.

    liteparse gives one either as a small word, or as the end of a word that is too tall.
    """
    text = item.text.strip()
    if item.rotation or not usual_height:
        return text
    parts: list[str] = []
    position = 0
    for before, word in zip([None, *item.words], item.words, strict=False):
        start = text.find(word.text, position)
        if start < 0:
            return text
        space = text[position:start]
        position = start + len(word.text)
        figure = word.text.rstrip(".,;:")
        if before and _MARK.fullmatch(word.text) and _is_raised(word.y, word.height, before.y, before.height):
            parts.append(_superscript(before.text, word.text))
        elif _FIGURE.fullmatch(figure) and _ends_in_mark(word, before, item, usual_height):
            mark_length = 2 if figure[-2:] in footnotes else 1
            base, mark = figure[:-mark_length], figure[-mark_length:]
            punctuation = word.text[len(figure) :]
            parts += [space, base, _superscript(base, mark), punctuation]
        else:
            parts += [space, word.text]
    return "".join(parts) + text[position:]


def _ends_in_mark(word: WordBox, before: WordBox | None, item: TextItem, usual_height: float) -> bool:
    """The word is too tall, but neither wider nor lower, as a figure in a larger font would be."""
    size = item.font_height or 0
    is_tall = word.height > _TALL_WORD * usual_height
    is_narrow = word.width < _DIGIT_WIDTH * size * len(word.text)
    is_lower = before is not None and word.y + word.height > before.y + before.height + _BASELINE_SLACK * size
    return is_tall and is_narrow and not is_lower


def _is_raised(top: float, height: float, base_top: float, base_height: float) -> bool:
    return height < _MARK_HEIGHT * base_height and top + height < base_top + _MARK_BOTTOM * base_height


def _superscript(base: str, mark: str) -> str:
    is_exponent = _BASE.fullmatch(base[-_BASE_LENGTH:])
    return f"^{mark}" if is_exponent else f" [{mark}]"


def attach_superscripts(line: Line) -> Line:
    """Write out the superscripts that liteparse gives as text items of their own."""
    kept: Line = []
    for span in line:
        last = kept[-1] if kept else None
        if not last or not last.size or abs(span.left - last.right) > _MARK_GAP * max(last.size, span.size):
            kept.append(span)
        elif _MARK.fullmatch(span.text) and _is_raised(span.top, span.size, last.top, last.size):
            last_word = last.text.rpartition(" ")[2]
            last.text += _superscript(last_word, span.text)
            last.right = span.right
        else:
            if _MARK.fullmatch(last.text) and _is_raised(last.top, last.size, span.top, span.size):
                last.text = f"[{last.text}] "  # the mark at the start of a footnote
            kept.append(span)
    return kept
