"""Generated files: an ordinary one of each format, and shapes that have hung or swollen a reader."""

import csv
import io
import json
import random
import textwrap
import zipfile
from collections.abc import Callable, Iterator
from email.message import EmailMessage
from functools import partial
from typing import Any, NamedTuple

_WORDS = "the a of to in ferry harbour ticket pier crew leaves waits costs takes each early spare north"
_HEADER = ["Name", "Pier", "Fare", "Remarks"]
_OPEN_DOCUMENT = " ".join(
    f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for name in ("office", "text")
)


class Page(NamedTuple):
    """About 300 words."""

    title: str
    paragraphs: list[str]
    table: list[list[str]]


def _sentence(chance: random.Random) -> str:
    return " ".join(chance.choices(_WORDS.split(), k=chance.randint(8, 20))).capitalize() + "."


def _rows(count: int) -> list[list[str]]:
    chance = random.Random(count)
    return [[f"Ferry {n}", f"North {n % 9}", f"${n % 70}.50", _sentence(chance)[:40]] for n in range(count)]


def _pages(count: int) -> Iterator[Page]:
    chance = random.Random(0)
    for number in range(count):
        paragraphs = [" ".join(_sentence(chance) for _ in range(4)) for _ in range(5)]
        yield Page(f"Route {number}", paragraphs, [_HEADER, *_rows(4)])


def _lines(pages: int, heading: str, rule: bool) -> bytes:
    """Text, Markdown and reStructuredText differ here only in their headings and tables."""
    parts = []
    for page in _pages(pages):
        rows = ["".join(cell.ljust(42) for cell in row) for row in page.table]
        border = "  ".join(["=" * 40] * len(_HEADER))
        barred = [" | ".join(row) for row in [_HEADER, ["---"] * len(_HEADER), *page.table[1:]]]
        table = [border, rows[0], border, *rows[1:], border] if rule else barred
        parts += [heading.format(page.title), *map(textwrap.fill, page.paragraphs), "\n".join(table)]
    return "\n\n".join(parts).encode()


def _html(pages: int) -> bytes:
    body = []
    for page in _pages(pages):
        rows = "".join(f"<tr><td>{'</td><td>'.join(row)}</td></tr>" for row in page.table)
        body.append(f"<h2>{page.title}</h2><p>{'</p><p>'.join(page.paragraphs)}</p><table>{rows}</table>")
    return f'<html xmlns="http://www.w3.org/1999/xhtml"><body>{"".join(body)}</body></html>'.encode()


def _mail(pages: int) -> bytes:
    message = EmailMessage()
    message["Subject"], message["From"] = "Routes", "pier@example.com"
    message.set_content(_html(pages).decode(), subtype="html")
    return message.as_bytes()


def _pdf(pages: int) -> bytes:
    from reportlab.lib.styles import getSampleStyleSheet
    from reportlab.platypus import PageBreak, Paragraph, SimpleDocTemplate, Table

    styles, story = getSampleStyleSheet(), []
    for page in _pages(pages):
        story.append(Paragraph(page.title, styles["Heading1"]))
        story += [Paragraph(text, styles["BodyText"]) for text in page.paragraphs]
        story += [Table(page.table, style=[("GRID", (0, 0), (-1, -1), 0.5, "black")], spaceBefore=12), PageBreak()]
    SimpleDocTemplate(file := io.BytesIO()).build(story)
    return file.getvalue()


def _saved(document: Any) -> bytes:
    document.save(file := io.BytesIO())
    return file.getvalue()


def _word(pages: int) -> bytes:
    import docx

    document = docx.Document()
    for page in _pages(pages):
        document.add_heading(page.title)
        for text in page.paragraphs:
            document.add_paragraph(text)
        for row, texts in zip(document.add_table(len(page.table), len(_HEADER)).rows, page.table, strict=True):
            for cell, text in zip(row.cells, texts, strict=True):
                cell.text = text
    return _saved(document)


def _slides(slides: int) -> bytes:
    import pptx

    deck = pptx.Presentation()
    for page in _pages(slides):
        slide = deck.slides.add_slide(deck.slide_layouts[1])
        slide.shapes.title.text = page.title
        slide.placeholders[1].text = page.paragraphs[0].replace(". ", "\n")
    return _saved(deck)


def _workbook(rows: int) -> bytes:
    import openpyxl

    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("Ferries")
    for row in [_HEADER, *_rows(rows)]:
        sheet.append(row)
    return _saved(book)


def zipped(parts: dict[str, str | bytes]) -> bytes:
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(name, content, zipfile.ZIP_STORED if name == "mimetype" else None)
    return file.getvalue()


def _open_document(pages: int) -> bytes:
    body = []
    for page in _pages(pages):
        body.append(f'<text:h text:outline-level="1">{page.title}</text:h>')
        body += [f"<text:p>{text}</text:p>" for text in page.paragraphs]
    text = f"<office:body><office:text>{''.join(body)}</office:text></office:body>"
    content = f"<office:document-content {_OPEN_DOCUMENT}>{text}</office:document-content>"
    return zipped({"mimetype": "application/vnd.oasis.opendocument.text", "content.xml": content})


def _rich_text(pages: int) -> bytes:
    body = [rf"{{\b {page.title}}}\par " + r"\par ".join([*page.paragraphs, ""]) for page in _pages(pages)]
    return (r"{\rtf1\ansi " + "".join(body) + "}").encode()


def _book(pages: int) -> bytes:
    container = '<container><rootfiles><rootfile full-path="book.opf"/></rootfiles></container>'
    manifest = '<manifest><item id="all" href="all.xhtml" media-type="application/xhtml+xml"/></manifest>'
    package = f'<package xmlns="http://www.idpf.org/2007/opf">{manifest}<spine><itemref idref="all"/></spine></package>'
    parts: dict[str, str | bytes] = {"mimetype": "application/epub+zip", "META-INF/container.xml": container}
    return zipped(parts | {"book.opf": package, "all.xhtml": _html(pages)})


def _delimited(rows: int, separator: str) -> bytes:
    csv.writer(file := io.StringIO(), delimiter=separator).writerows([_HEADER, *_rows(rows)])
    return file.getvalue().encode()


def _json(records: int, layout: str, between: str) -> bytes:
    objects = (json.dumps(dict(zip(_HEADER, row, strict=True))) for row in _rows(records))
    return layout.format(between.join(objects)).encode()


# An extension's usual size, the unit of that size, and what writes such a file.
ORDINARY: dict[str, tuple[int, str, Callable[[int], bytes]]] = {
    ".txt": (100, "pages", partial(_lines, heading="{}", rule=True)),
    ".md": (100, "pages", partial(_lines, heading="# {}", rule=False)),
    ".mdx": (100, "pages", partial(_lines, heading="# {}", rule=False)),
    ".rst": (100, "pages", partial(_lines, heading="{}\n" + "-" * 20, rule=True)),
    ".html": (100, "pages", _html),
    ".eml": (10, "pages", _mail),
    ".pdf": (100, "pages", _pdf),
    ".docx": (100, "pages", _word),
    ".odt": (100, "pages", _open_document),
    ".rtf": (100, "pages", _rich_text),
    ".epub": (300, "pages", _book),
    ".pptx": (50, "slides", _slides),
    ".xlsx": (10_000, "rows", _workbook),
    ".csv": (10_000, "rows", partial(_delimited, separator=",")),
    ".tsv": (10_000, "rows", partial(_delimited, separator="\t")),
    ".json": (10_000, "records", partial(_json, layout="[{}]", between=",")),
    ".jsonl": (10_000, "records", partial(_json, layout="{}", between="\n")),
}

# Each is an opening, a part that is repeated with `#` as its number, and an ending.
HOSTILE = {
    "one word.txt": ("", "x", ""),
    "one sentence.txt": ("", "cat dog ", ""),
    "one table.txt": ("", "a  b\n", ""),
    "front matter.md": ("---\n", "- a: b\n", "text"),
    "one paragraph.md": ("", "The cat sat *so* [a](b)\n", ""),
    "brackets.md": ("", "[a *b (", ""),
    "open brackets.md": ("", "[", ""),
    "stars.rst": ("", "*a `b ", ""),
    "nested.html": ("", "<div>The cat sat.", ""),
    "definitions.html": ("<dl>", "<dt>Term #<dd>Its meaning.", "</dl>"),
    "spans.html": ("<table>", "<tr><td rowspan=999 colspan=999>#", "</table>"),
    "many keys.json": ("{", '"key #": "value",', '"last": 0}'),
    "keys beside a list.json": ("{", '"key #": 1,', f'"list": {json.dumps([{"text": "A cat."}] * 1000)}}}'),
    "open brackets.json": ("", "[", ""),
    "many columns.csv": ("", "name #,", "last\na,b"),
}


def hostile(name: str, size: int) -> bytes:
    opening, part, ending = HOSTILE[name]
    count = max(1, (size - len(opening + ending)) // len(part.replace("#", "0" * 7)))
    middle = "".join(part.replace("#", f"{number:07}") for number in range(count)) if "#" in part else part * count
    return (opening + middle + ending).encode()
