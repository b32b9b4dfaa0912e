"""HTML, and Markdown and Word by way of HTML."""

import io
import re
import zipfile

import lxml.html
import mistune
from lxml.html import HtmlElement

from kg_bart_agent.errors import KgBartError
from kg_bart_agent.knowledge.outline import Outline, Section, clean
from kg_bart_agent.words import word_set

LARGEST_UNPACKED = 500_000_000  # bytes in a Word file, which is a zip archive
_NOT_CONTENT = word_set("head script style noscript template pre nav aside footer button select svg iframe")
_FURNITURE = word_set("""
    nav navbar navigation menu sidebar breadcrumb breadcrumbs footer site-footer site-header toc
    banner contentinfo search cookie cookies cookie-banner skip-link headerlink mw-editsection
""")
_INLINE = word_set("""
    a abbr b bdi br cite code data del dfn em font i img ins kbd label mark q s samp small span
    strong sub sup time tt u var wbr
""")
_FRONT_MATTER = re.compile(r"\A---\r?\n((?:[\w-]+:.*\n|[ \t-].*\n){1,50}?)---\r?\n")
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_MARKDOWN = mistune.create_markdown(escape=False, plugins=["table", "strikethrough", "speedup"])


def read_markdown(text: str, name: str) -> list[Section]:
    if front := _FRONT_MATTER.match(text):
        title = re.search(r"^title:(.+)", front[1], re.MULTILINE | re.IGNORECASE)
        text, name = text[front.end() :], title[1].strip(" \r\"'") if title else name
    return read_html(str(_MARKDOWN(text)), name)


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
    return read_html(html.value, name)


def read_html(html: str, name: str) -> list[Section]:
    parser = lxml.html.HTMLParser(encoding="utf-8", remove_comments=True, remove_pis=True, huge_tree=True)
    root = lxml.html.document_fromstring(b"<html>" + _NOT_XML.sub(" ", html).encode(), parser)
    outline = Outline(clean(root.findtext(".//title") or "") or name)
    for element in list(root.iterdescendants()):
        if _is_furniture(element):
            element.drop_tree()
        elif element.tag == "br" or element.tag not in _INLINE:
            element.tail = " " + (element.tail or "")
            element.text = " " + (element.text or "")
    _walk(root, outline)
    return outline.sections()


def _is_furniture(element: HtmlElement) -> bool:
    if element.tag in _NOT_CONTENT or element.tag in ("del", "s") or "hidden" in element.attrib:
        return True
    if element.tag in ("ul", "ol", "header"):  # a menu has no words outside its links
        linked = "".join("".join(link.text_content().split()) for link in element.iter("a"))
        if linked and linked == "".join(element.text_content().split()):
            return element.find(".//h1") is None
    labels = f"{element.get('class', '')} {element.get('role', '')}".lower().split()
    if not _FURNITURE.isdisjoint(labels) or (element.tag == "div" and element.get("id") in _FURNITURE):
        wraps_page = element.tag == "body" or element.xpath(".//main|.//article")
        return not wraps_page
    return element.tag == "header" and not element.xpath(".//h1|.//h2|ancestor::article|ancestor::main")


def _walk(element: HtmlElement, outline: Outline) -> None:
    run = [element.text or ""]
    for child in element:
        if child.tag in _INLINE:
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
    for item in element:
        inner = item.findall("ul") + item.findall("ol")
        for sublist in inner:
            sublist.drop_tree()
        text = clean(item.text_content())
        if item.tag == "dt":
            term = text
        elif not (inner and text.endswith(":")):
            outline.item(text, term or parent)
        for sublist in inner:
            _list(sublist, outline, f"{parent.rstrip(':.')}: {text}" if parent else text)


def _table(table: HtmlElement, outline: Outline) -> None:
    """Each row as `Header: cell; Header: cell`. Two columns with no header are names and values."""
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
    caption = table.findtext("caption") or ""
    while len(grid) > 1 and len(set(grid[0]) - {""}) == 1 and not rows[1].xpath("td[not(../th)]"):
        caption, grid, rows = f"{caption} {max(grid[0])}", grid[1:], rows[1:]  # a title row
    headed = len(grid) > 1 and (len(grid[0]) > 2 or rows[0].find("td") is None)
    header = grid.pop(0) if headed else []
    for values in grid:
        pairs = zip([*header, *[""] * len(values)], values, strict=False)
        named = dict.fromkeys(f"{key}: {value}" if key else value for key, value in pairs if value)
        outline.item(("; " if headed or len(named) > 2 else ": ").join(named), caption)


def _span(cell: HtmlElement, name: str) -> int:
    value = cell.get(name, "1")
    return min(max(int(value), 1), 50) if value.isdecimal() and len(value) < 6 else 1
