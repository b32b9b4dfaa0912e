"""Training on generated files up to the official one's size: `python -m benchmarks.corpus`."""

import sys
import tempfile
from pathlib import Path

from benchmarks.common import hardware, measured
from benchmarks.generated import write_split
from tests import tiny

OFFICIAL_DIALOGUES = 18_430
STEPS = 50


def main() -> None:
    """A tiny BART, so that the data is all that costs. Each time is of a whole run of a few steps."""
    print(hardware())
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        train = Path(tiny.write_wizard(folder), "wizard_of_wikipedia/train.json")
        command = [sys.executable, "-m", "parlai", "train_model", "-m", "kg_bart_agent", "-t", "wizard_of_wikipedia"]
        command += ["--datapath", name, "--bart-model", tiny.write_bart(folder / "bart"), "--skip-generation", "true"]
        for divisor in (100, 13, 4, 1):
            dialogues = OFFICIAL_DIALOGUES // divisor
            write_split(train, dialogues)
            seconds, peak_mb = measured(*command, "-tstep", STEPS, "-mf", folder / f"{dialogues}/model")
            file_mb = train.stat().st_size / 1e6
            print(f"{dialogues:,} dialogues, {file_mb:,.0f} MB: {seconds:.1f} s, peak {peak_mb:,.0f} MB", flush=True)


if __name__ == "__main__":
    main()
