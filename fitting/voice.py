"""The model-written chats of `voice/`, which teach BART its voice and the support check its limits."""

import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from fitting.data import HERE, records
from kg_bart_agent.assistant.pools import training_pool
from kg_bart_agent.documents.store import KnowledgeBase
from kg_bart_agent.values import NO_PASSAGE, Passage, Turn, Utterance

_LONGEST_JOIN = 3  # chats that are joined into one dialogue, so that the subject changes
_POOL = 24


@dataclass(frozen=True)
class VoiceTurn:
    act: str
    user: str
    parts: tuple[Passage, ...]  # the sentences of its evidence
    reaction: str
    fact: str
    question: str
    is_binding: bool
    broken: tuple[tuple[str, str], ...]  # a kind of fault, and a sentence with it

    @property
    def evidence(self) -> Passage | None:
        return joined(self.parts) if self.parts else None

    @property
    def reply(self) -> str:
        return " ".join(filter(None, (self.reaction, self.fact, self.question)))


def joined(parts: Sequence[Passage]) -> Passage:
    """The sentences of one piece of evidence, as a passage."""
    return Passage(parts[0].title, " ".join(part.text for part in parts))


def read_chats(split: str, passages: Mapping[str, Passage]) -> list[list[VoiceTurn]]:
    return [[_turn(turn, passages) for turn in chat] for chat in records(HERE / f"voice/{split}.jsonl")]


def _turn(record: dict, passages: Mapping[str, Passage]) -> VoiceTurn:
    parts = tuple(passages[key] for key in record["evidence"])
    source = " ".join(part.text for part in parts)
    broken = tuple((kind, spelled(text, source)) for kind, text in record["broken"])
    said = (record[name] for name in ("reaction", "fact", "question"))
    return VoiceTurn(record["act"], record["user"], parts, *said, record["binding"], broken)


def spelled(text: str | list, source: str) -> str:
    """A sentence that is mostly the source's is stored as new words, and as ranges of the source's words."""
    if isinstance(text, str):
        return text
    words = source.split()
    return " ".join(part if isinstance(part, str) else " ".join(words[part[0] : part[1]]) for part in text)


def dialogues(chats: Sequence[list[VoiceTurn]], base: KnowledgeBase, joinings: int) -> Iterator[list[dict]]:
    """For `-t kg_bart_dialogues`: all of the chats, joined at random, and then again in other ways."""
    chance = random.Random(0)
    pooled = [list(_with_pools(chat, base, chance)) for chat in chats]
    for _ in range(joinings):
        waiting, made = chance.sample(pooled, len(pooled)), []
        while waiting:
            joined = [waiting.pop() for _ in range(min(chance.randint(1, _LONGEST_JOIN), len(waiting)))]
            made.append({"turns": [turn for chat in joined for turn in chat]})
        yield made


def _with_pools(chat: Sequence[VoiceTurn], base: KnowledgeBase, chance: random.Random) -> Iterator[dict]:
    """A pool is what a search of the base finds, and the chat's own evidence."""
    history: tuple[Utterance, ...] = ()
    own = [turn.evidence for turn in chat if turn.evidence]
    for turn in chat:
        history += (Utterance(turn.user),)
        found = training_pool(base, Turn(history))[:_POOL]
        gold = turn.evidence or NO_PASSAGE
        pool = [passage for passage in found if passage == gold or passage not in turn.parts]
        place = chance.randint(0, min(len(pool), 8))
        pool[place:place] = [passage for passage in own if passage not in pool]
        passages = [{"title": passage.title, "text": passage.text} for passage in pool]
        yield {
            "user": turn.user,
            "reply": turn.reply,
            "passages": passages,
            "gold": {"title": gold.title, "text": gold.text},
        }
        history += (Utterance(turn.reply, wizard=True),)
