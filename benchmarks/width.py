"""Generated input: how cost grows with each dimension, and whether memory stays flat."""

import json
import os
import random
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median

from transformers import BartConfig, BartForConditionalGeneration

from benchmarks.common import resident_mb, seconds, show
from kg_bart_agent.pipeline import Pipeline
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


def _reply(pipeline: Pipeline, turns: list[Turn]) -> None:
    pipeline.reply(pipeline.plan(turns))


def sweep(pipeline: Pipeline, label: str = "", *, pools_only: bool = False) -> None:
    """One turn with nothing cached and a reply of 24 tokens."""
    pipeline = replace(pipeline, decoding=replace(pipeline.decoding, beam_min_length=24, max_length=24))
    cases = [(10, 3, 5), (60, 3, 5), (600, 3, 5), (60, 1, 5), (60, 40, 5), (60, 3, 1), (60, 3, 20)]
    for pool, lines, k in cases[: 3 if pools_only else None]:
        times = [seconds(partial(_reply, replace(pipeline, top_k=k), [new_turn(pool, lines)])) for _ in range(5)]
        show(f"{label}pool {pool}, history {lines}, k {k}", median(times))


def soak(pipeline: Pipeline) -> None:
    """Every passage is new, so the caches fill as fast as they can."""
    pipeline = replace(pipeline, decoding=replace(pipeline.decoding, max_length=8))
    for done in range(1, 2001):
        _reply(pipeline, [new_turn(24, _chance.choice([1, 3, 5]))])
        if done % 250 == 0:
            print(f"after {done} turns: {resident_mb():.0f} MB", flush=True)


def random_model(folder: Path, size: str) -> str:
    """Write random weights of a real shape and dialogues of a real size. Returns the weights' folder."""
    width, layers, heads = _SHAPES[size]
    bart = tiny.write_bart(folder / "bart")
    stack = {"layers": layers, "attention_heads": heads, "ffn_dim": 4 * width}
    shape = {f"{side}_{name}": value for side in ("encoder", "decoder") for name, value in stack.items()}
    rates = dict.fromkeys(("dropout", "attention_dropout", "activation_dropout"), 0.1)
    BartForConditionalGeneration(BartConfig(d_model=width, **shape, **rates)).save_pretrained(bart)

    os.environ["PARLAI_DATAPATH"] = tiny.write_wizard(folder)
    articles = [{f"{n}": [sentence(30) for _ in range(4)]} for n in range(500)]

    def dialogue() -> dict[str, object]:
        topic, lines = [sentence(30) for _ in range(8)], []
        for speaker in ["0_Apprentice", "1_Wizard"] * 4:
            gold = {"chosen_topic_0": _chance.choice(topic)}
            found = _chance.sample(articles, 7)
            lines.append(
                {
                    "speaker": speaker,
                    "text": sentence(20),
                    "retrieved_passages": found,
                    "checked_sentence": gold,
                }
            )
        return {"chosen_topic": "topic", "chosen_topic_passage": topic, "dialog": lines}

    for name, count in (("train", 200), ("valid_topic_split", 64)):
        (folder / f"wizard_of_wikipedia/{name}.json").write_text(json.dumps([dialogue() for _ in range(count)]))
    return bart
