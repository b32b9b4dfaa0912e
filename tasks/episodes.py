"""What our teachers share: reading a file, splitting it, and serving prepared episodes."""

import gzip
import random
import zlib
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from parlai.core.message import Message
from parlai.core.opt import Opt
from parlai.core.teachers import FixedDialogTeacher
from parlai.utils.misc import warn_once

from kg_bart_agent.documents.readers import decode
from kg_bart_agent.documents.records import json_lines, named_fields
from kg_bart_agent.errors import KgBartError
from kg_bart_agent.plugin.messages import format_knowledge
from kg_bart_agent.plugin.patches import report_briefly
from kg_bart_agent.values import Passage

Episode = list[dict[str, Any]]


def read_records(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each JSON object of a file, after the place to name in an error."""
    try:
        data = path.expanduser().read_bytes()
        for place, record in json_lines(decode(gzip.decompress(data) if path.suffix == ".gz" else data)):
            yield f"{path}, {place}", named_fields(place, record)
    except (OSError, EOFError, KgBartError) as error:
        raise KgBartError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from error


def split_of(keys: Sequence[str]) -> list[str]:
    """A tenth to `valid` and a tenth to `test`, by a hash, so that a key keeps its split as data grows."""
    codes = {key: zlib.crc32(key.encode(errors="replace")) for key in keys}
    splits = {key: {0: "valid", 1: "test"}.get(code % 10, "train") for key, code in codes.items()}
    for wanted in ("valid", "test", "train"):  # a small file must not leave a split empty
        sizes = {name: [key for key in splits if splits[key] == name] for name in set(splits.values())}
        if wanted not in sizes and len(largest := max(sorted(sizes.values()), key=len, default=[])) > 1:
            splits[min(largest, key=codes.__getitem__)] = wanted
    return [splits[key] for key in keys]


def turn_fields(text: str, reply: str, pool: Sequence[Passage] | None, gold: Sequence[Passage]) -> dict[str, Any]:
    """A turn as the Wizard teacher would send it, with any further gold passages beside the first."""
    fields: dict[str, Any] = {"text": text, "labels": [reply]}
    if pool is not None:
        fields["knowledge"] = format_knowledge(pool)
    if gold:
        fields |= {"title": gold[0].title, "checked_sentence": gold[0].text}
    if gold[1:]:
        fields["gold_passages"] = format_knowledge(gold[1:])
    return fields


class EpisodeTeacher(FixedDialogTeacher):
    caveat = ""  # for whoever reports its scores

    def __init__(self, opt: Opt, shared: dict[str, Any] | None = None) -> None:
        super().__init__(opt, shared)
        split = opt["datatype"].split(":")[0]
        with report_briefly():
            self.episodes: list[Episode] = shared["episodes"] if shared else self.load(split)
            if self.training and not shared:  # for `--datatype train:ordered`
                random.Random(0).shuffle(self.episodes)
            if not self.episodes:
                raise KgBartError(f"{self.id} has nothing for the {split} split. Give it at least three episodes.")
        self.examples = sum(map(len, self.episodes))
        self.reset()

    @abstractmethod
    def load(self, split: str) -> list[Episode]: ...

    def example(self, name: str, option: str) -> Path:
        """What it reads when it is given nothing. A model does not remember the files that it trained on."""
        self.caveat = f"There is no {option}, so this is the small built-in example, and its scores mean nothing."
        warn_once(self.caveat)
        return Path(__file__).parent / "examples" / name

    def share(self) -> dict[str, Any]:
        return {**super().share(), "episodes": self.episodes}

    def num_episodes(self) -> int:
        return len(self.episodes)

    def num_examples(self) -> int:
        return self.examples

    def get(self, episode_idx: int, entry_idx: int = 0) -> Message:
        episode = self.episodes[episode_idx]
        return Message(episode[entry_idx], episode_done=entry_idx == len(episode) - 1)
