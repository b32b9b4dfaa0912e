"""Superscripts and footnote marks, which a PDF shows only by the size and height of their type."""

import re
from collections import Counter, defaultdict
from statistics import median_low

from liteparse.types import ParsedPage, TextItem, WordBox

from kg_bart_agent.documents.pdf.page import Line

_MARK = re.compile(r"[-−+]?\d{1,3}(?:[,–-]\d{1,3}){0,5}|[a-z]")
_BASE = re.compile(r"(?:.*[×x/(])?10|\d{1,2}|[\d.,]*(?:\w+/)?[^\W\d]{1,2}")  # takes an exponent, and no footnote
_FIGURE = re.compile(r"[$£€¥]?\d[\d.,%]{0,20}\d")


def usual_heights(source: ParsedPage) -> dict[str, float]:
    """Of a word in each font, for each point of its size."""
    ratios: dict[str, list[float]] = defaultdict(list)
    for item in source.text_items:
        if item.font_height and not item.rotation:
            ratios[item.font_name or ""] += [word.height / item.font_height for word in item.words]
    return {font: median_low(found) for font, found in ratios.items() if found}


def long_footnote_marks(source: ParsedPage) -> set[str]:
    """The two-digit numbers that open the page's small print."""
    sizes = Counter(item.font_height or 0 for item in source.text_items for _ in item.words)
    body = max(sizes, key=sizes.__getitem__, default=0)
    small = [item.text for item in source.text_items if (item.font_height or 0) < body and item.y > source.height / 2]
    return {text[:2] for text in small if re.match(r"\d\d(?!\d)", text)}


def with_superscripts(item: TextItem, usual_height: float, footnotes: set[str]) -> str:
    """liteparse gives a raised mark either as a small word, or within a word that is too tall."""
    text = item.text.strip()
    if item.rotation or not usual_height:
        return text
    parts: list[str] = []
    done = 0
    for before, word in zip([None, *item.words], item.words, strict=False):
        start = text.find(word.text, done)
        if start < 0:
            return text
        space, written, done = text[done:start], word.text, start + len(word.text)
        if before and _MARK.fullmatch(written) and _is_raised(word.y, word.height, before.y, before.height):
            space, written = "", _superscript(before.text, written)
        elif _FIGURE.fullmatch(figure := written.rstrip(".,;:")) and _holds_mark(word, before, item, usual_height):
            length = 2 if figure[-2:] in footnotes else 1
            base = figure[:-length]
            written = base + _superscript(base, figure[-length:]) + written[len(figure) :]
        parts += [space, written]
    return "".join(parts) + text[done:]


def _holds_mark(word: WordBox, before: WordBox | None, item: TextItem, usual_height: float) -> bool:
    """It is too tall, but neither wider nor lower, as a figure in larger type would be."""
    size = item.font_height or 0
    lower = before is not None and word.y + word.height > before.y + before.height + 0.03 * size
    return word.height > 1.15 * usual_height and word.width < 0.57 * size * len(word.text) and not lower


def _is_raised(top: float, height: float, base_top: float, base_height: float) -> bool:
    return height < 0.92 * base_height and top + height < base_top + 0.85 * base_height


def _superscript(base: str, mark: str) -> str:
    return f"^{mark}" if _BASE.fullmatch(base[-20:]) else f" [{mark}]"


def attach_superscripts(line: Line) -> Line:
    """Those that are text items of their own."""
    kept: Line = []
    for span in line:
        last = kept[-1] if kept else None
        if not last or not last.size or abs(span.left - last.right) > 0.4 * max(last.size, span.size):
            kept.append(span)
        elif _MARK.fullmatch(span.text) and _is_raised(span.top, span.size, last.top, last.size):
            last.text += _superscript(last.text.rpartition(" ")[2], span.text)
            last.right = span.right
        else:
            if _MARK.fullmatch(last.text) and _is_raised(last.top, last.size, span.top, span.size):
                last.text = f"[{last.text}] "  # it opens its footnote
            kept.append(span)
    return kept
