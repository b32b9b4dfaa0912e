"""Inline HTML as text, with what its bold type, ticks and superscripts mean."""

import re

from lxml.html import HtmlElement

from kg_bart_agent.documents.blocks import item
from kg_bart_agent.documents.markup.headings import Part, from_line
from kg_bart_agent.documents.markup.page import INLINE
from kg_bart_agent.words import word_set

_BOLD_STYLE = re.compile(r"font-weight: ?(bold|[6-9]00)")
_ORDINAL_ENDS = word_set("st nd rd th ® ™ tm")
_PRICE = re.compile(r"[$£€][\d,]{1,12}\Z")


class Line:
    """Inline text as it is gathered, and the bold words that it starts with."""

    def __init__(self) -> None:
        self._texts: list[str] = []
        self._bold: list[str] = []
        self._ticked: bool | None = None

    def write(self, text: str | None, *, bold: bool = False) -> None:
        if not text:
            return
        if not self._texts and (bold or text.isspace()):
            self._bold.append(text)
        else:
            self._texts.append(text)

    def add(self, element: HtmlElement, *, bold: bool = False) -> None:
        if element.tag == "input" and element.get("type") in ("checkbox", "radio"):
            self._ticked = "checked" in element.attrib
        elif element.tag == "br":
            self._texts.append("\n\n")
        elif element.tag == "sup":
            self.write(self._raised(element.text_content().strip()), bold=not self._texts)
        else:
            bold = bold or is_bold(element)
            self.write(element.text, bold=bold)
            for child in element:
                self.add(child, bold=bold)
                self.write(child.tail, bold=bold)

    def at_break(self) -> bool:
        """Whether the text so far ends a line, and not in the middle of a sentence."""
        end = "".join(self._texts[-3:]).rstrip(" ")
        return end.endswith("\n\n") or (end.endswith("\n") and end.rstrip().endswith((".", "!", "?")))

    def _raised(self, text: str) -> str:
        before = (self._texts or self._bold or [""])[-1]
        if len(text) == 2 and text.isdigit() and _PRICE.search(before[-14:]):
            return f".{text}"
        if text.lower() in _ORDINAL_ENDS or not any(map(str.isalnum, text)):
            return text
        return f"^{text}" if len(text) <= 6 else f" {text}"  # or 10 to the 3 would read as 103

    def parts(self) -> list[Part]:
        bold, rest = "".join(self._bold), "".join(self._texts)
        if self._ticked is not None and (bold + rest).strip():
            return [item(f"{'[x]' if self._ticked else '[ ]'} {bold}{rest}")]
        return from_line(bold, rest)


def is_bold(element: HtmlElement) -> bool:
    style = element.get("style", "")
    return (element.tag in ("b", "strong") and "normal" not in style) or bool(_BOLD_STYLE.search(style))


def is_inline(element: HtmlElement) -> bool:
    """A custom element, which has a hyphen in its name, is inline unless it is styled otherwise."""
    return all(inner.tag in INLINE or "-" in inner.tag for inner in element.iter())


def is_title_line(element: HtmlElement) -> bool:
    """Whether it is bold, and a question or the end of its line."""
    if not is_bold(element) or element.find("a") is not None:
        return False
    tail, after = (element.tail or "").lstrip(" "), element.getnext()
    before_break = not tail and after is not None and after.tag == "br"
    return before_break or tail.startswith("\n") or element.text_content().rstrip().endswith("?")
