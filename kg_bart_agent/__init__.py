"""BART for knowledge grounded conversations: a ParlAI agent, and cited chat over your documents."""

from typing import TYPE_CHECKING

from kg_bart_agent.errors import KgBartError
from kg_bart_agent.reranker import Reranker
from kg_bart_agent.runtime.selector import Selector
from kg_bart_agent.values import Passage, Reply, Utterance

if TYPE_CHECKING:
    from kg_bart_agent.chat import Chat

__all__ = ["Chat", "KgBartError", "Passage", "Reply", "Reranker", "Selector", "Utterance"]


def __getattr__(name: str) -> object:
    if name == "Chat":  # imports PyTorch, which `kg-bart index` does without
        from kg_bart_agent.chat import Chat

        return Chat
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
