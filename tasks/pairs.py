"""Messages with their evidence, for `-t kg_bart_pretraining --pairs`. docs/training.md has the layout."""

import random
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kg_bart_agent.documents.blocks import clean
from kg_bart_agent.documents.sentences import sentences
from kg_bart_agent.errors import KgBartError
from kg_bart_agent.tasks.episodes import Episode, read_records, turn_fields
from kg_bart_agent.values import NO_PASSAGE, Passage, Style
from kg_bart_agent.words import share, terms

# The public sets whose replies people wrote in their own words. The reply to any other turn is its evidence.
STYLES = {"wizard_of_internet": Style.INTERNET, "doc2dial": Style.HELP_DESK, "faq_replies": Style.FAQ}
_NEGATIVES = 7  # from the evidence's own document
_SAME = 0.6  # a sentence that shares this much of its words with the evidence may be a part of it


def read_pairs(folder: Path, split: str) -> list[Episode]:
    files = sorted(folder.glob(f"*/{split}.jsonl*"))
    if not files:
        raise KgBartError(f"{folder} has no NAME/{split}.jsonl. Check --pairs.")
    return [[turn] for file in files for turn in _turns(file)]


def _turns(file: Path) -> Iterator[dict[str, Any]]:
    records = [(record, _evidence(place, record)) for place, record in read_records(file)]
    by_title = _sentences_by_title(file.parent, [passage for _, gold in records for passage in gold])
    style, chance = STYLES.get(file.parent.name), random.Random(0)
    for record, gold in records:
        own_reply = record.get("reply") if style else None
        if record.get("kind") == "chat" and own_reply:
            gold = [NO_PASSAGE]
        elif not gold or record.get("kind") == "clarify":
            continue
        related = by_title.get(gold[0].title, [])
        drawn = chance.sample(related, min(len(related), _NEGATIVES))
        pool = [*gold, *(passage for passage in drawn if not _overlaps(passage, gold))]
        chance.shuffle(pool)
        *earlier, message = record["history"]
        fields = turn_fields(message, own_reply or next(sentences(gold[0].text)), pool, gold)
        yield fields | {"earlier_lines": earlier, "reply_style": style if own_reply else Style.QUOTE}


def _evidence(place: str, record: dict[str, Any]) -> list[Passage]:
    try:
        if not all(isinstance(line, str) for line in record["history"]) or not isinstance(record["history"], list):
            raise TypeError
        _ = record["history"][-1]
        found = [Passage(clean(piece.get("title", "")), clean(piece["text"])) for piece in record["evidence"]]
    except (AttributeError, LookupError, TypeError) as error:
        raise KgBartError(f"{place} needs `history`, a list of lines, and `evidence`, a list with `text`.") from error
    return [passage for passage in found if passage.text]


def _sentences_by_title(folder: Path, evidence: list[Passage]) -> dict[str, list[Passage]]:
    """The sentences of a set's documents, and its evidence."""
    found: dict[str, dict[Passage, None]] = defaultdict(dict)
    for file in folder.glob("documents.jsonl*"):
        for _, document in read_records(file):
            title = clean(str(document.get("title", "")))
            for line in str(document.get("text", "")).splitlines():
                if line.strip() and not line.startswith("#"):
                    found[title].update((Passage(title, text), None) for text in sentences(clean(line)))
    for passage in evidence:
        found[passage.title][passage] = None
    return {title: list(passages) for title, passages in found.items()}


def _overlaps(passage: Passage, gold: list[Passage]) -> bool:
    own = terms(passage.text)
    return any(max(share(own, terms(g.text)), share(terms(g.text), own)) > _SAME for g in gold)
