"""An HTML tree with only its content left: no menus, and no hidden or struck text."""

import re

import lxml.html
from lxml import etree
from lxml.html import HtmlElement

from kg_bart_agent.documents.blocks import clean
from kg_bart_agent.words import word_set

HEADINGS = word_set("h1 h2 h3 h4 h5 h6")
INLINE = word_set("""
    a abbr acronym b bdi bdo big br cite code data del dfn em font i img input ins kbd label mark nobr q s samp small
    span strike strong sub sup time tt u var wbr math mi mn mo mrow mtext semantics
""")
_NOT_CONTENT = word_set("title script style noscript template nav select textarea svg iframe video audio rt annotation")
_STRUCK = word_set("del s strike line-through strikethrough text-decoration-line-through")
_HIDDEN = word_set("hidden d-none is-hidden invisible sr-only visually-hidden screen-reader-text")
_CONTROLS = word_set("headerlink hash-link mw-editsection skip-link linenos lineno footnote-backref mw-cite-backlink")
_FURNITURE = word_set("""
    nav navbar navigation menu sidebar sphinxsidebar breadcrumb breadcrumbs footer site-footer site-header header toc
    table-of-contents toctree-wrapper banner contentinfo complementary search pagination navbox share social
""")
_CONSENT = re.compile(r"cookies?[-_]?(banner|bar|consent|notice|popup|law)|consent[-_]?banner")
_PANEL = re.compile(r"accordion|collaps|faq|answer|tab-?pane|tab-?content")
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_PAGE_ENDS = re.compile(r"</(body|html)\s*>", re.IGNORECASE)  # a browser shows what follows them
_CSS_RULE = re.compile(r"\s*([.#][\w-]+)\s*")
_DEEPEST, _INNERMOST = 60, 10  # levels of tags
_LONGEST_FOOTNOTE = 1000  # characters; each of its marks repeats it


def left_out(notes: list[str], what: str) -> None:
    if (note := f"left out {what}") not in notes:
        notes.append(note)


def parse(html: str, notes: list[str]) -> HtmlElement:
    html = _PAGE_ENDS.sub("", _NOT_XML.sub(" ", html))
    parser = lxml.html.HTMLParser(encoding="utf-8", remove_comments=True, remove_pis=True, huge_tree=True)
    root = lxml.html.document_fromstring(b"<html>" + html.encode(), parser)
    if parser.error_log.filter_from_fatals():
        left_out(notes, "the end of the page, as its tags are nested too deep")
    _limit_depth(root)
    return root


def _limit_depth(root: HtmlElement) -> None:
    """Unclosed tags nest without end. Past a limit they give way to their content, but for the innermost few.

    No walk may reach Python's recursion limit: there lxml can fail to release a lock, and hang on the next page.
    """
    heights: list[int] = []  # of the open elements, so far
    for event, element in etree.iterwalk(root, events=("start", "end")):
        if event == "start":
            heights.append(0)
            continue
        height = heights.pop()
        if heights:
            heights[-1] = max(heights[-1], height + 1)
        if len(heights) > _DEEPEST and height > _INNERMOST:
            element.text = element.text if element.tag in INLINE else f" {element.text or ''} "
            element.tag = "too-deep"
    etree.strip_tags(root, "too-deep")


def labels(element: HtmlElement) -> list[str]:
    return f"{element.get('class', '')} {element.get('role', '')}".lower().split()


def erase(element: HtmlElement) -> None:
    """Unlike `drop_tree`, this takes constant time however much text stands before it."""
    element.clear(keep_tail=True)
    element.tag = "span"


class Cleaner:
    """Only on a `web` page can a list of links be a menu. Elsewhere, only a table of contents is."""

    def __init__(self, root: HtmlElement, notes: list[str], *, web: bool) -> None:
        self._root, self._notes, self._web = root, notes, web
        self._styles = _style_sheet(root)
        self._has_main = bool(root.xpath("//main|//article|//*[@role='main']"))
        self._panels: set[str] = set()  # the ids of what a button or a link opens
        for target in root.xpath("//@aria-controls|//@data-target|//@data-bs-target|//a[@data-toggle]/@href"):
            self._panels.update(target.replace("#", "").split())

    def clean(self) -> None:
        self._clean(self._root, in_content=not self._web)
        _place_footnotes(self._root)

    def _clean(self, parent: HtmlElement, *, in_content: bool) -> None:
        for element in parent:
            names = labels(element)
            if element.tag in _NOT_CONTENT or not _CONTROLS.isdisjoint(names):
                erase(element)
            elif unseen := self._unseen(element, names):
                if element.text_content().strip():
                    left_out(self._notes, unseen)
                erase(element)
            elif self._is_furniture(element, names, in_content):
                erase(element)
            elif len(element):
                content = element.tag in ("main", "article", "td", "dd") or "main" in names
                self._clean(element, in_content=in_content or content)

    def _unseen(self, element: HtmlElement, names: list[str]) -> str:
        """Why the element's text is left out, or "" if it stays."""
        style = self._style(element, names)
        if element.tag in _STRUCK or "line-through" in style or not _STRUCK.isdisjoint(names):
            return "struck text"
        hidden_by_style = "display:none" in style or "visibility:hidden" in style
        hidden = hidden_by_style or "hidden" in element.attrib or _is_hidden_by_class(names)
        if hidden and element.tag not in ("body", "main") and not self._is_collapsed(element):
            return "hidden text"
        return ""

    def _style(self, element: HtmlElement, names: list[str]) -> str:
        """The page's rules for its id and its classes, and its own style without spaces."""
        rules = [self._styles.get(f"#{element.get('id', '').lower()}", "")]
        for name in names:
            rules.append(self._styles.get(f".{name}", ""))
        rules.append("".join(element.get("style", "").lower().split()))
        return ";".join(rules)

    def _is_collapsed(self, element: HtmlElement) -> bool:
        """Whether a reader can open it, as the answer under a question."""
        if element.get("id") in self._panels or element.get("hidden") == "until-found" or element.tag == "dd":
            return True
        if _PANEL.search(" ".join(labels(element))):
            return True
        before = element.getprevious()
        if before is None or element.tag in INLINE:
            return False
        opens = before.xpath("descendant-or-self::*[self::button or @aria-expanded or @onclick]")
        return bool(opens) or before.text_content().rstrip().endswith("?")

    def _is_furniture(self, element: HtmlElement, names: list[str], in_content: bool) -> bool:
        tag = element.tag
        if tag == "div":
            names = [*names, element.get("id", "").lower()]
        if _CONSENT.search(" ".join(names)) and tag != "body":
            return True
        labelled = not _FURNITURE.isdisjoint(names) or tag in ("header", "footer", "aside")
        if not (labelled or tag in ("ul", "ol")) or element.xpath(".//h1|.//main|.//article"):
            return False
        words = len(element.text_content().split())
        if not labelled:
            anywhere = not in_content and (self._has_main or not _is_introduced(element))
            return 0 < words <= _linked_words(element, anywhere=anywhere)
        # A label is only a hint: a "menu" may list dishes, and a "banner" may announce a closure.
        linked = _linked_words(element, anywhere=self._web)
        return linked > 0 and words - linked <= max(linked, 4)


def _is_hidden_by_class(names: list[str]) -> bool:
    """A class such as `md:flex` or `d-md-block` shows the element again on some screens."""
    if _HIDDEN.isdisjoint(names):
        return False
    return not any(":" in name or name.endswith("-block") for name in names)


def _linked_words(element: HtmlElement, *, anywhere: bool) -> int:
    """In links to anywhere, or only in those to this page."""
    links = [link for link in element.iter("a") if anywhere or link.get("href", "").startswith("#")]
    return sum(len(link.text_content().split()) for link in links)


def _is_introduced(element: HtmlElement) -> bool:
    """Whether a list follows a heading or prose, which a menu does not."""
    before = element.getprevious()
    if before is None:
        parent = element.getparent()
        if (parent.text or "").strip() or parent.tag == "li":
            return True
        return parent.tag in ("div", "section") and _is_introduced(parent)
    return before.tag in HEADINGS or before.tag in ("p", "b", "strong", "summary") or bool((before.tail or "").strip())


def _style_sheet(root: HtmlElement) -> dict[str, str]:
    """What the page's own rules for one class or id hide or strike. Rules for some media only are passed over."""
    styles: dict[str, str] = {}
    for sheet in root.xpath("//style[not(@media)]/text()"):
        depth = 0
        for rule in sheet.lower().split("}"):
            *selectors, body = rule.split("{")
            if depth == 0 and len(selectors) == 1:
                declared = "".join(body.split())
                effect = ";".join(word for word in ("display:none", "line-through") if word in declared)
                for selector in selectors[0].split(","):
                    if effect and _CSS_RULE.fullmatch(selector):
                        styles[selector.strip()] = effect
            depth = max(depth + len(selectors) - 1, 0)
    return styles


def _place_footnotes(root: HtmlElement) -> None:
    """A footnote may limit its sentence, so it takes the place of its mark. A mark never joins a figure."""
    targets = {element.get("id"): element for element in root.xpath("//*[@id]")}
    texts: dict[str, str] = {}
    for link in root.xpath("//a[@href]"):
        mark = link.getparent() if link.getparent() is not None and link.getparent().tag == "sup" else link
        raised = mark.tag == "sup" or link.find("sup") is not None
        if not (raised or {"footnote-reference", "footnote-ref", "doc-noteref"}.intersection(labels(link))):
            continue
        key = link.get("href", "").partition("#")[2]
        if key in targets and key not in texts:
            texts[key] = _take_footnote(targets[key])
        if key or len(mark.text_content()) <= 4:
            erase(mark)
            mark.text = f" ({texts[key]})" if texts.get(key) else ""


def _take_footnote(note: HtmlElement) -> str:
    """Its text, which leaves the page. A long note stays where it is, and so does a cited source."""
    if note.tag not in ("li", "p", "div", "aside") or note.xpath(".//cite|.//pre|.//*[@class='reference-text']"):
        return ""
    if len(note.text_content()) > _LONGEST_FOOTNOTE:
        return ""
    for back in note.xpath(".//a[starts-with(@href, '#')]|*[@class='label']"):
        if not any(map(str.isalpha, back.text_content())):
            erase(back)
    for part in note.iterdescendants("p", "li", "br"):
        part.tail = " " + (part.tail or "")
    text = clean(note.text_content())
    erase(note)
    return text
