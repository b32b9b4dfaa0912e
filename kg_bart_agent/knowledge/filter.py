"""The filter: from a whole knowledge base to a pool like those that the selector was trained on.

A pool is a few articles, best first, each with its sentences in order. For a question, the
reranker's verdict goes with each passage, and decides whether there is an answer at all.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from kg_bart_agent.errors import KgBartError
from kg_bart_agent.knowledge.intent import PRONOUNS, Intent, read_intent
from kg_bart_agent.knowledge.lookup import Hit, look_up, named
from kg_bart_agent.knowledge.store import SECTION, KnowledgeBase, Row, Snapshot, opening
from kg_bart_agent.knowledge.subject import Subject, find_subject
from kg_bart_agent.values import Passage, Purpose, Turn, Utterance
from kg_bart_agent.words import share, terms

Rerank = Callable[[str, Sequence[str]], list[float]]

LONGEST_MESSAGE = 10_000  # characters
POOL = 59  # with the no-passage choice, 60 candidates
RERANKED = 16
# Evidence is the reranker's logit plus WORDS times the share of the query's words that is there.
WORDS = 3.0
ENOUGH = 1.0  # evidence below this is no answer
SAME_SUBJECT = 1.5  # evidence for staying in the article that the chat is about
TRUST = {Purpose.QUESTION: 3.0, Purpose.CHAT: 0.5}  # the weight of evidence in the selector's score
_ABOVE_NO_PASSAGE = 40.0  # once the filter has found something, the selector has to use it


@dataclass(frozen=True)
class Search:
    query: str
    rows: list[Row]  # best first by their words
    evidence: dict[int, float]  # of the first few, by id

    @property
    def best(self) -> float:
        return max(self.evidence.values(), default=-float("inf"))


@dataclass(frozen=True)
class Filter:
    base: KnowledgeBase
    rerank: Rerank

    def fill(self, turn: Turn) -> Turn:
        """The turn with its purpose and pool. A question also loses the history that it has absorbed."""
        _check_length(turn)
        intent = read_intent(turn.message)
        if not turn.message and turn.topic:
            intent = Intent(Purpose.CHAT, turn.topic, more=True)
        if intent.purpose not in TRUST:
            return replace(turn, purpose=intent.purpose)
        with self.base.reading() as snapshot:
            subject = find_subject(snapshot, turn)
            titled = snapshot.rows(opening(section, 1)[0] for section in named(snapshot, intent.query))
            titles = list(titled.values())
            if not terms(intent.query) and (intent.more or intent.purpose is Purpose.CHAT):
                return _go_on(snapshot, turn, subject and subject.row, more=True)
            for row in titles:  # "What is X?", "Tell me about X", "I love X"
                if terms(intent.query) == terms(row.passage.title) and _asks_no_more(intent):
                    return _go_on(snapshot, turn, row, more=intent.more)
            for query in _readings(turn.message, intent, subject, titles):
                search = self.search(snapshot, query, subject, turn if intent.more else None)
                if search.best >= ENOUGH:
                    return _pooled(turn, intent.purpose, search)
            if intent.purpose is Purpose.CHAT and titles:
                return _go_on(snapshot, turn, titles[0], more=True)
        asked = intent.purpose is Purpose.QUESTION
        return replace(turn, purpose=Purpose.UNKNOWN if asked else Purpose.NOTHING_TO_ADD)

    def search(
        self, snapshot: Snapshot, query: str, subject: Subject | None = None, spent: Turn | None = None
    ) -> Search:
        """`spent` is a chat whose used sentences are not to be offered again."""
        hits = [hit for hit in _hits(snapshot, query) if not (spent and _is_used(hit.row, spent))]
        top = hits[:RERANKED]
        logits = self.rerank(query, [_with_headings(hit.row) for hit in top]) if top else []
        evidence = {hit.row.id: logit + WORDS * hit.score for hit, logit in zip(top, logits, strict=True)}
        if subject and subject.row and max(evidence.values(), default=ENOUGH) >= ENOUGH:
            for at in evidence:
                evidence[at] += SAME_SUBJECT * (at // SECTION == subject.row.id // SECTION)
        return Search(query, [hit.row for hit in hits], evidence)


def training_pool(base: KnowledgeBase, turn: Turn) -> tuple[Passage, ...]:
    """Candidates for a training turn: all that its words find, with no verdict on them."""
    _check_length(turn)
    with base.reading() as snapshot:
        subject = find_subject(snapshot, turn)
        found = _hits(snapshot, turn.message)[: POOL // 2 if subject else POOL]
        found += _hits(snapshot, subject.resolve(turn.message)) if subject else []
    rows = list({hit.row.id: hit.row for hit in found}.values())
    return tuple(row.passage for row in _as_articles(rows[:POOL]))


def _check_length(turn: Turn) -> None:
    if len(turn.message) > LONGEST_MESSAGE:
        raise KgBartError(
            f"The message has {len(turn.message):,} characters, and the limit is "
            f"{LONGEST_MESSAGE:,}. Ask something shorter, and index long texts instead."
        )


def _asks_no_more(intent: Intent) -> bool:
    """Where, when and why ask for more than an introduction."""
    first = intent.query.lower().split()[0]
    return not first.startswith(("where", "when", "why", "how"))


def _readings(message: str, intent: Intent, subject: Subject | None, titles: list[Row]) -> list[str]:
    """The queries to try, in order: the message as it stands, and as a follow-up."""
    own = terms(intent.query)
    if subject is None or terms(subject.name) <= own:
        return [intent.query]
    follow_up = subject.resolve(intent.query)
    names_another = any(len(terms(row.passage.title)) > 1 for row in titles)
    if PRONOUNS.search(message) and len(own) <= 3 and not names_another:
        return [follow_up, *([intent.query] if titles and len(own) > 1 else [])]
    if PRONOUNS.search(message):
        return [intent.query, follow_up]
    if " the " in f" {message.lower()} " and len(own) == 1:  # "What are the symptoms?"
        return [follow_up, intent.query]
    return [intent.query]


def _hits(snapshot: Snapshot, query: str) -> list[Hit]:
    """The best matches, among them the opening of any article that the query names."""
    hits = look_up(snapshot, query, POOL).hits
    first = {opening(section, 1)[0] for section in named(snapshot, query)[:2]}
    front = [hit for hit in hits[RERANKED - 2 :] if hit.row.id in first]
    rest = [hit for hit in hits if hit not in front]
    return [*rest[: RERANKED - len(front)], *front, *rest[RERANKED - len(front) :]]


def _with_headings(row: Row) -> str:
    return f"{row.above.replace(' > ', ', ')} {row.passage.title}: {row.passage.text}".lstrip()


def _is_used(row: Row, turn: Turn) -> bool:
    own = terms(row.passage.text) - terms(row.passage.title)
    told = (terms(reply) - terms(row.passage.title) for reply in turn.said(wizard=True))
    return any(share(own, reply) > 0.7 or (len(reply) > 2 and share(reply, own) > 0.7) for reply in told)


def _as_articles(rows: Iterable[Row]) -> list[Row]:
    rows = list(rows)
    rank = {section: n for n, section in enumerate(dict.fromkeys(row.id // SECTION for row in rows))}
    return sorted(rows, key=lambda row: (rank[row.id // SECTION], row.id))


def _pooled(turn: Turn, purpose: Purpose, search: Search) -> Turn:
    floor = min(search.evidence.values()) - 1
    evidence = {row.id: search.evidence.get(row.id, floor) - search.best for row in search.rows}
    rows = _as_articles(sorted(search.rows, key=lambda row: -evidence[row.id]))
    pool = tuple(replace(row.passage, score=_ABOVE_NO_PASSAGE + TRUST[purpose] * evidence[row.id]) for row in rows)
    if purpose is Purpose.QUESTION:
        return Turn((Utterance(search.query),), pool, "", purpose)
    return Turn(turn.history, pool, pool[0].title, purpose)


def _go_on(snapshot: Snapshot, turn: Turn, row: Row | None, *, more: bool) -> Turn:
    """Talk about one article: its opening, and what follows the passage that was last used."""
    if row is None:
        return replace(turn, purpose=Purpose.REMARK if turn.said(wizard=True) else Purpose.GREETING)
    ids = {*opening(row.id // SECTION, 10), *range(row.id, row.id + 10)}
    rows = [r for _, r in sorted(snapshot.rows(ids).items()) if not (more and _is_used(r, turn))]
    if not rows:
        return replace(turn, purpose=Purpose.ALL_TOLD)
    pool = [replace(r.passage, score=_ABOVE_NO_PASSAGE) for r in rows]
    if more:
        return Turn(turn.history, tuple(pool), row.passage.title, Purpose.CHAT)
    pool[0] = replace(pool[0], score=_ABOVE_NO_PASSAGE + 10)  # an introduction was asked for
    return Turn(turn.history[-1:], tuple(pool), row.passage.title, Purpose.QUESTION)
