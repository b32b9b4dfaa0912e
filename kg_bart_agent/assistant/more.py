""" "Tell me more": going on through the section that the chat is in."""

from collections.abc import Sequence

from kg_bart_agent.assistant.quote import Quote, make_quote, surroundings
from kg_bart_agent.assistant.whole import whole
from kg_bart_agent.documents.snapshot import Snapshot
from kg_bart_agent.documents.windows import Window
from kg_bart_agent.words import share, terms

_TOLD = 0.7  # a shortened sentence has told it, if it keeps this share of its words


def go_on(snapshot: Snapshot, window: Window, told: Sequence[str]) -> Quote | None:
    """The first piece after the last reply's that has not been told, or else the first before it."""
    around = surroundings(snapshot, [window])[window.section]
    title = terms(window.title)

    def was_told(text: str, replies: Sequence[str]) -> bool:
        own = terms(text) - title or terms(text)
        told_terms = (terms(reply) for reply in replies)
        return not own or any(
            own <= said or (share(own, said) > _TOLD and said <= terms(text) | title) for said in told_terms
        )

    last = max((piece.position for piece in window.pieces if was_told(piece.text, told[-1:])), default=-1)
    untold = [piece for piece in around.values() if not was_told(piece.text, told)]
    if not untold:
        return None
    following = next((piece for piece in untold if piece.position > last), untold[0])
    return make_quote(window, whole(following, around), around, 1.0)
