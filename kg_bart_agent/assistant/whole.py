"""What must be quoted together with a piece, so that the quotation is whole and means what the document means."""

from collections import Counter
from collections.abc import Iterable, Mapping

from kg_bart_agent.documents.blocks import Kind
from kg_bart_agent.documents.pieces import LISTS, Piece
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
    if last.text.endswith("?") and last.position + 1 in around:
        core |= _sentence(around[last.position + 1], around)
    core |= _continuation(around[max(core)], around, LONGEST_LIST)
    core |= _siblings(piece, around)
    core |= _limits(around[max(core)], around)
    members = _block(piece.block, around)
    if members[0].kind in LISTS:
        core |= _limits(members[-1], around, is_quoted=members[-1].position in core)
    core |= _antecedent(around[min(core)], around)
    core = _led(core, around)
    return core | _scope(around[min(core)], around)


def list_of(piece: Piece, around: Surroundings) -> set[int]:
    """The list or table that the piece is in or introduces. Of a long one, the first sentence of each item."""
    following = around.get(piece.position + 1)
    is_lead_in = piece.kind not in LISTS and following is not None and following.lead == piece.position
    members = _block(following.block if following and is_lead_in else piece.block, around)
    if members[0].kind not in LISTS:
        return set()
    indent = len(members[0].marker) - len(members[0].marker.lstrip())
    openings = [member for member in members if member.marker[indent : indent + 1].strip()]
    return _led(_all_or_none(members, _SHORT_STEPS) or _fitting(openings, LONGEST_LIST), around)


def limits(text: str) -> bool:
    """Whether it has a word that negates or restricts."""
    return not _LIMITS.isdisjoint(words(text))


def joined(chosen: set[int], around: Surroundings) -> set[int]:
    """With the rest of a list of which several items were chosen, and with any short gap in a paragraph closed."""
    added: set[int] = set()
    for block in {around[at].block for at in chosen}:
        members = _block(block, around)
        items = [piece for piece in members if piece.marker and piece.kind != Kind.ROW]
        if sum(piece.position in chosen for piece in items) > 1:
            added |= _all_or_none(items, _SHORT_STEPS)
    for at in chosen:
        gap, beyond = around.get(at + 1), around.get(at + 2)
        if gap and beyond and at + 2 in chosen and not beyond.marker and beyond.block == around[at].block:
            added.add(gap.position)
    return _led(chosen | added, around)


def _led(positions: set[int], around: Surroundings) -> set[int]:
    return {piece.position for piece in with_leads(sorted(positions), around)}


def _all_or_none(pieces: list[Piece], limit: int) -> set[int]:
    return {piece.position for piece in pieces} if sum(map(size, pieces)) <= limit else set()


def _continuation(last: Piece, around: Surroundings, limit: int) -> set[int]:
    """What a lead-in or a label introduces, so that no quotation ends in a colon."""
    added: set[int] = set()
    while last.kind == Kind.LABEL or (last.text.endswith(":") and last.kind != Kind.CODE):
        introduced = _fitting(_introduced(last, around), limit)
        if not introduced:
            break
        added |= introduced
        last, limit = around[max(introduced)], 0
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
    while at in around and (around[at].lead in under or not (found or around[at].marker)):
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
    """The rest of its code or short list. Of steps, all; or else the first sentence of each; or else none."""
    members = _block(piece.block, around)
    limit = {Kind.CODE: LONGEST_LIST, Kind.STEP: _SHORT_STEPS, Kind.ITEM: _SHORT_LIST}.get(members[0].kind, 0)
    if siblings := _all_or_none(members, limit):
        return siblings
    openings = [member for member in members if member.marker and member.kind == Kind.STEP]
    return _all_or_none(openings, _SHORT_STEPS) if members[0].kind == Kind.STEP else set()


def _limits(last: Piece, around: Surroundings, *, is_quoted: bool = True) -> set[int]:
    """The sentences after `last`, for as long as they make an exception or give a warning."""
    added = _continuation(last, around, _SHORT_LIST) if is_quoted else set()
    while len(added) < 3 and (following := around.get(last.position + 1)) and _takes_back(following, last, around):
        added |= _sentence(following, around)
        added |= _continuation(around[max(added)], around, _SHORT_LIST)
        last = around[max(added)]
    return added


def _scope(first: Piece, around: Surroundings) -> set[int]:
    """The sentence before, if it says whom the text is for, as "This applies to managers only" does."""
    before = around.get(first.position - 1)
    if not before or before.kind != Kind.PARAGRAPH or not limits(before.text):
        return set()
    is_opening = before.position == before.block and (before.block == first.block or before.position == 0)
    return {before.position} if is_opening and _DEMONSTRATIVES.intersection(words(before.text)[:1]) else set()


def _takes_back(following: Piece, piece: Piece, around: Surroundings) -> bool:
    if following.marker or following.kind in (Kind.CODE, Kind.ROW):
        return False
    spoken = words(following.text)
    is_footnote = piece.kind == Kind.ROW and following.text.startswith(("*", "†"))
    if is_footnote or _CONTRASTS.intersection(spoken[:2]):
        return True
    if not limits(following.text) or following.kind == Kind.LABEL:
        return False
    refers_back = (_DEMONSTRATIVES | _PRONOUNS).intersection(spoken[:4])
    shared = terms(following.text) & terms(piece.text) - _subject(piece.block, around)
    return bool(refers_back or (following.block == piece.block and shared))


def _subject(block: int, around: Surroundings) -> set[str]:
    """The words that nearly every sentence of a long paragraph has, which tie no two of them together."""
    members = _block(block, around)
    counts = Counter(term for member in members for term in terms(member.text))
    return {term for term, count in counts.items() if count >= max(4, 0.75 * len(members))}


def _antecedent(first: Piece, around: Surroundings) -> set[int]:
    """The sentence before one that opens by pointing back to it."""
    before = around.get(first.position - 1)
    if not before or first.marker or first.kind == Kind.CODE or before.kind != first.kind:
        return set()
    opening = words(first.text)[:2]
    points_back = _CONTRASTS.intersection(opening[:1]) or _DEMONSTRATIVES.intersection(opening)
    return _sentence(before, around) if points_back else set()
