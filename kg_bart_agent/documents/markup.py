"""HTML, and Markdown and Word by way of HTML."""

import io
import re
import textwrap
import zipfile

import lxml.html
import mistune
from lxml.html import HtmlElement

from kg_bart_agent.documents.blocks import Outline, Section, clean
from kg_bart_agent.errors import KgBartError
from kg_bart_agent.words import word_set

LARGEST_UNPACKED = 500_000_000  # bytes in a Word file, which is a zip archive
_LONGEST_HEADER = 200  # characters in a cell; every row repeats it
_NOT_CONTENT = word_set("title script style noscript template pre nav footer button select svg iframe del s")
_FURNITURE = word_set("""
    nav navbar navigation menu sidebar breadcrumb breadcrumbs footer site-footer site-header toc
    banner contentinfo complementary search cookie cookies cookie-banner skip-link headerlink mw-editsection
""")
_INLINE = word_set("""
    a abbr b bdi br cite code data del dfn em font i img ins kbd label mark q s samp small span
    strong sub sup time tt u var wbr
""")
_FRONT_MATTER = re.compile(r"\A---\r?\n((?:[\w-]+:.*\n|[ \t-].*\n){1,50}?)---\r?\n")
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_ADMONITION = re.compile(r"^(?:!!!|\?\?\?\+?) \w+.*\n((?:\r?\n|    .*\n?)+)", re.MULTILINE)  # MkDocs
_PLAIN_TEXT = "td//text()[normalize-space() and not(ancestor::b or ancestor::strong)]"
_PAGE_ENDS = re.compile(r"</(body|html)\s*>", re.IGNORECASE)  # a browser shows what follows them


class _Renderer(mistune.HTMLRenderer):
    def inline_html(self, html: str) -> str:
        """In prose, `<script>` and `List<String>` are words."""
        tag = re.match(r"</?(\w+)", html)
        return html if not tag or tag[1].lower() in _INLINE - {"data", "time", "label"} else mistune.escape(html)


_MARKDOWN = mistune.create_markdown(renderer=_Renderer(escape=False), plugins=["table", "strikethrough"])


def read_markdown(text: str, name: str) -> list[Section]:
    if front := _FRONT_MATTER.match(text):
        title = re.search(r"^title:(.+)", front[1], re.MULTILINE | re.IGNORECASE)
        text, name = text[front.end() :], title[1].strip(" \r\"'") if title else name
    text = _ADMONITION.sub(lambda found: "\n" + textwrap.dedent(found[1]), text)
    return read_html(str(_MARKDOWN(text)), name, web=False)


def read_word(data: bytes, name: str) -> list[Section]:
    import mammoth

    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise KgBartError("it is encrypted, or in the old .doc format; save it as a plain .docx")
    if sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).infolist()) > LARGEST_UNPACKED:
        raise KgBartError(f"it unpacks to more than {LARGEST_UNPACKED // 10**6} MB; split it")
    styles = [
        "p[style-name='Title'] => h1:fresh",
        *(f"p[style-name='Heading {level}'] => h{level + 1}:fresh" for level in range(1, 6)),
        "p[style-name^='List Bullet'] => ul > li:fresh",
        "p[style-name^='List Number'] => ol > li:fresh",
        "p[style-name^='toc'] => !",
    ]
    html = mammoth.convert_to_html(io.BytesIO(data), style_map="\n".join(styles), convert_image=lambda _: [])
    return read_html(html.value, name, web=False)


def read_html(html: str, name: str, *, web: bool = True) -> list[Section]:
    """Only on a `web` page is a list of links a menu. Elsewhere, only a table of contents is."""
    html = _PAGE_ENDS.sub("", _NOT_XML.sub(" ", html))
    parser = lxml.html.HTMLParser(encoding="utf-8", remove_comments=True, remove_pis=True, huge_tree=True)
    root = lxml.html.document_fromstring(b"<html>" + html.encode(), parser)
    outline = Outline(clean(root.findtext(".//title") or "") or name)
    for element in list(root.iterdescendants()):
        if _is_furniture(element, web=web):
            element.clear(keep_tail=True)
            element.tag = "span"
        elif element.tag == "sup" and element.text:
            element.text = "^" + element.text  # or 10 to the 3 would read as 103
        elif element.tag == "br" or element.tag not in _INLINE:
            element.tail = " " + (element.tail or "")
            element.text = " " + (element.text or "")
    _walk(root, outline)
    return outline.sections()


def _is_furniture(element: HtmlElement, *, web: bool) -> bool:
    tag = element.tag
    if tag in _NOT_CONTENT or "hidden" in element.attrib or (tag == "sup" and element.find("a") is not None):
        return True
    labels = f"{element.get('class', '')} {element.get('role', '')}".lower().split()
    labelled = not _FURNITURE.isdisjoint(labels) or (tag == "div" and element.get("id") in _FURNITURE)
    if not (labelled or tag in ("ul", "ol", "header", "aside")) or element.xpath(".//h1|.//main|.//article"):
        return False
    links = [link for link in element.iter("a") if web or link.get("href", "").startswith("#")]
    linked = sum(len(link.text_content().split()) for link in links)
    own = len(element.text_content().split()) - linked
    if tag in ("ul", "ol") and not labelled:
        return linked > 0 and own <= 0
    if any(label.startswith("cookie") for label in labels):
        return True
    # A label is only a hint: a "menu" may list dishes, and a "banner" may announce a closure.
    return own <= linked or (own < 5 and not element.xpath(".//h2|.//h3"))


def _walk(element: HtmlElement, outline: Outline) -> None:
    run = [element.text or ""]
    for child in element:
        if child.tag in _INLINE and all(inner.tag in _INLINE for inner in child.iterdescendants()):
            run += [child.text_content(), child.tail or ""]
            continue
        outline.paragraph("".join(run))
        run = [child.tail or ""]
        if re.fullmatch("h[1-6]", child.tag):
            outline.heading(int(child.tag[1]), child.text_content())
        elif child.tag in ("ul", "ol", "dl"):
            _list(child, outline, "")
            outline.end_list()
        elif child.tag == "table" and not child.xpath(".//table|.//h1|.//h2|.//h3"):
            _table(child, outline)
            outline.end_list()
        else:
            _walk(child, outline)
    outline.paragraph("".join(run))


def _list(element: HtmlElement, outline: Outline, parent: str) -> None:
    term = ""
    outline.item(element.text or "", parent)
    for item in element:
        inner = item.findall("ul") + item.findall("ol")
        for sublist in inner:
            sublist.drop_tree()
        text = clean(item.text_content())
        if item.tag == "dt" and item.xpath("following-sibling::*[1][self::dd]"):
            term = text
        elif item.tag == "dt":
            outline.item(text, parent)
        elif not (inner and text.endswith(":")):
            outline.item(text, term or parent)
        for sublist in inner:
            _list(sublist, outline, f"{parent.rstrip(':.')}: {text}" if parent else text)
        outline.item(item.tail or "", parent)


def _table(table: HtmlElement, outline: Outline) -> None:
    """Each row as `Header: cell; Header: cell`. Two columns with no header are names and values.

    A header is marked as one, or bold, or the only row with no figure in it.
    """
    grid: list[list[str]] = []
    spans: dict[int, tuple[str, int]] = {}  # a column's cell, and the last row that it covers
    rows = [row for row in table.iter("tr") if row.text_content().strip()]
    for number, row in enumerate(rows):
        cells = {column: text for column, (text, last) in spans.items() if last >= number}
        column = 0
        for cell in row.xpath("td|th"):
            for _ in range(_span(cell, "colspan")):
                while column in cells:
                    column += 1
                cells[column] = clean(cell.text_content())
                spans[column] = (cells[column], number + _span(cell, "rowspan") - 1)
        grid.append([cells.get(at, "") for at in range(max(cells, default=-1) + 1)])
    caption = "".join(table.xpath("caption//text()"))
    while len(grid) > 1 and len(set(grid[0]) - {""}) == 1 and not rows[1].xpath("td[not(../th)]"):
        caption, grid, rows = f"{caption} {max(grid[0])}", grid[1:], rows[1:]  # a title row
    marked = len(grid) > 1 and not rows[0].xpath(_PLAIN_TEXT)
    figures = [any(map(str.isdigit, "".join(cells))) for cells in grid]
    likely = len(grid) > 1 and len(grid[0]) > 1 and not figures[0] and all(figures[1:])
    header = grid.pop(0) if (marked or likely) and max(map(len, grid[0]), default=0) <= _LONGEST_HEADER else []
    aside = ""
    if len(header) == 2 and not marked:  # it may be one more name and value: this is true either way
        aside, header = f" ({': '.join(filter(None, header))})", []
    for values in grid:
        pairs = zip([*header, *[""] * len(values)], values, strict=False)
        named = dict.fromkeys(f"{key}: {value}" if key else value for key, value in pairs if value)
        outline.item(("; " if header or len(named) > 2 else ": ").join(named) + aside, caption)


def _span(cell: HtmlElement, name: str) -> int:
    value = cell.get(name, "1")
    return min(max(int(value), 1), 50) if value.isdecimal() and len(value) < 6 else 1
