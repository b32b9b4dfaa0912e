"""Random text, dialogues and weights, in the shapes of the real ones."""

import json
import os
import random
import tarfile
import tempfile
from pathlib import Path
from typing import Any

from transformers import BartConfig, BartForConditionalGeneration

from kg_bart_agent.values import Passage, Turn, Utterance
from tests import tiny

_WORDS = [*tiny.ANIMALS, *tiny.FOODS, *tiny.PLACES]
_SHAPES = {"base": (768, 6, 12), "large": (1024, 12, 16)}  # width, layers, heads
MISSING_GOLD = 1 / 30  # of turns, as in the official data
_chance = random.Random(0)


def sentence(words: float) -> str:
    """Lengths spread about as those of Wikipedia's sentences do."""
    length = round(words * _chance.lognormvariate(-0.1, 0.42))
    return " ".join(_chance.choices(_WORDS, k=max(3, length)))


def new_turn(pool: int = 60, lines: int = 3) -> Turn:
    history = tuple(Utterance(sentence(18), wizard=(lines - n) % 2 == 0) for n in range(lines))
    passages = []
    for number in range(pool):
        lap, word = divmod(number // 6, len(_WORDS))  # six sentences an article
        passages.append(Passage(f"{_WORDS[word]} {lap}", sentence(26)))
    return Turn(history, tuple(passages))


def dialogue(articles: list[dict[str, list[str]]], missing_gold: float) -> dict[str, Any]:
    """Nine lines. The wizard opens half of the dialogues."""
    topic = [sentence(30) for _ in range(8)]
    speakers = ["0_Wizard", "1_Apprentice"] if _chance.random() < 0.5 else ["0_Apprentice", "1_Wizard"]
    lines = []
    for speaker in (speakers * 5)[:9]:
        line: dict[str, Any] = {"speaker": speaker, "text": sentence(20)}
        line["retrieved_passages"] = _chance.sample(articles, 7)
        line["retrieved_topics"] = [title for (title,) in line["retrieved_passages"]]
        if speaker.endswith("Wizard"):
            gold = sentence(30) if _chance.random() < missing_gold else _chance.choice(topic)
            line["checked_sentence"] = {"chosen_topic_0": gold}
            line["checked_passage"] = {"chosen_topic_0": "topic"}
        lines.append(line)
    return {"chosen_topic": "topic", "persona": "", "wizard_eval": 5, "chosen_topic_passage": topic, "dialog": lines}


def write_split(path: Path, dialogues: int, missing_gold: float = MISSING_GOLD) -> None:
    articles = []
    for number in range(max(500, 2 * dialogues)):
        articles.append({str(number): [sentence(30) for _ in range(4)]})
    path.write_text(json.dumps([dialogue(articles, missing_gold) for _ in range(dialogues)]))


def write_archive(path: Path, train: int, held_out: int, missing_gold: float = MISSING_GOLD) -> None:
    """The official `wizard_of_wikipedia.tgz`'s files, with this many dialogues in each split."""
    _chance.seed(0)
    sizes = {"train": train}
    for name in ("valid_random_split", "valid_topic_split", "test_random_split", "test_topic_split"):
        sizes[name] = held_out
    with tempfile.TemporaryDirectory() as scratch, tarfile.open(path, "w:gz") as archive:
        everything = []
        for name, size in sizes.items():
            write_split(split := Path(scratch, f"{name}.json"), size, missing_gold)
            everything += json.loads(split.read_bytes())
        Path(scratch, "data.json").write_text(json.dumps(everything))
        Path(scratch, "topic_splits.json").write_text(json.dumps({"train": ["topic"], "valid": [], "test": []}))
        for file in sorted(Path(scratch).iterdir()):
            archive.add(file, file.name)


def write_bart(folder: Path, size: str) -> str:
    """Random weights in the shape of bart-base or bart-large."""
    width, layers, heads = _SHAPES[size]
    bart = tiny.write_bart(folder)
    config = BartConfig(
        d_model=width,
        encoder_layers=layers,
        decoder_layers=layers,
        encoder_attention_heads=heads,
        decoder_attention_heads=heads,
        encoder_ffn_dim=4 * width,
        decoder_ffn_dim=4 * width,
        dropout=0.1,
        attention_dropout=0.1,
        activation_dropout=0.1,
        normalize_before=False,  # CTranslate2 reads it
    )
    BartForConditionalGeneration(config).save_pretrained(bart)
    # Fill the tiny tokenizer up to the real size, so that every token decodes.
    tokenizer = json.loads(Path(bart, "tokenizer.json").read_bytes())
    vocabulary = tokenizer["model"]["vocab"]
    vocabulary |= {f"Ġ{number}": number for number in range(len(vocabulary), config.vocab_size)}
    Path(bart, "tokenizer.json").write_text(json.dumps(tokenizer))
    return bart


def random_model(folder: Path, size: str) -> str:
    """Write random weights of a real shape, and point ParlAI at dialogues of a real size. Returns the weights."""
    bart = write_bart(folder / "bart", size)
    os.environ["PARLAI_DATAPATH"] = tiny.write_wizard(folder)
    for name, count in (("train", 800), ("valid_topic_split", 64)):
        write_split(folder / f"wizard_of_wikipedia/{name}.json", count)
    return bart
