"""`-t kg_bart_dialogues`: your own conversations, from JSON Lines. docs/training.md has the format."""

import re
from pathlib import Path
from typing import Any

from parlai.core.opt import Opt
from parlai.core.params import ParlaiParser

from kg_bart_agent.documents.blocks import clean
from kg_bart_agent.documents.records import named_fields
from kg_bart_agent.errors import KgBartError
from kg_bart_agent.plugin.patches import as_typed
from kg_bart_agent.tasks.episodes import (
    Episode,
    EpisodeTeacher,
    read_records,
    split_of,
    turn_fields,
)
from kg_bart_agent.values import Passage, Style

_INDEXES = re.compile(r"[\s\[]*-?\d[\d\s,.\]]*")  # such as "0", "1.0" or "[0, 2]"


def _text(place: str, fields: dict[str, Any], name: str) -> str:
    value = fields.get(name)
    if not isinstance(value, str | None):
        raise KgBartError(f"{place}: `{name}` must be text.")
    return value or ""


def _passages(place: str, values: Any, pool: list[Passage]) -> list[Passage]:
    """Each is a sentence, an object with `title` and `text`, or an index into the pool."""
    passages = []
    for value in values if isinstance(values, list) else [values]:
        if type(value) is int:
            if not 0 <= value < len(pool):
                raise KgBartError(f"{place}: there is no passage {value}. They count from 0.")
            passages.append(pool[value])
            continue
        fields = {"text": value} if isinstance(value, str) else named_fields(f"{place}: a passage", value)
        if not (text := clean(_text(place, fields, "text"))):
            raise KgBartError(f"{place}: a passage has no `text`.")
        passages.append(Passage(clean(_text(place, fields, "title")), text))
    return passages


def _gold(place: str, values: Any, pool: list[Passage]) -> list[Passage]:
    if values is None:
        return []
    texts = {passage.text for passage in pool}
    for value in values if isinstance(values, list) else [values]:
        if isinstance(value, str) and _INDEXES.fullmatch(value) and clean(value) not in texts:
            raise KgBartError(f'{place}: `gold` is the text "{value}". Write an index as a number, with no quotes.')
    return _passages(place, values, pool)


def parse_dialogue(place: str, dialogue: dict[str, Any]) -> Episode:
    if not isinstance(dialogue.get("turns"), list) or not dialogue["turns"]:
        raise KgBartError(f'{place} needs "turns": [{{"user": "...", "reply": "..."}}, ...].')
    topic, episode = _text(place, dialogue, "topic"), []
    for number, value in enumerate(dialogue["turns"], 1):
        at = f"{place}, turn {number}"
        turn = named_fields(at, value)
        if unknown := turn.keys() - {"user", "reply", "passages", "gold"}:
            raise KgBartError(f"{at} has `{min(unknown)}`; its fields are user, reply, passages and gold.")
        if not (reply := _text(at, turn, "reply")).strip():
            raise KgBartError(f"{at} has no `reply`.")
        given = turn.get("passages", dialogue.get("passages"))
        pool = None if given is None else _passages(at, given, [])
        gold = _gold(at, turn.get("gold"), pool or [])
        fields = turn_fields(_text(at, turn, "user"), reply, pool, gold)
        episode.append(fields | {"chosen_topic": topic, "reply_style": Style.VOICE})
    return episode


class DefaultTeacher(EpisodeTeacher):
    id = "kg_bart_dialogues"

    @classmethod
    def add_cmdline_args(cls, parser: ParlaiParser, partial_opt: Opt | None = None) -> ParlaiParser:
        super().add_cmdline_args(parser, partial_opt)
        parser.add_argument_group(cls.id).add_argument(
            "--dialogues",
            type=as_typed,
            help="a JSON Lines file, which is split 80/10/10, or a folder with train.jsonl, "
            "valid.jsonl and test.jsonl (default: a small example)",
        )
        return parser

    def load(self, split: str) -> list[Episode]:
        path = Path(self.opt.get("dialogues") or self.example("dialogues.jsonl", "--dialogues")).expanduser()
        file = path / f"{split}.jsonl" if path.is_dir() else path
        episodes = [parse_dialogue(*record) for record in read_records(file)]
        if not path.is_dir():
            splits = split_of([episode[0]["text"] + episode[0]["labels"][0] for episode in episodes])
            episodes = [e for e, own in zip(episodes, splits, strict=True) if own == split]
        lacking = any("knowledge" not in turn for episode in episodes for turn in episode)
        if lacking and not self.opt.get("knowledge_base"):
            raise KgBartError(f"Some turns of {file} have no `passages`. Add them, or give --knowledge-base.")
        return episodes
