"""Sphinx's directives and roles as HTML. MyST and reStructuredText spell them differently, and mean the same."""

import csv
import re
from collections.abc import Callable
from html import escape

from kg_bart_agent.documents.markup.page import left_out
from kg_bart_agent.words import word_set

ADMONITIONS = word_set("""
    note tip hint info important attention caution warning danger error todo seealso example question success
    failure bug abstract check
""")
_SILENT = word_set("""
    toctree contents currentmodule index highlight meta image default-domain default-role role sectionauthor
    moduleauthor codeauthor tabularcolumns testsetup testcleanup sectnum program autosummary raw
""")
_CODE = word_set("""
    code code-block sourcecode code-cell code-tab doctest testcode testoutput ipython math parsed-literal prompt
    productionlist mermaid graphviz
""")
_UNTITLED = word_set("only container rst-class cssclass div figure grid module tabs tab-set margin ifconfig")
_VERSIONS = {
    "versionadded": "Added in version",
    "versionchanged": "Changed in version",
    "versionremoved": "Removed in version",
    "deprecated": "Deprecated since version",
}
_OPTION = re.compile(r":([\w-]+):(?: +(.*))?")
_CODE_START = re.compile(r"[a-z@$>{/_]|# ")


def box(title: str, content: str) -> str:
    """Both are HTML. The title becomes the label of the content."""
    return f"<details><summary>{title}</summary>\n{content}</details>\n"


def preformatted(text: str) -> str:
    return f"<pre>{escape(text)}</pre>\n"


def directive(name: str, argument: str, body: str, to_html: Callable[[str], str], notes: list[str]) -> str:
    """`to_html` reads the markup that the directive is written in."""
    name = name.lower()
    options, body = _split_options(body)
    if name in ("include", "literalinclude") or (name.startswith("auto") and name not in _SILENT):
        left_out(notes, "text that is pulled in from other files when the site is built")
        return to_html(body)
    if name in _SILENT:
        return ""
    if name in _CODE or _is_unknown_code(name, argument, body):
        listing = preformatted(body or argument)
        return box(to_html(options["caption"]), listing) if options.get("caption") else listing
    if name in ("list-table", "csv-table"):
        rows = _list_rows(to_html(body)) if name == "list-table" else _csv_rows(options, body)
        return f"<table><caption>{to_html(argument)}</caption>{rows}</table>" if rows else to_html(body)
    return _prose_box(name, argument, body, to_html)


def _prose_box(name: str, argument: str, body: str, to_html: Callable[[str], str]) -> str:
    """A directive that holds prose, under the title that Sphinx would give it."""
    if name in _VERSIONS:
        version, _, rest = argument.partition(" ")
        return box(f"{_VERSIONS[name]} {escape(version)}", to_html(f"{rest}\n{body}"))
    if name in ADMONITIONS:
        title = "See also" if name == "seealso" else name.capitalize()
        return box(title, to_html(f"{argument}\n{body}"))
    title = "" if name in _UNTITLED else to_html(argument)
    return box(title, to_html(body))


def _split_options(body: str) -> tuple[dict[str, str], str]:
    if body.startswith("---\n") and "\n---\n" in body:  # MyST also takes them as YAML
        return {}, body.partition("\n---\n")[2]
    options: dict[str, str] = {}
    lines = body.split("\n")
    for number, line in enumerate(lines):
        if option := _OPTION.fullmatch(line):
            options[option[1]] = option[2] or ""
        elif not (options and line.startswith(" ")):
            return options, "\n".join(lines[number:])
    return options, ""


def _is_unknown_code(name: str, argument: str, body: str) -> bool:
    """A project's own directive may hold prose or code. Prose starts with a capital or with markup."""
    known = name in ADMONITIONS or name in _UNTITLED or name == "glossary"
    return not known and not argument and bool(_CODE_START.match(body.lstrip()))


def _list_rows(html: str) -> str:
    """A list of lists as rows of cells."""
    rows: list[str] = []
    depth = 0
    for part in re.split("(</?[uo]l[^<>]*>|</?li>)", html):
        opens_list = part.startswith(("<ul", "<ol"))
        closes_list = part.startswith(("</ul", "</ol"))
        if opens_list:
            depth += 1
        if depth > 2:  # a list inside a cell stays a list
            rows.append(part)
        elif not opens_list and not closes_list:
            rows.append(part.replace("li>", "tr>" if depth == 1 else "td>"))
        if closes_list:
            depth -= 1
    return "".join(rows) if "<td>" in rows else ""


def _csv_rows(options: dict[str, str], body: str) -> str:
    rows = []
    for number, cells in enumerate(csv.reader([options.get("header", ""), *body.splitlines()], skipinitialspace=True)):
        tag = "td" if number else "th"
        rows.append("<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>")
    return "".join(rows)


def role(name: str, text: str) -> str:
    """What Sphinx shows for it, as HTML."""
    name = name.rpartition(":")[2]
    title, bracket, _ = text.rpartition("<")
    if name in ("sup", "superscript"):
        return f"<sup>{escape(text)}</sup>"
    if name in ("del", "strike"):
        return f"<del>{escape(text)}</del>"
    if bracket and title.strip() and text.endswith(">") and name not in ("code", "samp", "file", "math", "kbd"):
        text = title.strip()
    elif name in ("pep", "rfc"):
        text = f"{name.upper()} {text}"
    elif name in ("ref", "doc"):
        text = re.sub("[-_]", " ", text.strip("<>").rpartition("/")[2])
    elif text.startswith("~") and "/" not in text:
        text = text[1:].rpartition(".")[2]
    elif name == "menuselection":
        text = text.replace("-->", ">")
    return escape(text.removeprefix("!"))
