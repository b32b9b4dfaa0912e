"""The features of dialogue flow: what a bi-encoder cannot see about a candidate.

They say whether it opens its article, was just used, or follows the one that was. All come from the
text of the history and the order of the pool, never from a label, because a live chat has none.
None counts from the end of an article or of the pool, where a missing gold passage may be added.

Stored models depend on the order and the scale of the columns. The constant factors bring each to about 1.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

import numpy as np

from kg_bart_agent.values import Embed, Passage, Turn
from kg_bart_agent.words import share, terms, words

_HISTORY_LINES = 8  # of each speaker
_USED_MATCH = 0.2  # a sentence counts as used if it is the best match of an earlier reply, by at least this cosine
_SIMILARITY_LINES = 4  # the last lines of the history, which the embedder compares candidates with
SIMILARITY_FEATURES = 2 * _SIMILARITY_LINES
_QUESTION = re.compile(r"\b(what|how|when|where|who|why|which|tell me|do you)\b")
_DEFINITION = re.compile(r"\b(is|are) (a|an|the)\b")
_SUPERLATIVE = re.compile(r"\b(most|first|largest|oldest|popular|best)\b")
_DIGIT = re.compile(r"\d")

# In the names below, the message is the apprentice's line that awaits a reply, and replies are the wizard's lines.
# `a_in_b` is the share of a's terms that b has. A match is a cosine between terms weighted by IDF.


class ArticleFeatures(NamedTuple):
    """Shared by the candidates with one title. A subtopic is the title's terms, less the topic's."""

    title_is_topic: bool
    inverse_article_rank: float
    title_in_message: float
    subtopic_in_message: float
    title_in_topic: float
    title_in_history: float
    subtopic_in_last_reply: float
    article_of_last_reply: float  # the last reply's best match, if that is in this article
    article_used: float
    article_message_match: float


class SentenceFeatures(NamedTuple):
    # Its place in the article
    inverse_position: float
    position: float
    first_sentence_at_first_reply: bool
    inverse_position_among_unused: float
    # What the apprentice said
    message_match: float
    relative_message_match: float  # to the pool's best
    new_message_overlap: float  # in terms that no reply, the title or the topic has
    previous_message_overlap: float
    sentence_in_messages: float
    topic_in_sentence: float
    # What the wizard said
    sentence_in_replies: float
    last_reply_match: float
    sentence_used: float
    is_last_used: bool
    follows_last_used: bool
    inverse_distance_after_last_used: float
    # The sentence itself
    log_length: float
    title_in_sentence: float
    has_parenthesis: bool
    has_digit: bool
    has_definition: bool
    has_superlative: bool


class TurnFeatures(NamedTuple):
    """The same for every candidate. They tell the network how to weigh the others."""

    is_first_reply: bool
    reply_count: float
    message_is_question: bool
    message_says_you: bool
    message_length: float
    topic_in_message: float  # -1 if there is no topic
    best_last_reply_match: float
    best_message_match: float


FEATURE_NAMES = ("is_no_passage", *ArticleFeatures._fields, *SentenceFeatures._fields, *TurnFeatures._fields)
_TURN_COLUMNS = slice(-len(TurnFeatures._fields), None)
_PASSAGE_COLUMNS = slice(1, _TURN_COLUMNS.start)  # the article's features, and then the sentence's


def flow_features(turn: Turn) -> np.ndarray:
    """[candidates, features], in the order of `turn.candidates` and of `FEATURE_NAMES`."""
    passages = turn.candidates[:-1]
    table = np.zeros((len(turn.candidates), len(FEATURE_NAMES)), dtype=np.float32)
    table[-1, FEATURE_NAMES.index("is_no_passage")] = 1
    if not passages:
        return table
    articles: dict[str, list[int]] = defaultdict(list)
    for index, passage in enumerate(passages):
        articles[passage.title].append(index)
    dialogue = _Dialogue(turn, passages)
    indexes: list[int] = []
    values: list[float] = []  # one flat list, which NumPy converts far quicker than a tuple for each row
    for rank, (title, members) in enumerate(articles.items()):
        indexes += members
        article = dialogue.article_features(title, rank, members)
        for sentence in dialogue.sentence_features(title, members):
            values += article + sentence
    table[indexes, _PASSAGE_COLUMNS] = np.fromiter(values, np.float32).reshape(len(passages), -1)
    table[:, _TURN_COLUMNS] = dialogue.turn_features()
    return table


@lru_cache(maxsize=4096)  # a dialogue's turns share much of their pools, and these searches are slow
def _text_cues(text: str) -> tuple[bool, bool, bool]:
    return bool(_DIGIT.search(text)), bool(_DEFINITION.search(text)), bool(_SUPERLATIVE.search(text))


class _Pool:
    """The pool's sentences as terms, each weighted by its IDF in this pool."""

    def __init__(self, passages: Sequence[Passage]) -> None:
        self.terms = [terms(passage.text) for passage in passages]
        counts = Counter(chain.from_iterable(self.terms))
        self.idf = {term: math.log((len(passages) + 1) / (count + 0.5)) for term, count in counts.items()}
        self.totals = [self.weight(sentence) + 1 for sentence in self.terms]

    def weight(self, some_terms: frozenset[str]) -> float:
        if not some_terms:  # most overlaps are empty, and this is the innermost loop
            return 0.0
        # A set's order changes between runs, and `fsum` gives the same sum in any order.
        return math.fsum([self.idf.get(term, 0.0) for term in some_terms])

    def match(self, text: str) -> list[float]:
        """A cosine between the text and each sentence."""
        text_terms = terms(text)
        text_total = self.weight(text_terms) + 1
        cosines = [0.0] * len(self.terms)
        for index, sentence in enumerate(self.terms):
            if shared := sentence & text_terms:
                cosines[index] = self.weight(shared) / math.sqrt(self.totals[index] * text_total)
        return cosines


class _Dialogue:
    """A turn's history, compared with its pool. `members` are the indexes in the pool of one article's sentences."""

    def __init__(self, turn: Turn, passages: Sequence[Passage]) -> None:
        self.turn = turn
        self.passages = passages
        self.pool = _Pool(passages)
        self.replies = turn.said(wizard=True)[-_HISTORY_LINES:]
        messages = turn.said(wizard=False)[-_HISTORY_LINES:]

        self.topic = terms(turn.topic)
        self.message = terms(turn.message)
        self.previous_message = terms(messages[-2] if len(messages) > 1 else "")
        self.last_reply = terms(self.replies[-1] if self.replies else "")
        self.all_messages = frozenset[str]().union(*map(terms, messages))
        self.all_replies = frozenset[str]().union(*map(terms, self.replies))
        self.history = self.all_messages | self.all_replies

        self.message_match = self.pool.match(turn.message)
        self.best_message_match = max(self.message_match) + 1e-6  # a divisor, so never 0

        # Earlier gold passages are unknown, so each reply is taken to have used the sentence that it matches best.
        self.used = [0.0] * len(passages)
        self.last_used: int | None = None
        self.last_reply_match = [0.0] * len(passages)
        for reply in self.replies:
            matches = self.pool.match(reply)
            best = matches.index(max(matches))
            self.used[best] = max(self.used[best], matches[best])
            self.last_used = best
            self.last_reply_match = matches
        self.best_last_reply_match = max(self.last_reply_match)

    def _last_used_in(self, title: str) -> int | None:
        """The sentence that the last reply used, if it is in this article."""
        if self.last_used is not None and self.passages[self.last_used].title == title:
            return self.last_used
        return None

    def article_features(self, title: str, rank: int, members: Sequence[int]) -> ArticleFeatures:
        title_terms = terms(title)
        subtopic = title_terms - self.topic
        is_current = self._last_used_in(title) is not None
        return ArticleFeatures(
            title_is_topic=title.casefold() == self.turn.topic.casefold(),
            inverse_article_rank=1 / (1 + rank),
            title_in_message=share(title_terms, self.message),
            subtopic_in_message=share(subtopic, self.message),
            title_in_topic=share(title_terms, self.topic),
            title_in_history=share(title_terms, self.history),
            subtopic_in_last_reply=share(subtopic, self.last_reply),
            article_of_last_reply=is_current * self.best_last_reply_match * 2,
            article_used=min(sum(self.used[index] for index in members), 1),
            article_message_match=max(self.message_match[index] for index in members) * 3,
        )

    def sentence_features(self, title: str, members: Sequence[int]) -> list[SentenceFeatures]:
        weight = self.pool.weight
        title_terms = terms(title)
        new_in_message = self.message - self.all_replies - title_terms - self.topic
        last_used = self._last_used_in(title)
        unused_before = 0
        rows = []
        for position, index in enumerate(members):
            text = self.passages[index].text
            sentence = self.pool.terms[index]
            total = self.pool.totals[index]
            distance = 0 if last_used is None else index - last_used
            has_digit, has_definition, has_superlative = _text_cues(text)
            features = SentenceFeatures(
                inverse_position=1 / (1 + position),
                position=min(position, 10) / 10,
                first_sentence_at_first_reply=position == 0 and not self.replies,
                inverse_position_among_unused=1 / (1 + unused_before),
                message_match=self.message_match[index] * 3,
                relative_message_match=self.message_match[index] / self.best_message_match,
                new_message_overlap=math.log1p(weight(sentence & new_in_message)) / 2,
                previous_message_overlap=math.log1p(weight(sentence & self.previous_message)) / 2,
                sentence_in_messages=weight(sentence & self.all_messages) / total * 2,
                topic_in_sentence=share(self.topic, sentence),
                sentence_in_replies=weight(sentence & self.all_replies) / total * 2,
                last_reply_match=self.last_reply_match[index] * 2,
                sentence_used=self.used[index] * 2,
                is_last_used=index == last_used,
                follows_last_used=distance == 1,
                inverse_distance_after_last_used=1 / distance if distance > 0 else 0,
                log_length=math.log1p(len(text)) - 5,
                title_in_sentence=share(title_terms, sentence),
                has_parenthesis="(" in text,
                has_digit=has_digit,
                has_definition=has_definition,
                has_superlative=has_superlative,
            )
            rows.append(features)
            unused_before += self.used[index] < _USED_MATCH
        return rows

    def turn_features(self) -> TurnFeatures:
        message_words = words(self.turn.message)
        return TurnFeatures(
            is_first_reply=not self.replies,
            reply_count=min(len(self.replies), 4) / 4,
            message_is_question=bool(_QUESTION.search(" ".join(message_words))),
            message_says_you="you" in message_words or "your" in message_words,
            message_length=min(len(self.message), 15) / 10,
            topic_in_message=share(self.topic, self.message) if self.topic else -1,
            best_last_reply_match=self.best_last_reply_match,
            best_message_match=self.best_message_match,
        )


def similarity_features(turns: Sequence[Turn], embed: Embed) -> list[np.ndarray]:
    """For each turn, [candidates, SIMILARITY_FEATURES]: how near each is in meaning to the last lines.

    The columns are its cosine with each line, newest first, and then each cosine's softmax over the pool.
    """
    compared = []
    texts = []
    for turn in turns:
        lines = [line.text for line in reversed(turn.history[-_SIMILARITY_LINES:])]
        sentences = [passage.text for passage in turn.candidates[:-1]]
        compared.append((lines, sentences))
        if lines and sentences:
            texts += lines + sentences
    vectors = embed(texts)  # in one call, so that the embedder can batch them

    tables = []
    for lines, sentences in compared:
        table = np.zeros((len(sentences) + 1, 2, _SIMILARITY_LINES), dtype=np.float32)
        if lines and sentences:
            sentence_vectors = [vectors[text] for text in sentences]
            line_vectors = [vectors[text] for text in lines]
            cosines = np.einsum("sw,lw->sl", sentence_vectors, line_vectors)  # [sentences, lines]
            odds = np.exp(12 * cosines)
            table[:-1, 0, : len(lines)] = 3 * cosines
            table[:-1, 1, : len(lines)] = 2 * odds / odds.sum(0)
        tables.append(table.reshape(len(table), -1))
    return tables
