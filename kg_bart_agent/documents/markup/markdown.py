"""Markdown and MDX as HTML. mistune parses; the rules here add what site generators add to the language."""

import re
import textwrap
from html import escape
from re import Match
from typing import Any

import mistune
import yaml
from mistune import BlockState, InlineParser, InlineState
from mistune.plugins import import_plugin

from kg_bart_agent.documents.markup import templates
from kg_bart_agent.documents.markup.containers import Token, add_containers
from kg_bart_agent.documents.markup.directives import directive, preformatted, role
from kg_bart_agent.documents.markup.page import INLINE, left_out
from kg_bart_agent.words import word_set

_PLUGINS = ("strikethrough", "mark", "footnotes", "task_lists", "def_list")
_TAGS = (INLINE - {"data", "time", "label", "input"}) | word_set("ul ol li p")  # cells hold lists this way
_FIELD = re.compile(r"([\w-]+) ?[:=] *(.*)")
_ROLE = r"\{(?P<role_name>[\w:+-]{1,40})\}`(?P<role_text>[^`]++)`"
_WIKILINK = r"!?\[\[(?P<wiki_target>[^\[\]\n]++)\]\](?![(\[])"
_OBJECT_LINK = r"\[(?P<object_name>`?[\w.]{2,}+`?)\]\[(?:[\w]++\.[\w.]++)?\]"  # mkdocstrings resolves these
_COMPONENT = rf"(?P<component_tag>{templates.COMPONENT})"
_CLOSING_TAG = re.compile(r"</([A-Za-z][\w.-]*+)>")
_VERBATIM = re.compile(r"<(pre|script|style|!--)", re.IGNORECASE)
_LONGEST_VALUE = 300  # characters in a field of the front matter, which each use repeats
_DEEPEST = 20  # directives within directives


def markdown_to_html(text: str, notes: list[str]) -> str:
    fields, text = _front_matter(text.replace("\r\n", "\n").replace("\r", "\n").removeprefix("\ufeff"))
    state = BlockState()
    state.env.update(notes=notes, fields=fields, closed=set(_CLOSING_TAG.findall(text)))
    html, _ = _MARKDOWN.parse(text, state)
    if len(state.env.get("ref_footnotes", ())) > len(state.env.get("footnotes", ())):
        left_out(notes, "footnotes that nothing refers to")
    title = re.sub("<[^<>]*>", "", _RENDERER(_MARKDOWN.inline(fields.get("title", ""), state.env), state))
    return f"<head><title>{title}</title></head><body>{html}"


def _front_matter(text: str) -> tuple[dict[str, str], str]:
    """Its plain fields, in YAML or TOML, and the rest of the page. A page may also just start with a rule."""
    mark = text.partition("\n")[0].rstrip()
    end = re.search(r"\n(---|\+\+\+|\.\.\.)[ \t]*(\n|$)", text) if mark in ("---", "+++") else None
    if not end:
        return {}, text
    entries = re.split(r"\n(?=[^\s-])", text[len(mark) : end.start()].strip())
    fields: dict[str, str] = {}
    for entry in entries:
        if field := _FIELD.match(entry):
            fields.setdefault(field[1].lower(), _value(entry[field.start(2) :]))
        elif entry and entry[0] not in "#[]}\"'" and mark == "---":
            return {}, text
    return fields, text[end.end() :]


def _value(source: str) -> str:
    """Fields are read one by one, so that a broken one costs no other."""
    if len(source) > _LONGEST_VALUE or source.lstrip().startswith(("[", "{", "-")):
        return ""
    if not source.startswith(("'", '"', ">", "|")):
        return source.strip()
    try:
        return str(yaml.load(source, yaml.BaseLoader))
    except yaml.YAMLError:
        return source


class _Inline(InlineParser):
    def __call__(self, s: str, env: Any) -> list[Token]:
        return super().__call__(templates.fill_in(s.removeprefix("::: "), env["fields"], env["notes"]), env)


def _role(inline: InlineParser, found: Match[str], state: InlineState) -> int:
    state.append_token({"type": "finished_html", "raw": role(found["role_name"], found["role_text"])})
    return found.end()


def _wikilink(inline: InlineParser, found: Match[str], state: InlineState) -> int:
    """Obsidian shows a link's alias, or else its page and heading. An embedded file has no words here."""
    target, _, alias = found["wiki_target"].partition("|")
    shown = alias or target.rpartition("/")[2].partition("#^")[0].strip("#").replace("#", " > ")
    state.append_token({"type": "text", "raw": "" if found[0].startswith("!") else shown})
    return found.end()


def _object_link(inline: InlineParser, found: Match[str], state: InlineState) -> int:
    state.append_token({"type": "text", "raw": found["object_name"].strip("`")})
    return found.end()


def _component(inline: InlineParser, found: Match[str], state: InlineState) -> int | None:
    """A tag that is never closed, as in `List<String>`, is a word."""
    source = found[0]
    name = re.split(r"[\s/>]", source.lstrip("</"), maxsplit=1)[0]
    if name.lower() in _TAGS and name.isupper():
        state.append_token({"type": "finished_html", "raw": source})
    elif source.endswith("/>") or name in state.env["closed"]:
        shows_title = source.endswith("/>") and "icon" not in name.lower()
        title = templates.box_title(templates.read_tag(source)) if shows_title else ""
        state.append_token({"type": "text", "raw": title})
    else:
        state.append_token({"type": "text", "raw": source})
    return found.end()


class _Renderer(mistune.HTMLRenderer):
    def render_token(self, token: Token, state: BlockState) -> str:
        kind = token["type"]
        if kind == "finished_html":
            return token["raw"]
        if kind == "directive":
            return _directive(token, state)
        if kind == "block_html":
            return self._block_html(token["raw"], state)
        if kind == "inline_html":
            return _inline_html(token["raw"], state)
        return super().render_token(token, state)

    def _block_html(self, html: str, state: BlockState) -> str:
        """Most generators read Markdown inside HTML, and authors expect it of the rest."""
        if _VERBATIM.search(html):
            return html
        tokens = _MARKDOWN.inline(html, state.env)
        for token in tokens:
            if token["type"] == "inline_html":
                token["type"] = "finished_html"
        return self.render_tokens(tokens, state) + "\n"

    def box(self, text: str) -> str:
        return f"<details>{text}</details>\n"

    def box_title(self, text: str) -> str:
        return f"<summary>{text}</summary>"

    def block_code(self, code: str, info: str | None = None) -> str:
        return preformatted(code)


def _inline_html(html: str, state: BlockState) -> str:
    """In prose, `<script>` and `<name>` are words."""
    tag = re.match(r"</?([\w-]+)", html)
    if not tag or tag[1].lower() in _TAGS or "=" in html and tag[1] == "input":
        return html
    is_markup = tag[1] in state.env["closed"] and tag[1].lower() not in ("script", "style", "title", "textarea")
    return html if is_markup else escape(html)


def _directive(token: Token, state: BlockState) -> str:
    env = state.env
    if token["name"] == "eval-rst":
        from kg_bart_agent.documents.markup.rst import rst_to_html

        return rst_to_html(token["body"], env["notes"])

    def to_html(source: str) -> str:
        if state.depth() >= _DEEPEST:
            return preformatted(source)
        child = state.child_state(textwrap.dedent(source) + "\n")
        _MARKDOWN.block.parse(child)
        return str(_MARKDOWN.render_state(child))

    return directive(token["name"], token["argument"], textwrap.dedent(token["body"]), to_html, env["notes"])


def _create() -> mistune.Markdown:
    plugins = [import_plugin(name) for name in _PLUGINS]
    markdown = mistune.Markdown(_RENDERER, inline=_Inline(), plugins=plugins)
    add_containers(markdown)
    markdown.inline.register("role", _ROLE, _role, before="codespan")
    markdown.inline.register("wikilink", _WIKILINK, _wikilink, before="link")
    markdown.inline.register("object_link", _OBJECT_LINK, _object_link, before="link")
    markdown.inline.register("component", _COMPONENT, _component, before="inline_html")
    return markdown


_RENDERER = _Renderer(escape=False)
_MARKDOWN = _create()
