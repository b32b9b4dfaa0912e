"""reStructuredText as HTML.

docutils only parses here: no transform runs, and no file or address is opened. It reports each of Sphinx's
directives and roles as an error with the source attached, and they are read from that source.
"""

import re
import textwrap
import warnings
from functools import cache
from html import escape
from typing import Any

from docutils import frontend, nodes, utils

from kg_bart_agent.documents.markup.directives import box, directive, preformatted, role
from kg_bart_agent.documents.markup.page import left_out

with warnings.catch_warnings():
    warnings.filterwarnings("ignore", "pkg_resources is deprecated")  # the docutils that ParlAI pins imports it
    from docutils.parsers.rst import Parser

_TAGS = {
    **dict.fromkeys(["paragraph", "attribution", "caption"], "p"),
    **dict.fromkeys(["definition_list", "field_list", "option_list"], "dl"),
    **dict.fromkeys(["term", "field_name", "option_group"], "dt"),
    **dict.fromkeys(["definition", "field_body", "description"], "dd"),
    **dict.fromkeys(["line", "block_quote", "citation"], "div"),
    **dict.fromkeys(["admonition", "topic", "sidebar"], "details"),
    "bullet_list": "ul",
    "list_item": "li",
    "table": "table",
    "thead": "thead",
    "row": "tr",
    "strong": "b",
    "superscript": "sup",
}
_SILENT = (nodes.comment, nodes.substitution_definition, nodes.pending, nodes.raw, nodes.image, nodes.decoration)
_CODE = (nodes.literal_block, nodes.doctest_block, nodes.math_block)
_NUMBERING = {"loweralpha": "a", "upperalpha": "A", "lowerroman": "i", "upperroman": "I"}
_DIRECTIVE = re.compile(r"\.\. +([\w:.+-]+?) ?::(?: +(.*))?(?:\n|$)")
_ROLE = re.compile(r":([\w:.+-]+):`(.*)`", re.DOTALL)
_LONGEST_SUBSTITUTION = 1000  # characters, which each use repeats
_DEEPEST = 20  # directives within directives


def rst_to_html(text: str, notes: list[str]) -> str:
    return _Writer(notes).convert(text)


@cache
def _settings() -> Any:
    settings = frontend.OptionParser(components=(Parser,)).get_default_values()
    settings.file_insertion_enabled = settings.raw_enabled = False
    settings.report_level = settings.halt_level = 5  # never
    settings.syntax_highlight = "none"
    return settings


class _Writer:
    def __init__(self, notes: list[str]) -> None:
        self._notes = notes
        self._substitutions: dict[str, str] = {}
        self._level = 0
        self._depth = 0
        self._unnamed = {"footnote": 0, "footnote_reference": 0}  # these pair up in order

    def convert(self, text: str) -> str:
        if not text.strip() or self._depth >= _DEEPEST:
            return escape(text)
        document = utils.new_document("", _settings())
        Parser().parse(text, document)
        for name, definition in document.substitution_defs.items():
            self._substitutions[name] = "" if definition.next_node(nodes.image) else definition.astext()
        self._depth += 1
        html = self._children(document)
        self._depth -= 1
        return html

    def _children(self, node: nodes.Element) -> str:
        return "".join(map(self._html, node.children))

    def _html(self, node: nodes.Node) -> str:
        if isinstance(node, nodes.Text):
            return escape(node.astext())
        if isinstance(node, _SILENT):
            return ""
        if isinstance(node, _CODE):
            return preformatted(node.astext())
        if own := getattr(self, f"_on_{node.tagname}", None):
            return own(node)
        if tag := _TAGS.get(node.tagname):
            return f"<{tag}>{self._children(node)}</{tag}>"
        if isinstance(node, nodes.Admonition):
            return box(node.tagname.capitalize(), self._children(node))
        return self._children(node)

    def _on_section(self, node: nodes.Element) -> str:
        self._level += 1
        html = self._children(node)
        self._level -= 1
        return html

    def _on_topic(self, node: nodes.Element) -> str:
        return "" if "contents" in node["classes"] else f"<details>{self._children(node)}</details>"

    def _on_title(self, node: nodes.Element) -> str:
        tag = {"section": f"h{min(self._level, 6)}", "table": "caption"}.get(node.parent.tagname, "summary")
        return f"<{tag}>{self._children(node)}</{tag}>"

    def _on_rubric(self, node: nodes.Element) -> str:
        return "" if node.astext() == "Footnotes" else f"<p><b>{self._children(node)}</b></p>"

    def _on_enumerated_list(self, node: nodes.Element) -> str:
        style = _NUMBERING.get(node["enumtype"], "1")
        return f'<ol type="{style}" start="{node.get("start", 1)}">{self._children(node)}</ol>'

    def _on_entry(self, node: nodes.Element) -> str:
        spans = f'colspan="{node.get("morecols", 0) + 1}" rowspan="{node.get("morerows", 0) + 1}"'
        return f"<td {spans}>{self._children(node)}</td>"

    def _on_option_group(self, node: nodes.Element) -> str:
        return f"<dt>{escape(node.astext())}</dt>"

    def _on_classifier(self, node: nodes.Element) -> str:
        return f"<dt>{self._children(node)}</dt>"

    def _on_label(self, node: nodes.Element) -> str:
        return f"[{escape(node.astext())}] " if isinstance(node.parent, nodes.citation) else ""

    def _on_footnote(self, node: nodes.Element) -> str:
        return f'<div id="{self._footnote_id(node, "".join(node["names"]))}">{self._children(node)}</div>'

    def _on_footnote_reference(self, node: nodes.Element) -> str:
        return f'<sup><a href="#{self._footnote_id(node, node.get("refname", ""))}"></a></sup>'

    def _footnote_id(self, node: nodes.Element, name: str) -> str:
        self._unnamed[node.tagname] += not name
        return f"note-{escape(name)}" if name else f"unnamed-{self._unnamed[node.tagname]}"

    def _on_substitution_reference(self, node: nodes.Element) -> str:
        return escape(self._substitutions.get(node["refname"], node.astext())[:_LONGEST_SUBSTITUTION])

    def _on_problematic(self, node: nodes.Element) -> str:
        found = _ROLE.fullmatch(node.astext())
        return role(found[1], found[2]) if found else escape(node.astext())

    def _on_system_message(self, node: nodes.Element) -> str:
        """It holds the source that docutils could not read, if any was lost."""
        attached = node.next_node(nodes.literal_block)
        if attached is None:
            return ""
        source, message = attached.astext(), node[0].astext()
        if found := _DIRECTIVE.match(source):
            body = textwrap.dedent(source[found.end() :])
            return directive(found[1], found[2] or "", body, self.convert, self._notes)
        if source.startswith(".. "):
            left_out(self._notes, "markup that could not be read")
            return ""
        if "title" in message.lower():
            words = [line for line in source.splitlines() if any(map(str.isalnum, line))]
            return f"<p><b>{escape(' '.join(words))}</b></p>" if node["level"] > 2 else ""
        return preformatted(source)
