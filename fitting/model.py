"""Trains the shipped model: `python -m fitting.model DATA`.

DATA holds wikipedia_leads.jsonl.gz, manuals/ and grounded/. ParlAI's data folder holds Wizard of Wikipedia.
"""

import argparse
import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

from parlai.core.params import ParlaiParser

from fitting import evidence, voice
from fitting.data import records
from kg_bart_agent.documents import indexing
from kg_bart_agent.documents.store import KnowledgeBase
from kg_bart_agent.model.checkpoint import SHIPPED, Checkpoint
from kg_bart_agent.values import UNSEEN

COMMON = """
    -m kg_bart_agent --seed 1 -dt train:ordered --lr-scheduler linear -lr 7e-4 --warmup-updates 50
    --skip-generation true --short-final-eval true --validation-max-exs 64
"""
# Three runs, each from the one before: the voice; dialogue beside it; and the same with query . key selecting alone.
VOICE = """
    -t kg_bart_dialogues --lora-rank 32 --control-tokens true --flow-features false --max-knowledge 2
    -bs 16 -tstep 900 -vstep 900 -eps 0.595
"""
DIALOGUE = f"""
    -t wizard_of_wikipedia,kg_bart_dialogues -et {UNSEEN} --flow-features true --max-knowledge 4
    -bs 12 -tstep 1080 -vstep 1080 -eps 0.725
"""
KEYS = f"""
    -t wizard_of_wikipedia,kg_bart_dialogues --multitask-weights 1.6,1 -et {UNSEEN} --key-weight 0.4 --max-knowledge 6
    -lr 5e-4 -bs 16 -tstep 1000 -vstep 1000
"""
KEY_WEIGHT = 0.1  # of 0 to 1, it gives the lowest `know_loss` on the validation splits


def prepare(data: Path, scratch: Path) -> None:
    """The voice as dialogues, with pools from the leads. Unseen topics are left out, so that they stay unseen."""
    wizard = Path(ParlaiParser(False, False).parse_kwargs()["datapath"], "wizard_of_wikipedia")
    unseen = set()
    for split in ("valid", "test"):
        dialogues = json.loads((wizard / f"{split}_topic_split.json").read_bytes())
        unseen |= {dialogue["chosen_topic"].casefold() for dialogue in dialogues}
    leads = [lead for lead in records(data / "wikipedia_leads.jsonl.gz") if lead["title"].casefold() not in unseen]
    _write_lines(scratch / "leads.jsonl", leads)
    base = KnowledgeBase(scratch / "leads.db", create=True)
    indexing.index(base, [scratch / "leads.jsonl"])

    passages = evidence.by_key(data)
    for split, source in (("train", "train"), ("valid", "valid"), ("test", "valid")):  # ParlAI ends on a test split
        first, second = voice.dialogues(voice.read_chats(source, passages), base, joinings=2)
        _write_lines(scratch / f"both/{split}.jsonl", [*first, *second])
        _write_lines(scratch / f"second/{split}.jsonl", second)


def _write_lines(path: Path, lines: list[dict]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{json.dumps(line)}\n" for line in lines), encoding="utf-8")


def train(options: str, *paths: str | Path) -> None:
    arguments = [*COMMON.split(), *options.split(), *paths]
    subprocess.run([sys.executable, "-m", "parlai.scripts.train_model", *map(str, arguments)], check=True)


def ship(trained: Path, out: Path) -> None:
    """In half precision, which halves the file."""
    saved = Checkpoint.read(trained)
    saved.weights = {name: value.half() for name, value in saved.weights.items()}
    saved.architecture = replace(saved.architecture, key_weight=KEY_WEIGHT)
    saved.write(out)
    record = json.loads(Path(f"{trained}.opt").read_bytes()) | {"key_weight": KEY_WEIGHT}
    Path(f"{out}.opt").write_text(json.dumps(record, indent=2), encoding="utf-8")
    Path(f"{out}.dict").write_bytes(Path(f"{trained}.dict").read_bytes())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--scratch", type=Path, default=Path("data/model"), help="run it again to resume")
    parser.add_argument("--out", type=Path, default=SHIPPED)
    args = parser.parse_args()
    scratch = args.scratch.absolute()
    first, second, third = (scratch / f"run{number}/model" for number in (1, 2, 3))
    prepare(args.data, scratch)
    train(VOICE, "--dialogues", scratch / "both", "-mf", first)
    train(DIALOGUE, "--dialogues", scratch / "second", "--init-model", first, "-mf", second)
    train(KEYS, "--dialogues", scratch / "both", "--init-model", second, "-mf", third)
    ship(third, args.out)


if __name__ == "__main__":
    main()
