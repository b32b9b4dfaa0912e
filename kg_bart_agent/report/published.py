"""Published results. They mean something only beside a whole official split, so each is keyed by its size."""

import re
from typing import Any

_SOURCES = {
    "The paper": "its Figure 2",
    "Sequential Knowledge Transformer": "the README of bckim92/sequential-knowledge-transformer",
    "DukeNet": "the README of ChuanMeng/DukeNet",
    "MIKe": "the README of ChuanMeng/MIKe",
    "Transformer MemNet, end to end": "ParlAI's Wizard of Wikipedia project README",
}
_PAPER, _SKT, _DUKENET, _MIKE, _MEMNET = _SOURCES
# In the code of each of these, every pool has its gold passage. The paper does not say.
_ADDS_GOLD = {_SKT, _DUKENET, _MIKE, _MEMNET}
# (split, datatype, dialogues, turns): each system's R@1 and, if it is known, reply F1.
RESULTS: dict[tuple[str, str, int, int], dict[str, tuple[float, ...]]] = {
    ("seen", "test", 965, 3865): {_PAPER: (0.26,), _SKT: (0.273,), _DUKENET: (0.256, 0.193), _MIKE: (0.286, 0.197)},
    ("unseen", "test", 968, 3924): {_PAPER: (0.199,), _SKT: (0.186,), _DUKENET: (0.201, 0.171), _MIKE: (0.212, 0.171)},
    ("seen", "valid", 981, 3939): {_MEMNET: (0.22, 0.172)},
    ("unseen", "valid", 967, 3927): {_MEMNET: (0.112, 0.15)},
}
_WIZARD = re.compile(r"wizard_of_wikipedia(:(default|wizard_?dialog_?knowledge)(:(random|topic)_split)?)?", re.I)


def split_name(task: str) -> str:
    """The paper's name for a split of the stock teacher. Any other task keeps its own."""
    match = _WIZARD.fullmatch(task)
    if match is None:
        return task
    return "unseen" if match[4] == "topic" else "seen"


def published(task: str, datatype: str, dialogues: int, turns: int) -> list[dict[str, Any]]:
    results = RESULTS.get((split_name(task), datatype, dialogues, turns), {})
    rows = []
    for system, scores in results.items():
        rule = "added" if system in _ADDS_GOLD else "not stated"
        metrics = dict(zip(("know_acc", "f1"), scores, strict=False))
        rows.append({"system": system, "source": _SOURCES[system], "missing_gold": rule, **metrics})
    return rows
