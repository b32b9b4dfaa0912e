"""Generated input: how cost grows with each dimension, and whether memory stays flat."""

from dataclasses import replace
from functools import partial
from statistics import median

from benchmarks.common import resident_mb, seconds, show
from benchmarks.generated import new_turn
from kg_bart_agent.pipeline import Pipeline
from kg_bart_agent.values import Turn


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
        _reply(pipeline, [new_turn(24, 1 + 2 * (done % 3))])
        if done % 250 == 0:
            print(f"after {done} turns: {resident_mb():.0f} MB", flush=True)
