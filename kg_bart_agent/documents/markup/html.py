"""An HTML tree as headings and blocks."""

import re
import textwrap
from collections.abc import Iterator

from lxml.html import HtmlElement

from kg_bart_agent.documents.blocks import Block, Kind, Outline, Section, clean, code, item, label, paragraph
from kg_bart_agent.documents.markup.headings import Heading, Part, from_line, nest, with_answers
from kg_bart_agent.documents.markup.inline import Line, is_bold, is_inline, is_title_line
from kg_bart_agent.documents.markup.page import HEADINGS, Cleaner, erase, labels, parse
from kg_bart_agent.documents.tables import Cell, table
from kg_bart_agent.words import word_set

WARNINGS = word_set("note tip hint info important attention caution warning danger")
_BOXES = word_set("admonition alert callout markdown-alert theme-admonition usa-alert")
_TITLES = re.compile(r"title|heading")
_QUOTED_TITLE = re.compile(r"[A-Z]{3,12}:.{0,60}|.{1,60}:")
_LAYOUT = ".//table|.//h1|.//h2|.//h3|self::*[not(.//th)]//pre"  # what a table of data does not hold
_ROMAN = {"x": 10, "ix": 9, "v": 5, "iv": 4, "i": 1}


def html_sections(html: str, name: str, notes: list[str], *, web: bool) -> list[Section]:
    root = parse(html, notes)
    title = clean(root.findtext("head/title") or "")
    Cleaner(root, notes, web=web).clean()
    parts = with_answers(_parts(root))
    outline = Outline(title or name)
    first = next((part.text for part in parts if isinstance(part, Heading)), "")
    if parts and not _repeats(first, title, web=web):
        outline.heading(0, title)
    for part in parts:
        if isinstance(part, Heading):
            outline.heading(part.level, part.text)
        else:
            outline.add(part)
    return outline.sections()


def _repeats(heading: str, title: str, *, web: bool) -> bool:
    """A web page's title is often its heading and the name of the site."""
    names = re.split(" [-|–—·:»] ", title) if web else []
    return heading.casefold() in (name.casefold() for name in [title, *names])


def _parts(element: HtmlElement) -> list[Part]:
    parts: list[Part] = []
    bold = element.tag == "p" and is_bold(element)
    line = Line()
    line.write(element.text, bold=bold)
    for child in element:
        if is_inline(child):
            if line.at_break() and is_title_line(child):
                parts += line.parts()
                line = Line()
            line.add(child, bold=bold)
        else:
            parts += line.parts()
            parts += _block(child)
            line = Line()
        line.write(child.tail, bold=bold)
    return parts + line.parts()


def _block(element: HtmlElement) -> list[Part]:
    tag = element.tag
    if tag in HEADINGS or element.get("role") == "heading":
        return _heading(element)
    if tag == "pre":
        return _code(element)
    if tag in ("ul", "ol"):
        return _list(element)
    if tag == "dl":
        return list(_definitions(element))
    if tag == "table" and not element.xpath(_LAYOUT) and element.get("role") != "presentation":
        rows = map(_cells, element.iter("tr"))
        caption = _take(element.find("caption"))
        return list(table(rows, caption))
    if tag == "button":
        return _button(element)
    if tag == "blockquote":
        return _quotation(element)
    title = _take_title(element)
    parts = _parts(element)
    if not title:
        return parts
    return [label(title, nest(parts))] if parts else [paragraph(title)]


def _heading(element: HtmlElement) -> list[Part]:
    text = _text(element)
    level = int(element.tag[1]) if element.tag in HEADINGS else _number(element, "aria-level", 2)
    return [Heading(level, text)] if text else []


def _quotation(element: HtmlElement) -> list[Part]:
    """A title such as "NOTE:" covers the quotation, and nothing after it."""
    blocks = nest(_parts(element))
    if len(blocks) > 1 and blocks[0].kind == Kind.PARAGRAPH and _QUOTED_TITLE.fullmatch(blocks[0].text):
        return [label(blocks[0].text, blocks[1:])]
    return list(blocks)


def _code(element: HtmlElement) -> list[Part]:
    for end in element.iterdescendants("br", "div"):
        if end.tag == "br" or (end.find(".//br") is None and not end.text_content().endswith("\n")):
            end.tail = "\n" + (end.tail or "").removeprefix("\n" if end.tag == "div" else "")
    block = code(textwrap.dedent(element.text_content()))
    return [block] if block.text else []


def _button(element: HtmlElement) -> list[Part]:
    """A button is content if it titles a panel. "Copy" and "Submit" are not."""
    text = _text(element)
    parent = element.getparent()
    opens = "aria-expanded" in element.attrib or re.search("accordion|collaps", element.get("class", ""))
    opens = opens or element.xpath("following-sibling::*[1][@hidden or contains(@style, 'none')]")
    if parent.tag in HEADINGS or parent.tag in ("dt", "summary") or "?" in text or opens:
        return from_line(text, "")
    return []


def _take_title(element: HtmlElement) -> str:
    """The title of a warning, a figure or a collapsed answer, which then leaves the tree."""
    if own := {"details": "summary", "figure": "figcaption", "fieldset": "legend"}.get(element.tag):
        return _take(element.find(own))
    names = labels(element)
    if element.tag not in ("div", "aside", "section", "p") or not names:
        return ""
    if (not _BOXES.isdisjoint(names) or not WARNINGS.isdisjoint(names)) and len(element):
        first = element[0]
        if not (element.text or "").strip() and (first.tag in HEADINGS or _TITLES.search(" ".join(labels(first)))):
            return _take(first)
    return next((name.capitalize() for name in names if name in ("warning", "caution", "danger")), "")


def _take(element: HtmlElement | None) -> str:
    if element is None:
        return ""
    text = _text(element)
    erase(element)
    return text


def _text(element: HtmlElement) -> str:
    return _joined(_parts(element))


def _joined(parts: list[Part] | list[Block]) -> str:
    """On one line, with commas between a list's items."""
    texts: list[str] = []
    for part in parts:
        if isinstance(part, Heading):
            texts.append(part.text)
            continue
        if texts and part.kind in (Kind.ITEM, Kind.STEP) and not texts[-1].endswith((".", ",", ":", ";")):
            texts[-1] += ","
        colon = ":" if part.kind == Kind.LABEL and part.text[-1:].isalnum() else ""
        texts.append(f"{part.number} {part.text}{colon} {_joined(part.children)}".strip())
    return clean(" ".join(texts))


def _list(element: HtmlElement) -> list[Part]:
    items: list[Part] = [*from_line("", element.text or "")]
    step = -1 if "reversed" in element.attrib else 1
    count = _number(element, "start", len(element) if step < 0 else 1)
    for child in element:
        if child.tag == "li":
            count = _number(child, "value", count)
            items += _item(child, _marker(count, element.get("type", "1")) if element.tag == "ol" else "")
            count += step
        elif child.tag in ("ul", "ol") and items and isinstance(items[-1], Block):
            items[-1].children += nest(_list(child))
        else:
            items += _block(child)
        items += from_line("", child.tail or "")
    return items


def _item(element: HtmlElement, number: str) -> list[Block]:
    blocks = nest(_parts(element))
    if not blocks:
        return []
    first, *rest = blocks
    if first.kind in (Kind.PARAGRAPH, Kind.LABEL) or (first.kind == Kind.ITEM and first.text.startswith("[")):
        return [item(first.text, number, first.children + rest)]
    return [item("", number, blocks)]


def _marker(count: int, style: str) -> str:
    text = str(count)
    if style in ("a", "A") and 1 <= count <= 26:
        text = chr(ord("a") + count - 1)
    elif style in ("i", "I") and 1 <= count < 40:
        text = ""
        for letters, value in _ROMAN.items():
            times, count = divmod(count, value)
            text += letters * times
    return f"{text.upper() if style.isupper() else text}."


def _definitions(element: HtmlElement) -> Iterator[Block]:
    """Terms side by side share what follows them."""
    terms: list[str] = []
    meaning: list[Block] = []
    for child in element.xpath("*[not(self::div[dt or dd])]|div[dt or dd]/*"):
        if child.tag != "dt":
            meaning += nest(_parts(child))
            continue
        if meaning:
            yield label(", ".join(terms), meaning)
            terms, meaning = [], []
        terms.append(_text(child))
    yield from [label(", ".join(terms), meaning)] if meaning else map(item, terms)


def _cells(row: HtmlElement) -> list[Cell]:
    cells = []
    for cell in row.iterchildren("td", "th"):
        parts = _parts(cell)
        bold = len(parts) == 1 and isinstance(parts[0], Heading)
        header = cell.tag == "th" or row.getparent().tag == "thead" or bold
        cells.append(Cell(_joined(parts), _number(cell, "colspan", 1) or 1, _number(cell, "rowspan", 1) or 1, header))
    return cells


def _number(element: HtmlElement, attribute: str, default: int) -> int:
    value = element.get(attribute, "").strip()
    return int(value) if value.isdecimal() and len(value) < 10 else default
