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
_SIBLING_LIMITS = {Kind.CODE: LONGEST_LIST, Kind.STEP: _SHORT_STEPS, Kind.ITEM: _SHORT_LIST}
_SENTENCE_REACH = 2  # pieces on each side, over which a long sentence is put together again
_MOST_CAVEATS = 3  # no further caveat is quoted once this many pieces have been added
# A term is a paragraph's subject if at least this many of its sentences have it, and at least this share.
_SUBJECT_COUNT = 4
_SUBJECT_SHARE = 0.75
# How many of a sentence's first words are searched for a contrast, and for a reference to the sentence before.
_CONTRAST_REACH = 2
_REFERENCE_REACH = 4
# Closed classes of English words, by which a sentence qualifies or depends on its neighbour.
_CONTRASTS = word_set("""
    however but yet nevertheless nonetheless otherwise instead except exception exceptions unless although though
    only provided warning caution danger important
""")
_LIMITS = word_set("no not t cannot never neither nor none except excluding excluded excludes unless only however")
_DEMONSTRATIVES = word_set("this that these those such")
_PRONOUNS = word_set("it they")


def whole(piece: Piece, around: Surroundings) -> set[int]:
    """The positions of the piece, of what it introduces or belongs to, of their caveats, and of their leads."""
    core = _sentence(piece, around)
    last = around[max(core)]
    if last.text.endswith("?") and last.position + 1 in around:  # a question brings its answer
        core |= _sentence(around[last.position + 1], around)
    core |= _continuation(around[max(core)], around, LONGEST_LIST)
    core |= _siblings(piece, around)
    core |= _caveats(around[max(core)], around)
    members = _block(piece.block, around)
    if members[0].kind in LISTS:
        core |= _caveats(members[-1], around, is_quoted=members[-1].position in core)
    core |= _antecedent(around[min(core)], around)
    core = _add_leads(core, around)
    return core | _scope(around[min(core)], around)


def list_of(piece: Piece, around: Surroundings) -> set[int]:
    """The list or table that the piece is in or introduces. Of a long one, the first sentence of each item."""
    block = piece.block
    following = around.get(piece.position + 1)
    if piece.kind not in LISTS and following is not None and following.lead == piece.position:
        block = following.block
    members = _block(block, around)
    if members[0].kind not in LISTS:
        return set()
    indent = len(members[0].marker) - len(members[0].marker.lstrip())
    # A nested item's marker is still blank at this indent.
    openings = [member for member in members if member.marker[indent : indent + 1].strip()]
    chosen = _all_or_none(members, _SHORT_STEPS) or _fitting(openings, LONGEST_LIST)
    return _add_leads(chosen, around)


def limits(text: str) -> bool:
    """Whether it has a word that negates or restricts."""
    return not _LIMITS.isdisjoint(words(text))


def joined(chosen: set[int], around: Surroundings) -> set[int]:
    """With the rest of a list of which several items were chosen, and with any short gap in a paragraph closed."""
    added: set[int] = set()
    for block in {around[at].block for at in chosen}:
        members = _block(block, around)
        items = [piece for piece in members if piece.marker and piece.kind != Kind.ROW]
        chosen_items = sum(piece.position in chosen for piece in items)
        if chosen_items > 1:
            added |= _all_or_none(items, _SHORT_STEPS)
    for at in chosen:
        gap, beyond = around.get(at + 1), around.get(at + 2)
        if not (gap and beyond and at + 2 in chosen):
            continue
        if not beyond.marker and beyond.block == around[at].block:
            added.add(gap.position)
    return _add_leads(chosen | added, around)


def _add_leads(positions: set[int], around: Surroundings) -> set[int]:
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
        last = around[max(introduced)]
        limit = 0  # any further lead-in brings only one piece
    return added


def _block(start: int, around: Surroundings) -> list[Piece]:
    return [piece for piece in around.values() if piece.block == start]


def _sentence(piece: Piece, around: Surroundings) -> set[int]:
    """With the other parts of a sentence or row that was too long for one piece."""

    def runs_on(at: int) -> bool:
        left, right = around.get(at), around.get(at + 1)
        if not (left and right) or right.marker or (left.block, left.kind) != (right.block, right.kind):
            return False
        last_character = left.text.rstrip("\"'”’)]")[-1:]
        return left.kind != Kind.CODE and last_character not in ".!?:"

    first = last = piece.position
    while runs_on(first - 1) and piece.position - first < _SENTENCE_REACH:
        first -= 1
    while runs_on(last) and last - piece.position < _SENTENCE_REACH:
        last += 1
    return set(range(first, last + 1))


def _introduced(lead: Piece, around: Surroundings) -> list[Piece]:
    """The block that follows a lead-in, and all that a label covers."""
    covered = {lead.position}
    found: list[Piece] = []
    at = lead.position + 1
    while at in around:
        piece = around[at]
        is_prose_after_lead = not found and not piece.marker
        if piece.lead not in covered and not is_prose_after_lead:
            break
        if found and piece.block != found[0].block and lead.kind != Kind.LABEL:
            break
        found.append(piece)
        covered.add(at)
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
    kind = members[0].kind
    siblings = _all_or_none(members, _SIBLING_LIMITS.get(kind, 0))
    if siblings or kind != Kind.STEP:
        return siblings
    openings = [member for member in members if member.marker and member.kind == Kind.STEP]
    return _all_or_none(openings, _SHORT_STEPS)


def _caveats(last: Piece, around: Surroundings, *, is_quoted: bool = True) -> set[int]:
    """The sentences after `last`, for as long as they make an exception or give a warning."""
    added = _continuation(last, around, _SHORT_LIST) if is_quoted else set()
    while len(added) < _MOST_CAVEATS:
        following = around.get(last.position + 1)
        if following is None or not _is_caveat(following, last, around):
            break
        added |= _sentence(following, around)
        added |= _continuation(around[max(added)], around, _SHORT_LIST)
        last = around[max(added)]
    return added


def _scope(first: Piece, around: Surroundings) -> set[int]:
    """The sentence before, if it says whom the text is for, as "This applies to managers only" does."""
    before = around.get(first.position - 1)
    if not before or before.kind != Kind.PARAGRAPH or not limits(before.text):
        return set()
    opens_paragraph = before.position == before.block
    covers_first = before.block == first.block or before.position == 0
    if opens_paragraph and covers_first and _DEMONSTRATIVES.intersection(words(before.text)[:1]):
        return {before.position}
    return set()


def _is_caveat(following: Piece, piece: Piece, around: Surroundings) -> bool:
    """Whether `following` is a footnote, a contrast or a restriction that bears on `piece`."""
    if following.marker or following.kind in (Kind.CODE, Kind.ROW):
        return False
    spoken = words(following.text)
    is_footnote = piece.kind == Kind.ROW and following.text.startswith(("*", "†"))
    if is_footnote or _CONTRASTS.intersection(spoken[:_CONTRAST_REACH]):
        return True
    if not limits(following.text) or following.kind == Kind.LABEL:
        return False
    refers_back = (_DEMONSTRATIVES | _PRONOUNS).intersection(spoken[:_REFERENCE_REACH])
    shared = (terms(following.text) & terms(piece.text)) - _subject(piece.block, around)
    return bool(refers_back or (following.block == piece.block and shared))


def _subject(block: int, around: Surroundings) -> set[str]:
    """The terms that nearly every sentence of a long paragraph has. Sharing one does not relate two sentences."""
    members = _block(block, around)
    counts: Counter[str] = Counter()
    for member in members:
        counts.update(terms(member.text))
    least = max(_SUBJECT_COUNT, _SUBJECT_SHARE * len(members))
    return {term for term, count in counts.items() if count >= least}


def _antecedent(first: Piece, around: Surroundings) -> set[int]:
    """The sentence before one that opens by pointing back to it."""
    before = around.get(first.position - 1)
    if not before or first.marker or first.kind == Kind.CODE or before.kind != first.kind:
        return set()
    opening = words(first.text)[:2]
    points_back = _CONTRASTS.intersection(opening[:1]) or _DEMONSTRATIVES.intersection(opening)
    return _sentence(before, around) if points_back else set()
