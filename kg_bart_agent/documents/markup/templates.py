"""The tags of site generators: Liquid and Jinja, Hugo's shortcodes, MDX's components, and `:::` fences."""

import re
from collections.abc import Iterator
from html import escape
from typing import NamedTuple

from kg_bart_agent.documents.markup.directives import ADMONITIONS
from kg_bart_agent.documents.markup.page import left_out

# No part of a tag can hold the characters that open one, so an unclosed tag is given up at the next.
LIQUID = r"\{%(?:[^%{]|%(?!\})|\{(?!%))*+%\}"
HUGO = r"\{\{[<%](?:[^{}]|\{(?!\{)|\}(?!\}))*+\}\}"
ATTRIBUTES = r"""(?:\s(?:[^<>{"]|"[^"\n]{0,500}+"|\{(?:[^{}]|\{[^{}]*+\})*+\})*+)?"""
COMPONENT = rf"</?[A-Z][\w.]*+{ATTRIBUTES}/?>"
CODE_SPAN = r"(?<!`)(?:``[^`\n]*+(?:`[^`\n]++){0,8}+``|`[^`\n]++(?:\n[^`\n]*+)?`)"
_WRAPPER = rf"</?(?:div|details|aside|section|figure|center){ATTRIBUTES}>"
_LANDMARK = re.compile(
    rf"^[ \t]*+(?:(?P<fence>`{{3,}}+(?=[^`\n]*$)|~{{3,}}+)|(?P<colons>:{{3,}}+|/{{3,}}+))(?P<info>.*)"
    rf"|{CODE_SPAN}|(?P<tag>{HUGO}|{LIQUID}|{COMPONENT}|{_WRAPPER})",
    re.MULTILINE,
)
_IN_TEXT = re.compile(
    rf"(?P<code>{CODE_SPAN})|(?P<tag>{HUGO}|{LIQUID})|(?P<variable>\{{\{{[^{{}}]*+\}}\}})"
    r"""|\{(?P<quote>["'])(?P<string>[^"'{}]*+)(?P=quote)\}"""  # MDX
    r"|\{(?::|[ ]?[#.][A-Za-z]|/\*|#\s)[^{}]*+\}|(?<=\))\{[ ]?[\w-]++=[^{}]*+\}"
    r"|(?<!\w)%%[^%]*+%%|[ ]\^[a-zA-Z0-9-]{4,20}$"
)
_SELF_CLOSING = ("/>", "/>}}", "/%}}")
_NAME = re.compile(r"[{<%\s-]*+(/|end)?\s*([\w.:-]*)")
_ARGUMENT = re.compile(r"""(?:(?<![\w-])([\w-]++) ?[=:] ?\{?)?(?:"([^"]*+)"|'([^']*+)')""")
_TITLES = ("title", "label", "summary", "header", "heading", "question", "name", "caption", "tabname", "text", "path")
_FILE = re.compile(r"\S*(/|\.[a-z]{2,4}\b)\S*")


class Tag(NamedTuple):
    name: str
    closes: bool
    arguments: str


class Pair(NamedTuple):
    """Offsets in the source, from the end of an opening tag."""

    content: int
    closer: int
    end: int


def read_tag(source: str) -> Tag:
    found = _NAME.match(source)
    assert found
    return Tag(found[2].lower(), bool(found[1]), source[found.end() :].rstrip("}%>/- "))


def find_pairs(source: str) -> dict[int, Pair]:
    """Each tag outside code that has a closing tag, by the offset at which it starts. One pass finds them all."""
    pairs: dict[int, Pair] = {}
    unclosed: dict[str, list[tuple[int, int]]] = {}
    for found in _tags_outside_code(source):
        if found["tag"]:
            tag, start = read_tag(found["tag"]), found.start("tag")
        else:
            tag, start = Tag(":::", closes=not found["info"].strip(), arguments=""), found.start("colons")
        openers = unclosed.setdefault(tag.name, [])
        if tag.closes and openers:
            opener_start, content = openers.pop()
            pairs[opener_start] = Pair(content, found.start(), found.end())
        elif not tag.closes and not found[0].endswith(_SELF_CLOSING):
            openers.append((start, found.end()))
    return pairs


def _tags_outside_code(source: str) -> Iterator[re.Match[str]]:
    """Tags and `:::` fences, except those in code spans and fenced code."""
    open_fence = ""
    for found in _LANDMARK.finditer(source):
        fence = found["fence"]
        if open_fence:
            if fence and fence.startswith(open_fence) and not found["info"].strip():
                open_fence = ""
        elif fence:
            open_fence = fence
        elif found["colons"] or found["tag"]:
            yield found


def _arguments(tag: Tag) -> tuple[dict[str, str], list[str]]:
    named: dict[str, str] = {}
    unnamed: list[str] = []
    for key, double, single in _ARGUMENT.findall(tag.arguments):
        if key:
            named[key.lower()] = double or single
        elif double or single:
            unnamed.append(double or single)
    return named, unnamed


def box_title(tag: Tag) -> str:
    """What a pair of tags shows above its content: a title, the kind of warning, both or neither."""
    named, unnamed = _arguments(tag)
    words = [*named.values(), *unnamed, tag.arguments.strip(), tag.name]
    kind = next((word for word in words if word.lower() in ADMONITIONS), "")
    titles = [named[key] for key in _TITLES if key in named] + [word for word in unnamed if word != kind]
    return titled(kind, titles[0] if titles else "")


def titled(kind: str, title: str) -> str:
    """A title replaces its kind, unless the kind is a warning."""
    if kind.lower() in ("warning", "danger", "caution") and title and kind.lower() not in title.lower():
        return f"{kind.capitalize()}: {title}"
    return title or kind.capitalize()


def fill_in(text: str, variables: dict[str, str], notes: list[str]) -> str:
    """Inline Markdown with the words that its tags show in their place, and no attribute lists or comments."""

    def shown(found: re.Match[str]) -> str:
        if found["code"]:
            return re.sub(r"\{%-? ?(end)?raw ?-?%\}", "", found["code"])
        if found["tag"]:
            return "" if text.endswith(("](", '="'), 0, found.start()) else _lone_tag(read_tag(found["tag"]), notes)
        if found["variable"]:
            key = found["variable"].strip("{} ").removeprefix("page.")
            if key not in variables:
                left_out(notes, "values that are filled in when the site is built")
            return variables.get(key, "")
        return found["string"] or ""

    return _IN_TEXT.sub(shown, text)


def _lone_tag(tag: Tag, notes: list[str]) -> str:
    """A tag with one plain argument, such as a channel or a term, mostly shows it."""
    if tag.name in ("else", "elsif", "elif", "when"):
        return " / "  # both branches stay, and two figures must not join
    named, unnamed = _arguments(tag)
    for key in ("content", "text", "caption"):
        if key in named:
            return named[key]
    if tag.name.startswith(("include", "render", "partial", "readfile")):
        left_out(notes, "text that is pulled in from other files when the site is built")
        return ""
    plain = len(unnamed) == 1 and tag.arguments.lstrip()[:1] in "\"'" and not _FILE.fullmatch(unnamed[0])
    return escape(unnamed[0], quote=False) if plain else ""
