"""PDF. liteparse gives the words, the drawn lines and the reading order; this package makes blocks of them.

The steps, in order:

1. `parser` makes a `Page` of spans and rules from each of liteparse's pages.
2. `ocr` reads the pages that are only a picture.
3. `running_heads` and `contents` remove the text that only helps a reader to find a page.
4. `layout` groups what is left into tables and paragraphs, and those into sections.
"""

from collections import Counter, defaultdict

from liteparse import ParseError

from kg_bart_agent.documents.blocks import Section
from kg_bart_agent.documents.pdf import ocr
from kg_bart_agent.documents.pdf.contents import remove_contents
from kg_bart_agent.documents.pdf.layout import to_sections
from kg_bart_agent.documents.pdf.page import Page
from kg_bart_agent.documents.pdf.parser import parse, render
from kg_bart_agent.documents.pdf.running_heads import remove_running_heads
from kg_bart_agent.errors import KgBartError

_BROKEN = "it is broken, or is not a PDF"
_HEADER_WITHIN = 1024  # bytes from the start of the file
_MAX_LISTED_PAGES = 8  # in one note


def read_pdf(data: bytes, name: str, notes: list[str]) -> list[Section]:
    start = data.find(b"%PDF-", 0, _HEADER_WITHIN)
    if start < 0:
        raise KgBartError(_BROKEN)
    data = data[start:]  # liteparse hands whatever starts otherwise to LibreOffice
    left_out: dict[str, list[int]] = defaultdict(list)
    try:
        pages = list(parse(data, left_out))
        _read_scans(data, pages, notes)
    except ParseError as error:
        if "password" in str(error) or "security" in str(error):
            raise KgBartError("it is encrypted; save a copy without the password") from error
        raise KgBartError(_BROKEN) from error
    body_size = _body_size(pages)
    left_out["running heads"] = remove_running_heads(pages, body_size)
    left_out["the table of contents"] = remove_contents(pages)
    for what, numbers in left_out.items():
        if numbers:
            notes.append(f"left out {what} on {_page_list(numbers)}")
    return to_sections(pages, name, body_size)


def _read_scans(data: bytes, pages: list[Page], notes: list[str]) -> None:
    """Run OCR on the scanned pages, if it is installed. Raises if no page has any text."""
    if not pages:
        raise KgBartError(_BROKEN)
    installed = ocr.is_installed()
    recognised, unread = [], []
    for page in pages:
        if not page.scanned:
            continue
        spans = ocr.recognise(render(data, page, ocr.DPI), page) if installed else []
        if spans:
            page.spans, page.table_blocks, page.scanned = spans, set(), False
            recognised.append(page.number)
        else:
            unread.append(page.number)
    advice = "OCR found none either" if installed else ocr.ADVICE
    if len(unread) == len(pages):
        raise KgBartError(f"it has no text of its own, so it is probably scanned; {advice}")
    if unread:
        notes.append(f"no text on {_page_list(unread)}, which may be scanned; {advice}")
    if recognised:
        notes.append(f"read {_page_list(recognised)} by OCR, which can misread figures")


def _page_list(numbers: list[int]) -> str:
    numbers = sorted(set(numbers))
    listed = ", ".join(map(str, numbers[:_MAX_LISTED_PAGES]))
    unlisted = len(numbers) - _MAX_LISTED_PAGES
    return f"page {listed} and {unlisted} more" if unlisted > 0 else f"page {listed}"


def _body_size(pages: list[Page]) -> float:
    """The font size that the most characters have."""
    characters: Counter[float] = Counter()
    for page in pages:
        for span in page.spans:
            characters[round(span.size, 1)] += len(span.text)
    return max(characters, key=characters.__getitem__, default=0)
