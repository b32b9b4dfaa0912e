"""Random text, dialogues and weights, in the shapes of the real ones."""

import json
import os
import random
from pathlib import Path
from typing import Any

from transformers import BartConfig, BartForConditionalGeneration

from kg_bart_agent.values import Passage, Turn, Utterance
from tests import tiny

_WORDS = [*tiny.ANIMALS, *tiny.FOODS, *tiny.PLACES]
_SHAPES = {"base": (768, 6, 12), "large": (1024, 12, 16)}  # width, layers, heads
_chance = random.Random(0)


def sentence(words: float) -> str:
    """Lengths spread about as those of Wikipedia's sentences do."""
    return " ".join(_chance.choices(_WORDS, k=max(3, round(words * _chance.lognormvariate(-0.1, 0.42)))))


def new_turn(pool: int = 60, lines: int = 3) -> Turn:
    history = tuple(Utterance(sentence(18), (lines - n) % 2 == 0) for n in range(lines))
    return Turn(history, tuple(Passage(f"{_WORDS[n // 6 % 18]} {n // 108}", sentence(26)) for n in range(pool)))


def dialogue(articles: list[dict[str, list[str]]]) -> dict[str, Any]:
    """Half are opened by the wizard, and one gold sentence in thirty is missing from its pool."""
    topic, lines = [sentence(30) for _ in range(8)], []
    speakers = ["0_Wizard", "1_Apprentice"] if _chance.random() < 0.5 else ["0_Apprentice", "1_Wizard"]
    for speaker in (speakers * 5)[:9]:
        gold = {"chosen_topic_0": sentence(30) if _chance.random() < 1 / 30 else _chance.choice(topic)}
        line = {"speaker": speaker, "text": sentence(20), "retrieved_passages": _chance.sample(articles, 7)}
        lines.append(line | {"checked_sentence": gold, "checked_passage": {"chosen_topic_0": "topic"}})
    return {"chosen_topic": "topic", "chosen_topic_passage": topic, "dialog": lines}


def write_split(path: Path, dialogues: int) -> None:
    articles = [{f"{n}": [sentence(30) for _ in range(4)]} for n in range(max(500, 2 * dialogues))]
    path.write_text(json.dumps([dialogue(articles) for _ in range(dialogues)]))


def random_model(folder: Path, size: str) -> str:
    """Write random weights of a real shape and dialogues of a real size. Returns the weights' folder."""
    width, layers, heads = _SHAPES[size]
    bart = tiny.write_bart(folder / "bart")
    stack = {"layers": layers, "attention_heads": heads, "ffn_dim": 4 * width}
    shape = {f"{side}_{name}": value for side in ("encoder", "decoder") for name, value in stack.items()}
    rates = dict.fromkeys(("dropout", "attention_dropout", "activation_dropout"), 0.1)
    config = BartConfig(d_model=width, **shape, **rates, normalize_before=False)  # CTranslate2 reads the last
    BartForConditionalGeneration(config).save_pretrained(bart)
    tokenizer = json.loads(Path(bart, "tokenizer.json").read_bytes())
    vocabulary = tokenizer["model"]["vocab"]
    vocabulary |= {f"Ġ{number}": number for number in range(len(vocabulary), config.vocab_size)}
    Path(bart, "tokenizer.json").write_text(json.dumps(tokenizer))

    os.environ["PARLAI_DATAPATH"] = tiny.write_wizard(folder)
    for name, count in (("train", 800), ("valid_topic_split", 64)):
        write_split(folder / f"wizard_of_wikipedia/{name}.json", count)
    return bart
