"""What a lower precision does to the filter's replies, on validation turns: `python -m benchmarks.precision DATA`.

Each precision embeds the documents itself. All get the histories of the first.
"""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.common import interval
from fitting import validation
from kg_bart_agent.assistant.models import Models


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="laid out as for `fitting`")
    parser.add_argument("--precision", nargs="+", default=["fp32", "bf16", "int8"])
    parser.add_argument("--scratch", type=Path, default=Path("data/precision"), help="keeps the knowledge bases")
    args = parser.parse_args()
    cases = []
    for precision in args.precision:
        scratch = args.scratch / precision
        scratch.mkdir(parents=True, exist_ok=True)
        assistants = validation.assistants(args.data, scratch, Models(precision))
        if not cases:
            cases = validation.record(args.data, scratch, assistants)
            print(f"{precision}: {np.mean([case.was_right for case in cases]):.1%} right, of {len(cases)}", flush=True)
            continue
        same, right = np.array(validation.replay(cases, assistants), float).T
        change = right - [case.was_right for case in cases]
        print(f"{precision}: {same.mean():.1%} the same; points more right: {interval(change)}", flush=True)


if __name__ == "__main__":
    main()
