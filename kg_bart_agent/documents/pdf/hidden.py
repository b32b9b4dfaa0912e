"""Removes struck and invisible words from liteparse's text items."""

from bisect import bisect_left, bisect_right
from typing import TYPE_CHECKING

from liteparse.types import ParsedPage, TextItem, WordBox

from kg_bart_agent.documents.pdf.page import Page, has_letter_or_digit

if TYPE_CHECKING:
    from PIL.Image import Image

# Of the text's height, from its top.
_STRIKE_TOP, _STRIKE_BOTTOM = 0.35, 0.68  # a rule between these strikes it out
_INK_TOP, _INK_BOTTOM = 0.3, 0.7  # between these, no other line's ink reaches

_NEARLY_WHITE = 245  # of 255, in each channel
_OPAQUE_BLACK = "ff000000"  # alpha, red, green, blue


def remove_struck(source: ParsedPage, page: Page) -> bool:
    """Returns whether any word was struck out."""
    heights = [rule.at for rule in page.horizontals]
    removed = False
    for item in source.text_items:
        if item.rotation:
            continue
        first = bisect_left(heights, item.y + _STRIKE_TOP * item.height)
        last = bisect_right(heights, item.y + _STRIKE_BOTTOM * item.height)
        for rule in page.horizontals[first:last]:
            # A chart's or a table's line runs on past both ends of the text.
            if rule.start > item.x - item.height or rule.end < item.x + item.width + item.height:
                kept = [word for word in item.words if not rule.start < word.x + word.width / 2 < rule.end]
                removed |= _keep_words(item, kept)
    return removed


def may_be_hidden(item: TextItem) -> bool:
    """Whether it is transparent or white."""
    alpha, *channels = bytes.fromhex(item.fill_color or _OPAQUE_BLACK)
    return alpha == 0 or min(channels) > _NEARLY_WHITE


def remove_hidden(source: ParsedPage, image: "Image") -> bool:
    """Returns whether any word was invisible. White text may be on a dark ground, so the rendered page decides."""
    grey = image.convert("L")
    scale = image.width / source.width
    removed = False
    for item in source.text_items:
        visible = [word for word in item.words if _is_visible(word, grey, scale)]
        removed |= _keep_words(item, visible)
    return removed


def _is_visible(word: WordBox, grey: "Image", scale: float) -> bool:
    """Whether its box has more than one shade. A word that cannot be checked counts as visible."""
    if not has_letter_or_digit(word.text):
        return True
    left = round(scale * (word.x + 1))
    right = round(scale * (word.x + word.width - 1))
    top = round(scale * (word.y + _INK_TOP * word.height))
    bottom = round(scale * (word.y + _INK_BOTTOM * word.height))
    if not (0 <= left < right - 1 < grey.width and 0 <= top < bottom < grey.height):
        return True
    shades = grey.crop((left, top, right, bottom)).getcolors() or []
    return len(shades) > 1


def _keep_words(item: TextItem, words: list[WordBox]) -> bool:
    """Remove the item's other words, also from its text. Returns whether there were any."""
    if len(words) == len(item.words):
        return False
    kept = set(map(id, words))
    rest, parts = item.text, []
    for word in item.words:
        space, found, rest = rest.partition(word.text)
        parts += [space, found] if id(word) in kept else [" "]
    item.words = words
    item.text = " ".join("".join(parts).split())
    return True
