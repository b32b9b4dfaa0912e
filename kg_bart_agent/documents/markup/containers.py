"""Block rules for mistune: the many ways in which dialects of Markdown put a box around content."""

import re
import textwrap
from re import Match
from typing import Any

from mistune import BlockParser, BlockState, Markdown
from mistune.util import unikey

from kg_bart_agent.documents.markup import templates
from kg_bart_agent.documents.markup.directives import ADMONITIONS, preformatted
from kg_bart_agent.documents.markup.page import left_out

Token = dict[str, Any]
_INDENTED_BOX = r"^ {0,3}(?:!!!|\?\?\?\+?|===[+!]?(?= +\")) *+(?P<box_head>[\w\"].*)\n"  # MkDocs
_INDENTED = re.compile(r"(?:[ \t]*+\n|(?: {2}|\t).*\n)*+")
_OPTIONS = re.compile(r"(?: {2}.*\n)*+")
_COLONS = r"^ {0,3}(?P<colon_mark>:{3,}+|/{3,}+(?= |$))(?P<colon_head>.*)\n"
_TAG = r"^ {0,3}(?P<tag_start>\{%|\{\{[<%]|<[A-Z]|<(?:div|details|aside|section|figure|center)\b)"
_MODULE = (  # MDX
    r"^(?:import (?:[\w*, ]{0,80}+(?:\{[^{}]*+\} from )?)[\"'][^\n]*+\n"
    r"|export (?:const|default|function) (?:.++\n)++)"
)
_SILENT_LINE = (
    r"^(?:\([\w.:/-]++\)=|\[TOC\]|\[\[_?(?:TOC|toc)_?\]\]|\*\[[^\]\n]++\]:.*|--8<--.*|%%\n(?:[^%]|%(?!%))*+%%)[ \t]*+\n"
)
_BUILT_LINK = r"^ {0,3}\[(?P<link_name>[^\[\]\n^]++)\]:\s++\{[{%].*\n"
_TABLE = r"^ {0,3}(?=[^\s>#])(?P<table_top>[^|\n]*+\|.*+)\n(?=[ \t:]*+-*+[ \t:]*+\|)[ \t|:]*+-[ \t|:-]*+\n"
_TABLE_ROWS = re.compile(r"(?:[^|\n]*+\|.*+\n)*+")
_CELL = re.compile(r"\|((?:\\.|`[^`\s]*+`|[^|])*+)")
_DIRECTIVE = re.compile(r"\{([\w:-]+)\}(.*)")
_BOX_HEAD = re.compile(r"[\s{.]*([\w-]*)(.*)")
_CALLOUT = re.compile(r" ?\[!([\w-]+)\][+-]?(.*)\n?")  # GitHub and Obsidian


def add_containers(markdown: Markdown) -> None:
    rules = {
        "indented_box": (_INDENTED_BOX, _indented_box),
        "colon_fence": (_COLONS, _colon_fence),
        "paired_tag": (_TAG, _paired_tag),
        "module": (_MODULE, _skip),
        "silent_line": (_SILENT_LINE, _skip),
        "built_link": (_BUILT_LINK, _built_link),
        "grid": (_TABLE, _table),
    }
    block = markdown.block
    for name, (pattern, parse) in rules.items():
        block.register(name, pattern, parse, before="fenced_code")
        block.list_rules.insert(0, name)
        block.block_quote_rules.insert(0, name)
    block.register("fenced_code", None, _fenced_code)
    block.register("block_quote", None, _block_quote)


def _children(block: BlockParser, state: BlockState, source: str) -> list[Token]:
    if state.depth() >= block.max_nested_level:
        return [{"type": "paragraph", "text": source}]
    child = state.child_state(textwrap.dedent(source).strip("\n") + "\n")
    block.parse(child)
    return child.tokens


def _box(title: str, children: list[Token]) -> Token:
    return {"type": "box", "children": [{"type": "box_title", "text": title}, *children]}


def _html(html: str) -> Token:
    return {"type": "finished_html", "raw": html}


def _skip(block: BlockParser, found: Match[str], state: BlockState) -> int:
    return found.end()


def _end_of(pattern: re.Pattern[str], state: BlockState, start: int) -> int:
    found = pattern.match(state.src, start)
    return found.end() if found else start


def _built_link(block: BlockParser, found: Match[str], state: BlockState) -> int:
    """Its address is a template tag, which mistune takes for prose."""
    state.env["ref_links"].setdefault(unikey(found["link_name"]), {"url": "", "label": found["link_name"]})
    return found.end()


def _table(block: BlockParser, found: Match[str], state: BlockState) -> int:
    """As on GitHub, a row may have too few cells or too many. mistune's own rule gives up the whole table."""
    end = _end_of(_TABLE_ROWS, state, found.end())
    state.append_token(_html("<table>"))
    for number, line in enumerate([found["table_top"], *state.src[found.end() : end].split("\n")]):
        state.append_token(_html("<tr>"))
        for cell in _CELL.findall("|" + line.strip().removeprefix("|").removesuffix("|")):
            state.append_token(_html("<td>" if number else "<th>"))
            state.append_token({"type": "block_text", "text": cell.replace("\\|", "|")})
    state.append_token(_html("</table>"))
    return end


def _title(head: str) -> str:
    """From `warning "Title"`, `tip[Title]`, `note Title` or `{.callout-note title="Title"}`."""
    found = _BOX_HEAD.match(head)
    assert found
    kind, rest = found[1].removeprefix("callout-"), found[2].strip()
    if quoted := re.search('"(.*)"', rest):
        return templates.titled(kind, quoted[1])
    title = "" if rest.endswith("}") else rest.removeprefix("| ").removeprefix("[").removesuffix("]")
    return templates.titled(kind, title) if title or kind.lower() in ADMONITIONS else ""


def _indented_box(block: BlockParser, found: Match[str], state: BlockState) -> int:
    end = _end_of(_INDENTED, state, found.end())
    title = _title(found["box_head"]) or found["box_head"].capitalize()
    state.append_token(_box(title, _children(block, state, state.src[found.end() : end])))
    return end


def _pair(state: BlockState, start: int) -> templates.Pair | None:
    known = state.env.setdefault("pairs", {})
    if state not in known:
        known[state] = templates.find_pairs(state.src)
    return known[state].get(start)


def _colon_fence(block: BlockParser, found: Match[str], state: BlockState) -> int:
    head = found["colon_head"].strip()
    if re.fullmatch(r"\w+(\.\w+)+", head):  # mkdocstrings names an object, and its options follow
        left_out(state.env["notes"], "text that is pulled in from other files when the site is built")
        return _end_of(_OPTIONS, state, found.end())
    pair = _pair(state, found.start("colon_mark"))
    if not pair:
        state.append_token({"type": "paragraph", "text": _title(head) + "\n"})
        return found.end()
    body = state.src[found.end() : pair.closer]
    if named := _DIRECTIVE.match(head):
        state.append_token({"type": "directive", "name": named[1], "argument": named[2].strip(), "body": body})
    else:
        state.append_token(_box(_title(head), _children(block, state, body)))
    return pair.end


def _paired_tag(block: BlockParser, found: Match[str], state: BlockState) -> int | None:
    start = found.start("tag_start")
    pair = _pair(state, start)
    if not pair:
        is_html = found["tag_start"].startswith("<")
        html = block.compile_sc(["raw_html"]).match(state.src, found.start()) if is_html else None
        return block.parse_method(html, state) if html else None
    opener, body = state.src[start : pair.content], state.src[pair.content : pair.closer]
    line_end = state.find_line_end_at(pair.end)
    if state.src[pair.end : line_end].strip() and "\n" not in body:
        return None  # it is only the start of a sentence
    state.tokens += _tagged(block, state, opener, body)
    return pair.end


def _tagged(block: BlockParser, state: BlockState, opener: str, body: str) -> list[Token]:
    tag = templates.read_tag(opener)
    if tag.name == "comment":
        return []
    if tag.name in ("highlight", "codeblock", "code", "mermaid") and "```" not in body:
        return [_html(preformatted(re.sub(r"\{%-? ?(end)?raw ?-?%\}", "", body)))]
    if tag.name == "raw" and "`" not in body and "\n    " not in body:
        body = body.replace("{", "&#123;")
    first, _, rest = body.partition("\n")
    children = _children(block, state, f"{first.strip()}\n{textwrap.dedent(rest)}")
    if opener[0] == "<" and opener[1].islower():
        return [_html(opener), *children, _html(f"</{tag.name}>")]
    if tag.name in ("if", "unless", "for", "case", "raw", "block", "capture", "ifversion"):
        return [*children, _html("")]
    return [_box(templates.box_title(tag), children)]


def _fenced_code(block: BlockParser, found: Match[str], state: BlockState) -> int | None:
    """MyST's directives look like code."""
    end = block.parse_fenced_code(found, state)
    named = _DIRECTIVE.match(found["fenced_3"])
    if end and named:
        body = state.tokens[-1]["raw"]
        state.tokens[-1] = {"type": "directive", "name": named[1], "argument": named[2].strip(), "body": body}
    return end


def _block_quote(block: BlockParser, found: Match[str], state: BlockState) -> int | None:
    count = len(state.tokens)
    end = block.parse_block_quote(found, state)
    for token in state.tokens[count:]:
        first = token["children"][0] if token["type"] == "block_quote" and token["children"] else {}
        if callout := _CALLOUT.match(first.get("text", "")):
            first["text"] = first["text"][callout.end() :]
            token.update(_box(templates.titled(callout[1], callout[2].strip()), token["children"]))
    return end
