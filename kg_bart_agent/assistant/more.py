""" "Tell me more": going on through the section that the chat is in."""

from collections.abc import Sequence

from kg_bart_agent.assistant.quote import Quote, make_quote, surroundings
from kg_bart_agent.assistant.whole import Surroundings, whole
from kg_bart_agent.documents.sentences import sentences
from kg_bart_agent.documents.snapshot import Snapshot
from kg_bart_agent.documents.windows import Window
from kg_bart_agent.words import share, terms

_REWORDED = 0.5  # a sentence of a reply tells the piece that has most of its words, if that is at least this share


def go_on(snapshot: Snapshot, window: Window, told: Sequence[str]) -> Quote | None:
    """The first piece after the last reply's that has not been told, or else the first before it."""
    around = surroundings(snapshot, [window])[window.section]
    positions = [_told_positions(reply, around, terms(window.title)) for reply in told]
    ever_told = set().union(*positions)
    just_told = positions[-1] if positions else set()
    last = max((piece.position for piece in window.pieces if piece.position in just_told), default=-1)
    untold = [piece for piece in around.values() if piece.position not in ever_told]
    if not untold:
        return None
    following = next((piece for piece in untold if piece.position > last), untold[0])
    return make_quote(window, whole(following, around), around, 1.0)


def _told_positions(reply: str, around: Surroundings, title: frozenset[str]) -> set[int]:
    """The pieces that a reply quotes, or puts in its own words."""
    own = {at: terms(piece.text) - title or terms(piece.text) for at, piece in around.items()}
    told = {at for at in own if own[at] <= terms(reply)}
    for sentence in sentences(reply):
        said = terms(sentence) - title
        shares = {at: share(said, own[at]) for at in own}
        nearest = max(shares, key=lambda at: (shares[at], at in told))
        if len(said) > 1 and shares[nearest] >= _REWORDED:
            told.add(nearest)
    return told
