"""`-t kg_bart_pretraining`: turns made from a knowledge base, with no labels.

The message is a few words of a sentence, the pool is what a search finds for them, and the reply
is the sentence. That trains selection and generation together on the base's own vocabulary.
"""

import random
from typing import Any

from parlai.core.message import Message

from kg_bart_agent.assistant.pools import training_pool
from kg_bart_agent.documents.store import KnowledgeBase
from kg_bart_agent.errors import KgBartError
from kg_bart_agent.tasks.episodes import Episode, EpisodeTeacher, split_of, turn_fields
from kg_bart_agent.values import NO_PASSAGE, Turn, Utterance
from kg_bart_agent.words import terms, words

_HELD_OUT = 200  # turns at most in `valid` and in `test`
_OPENINGS = ("what about", "tell me about", "do you know", "")


class DefaultTeacher(EpisodeTeacher):
    id = "kg_bart_pretraining"

    def _base(self) -> KnowledgeBase:
        if not self.opt.get("knowledge_base"):
            raise KgBartError("kg_bart_pretraining needs --knowledge-base. Make one with `kg-bart index`.")
        return KnowledgeBase(self.opt["knowledge_base"])

    def load(self, split: str) -> list[Episode]:
        """Only ids: a turn is made when it is asked for, so a large base starts at once."""
        with self._base().reading() as snapshot:
            ids = snapshot.piece_ids()
        own = [at for at, name in zip(ids, split_of(list(map(str, ids))), strict=True) if name == split]
        if split != "train":
            own = random.Random(0).sample(own, min(len(own), _HELD_OUT))
        return [[{"passage": at}] for at in own]

    def get(self, episode_idx: int, entry_idx: int = 0) -> Message:
        base, (window, at) = self._base(), self.episodes[episode_idx][0]["passage"]
        with base.reading() as snapshot:
            found = snapshot.windows([window])
        if not found:  # removed since training began
            return Message(turn_fields("", "I don't know.", (), [NO_PASSAGE]), episode_done=True)
        own, *following = found[0].pieces[at:]
        gold = found[0].passage(own.text)
        chance: Any = random if self.training else random.Random(f"{window} {at}")
        # Words of the next sentence stand for those of a question that its answer lacks.
        spoken = words(gold.text)
        nearby = words(following[0].text) if following else []
        cues = [word for word in spoken if terms(word) and chance.random() < 0.3][:6] or spoken[:3]
        cues += [word for word in nearby if terms(word) and chance.random() < 0.1][:2]
        text = " ".join([chance.choice(_OPENINGS), *words(gold.title), *cues]).strip()
        pool = training_pool(base, Turn((Utterance(text),)))
        return Message(turn_fields(text, gold.text, pool, [gold]), episode_done=True)
