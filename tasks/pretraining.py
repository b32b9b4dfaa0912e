"""`-t kg_bart_pretraining`: the paper's proposed pre-training of the query and key, before any dialogue.

Its turns come from pairs of a message and its evidence, from unlabelled text, or from both.
"""

import random
from pathlib import Path
from typing import Any

from parlai.core.message import Message
from parlai.core.opt import Opt
from parlai.core.params import ParlaiParser

from kg_bart_agent.assistant import lexical
from kg_bart_agent.documents.store import KnowledgeBase
from kg_bart_agent.documents.windows import Window
from kg_bart_agent.errors import KgBartError
from kg_bart_agent.plugin.patches import as_typed
from kg_bart_agent.tasks.episodes import Episode, EpisodeTeacher, split_of, turn_fields
from kg_bart_agent.tasks.pairs import read_pairs
from kg_bart_agent.values import NO_PASSAGE, Style
from kg_bart_agent.words import terms, words

_HELD_OUT = 200  # turns of each kind, at most, in `valid` and in `test`
_OPENINGS = ("what about", "tell me about", "do you know", "")
_RIVALS = 3  # windows that a search adds to the pool
_UNASKED = 0.4  # the share of unlabelled turns whose message names nothing of the sentence that is wanted


class DefaultTeacher(EpisodeTeacher):
    id = "kg_bart_pretraining"

    @classmethod
    def add_cmdline_args(cls, parser: ParlaiParser, partial_opt: Opt | None = None) -> ParlaiParser:
        super().add_cmdline_args(parser, partial_opt)
        add = parser.add_argument_group(cls.id).add_argument
        add("--pairs", type=as_typed, metavar="FOLDER", help="sets of messages with their evidence")
        add(
            "--distil", type="bool", default=False, help="on unlabelled text, also learn the filter's reranker's scores"
        )
        return parser

    def load(self, split: str) -> list[Episode]:
        if not (self.opt.get("pairs") or self.opt.get("knowledge_base")):
            raise KgBartError("kg_bart_pretraining needs --pairs, or a --knowledge-base made with `kg-bart index`.")
        pairs = read_pairs(Path(self.opt["pairs"]).expanduser(), split) if self.opt.get("pairs") else []
        unlabelled = self._places(split) if self.opt.get("knowledge_base") else []
        if split == "train":
            return [*pairs, *unlabelled]
        chance = random.Random(0)
        return [turn for own in (pairs, unlabelled) for turn in chance.sample(own, min(len(own), _HELD_OUT))]

    def _places(self, split: str) -> list[Episode]:
        """Only ids: a turn is made when it is asked for, so a large base starts at once."""
        with KnowledgeBase(self.opt["knowledge_base"]).reading() as snapshot:
            ids = snapshot.piece_ids()
        splits = split_of(list(map(str, ids)))
        return [[{"place": at}] for at, name in zip(ids, splits, strict=True) if name == split]

    def get(self, episode_idx: int, entry_idx: int = 0) -> Message:
        if "place" not in self.episodes[episode_idx][0]:
            return super().get(episode_idx, entry_idx)
        window_id, at = self.episodes[episode_idx][0]["place"]
        base = KnowledgeBase(self.opt["knowledge_base"])
        with base.reading() as snapshot:
            found = snapshot.windows([window_id])
        if not found:  # removed since training began
            return Message(turn_fields("", "I don't know.", (), [NO_PASSAGE]), episode_done=True)
        chance = random.Random(random.getrandbits(64) if self.training else f"{window_id} {at}")
        if chance.random() < _UNASKED:
            fields = _reading_on(base, found[0], at, chance)
        else:
            fields = _asking(base, found[0], at, chance) | {"distil": self.opt.get("distil", False)}
        return Message(fields, reply_style=Style.QUOTE, episode_done=True)


def _asking(base: KnowledgeBase, window: Window, at: int, chance: random.Random) -> dict[str, Any]:
    """The message is a few words of the sentence. Words of the next one stand for those that an answer lacks."""
    own, *following = window.pieces[at:]
    cues = _some_words(own.text, 0.3, chance)[:6] or words(own.text)[:3]
    cues += _some_words(following[0].text, 0.1, chance)[:2] if following else []
    message = " ".join([chance.choice(_OPENINGS), *words(window.title), *cues]).strip()
    return _turn(base, window, at, message, " ".join([window.title, *cues[:3]]))


def _reading_on(base: KnowledgeBase, window: Window, at: int, chance: random.Random) -> dict[str, Any]:
    """The bot has told the sentences before this one, in part, and the user only picks up a word or two."""
    lines = [f"{chance.choice(_OPENINGS)} {window.title}".strip()]
    for piece in window.pieces[:at]:
        kept = [word for word in piece.text.split()[:30] if chance.random() < 0.8]
        lines += [" ".join(kept), " ".join(_some_words(piece.text, 0.15, chance)[:2]) or "go on"]
    *earlier, message = lines[-5:]
    return _turn(base, window, at, message, window.title) | {"earlier_lines": earlier, "chosen_topic": window.title}


def _turn(base: KnowledgeBase, window: Window, at: int, message: str, cues: str) -> dict[str, Any]:
    own = [window.passage(piece.text) for piece in window.pieces]
    with base.reading() as snapshot:
        rivals = snapshot.windows(lexical.search(snapshot, cues, _RIVALS))
    found = [rival.passage(piece.text) for rival in rivals for piece in rival.pieces]
    return turn_fields(message, own[at].text, list(dict.fromkeys([*own, *found])), [own[at]])


def _some_words(text: str, share: float, chance: random.Random) -> list[str]:
    return [word for word in words(text) if terms(word) and chance.random() < share]
