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
_OVERLAP_SHARE = 0.6  # a sentence that shares this much of its words with the evidence may be a part of it


def read_pairs(folder: Path, split: str) -> list[Episode]:
    files = sorted(folder.glob(f"*/{split}.jsonl*"))
    if not files:
        raise KgBartError(f"{folder} has no NAME/{split}.jsonl. Check --pairs.")
    episodes = []
    for file in files:
        for turn in _turns(file):
            episodes.append([turn])
    return episodes


def _turns(file: Path) -> Iterator[dict[str, Any]]:
    records = []
    all_evidence = []
    for place, record in read_records(file):
        evidence = _evidence(place, record)
        records.append((record, evidence))
        all_evidence += evidence
    by_title = _sentences_by_title(file.parent, all_evidence)
    style = STYLES.get(file.parent.name)
    chance = random.Random(0)
    for record, gold in records:
        own_reply = record.get("reply") if style else None
        if record.get("kind") == "chat" and own_reply:
            gold = [NO_PASSAGE]
        elif not gold or record.get("kind") == "clarify":
            continue
        pool = _pool(gold, by_title.get(gold[0].title, []), chance)
        *earlier, message = record["history"]
        reply = own_reply or next(sentences(gold[0].text))
        fields = turn_fields(message, reply, pool, gold)
        yield fields | {"earlier_lines": earlier, "reply_style": style if own_reply else Style.QUOTE}


def _pool(gold: list[Passage], related: list[Passage], chance: random.Random) -> list[Passage]:
    """The gold passages, shuffled among negatives that are drawn from the `related` ones."""
    drawn = chance.sample(related, min(len(related), _NEGATIVES))
    negatives = [passage for passage in drawn if not _overlaps(passage, gold)]
    pool = [*gold, *negatives]
    chance.shuffle(pool)
    return pool


def _evidence(place: str, record: dict[str, Any]) -> list[Passage]:
    """The record's gold passages. Its history is checked here too."""
    problem = f"{place} needs `history`, a list of lines, and `evidence`, a list with `text`."
    history = record.get("history")
    if not (isinstance(history, list) and history and all(isinstance(line, str) for line in history)):
        raise KgBartError(problem)
    passages = []
    try:
        for piece in record["evidence"]:
            passage = Passage(clean(piece.get("title", "")), clean(piece["text"]))
            if passage.text:
                passages.append(passage)
    except (AttributeError, LookupError, TypeError) as error:
        raise KgBartError(problem) from error
    return passages


def _sentences_by_title(folder: Path, evidence: list[Passage]) -> dict[str, list[Passage]]:
    """The sentences of a set's documents, and its evidence."""
    found: dict[str, dict[Passage, None]] = defaultdict(dict)  # each value is an ordered set
    for file in folder.glob("documents.jsonl*"):
        for _, document in read_records(file):
            title = clean(str(document.get("title", "")))
            for line in str(document.get("text", "")).splitlines():
                if not line.strip() or line.startswith("#"):
                    continue
                for text in sentences(clean(line)):
                    found[title][Passage(title, text)] = None
    for passage in evidence:
        found[passage.title][passage] = None
    return {title: list(passages) for title, passages in found.items()}


def _overlaps(passage: Passage, gold: list[Passage]) -> bool:
    own = terms(passage.text)
    for evidence in gold:
        other = terms(evidence.text)
        if share(own, other) > _OVERLAP_SHARE or share(other, own) > _OVERLAP_SHARE:
            return True
    return False
