"""The filter: from a whole knowledge base to a pool like those that the selector was trained on.

A pool is a few articles, best first, each with its sentences in order. The evidence for each
passage goes with it to the selector, and decides whether there is an answer at all.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from kg_bart_agent.assistant.evidence import POOL, Evidence, Rerank, enough, weigh
from kg_bart_agent.assistant.intent import PRONOUNS, Intent, read_intent
from kg_bart_agent.assistant.lookup import look_up, named
from kg_bart_agent.assistant.nearest import Nearest
from kg_bart_agent.assistant.subject import Subject, find_subject
from kg_bart_agent.documents.store import KnowledgeBase, Row, Snapshot, opening
from kg_bart_agent.errors import KgBartError
from kg_bart_agent.values import Embed, Passage, Purpose, Turn, Utterance
from kg_bart_agent.words import FUNCTION_WORDS, share, terms, words

LONGEST_MESSAGE = 10_000  # characters
SHORT = 3  # terms; a message with no more may lean on the one before
# Naming the subject is itself rewarded, so a follow-up needs more evidence, and most when only the subject matches.
FOLLOW_UP, SUBJECT_ALONE = 2.0, 7.5
SAME_SUBJECT = 1.5  # evidence for staying in the article that the chat is about
TRUST = {Purpose.QUESTION: 3.0, Purpose.CHAT: 0.5}  # the weight of evidence in the selector's score
_ABOVE_NO_PASSAGE = 40.0  # once the filter has found something, the selector has to use it


class Filter:
    def __init__(self, rerank: Rerank, embed: Embed) -> None:
        self.rerank, self.nearest = rerank, Nearest(embed)

    def fill(self, base: KnowledgeBase, turn: Turn) -> Turn:
        """The turn with its purpose and pool. A question also loses the history that it has absorbed."""
        check_length(turn.message)
        intent = read_intent(turn.message)
        if not turn.message and turn.topic:
            intent = Intent(Purpose.CHAT, turn.topic, more=True)
        if intent.purpose not in TRUST:
            return replace(turn, purpose=intent.purpose)
        with base.reading() as snapshot:
            return self._fill(snapshot, turn, intent, find_subject(snapshot, turn))

    def _fill(self, snapshot: Snapshot, turn: Turn, intent: Intent, subject: Subject | None) -> Turn:
        chat = intent.purpose is Purpose.CHAT
        if chat and not terms(intent.query):  # "Tell me more"
            return _go_on(snapshot, turn, subject.row if subject else snapshot.first_row(), more=True)
        titles = _titles(snapshot, intent.query)
        leans = subject is not None and _leans_on_subject(turn.message, intent, titles)
        for row in titles if not leans else ():  # "What is X?", "Tell me about X", "I love X"
            if terms(intent.query) == terms(row.passage.title) and intent.introduces:
                return _go_on(snapshot, turn, row, more=intent.more)

        def wanted(row: Row) -> bool:
            return not (intent.more and _is_used(row, turn))

        for query, must_echo in _readings(turn.message, intent, subject, titles):
            evidence, bar = weigh(snapshot, query, self.rerank, self.nearest, wanted), enough(snapshot.size())
            if evidence.best is None:
                continue
            echoes = not intent.own or bool(intent.own & terms(evidence.best.headed))
            if query != intent.query:
                bar = max(bar, FOLLOW_UP if echoes else SUBJECT_ALONE)
            strays = chat and titles and evidence.best.section not in [row.section for row in titles]
            if evidence.strength >= bar and (echoes or not must_echo) and not strays:
                return _pooled(turn, intent.purpose, evidence, subject)
        if chat and (about := subject.row if subject and leans else next(iter(titles), None)):
            return _go_on(snapshot, turn, about, more=True)
        return replace(turn, purpose=Purpose.NOTHING_TO_ADD if chat else Purpose.UNKNOWN)


def training_pool(base: KnowledgeBase, turn: Turn) -> tuple[Passage, ...]:
    """Candidates for a training turn: all that its words find, with no verdict on them."""
    check_length(turn.message)
    with base.reading() as snapshot:
        subject = find_subject(snapshot, turn)
        found = look_up(snapshot, turn.message, POOL // 2 if subject else POOL).hits
        found += look_up(snapshot, subject.resolve(turn.message), POOL).hits if subject else []
    rows = list({hit.row.id: hit.row for hit in found}.values())
    return tuple(row.passage for row in _as_articles(rows[:POOL]))


def check_length(message: str) -> None:
    if len(message) > LONGEST_MESSAGE:
        raise KgBartError(
            f"The message has {len(message):,} characters, and the limit is "
            f"{LONGEST_MESSAGE:,}. Ask something shorter, and index long texts instead."
        )


def _titles(snapshot: Snapshot, query: str) -> list[Row]:
    """The opening of each article that the query names. Stems would take "capital" for "Capitalism"."""

    def singulars(text: str) -> set[str]:
        return {word.removesuffix("s").rstrip("eiy") for word in words(text) if word not in FUNCTION_WORDS}

    ids = [opening(section, 1)[0] for section in named(snapshot, query)]
    rows = snapshot.rows(ids)
    return [rows[at] for at in ids if at in rows and singulars(rows[at].passage.title) <= singulars(query)]


def _leans_on_subject(message: str, intent: Intent, titles: list[Row]) -> bool:
    own = intent.own
    if any(len(terms(row.passage.title)) > 1 for row in titles):
        return False
    if PRONOUNS.search(message):
        return len(own) <= SHORT
    return not own or (len(own) == 1 and "the" in words(message) and not titles)  # "What are the symptoms?"


def _readings(message: str, intent: Intent, subject: Subject | None, titles: list[Row]) -> Iterator[tuple[str, bool]]:
    """The queries to try, in order, each with whether its answer must have a word of the message."""
    own = intent.own
    if subject is None or (terms(subject.name) <= own and own):
        yield intent.query, False
    elif not own:  # "When?"
        asked = PRONOUNS.search(message) is None and subject.asked
        yield f"{intent.query.rstrip('?. ')} {asked}" if asked else subject.resolve(intent.query), False
    elif _leans_on_subject(message, intent, titles):
        yield subject.resolve(intent.query), intent.purpose is Purpose.CHAT
        if not PRONOUNS.search(message) or (titles and len(own) > 1):
            yield intent.query, False
    else:
        yield intent.query, False
        if PRONOUNS.search(message) or len(own) <= SHORT:
            yield subject.resolve(intent.query), True


def _is_used(row: Row, turn: Turn) -> bool:
    own = terms(row.passage.text) - terms(row.passage.title)
    told = (terms(reply) - terms(row.passage.title) for reply in turn.said(wizard=True))
    return any(share(own, reply) > 0.7 or (len(reply) > 1 and share(reply, own) > 0.7) for reply in told)


def _as_articles(rows: Iterable[Row]) -> list[Row]:
    rows = list(rows)
    rank = {section: n for n, section in enumerate(dict.fromkeys(row.section for row in rows))}
    return sorted(rows, key=lambda row: (rank[row.section], row.id))


def _pooled(turn: Turn, purpose: Purpose, evidence: Evidence, subject: Subject | None) -> Turn:
    current = subject.row.section if subject and subject.row else None
    floor = min(evidence.scores.values()) - SAME_SUBJECT - 1
    scores = {r.id: evidence.scores.get(r.id, floor) + SAME_SUBJECT * (r.section == current) for r in evidence.rows}
    rows, best = _as_articles(sorted(evidence.rows, key=lambda row: -scores[row.id])), max(scores.values())
    pool = tuple(r.passage.scored(_ABOVE_NO_PASSAGE + TRUST[purpose] * (scores[r.id] - best)) for r in rows)
    if purpose is Purpose.QUESTION:
        return Turn((Utterance(evidence.query),), pool, "", purpose)
    return Turn(turn.history, pool, pool[0].title, purpose)


def _go_on(snapshot: Snapshot, turn: Turn, row: Row | None, *, more: bool) -> Turn:
    """Talk about one article: its opening, and what follows the passage that was last used."""
    if row is None:
        return replace(turn, purpose=Purpose.UNKNOWN)
    ids = {*opening(row.section, 10), *range(row.id, row.id + 10)}
    rows = [r for _, r in sorted(snapshot.rows(ids).items()) if not (more and _is_used(r, turn))]
    if not rows:
        return replace(turn, purpose=Purpose.ALL_TOLD)
    pool = [r.passage.scored(_ABOVE_NO_PASSAGE) for r in rows]
    if more:
        return Turn(turn.history, tuple(pool), row.passage.title, Purpose.CHAT)
    pool[0] = pool[0].scored(_ABOVE_NO_PASSAGE + 10)  # an introduction was asked for
    return Turn(turn.history[-1:], tuple(pool), row.passage.title, Purpose.QUESTION)
