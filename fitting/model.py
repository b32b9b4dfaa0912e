"""Trains the shipped model: `python -m fitting.model DATA`. It wants a GPU.

DATA holds wikipedia_leads.jsonl.gz, manuals/ and grounded/. ParlAI's data folder holds Wizard of Wikipedia.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

from parlai.core.params import ParlaiParser

from fitting import evidence, voice
from fitting.data import records
from kg_bart_agent.documents import indexing
from kg_bart_agent.documents.store import KnowledgeBase
from kg_bart_agent.model.checkpoint import SHIPPED, Checkpoint
from kg_bart_agent.values import SEEN, UNSEEN

COMMON = "-m kg_bart_agent --seed 1 --lr-scheduler linear --skip-generation true --save-after-valid false"
PRETRAINING = """
    -t kg_bart_pretraining,kg_bart_dialogues --multitask-weights 1,0.06 -et kg_bart_pretraining
    --lora-rank 32 --control-tokens true --flow-features false --max-knowledge 8 --dropout 0.05
    -bs 96 -lr 7e-4 -tstep 700 -vstep 700
"""
DIALOGUE = f"""
    -t wizard_of_wikipedia,kg_bart_dialogues --multitask-weights 1,0.7 -et {SEEN},{UNSEEN}
    --flow-features true --key-weight 0.4 --max-knowledge 24 --dropout 0.1
    -bs 32 -lr 5e-4 -tstep 900 -vstep 900
"""


def prepare(data: Path, scratch: Path) -> None:
    """The leads as a knowledge base, and the voice as dialogues. Unseen topics are left out, so they stay unseen."""
    wizard = Path(ParlaiParser(False, False).parse_kwargs()["datapath"], "wizard_of_wikipedia")
    unseen = set()
    for split in ("valid", "test"):
        dialogues = json.loads((wizard / f"{split}_topic_split.json").read_bytes())
        unseen |= {dialogue["chosen_topic"].casefold() for dialogue in dialogues}
    leads = [lead for lead in records(data / "wikipedia_leads.jsonl.gz") if lead["title"].casefold() not in unseen]
    scratch.mkdir(parents=True, exist_ok=True)
    (scratch / "leads.jsonl").write_text("\n".join(map(json.dumps, leads)), encoding="utf-8")
    base = KnowledgeBase(scratch / "leads.db", create=True)
    indexing.index(base, [scratch / "leads.jsonl"])

    passages = evidence.by_key(data)
    for split, source in (("train", "train"), ("valid", "valid"), ("test", "valid")):  # ParlAI ends on a test split
        voice.write_dialogues(voice.read_chats(source, passages), base, scratch / f"voice/{split}.jsonl")


def train(options: str, scratch: Path, *paths: str | Path) -> None:
    arguments = [*COMMON.split(), *options.split(), "--dialogues", scratch / "voice", *paths]
    subprocess.run([sys.executable, "-m", "parlai.scripts.train_model", *map(str, arguments)], check=True)


def ship(trained: Path, out: Path) -> None:
    """In half precision, which halves the file."""
    saved = Checkpoint.read(trained)
    saved.weights = {name: value.half() for name, value in saved.weights.items()}
    out.parent.mkdir(parents=True, exist_ok=True)
    saved.write(out)
    for suffix in (".opt", ".dict"):
        Path(f"{out}{suffix}").write_bytes(Path(f"{trained}{suffix}").read_bytes())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--scratch", type=Path, default=Path("data/model"), help="run it again to resume")
    parser.add_argument("--out", type=Path, default=SHIPPED)
    args = parser.parse_args()
    scratch = args.scratch.absolute()
    pretrained, trained = scratch / "pretrained/model", scratch / "trained/model"
    prepare(args.data, scratch)
    train(
        PRETRAINING,
        scratch,
        "--pairs",
        args.data / "grounded",
        "--knowledge-base",
        scratch / "leads.db",
        "-mf",
        pretrained,
    )
    train(DIALOGUE, scratch, "--init-model", pretrained, "-mf", trained)
    ship(trained, args.out)


if __name__ == "__main__":
    main()
