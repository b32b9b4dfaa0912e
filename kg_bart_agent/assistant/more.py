"""The reply to "tell me more": the next untold piece of the section that the chat is in."""

from collections.abc import Sequence

from kg_bart_agent.assistant.quote import Quote, make_quote, surroundings
from kg_bart_agent.assistant.whole import Surroundings, whole
from kg_bart_agent.documents.sentences import sentences
from kg_bart_agent.documents.snapshot import Snapshot
from kg_bart_agent.documents.windows import Window
from kg_bart_agent.words import share, terms

_REWORDED_SHARE = 0.5  # a reply's sentence restates a piece that has at least this share of its terms


def go_on(snapshot: Snapshot, window: Window, told: Sequence[str]) -> Quote | None:
    """The first untold piece after the last reply's, or else the first before it. `told` has the bot's replies."""
    around = surroundings(snapshot, [window])[window.section]
    ever_told: set[int] = set()
    just_told: set[int] = set()  # by the last reply
    for reply in told:
        just_told = _told_positions(reply, around, terms(window.title))
        ever_told |= just_told

    untold = [piece for piece in around.values() if piece.position not in ever_told]
    if not untold:
        return None
    in_window = {piece.position for piece in window.pieces}
    last_told = max(just_told & in_window, default=-1)
    following = next((piece for piece in untold if piece.position > last_told), untold[0])
    return make_quote(window, whole(following, around), around, 1.0)


def _told_positions(reply: str, around: Surroundings, title: frozenset[str]) -> set[int]:
    """The pieces that a reply quotes, or puts in its own words."""
    told = set()
    piece_terms = {}
    for at, piece in around.items():
        # The title's terms do not tell pieces apart, so they count only if a piece has no others.
        piece_terms[at] = (terms(piece.text) - title) or terms(piece.text)
        if piece_terms[at] <= terms(reply):
            told.add(at)

    for sentence in sentences(reply):
        said = terms(sentence) - title
        shares = {at: share(said, own) for at, own in piece_terms.items()}
        nearest = max(shares, key=lambda at: (shares[at], at in told))
        if len(said) > 1 and shares[nearest] >= _REWORDED_SHARE:
            told.add(nearest)
    return told
