"""What anydoc would lose or misread in a Word file, rewritten in its XML."""

from collections import Counter

from lxml import etree

from kg_bart_agent.documents.office.archive import Archive, Element, prefix
from kg_bart_agent.documents.office.marks import TICKED, TITLE, UNTICKED, note

_OFF = ("0", "false", "off", "none", "baseline")
_SYMBOLS = {  # by font, and by the character whose place the symbol takes in it
    "Symbol": dict(zip("abgdmpWD£³±°´¸¹»®-", "αβγδμπΩΔ≤≥±°×÷≠≈→-", strict=True)),
    "Wingdings": dict(zip("þýxo¨qrüûàè", "☒☒☒☐☐☐☐✓✗→→", strict=True)),
    "Wingdings 2": dict(zip("RST£*PO", "☒☒☒☐☐✓✗", strict=True)),
}
_LARGER = 4  # half points by which a heading's type exceeds the body's
_LONGEST_LARGE_LINE = 100  # characters
_DEEPEST_STYLE = 20  # styles based on styles


def mend(archive: Archive, notes: list[str]) -> None:
    styles = Styles(archive.trees(r"word/styles\d*\.xml"))
    same_lists = _same_lists(archive.trees(r"word/numbering\d*\.xml"))
    for root in archive.trees(r"word/(document|footnotes|endnotes|styles)\d*\.xml"):
        w = prefix(root)
        _controls(root, w, notes)
        _form_fields(root, w)
        _symbols(root, w, notes)
        _paragraphs(root, w, styles, notes)
        _large_lines(root, w, styles)
        for table in root.iter(w + "tbl"):
            _embolden_header(table, w, styles)
        for properties in root.iter(w + "rPr"):
            _restyle(properties, w)
        for number in root.iter(w + "numId"):
            number.set(w + "val", same_lists.get(_value(number), _value(number)))
        if root.find(f".//{w}altChunk") is not None:
            note(notes, "an embedded document is not read; open the file in Word and save it again")
    for parts, what in ((r"(header|footer)\d*", "page headers and footers"), ("comments", "comments")):
        if any(_text(root).strip("0123456789 ") for root in archive.trees(rf"word/{parts}\.xml")):
            note(notes, f"{what} are not read")


class Styles:
    def __init__(self, roots: list[Element]) -> None:
        self._styles: dict[str, Element] = {}
        self._found: dict[tuple[str, str], Element | None] = {}
        for root in roots:
            for style in root.iterfind("{*}style"):
                self._styles[style.get(prefix(root) + "styleId", "")] = style
                if _value(style.find("{*}name")).lower() == "caption":  # in bold, it would read as a heading
                    etree.strip_elements(style, "{*}b")

    def find(self, style_id: str, path: str) -> Element | None:
        """In the style, or the nearest that it is based on."""
        if (style_id, path) not in self._found:
            self._found[style_id, path] = self._inherited(style_id, path)
        return self._found[style_id, path]

    def _inherited(self, style_id: str, path: str) -> Element | None:
        for _ in range(_DEEPEST_STYLE):
            style = self._styles.get(style_id)
            if style is None:
                break
            if (found := style.find(path)) is not None:
                return found
            style_id = _value(style.find("{*}basedOn"))
        return None


def _value(element: Element | None) -> str:
    return "" if element is None else element.get(prefix(element) + "val", "")


def _is_on(element: Element | None) -> bool:
    return element is not None and _value(element) not in _OFF


def _text(element: Element) -> str:
    return "".join(text.text or "" for text in element.iter("{*}t"))


def _child(parent: Element, tag: str) -> Element:
    found = parent.find(tag)
    return etree.SubElement(parent, tag) if found is None else found


def _controls(root: Element, w: str, notes: list[str]) -> None:
    for control in list(root.iter(w + "sdt")):
        box = control.find(f"{w}sdtPr/{{*}}checkbox")
        if box is not None:
            for position, text in enumerate(control.iter(w + "t", w + "sym")):
                text.tag = w + "t"
                text.text = "" if position else TICKED if _is_on(box.find("{*}checked")) else UNTICKED
        elif _value(control.find(f"{w}sdtPr/{w}docPartObj/{w}docPartGallery")) == "Table of Contents":
            control.clear()
            note(notes, "the table of contents is left out")
        elif _is_on(control.find(f"{w}sdtPr/{w}showingPlcHdr")):  # "Click here to enter text."
            etree.strip_elements(control, w + "t")
    etree.strip_tags(root, w + "sdt", w + "sdtContent", w + "customXml")  # anydoc skips table rows inside them


def _form_fields(root: Element, w: str) -> None:
    """The older kind of tick box and drop-down list has its value in no text."""
    for field in list(root.iter(w + "ffData")):
        box, choices = field.find(w + "checkBox"), field.findall(f"{w}ddList/{w}listEntry")
        shown = etree.Element(w + "t")
        if box is not None:
            state = box.find(w + "checked")
            shown.text = TICKED if _is_on(box.find(w + "default") if state is None else state) else UNTICKED
        elif choices:
            by_position = {str(position): choice for position, choice in enumerate(choices)}
            shown.text = _value(by_position.get(_value(field.find(f"{w}ddList/{w}result")) or "0"))
        field.getparent().addprevious(shown)


def _symbols(root: Element, w: str, notes: list[str]) -> None:
    for element in list(root.iter(w + "noBreakHyphen", w + "sym")):
        character = "-"
        if element.tag == w + "sym":
            place = chr(int(element.get(w + "char", "0"), 16) & 0xFF)
            character = _SYMBOLS.get(element.get(w + "font"), {}).get(place, " ")
        if character == " ":
            note(notes, "some characters of symbol fonts are left out")
        element.tag, element.text = w + "t", character


def _paragraphs(root: Element, w: str, styles: Styles, notes: list[str]) -> None:
    for paragraph in list(root.iter(w + "p")):
        style = _value(paragraph.find(f"{w}pPr/{w}pStyle"))
        if not style:
            continue
        name = _value(styles.find(style, w + "name")).lower()
        level = styles.find(style, f"{w}pPr/{w}numPr/{w}ilvl")
        if name.startswith("toc ") or name == "table of figures":
            etree.strip_elements(paragraph, w + "t")
            note(notes, "the table of contents is left out")
        elif name == "title":
            etree.SubElement(etree.SubElement(paragraph, w + "r"), w + "t").text = TITLE
        elif level is not None and paragraph.find(f"{w}pPr/{w}numPr") is None:  # anydoc ignores a style's level
            numbering = etree.SubElement(paragraph.find(w + "pPr"), w + "numPr")
            etree.SubElement(numbering, w + "ilvl").set(w + "val", _value(level))


def _same_lists(roots: list[Element]) -> dict[str, str]:
    """Word counts on through all lists of one definition, unless a list overrides it. anydoc starts again."""
    first: dict[str, str] = {}
    same: dict[str, str] = {}
    for root in roots:
        for numbering in root.iterfind("{*}num"):
            if numbering.find("{*}lvlOverride") is None:
                own = numbering.get(prefix(root) + "numId", "")
                same[own] = first.setdefault(_value(numbering.find("{*}abstractNumId")), own)
    return same


def _large_lines(root: Element, w: str, styles: Styles) -> None:
    """Short lines that were set in larger type by hand become headings, ranked by their size."""
    characters: Counter[int] = Counter()
    lines: list[tuple[Element, int]] = []
    usual = _value(styles.find("Normal", f"{w}rPr/{w}sz")) or "22"
    for paragraph in root.iterfind(f"{w}body/{w}p"):
        sizes = []
        for run in paragraph.iter(w + "r"):
            if text := _text(run).strip():
                size = _value(run.find(f"{w}rPr/{w}sz")) or usual
                sizes.append(int(size) if size.isdecimal() else 0)
                characters[sizes[-1]] += len(text)
        if sizes:
            lines.append((paragraph, min(sizes)))
    body = max(characters, key=characters.__getitem__, default=0)
    large = sorted((size for size in characters if size >= body + _LARGER), reverse=True)[:4]
    for paragraph, size_of_line in lines:
        if size_of_line in large and _may_be_heading(paragraph, w, styles):
            level = _child(_child(paragraph, w + "pPr"), w + "outlineLvl")
            level.set(w + "val", str(5 + large.index(size_of_line)))  # below the heading styles in common use


def _may_be_heading(paragraph: Element, w: str, styles: Styles) -> bool:
    text = _text(paragraph).strip()
    style = _value(paragraph.find(f"{w}pPr/{w}pStyle"))
    has_role = any(styles.find(style, f"{w}pPr/{w}{tag}") is not None for tag in ("outlineLvl", "numPr"))
    has_role = has_role or any(paragraph.find(f"{w}pPr/{w}{tag}") is not None for tag in ("outlineLvl", "numPr"))
    return not has_role and len(text) <= _LONGEST_LARGE_LINE and not text.endswith(".")


def _embolden_header(table: Element, w: str, styles: Styles) -> None:
    """anydoc reports its guess at a header as if it were declared, so the rows that show as one are made bold."""
    rows = table.findall(w + "tr")
    header = [row for row in rows if _is_on(row.find(f"{w}trPr/{w}tblHeader"))]
    if len(header) == len(rows):
        header = rows[:1]
    if len(rows) > 1 and (_has_header_style(table, w, styles) or (_is_shaded(rows[0]) and not _is_shaded(rows[1]))):
        header.append(rows[0])
    for row in header:
        for run in row.iterfind(f"{w}tc/{w}p//{w}r"):
            _child(_child(run, w + "rPr"), w + "b").set(w + "val", "1")


def _has_header_style(table: Element, w: str, styles: Styles) -> bool:
    look = table.find(f"{w}tblPr/{w}tblLook")
    if look is not None:
        first_row_bit = int(_value(look) or "20", 16) & 0x20
        if look.get(w + "firstRow", "1" if first_row_bit else "0") in _OFF:
            return False
    style = _value(table.find(f"{w}tblPr/{w}tblStyle"))
    return styles.find(style, f"{w}tblStylePr[@{w}type='firstRow']") is not None


def _is_shaded(row: Element) -> bool:
    w = prefix(row)
    shades = [cell.find(f"{w}tcPr/{w}shd") for cell in row.iterfind(w + "tc")]
    return all(
        shade is not None and shade.get(w + "fill", "auto").lower() not in ("auto", "ffffff") for shade in shades
    )


def _restyle(properties: Element, w: str) -> None:
    """Hidden becomes struck, and raised becomes italic."""
    for italic in properties.findall(w + "i"):
        properties.remove(italic)
    for setting in list(properties):
        if setting.tag == w + "vertAlign":
            setting.tag = w + "i"
            setting.set(w + "val", "1" if _value(setting) == "superscript" else "0")
        elif setting.tag == w + "vanish" and (_is_on(setting) or properties.find(w + "strike") is None):
            _child(properties, w + "strike").set(w + "val", _value(setting) or "1")
