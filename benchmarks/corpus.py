"""Training on generated files up to the official one's size: `python -m benchmarks.corpus`."""

import sys
import tempfile
from pathlib import Path

from benchmarks.common import hardware, measured
from benchmarks.generated import write_split
from tests import tiny

OFFICIAL = 18_430  # dialogues


def main() -> None:
    """A tiny BART, so that the data is all that costs. Each time is of a whole run of 50 steps."""
    print(hardware())
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        train = Path(tiny.write_wizard(folder), "wizard_of_wikipedia/train.json")
        command = [sys.executable, "-m", "parlai", "train_model", "-m", "kg_bart_agent", "-t", "wizard_of_wikipedia"]
        command += ["--datapath", name, "--bart-model", tiny.write_bart(folder / "bart"), "--skip-generation", "true"]
        for dialogues in (OFFICIAL // 100, OFFICIAL // 13, OFFICIAL // 4, OFFICIAL):
            write_split(train, dialogues)
            spent, peak = measured(*command, "-tstep", 50, "-mf", folder / f"{dialogues}/model")
            size = train.stat().st_size / 1e6
            print(f"{dialogues:,} dialogues, {size:,.0f} MB: {spent:.1f} s, peak {peak:,.0f} MB", flush=True)


if __name__ == "__main__":
    main()
