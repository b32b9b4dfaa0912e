"""A reply's sources, in each of the forms that clients show."""

import re
from collections.abc import Sequence
from typing import Any

from kg_bart_agent.values import Passage, Reply, as_dicts

_LIST = re.compile(r"\n\nSources:(?:\n- \[\d+\] [^\n]*)+\Z")


def located(passages: Sequence[Passage]) -> list[dict[str, Any]]:
    """With the window that opens each one's section."""
    return [fields | {"window": passage.window} for fields, passage in zip(as_dicts(passages), passages, strict=True)]


def label(passage: Passage) -> str:
    """On one line, whatever the title holds."""
    text = passage.source if passage.source.endswith(passage.title) else f"{passage.title} ({passage.source})"
    return " ".join(text.split())


def with_list(reply: Reply) -> str:
    """Most clients show nothing but the text, so it ends with its sources."""
    if not reply.citations:
        return reply.text
    labels = dict.fromkeys(map(label, reply.citations))
    lines = [f"- [{number}] {text}" for number, text in enumerate(labels, 1)]
    return "\n".join([reply.text, "", "Sources:", *lines])


def without_list(text: str) -> str:
    """File names must not be taken for something that the bot has told."""
    return _LIST.sub("", text.rstrip())


def annotations(reply: Reply, shown: int, site: str) -> list[dict[str, Any]]:
    """OpenAI's `url_citation` for each quotation that starts within the `shown` characters."""
    found = []
    for passage in reply.citations:
        start = reply.text.find(passage.text)
        end = start + len(passage.text)
        if start < 0:  # BART has reworded it
            start, end = 0, len(reply.text)
        if start < shown:
            link = {"title": label(passage), "url": f"{site}v1/windows/{passage.window}"}
            span = {"start_index": start, "end_index": min(end, shown)}
            found.append({"type": "url_citation", "url_citation": link | span})
    return found
