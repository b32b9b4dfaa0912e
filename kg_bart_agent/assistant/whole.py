"""What must be quoted together with a piece, so that the quotation is whole and means what the document means."""

from collections.abc import Iterable, Mapping

from kg_bart_agent.documents.blocks import Kind
from kg_bart_agent.documents.pieces import Piece
from kg_bart_agent.documents.windows import size, with_leads
from kg_bart_agent.words import terms, word_set, words

Surroundings = Mapping[int, Piece]  # a stretch of one section, by position

LONGEST_LIST = 250  # words of a list, table or code that its lead-in brings with it
_SHORT_STEPS = 110  # words; steps up to this size are always given whole
_SHORT_LIST = 30  # and other lists up to this
# Closed classes of English words, by which a sentence takes back or depends on its neighbour.
_CONTRASTS = word_set("""
    however but yet nevertheless nonetheless otherwise instead except exception exceptions unless although though
    only provided warning caution danger important
""")
_LIMITS = word_set("no not t cannot never neither nor none except excluding excluded excludes unless only however")
_DEMONSTRATIVES = word_set("this that these those such")
_PRONOUNS = word_set("it they")


def whole(piece: Piece, around: Surroundings) -> set[int]:
    """The positions of the piece, of what it introduces or belongs to, of what limits those, and of their leads."""
    core = _sentence(piece, around)
    last = around[max(core)]
    if last.text.endswith(":") or last.kind == Kind.LABEL:
        core |= _fitting(_introduced(last, around), LONGEST_LIST)
    elif last.text.endswith("?") and last.position + 1 in around:
        core |= _sentence(around[last.position + 1], around)
    core |= _siblings(piece, around)
    core |= _limits(core, around)
    core |= _antecedent(around[min(core)], around)
    return {own.position for own in with_leads(sorted(core), around)}


def whole_lists(chosen: set[int], around: Surroundings) -> set[int]:
    """The rest of each list of which several items were chosen, if it is not too long."""
    added: set[int] = set()
    for block in {around[at].block for at in chosen if around[at].kind in (Kind.ITEM, Kind.STEP)}:
        items = [piece for piece in _block(block, around) if piece.marker]
        if sum(piece.position in chosen for piece in items) > 1 and sum(map(size, items)) <= _SHORT_STEPS:
            added.update(piece.position for piece in with_leads([item.position for item in items], around))
    return added


def _block(start: int, around: Surroundings) -> list[Piece]:
    return [piece for piece in around.values() if piece.block == start]


def _sentence(piece: Piece, around: Surroundings) -> set[int]:
    """With the other parts of a sentence or row that was too long for one piece."""

    def runs_on(at: int) -> bool:
        left, right = around.get(at), around.get(at + 1)
        if not (left and right) or right.marker or (left.block, left.kind) != (right.block, right.kind):
            return False
        return left.kind != Kind.CODE and left.text.rstrip("\"'”’)]")[-1:] not in ".!?:"

    first = last = piece.position
    while runs_on(first - 1) and piece.position - first < 2:
        first -= 1
    while runs_on(last) and last - piece.position < 2:
        last += 1
    return set(range(first, last + 1))


def _introduced(lead: Piece, around: Surroundings) -> list[Piece]:
    """The block that follows a lead-in, and all that a label covers."""
    under = {lead.position}
    found: list[Piece] = []
    at = lead.position + 1
    while at in around and (around[at].lead in under or (not found and not around[at].marker)):
        if found and around[at].block != found[0].block and lead.kind != Kind.LABEL:
            break
        found.append(around[at])
        under.add(at)
        at += 1
    return found


def _fitting(pieces: Iterable[Piece], limit: int) -> set[int]:
    """As many of the first as fit, and at least one."""
    taken: set[int] = set()
    for piece in pieces:
        limit -= size(piece)
        if taken and limit < 0:
            break
        taken.add(piece.position)
    return taken


def _siblings(piece: Piece, around: Surroundings) -> set[int]:
    """The rest of its code, steps or short list."""
    members = _block(piece.block, around)
    if piece.kind == Kind.CODE and members[0].kind == Kind.CODE:
        limit = LONGEST_LIST
    else:
        limit = {Kind.STEP: _SHORT_STEPS, Kind.ITEM: _SHORT_LIST}.get(members[0].kind, 0)
    return {member.position for member in members} if sum(map(size, members)) <= limit else set()


def _limits(core: set[int], around: Surroundings) -> set[int]:
    """The sentences that come next, for as long as they make an exception or give a warning."""
    added: set[int] = set()
    last = around[max(core)]
    while len(added) < 3 and (following := around.get(last.position + 1)) and _takes_back(following, last):
        added |= _sentence(following, around)
        if following.kind == Kind.LABEL or following.text.endswith(":"):
            added |= _fitting(_introduced(following, around), _SHORT_STEPS // 2)
        last = around[max(added)]
    return added


def _takes_back(following: Piece, piece: Piece) -> bool:
    if following.marker or following.kind in (Kind.CODE, Kind.ROW):
        return False
    spoken = words(following.text)
    if _CONTRASTS.intersection(spoken[:2]):
        return True
    if not _LIMITS.intersection(spoken) or following.kind == Kind.LABEL:
        return False
    refers_back = (_DEMONSTRATIVES | _PRONOUNS).intersection(spoken[:4])
    return bool(refers_back or (following.block == piece.block and terms(following.text) & terms(piece.text)))


def _antecedent(first: Piece, around: Surroundings) -> set[int]:
    """The sentence before one that opens by pointing back to it."""
    before = around.get(first.position - 1)
    if not before or first.marker or first.kind == Kind.CODE or before.kind != first.kind:
        return set()
    opening = words(first.text)[:2]
    points_back = _CONTRASTS.intersection(opening[:1]) or _DEMONSTRATIVES.intersection(opening)
    return _sentence(before, around) if points_back else set()
