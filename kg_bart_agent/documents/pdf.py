"""PDF. Larger type marks a heading, and a line that recurs at the edge of the pages is furniture."""

import re
import unicodedata
from collections import Counter
from itertools import groupby
from typing import NamedTuple

import pypdfium2
import pypdfium2.raw as pdfium

from kg_bart_agent.documents.blocks import Outline, Section
from kg_bart_agent.documents.plain import add_lines
from kg_bart_agent.errors import KgBartError

_MARGIN = 0.09  # of the page's height
_PAGE_NUMBER = re.compile(r"\W*(page )?#( ?(of|/) ?#)?\W*")


class Line(NamedTuple):
    text: str
    size: int
    in_margin: bool

    @property
    def pattern(self) -> str:
        return re.sub(r"\d+", "#", self.text.lower())


def _lines(page: pypdfium2.PdfPage) -> list[Line]:
    text, lines = page.get_textpage(), []
    matrix, height = pdfium.FS_MATRIX(), page.get_height()
    for found in re.finditer(r"[^\r\n]*[^\s]", text.get_text_range(errors="replace")):
        index = pdfium.FPDFText_GetCharIndexFromTextIndex(text, found.end() - 1)
        pdfium.FPDFText_GetMatrix(text, index, matrix)
        size = pdfium.FPDFText_GetFontSize(text, index) * abs(matrix.d)
        level = text.get_charbox(max(index, 0))[1] / height
        words = found[0].replace("\ufffe", "").replace("\x02", "")  # a hyphen at the end of a line
        words = re.sub("[\ufb00-\ufb06]", lambda m: unicodedata.normalize("NFKC", m[0]), words)
        lines.append(Line(words.strip(), round(size), not _MARGIN < level < 1 - _MARGIN))
    return lines


def read_pdf(data: bytes, name: str, notes: list[str]) -> list[Section]:
    try:
        with pypdfium2.PdfDocument(data) as document:
            pages = [_lines(page) for page in document]
    except pypdfium2.PdfiumError as error:
        if error.err_code in (pdfium.FPDF_ERR_PASSWORD, pdfium.FPDF_ERR_SECURITY):
            raise KgBartError("it is encrypted; save a copy without the password") from error
        raise KgBartError("it is broken, or is not a PDF") from error
    if not any(pages):
        raise KgBartError("it has no text, so it is probably scanned; run OCR on it first")
    if blank := [str(number) for number, lines in enumerate(pages, 1) if not lines]:
        notes.append(f"no text on page {', '.join(blank)}, which may be scanned")

    sizes: Counter[int] = Counter()
    for line in (line for lines in pages for line in lines):
        sizes[line.size] += len(line.text)
    body = sizes.most_common(1)[0][0]
    edges = Counter(p for lines in pages for p in {line.pattern for line in lines if line.in_margin})

    def is_content(line: Line) -> bool:
        recurs = edges[line.pattern] >= max(2, len(pages) / 3) and line.size <= body
        return not (line.in_margin and (recurs or _PAGE_NUMBER.fullmatch(line.pattern)))

    pages = [list(filter(is_content, lines)) for lines in pages]
    outline = Outline(name)
    for number, lines in enumerate(pages, 1):
        following = pages[number] if number < len(pages) else []
        while lines and following and lines[-1].text[-1:] not in ".!?:" and following[0].text[:1].islower():
            lines.append(following.pop(0))  # a sentence that runs on stays with its first page
        outline.page = f"page {number}"
        for size, run in groupby(lines, key=lambda line: line.size if line.size > 1.1 * body else 0):
            texts = [line.text for line in run]
            if size and sum(map(len, texts)) < 200:
                outline.heading(-size, " ".join(texts))
            else:
                add_lines(outline, texts)
    return outline.sections()
