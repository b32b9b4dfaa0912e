"""HTML, and Markdown and reStructuredText by way of HTML, so that one walk makes the blocks of all three."""

from kg_bart_agent.documents.blocks import Section
from kg_bart_agent.documents.markup.html import html_sections


def read_html(text: str, name: str, notes: list[str]) -> list[Section]:
    return html_sections(text, name, notes, web=True)


def read_markdown(text: str, name: str, notes: list[str]) -> list[Section]:
    from kg_bart_agent.documents.markup.markdown import markdown_to_html

    return html_sections(markdown_to_html(text, notes), name, notes, web=False)


def read_rst(text: str, name: str, notes: list[str]) -> list[Section]:
    from kg_bart_agent.documents.markup.rst import rst_to_html

    return html_sections(rst_to_html(text, notes), name, notes, web=False)
