"""Evaluation, a live turn and decoding. Every peer gets our k, beam size and reply lengths."""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from statistics import mean
from typing import Any

from parlai.core.message import Message

from benchmarks.common import ROUNDS, run_split, seconds, show, teacher_messages
from benchmarks.speed.benchmark import Benchmark
from benchmarks.speed.jobs import Job
from benchmarks.speed.plain import TUNED_PLAIN, TunedPlainAgent
from benchmarks.speed.workload import memory_lengths, record_live_turns, reply_lengths
from kg_bart_agent.pipeline import Pipeline
from kg_bart_agent.runtime.drafts import NgramDraftTable
from kg_bart_agent.values import UNSEEN, Turn

BEAM_SIZE = 5


def _plain_agent(benchmark: Benchmark, precision: str) -> TunedPlainAgent:
    lengths = {live.turn.history: live.reply_length for live in benchmark.live_turns}
    agent = benchmark.agent("--model", TUNED_PLAIN, "--precision", precision)  # ParlAI would ignore `-m` here
    assert isinstance(agent, TunedPlainAgent)
    agent.lengths = lengths
    return agent


def _observe(agent: Any, count: int, *, labelled: bool) -> list[Message]:
    """The first validation turns, ready for `batch_act`."""
    observations = []
    for message in teacher_messages(UNSEEN, count):
        label = message["eval_labels"][0]
        if not labelled:
            message.pop("eval_labels")
        observations.append(agent.observe(message))
        agent.self_observe({"text": label})
    return observations


def _evenly_spaced(observations: list[Message], count: int) -> list[Message]:
    return observations[:: len(observations) // count][:count]


def _padded_pool_tokens(agent: Any, observation: Message) -> int:
    passages = agent.network.vocabulary.passages(observation["example"].turn.candidates)
    return len(passages) * max(map(len, passages))


def _plain_seconds(agent: Any, sample: list[Message], population: list[Message], batch_size: int) -> float:
    """Seconds per turn of the population, from a sample of it.

    Most of the time goes into encoding the padded pool, so the sample's time is scaled by that size.
    """
    elapsed = 0.0
    for start in range(0, len(sample), batch_size):
        elapsed += seconds(partial(agent.batch_act, sample[start : start + batch_size]))
    tokens = partial(_padded_pool_tokens, agent)
    return elapsed / sum(map(tokens, sample)) * mean(map(tokens, population))


def _plain_evaluation(benchmark: Benchmark, precision: str, split_size: int, batch_size: int) -> dict[str, float]:
    """The plain implementation's seconds per turn, at the quicker of our batch size and batch 1."""
    agent = _plain_agent(benchmark, precision)
    split = _observe(agent, split_size, labelled=True)
    sample = _evenly_spaced(split[: benchmark.sizes.turns], batch_size)  # only these have a recorded reply length
    times = {}
    for size in (batch_size, 1):
        times[size] = _plain_seconds(agent, sample, split, size)
        print(f"  plain {precision} at batch {size}: {times[size] * 1000:.1f} ms", flush=True)
    quicker = min(times, key=lambda size: times[size])
    return {f"plain {precision} at batch {quicker}": times[quicker]}


def _our_evaluation(benchmark: Benchmark, precision: str) -> tuple[float, int, int]:
    """Seconds per turn, the number of turns, and the batch size."""
    agent = benchmark.agent("--precision", precision)
    start = time.perf_counter()
    split_size = run_split(agent, UNSEEN)
    return (time.perf_counter() - start) / split_size, split_size, agent.opt["batchsize"]


def evaluation(benchmark: Benchmark) -> None:
    """`eval_model`'s loop over a whole split, from empty caches. Only equal precisions are compared."""
    for precision in benchmark.plain_precisions:
        ours, split_size, batch_size = _our_evaluation(benchmark, precision)
        plain = _plain_evaluation(benchmark, precision, split_size, min(batch_size, benchmark.sizes.batch))
        show(f"eval_model, per turn, {precision}, batch {batch_size}", ours, **plain)
    ours, _, batch_size = _our_evaluation(benchmark, "auto")
    show(f"eval_model, per turn, auto, batch {batch_size}", ours)


def _ct2_live(benchmark: Benchmark) -> dict[str, float]:
    """CTranslate2 is timed on BART alone: it pays nothing for the flow scores that choose the shortlist."""
    turns = benchmark.live_turns
    jobs = {
        "shortlist": [Job(live.encoded_lengths) for live in turns],
        "pool": [Job(live.pool_lengths) for live in turns],
        "replies": [Job([live.memory_length], [live.reply_length]) for live in turns],
    }
    totals = benchmark.ct2.seconds(jobs)
    with_shortlist = (totals["shortlist"] + totals["replies"]) / len(turns)
    with_pool = (totals["pool"] + totals["replies"]) / len(turns)
    return {
        "CTranslate2 with our cache, shortlist and vocabulary": with_shortlist,
        "CTranslate2 with our vocabulary, encoding the whole pool": with_pool,
    }


def _plain_live(benchmark: Benchmark, precision: str) -> float:
    agent = _plain_agent(benchmark, precision)
    observations = _observe(agent, benchmark.sizes.turns, labelled=False)
    sample = _evenly_spaced(observations, benchmark.sizes.plain_turns)
    return _plain_seconds(agent, sample, observations, batch_size=1)


def live(benchmark: Benchmark) -> None:
    """One turn at a time through dialogues, from empty caches."""
    peers = {} if benchmark.model.on_gpu else _ct2_live(benchmark)
    show("live turn, auto", mean(live.seconds for live in benchmark.live_turns), **peers)
    for precision in benchmark.plain_precisions:
        turns = record_live_turns(benchmark.agent("-bs", 1, "--precision", precision), benchmark.sizes.turns)
        plain = _plain_live(benchmark, precision)
        show(f"live turn, {precision}", mean(live.seconds for live in turns), **{f"plain {precision}": plain})


def _decode_once(pipeline: Pipeline, batches: Sequence[Sequence[Turn]]) -> tuple[list[float], list[Job]]:
    """Each batch's seconds, and the same work as a job for CTranslate2. Selection is not timed."""
    pipeline = replace(pipeline, draft_table=NgramDraftTable())  # a used table would know these replies
    times, jobs = [], []
    for turns in batches:
        plan = pipeline.plan(turns)
        pipeline.engine.recall(plan.selections, plan.passages)  # encodes any passage that the cache has evicted
        with reply_lengths(pipeline.engine.network.vocabulary) as lengths:
            start = time.perf_counter()
            replies = pipeline.reply(plan)
            times.append(time.perf_counter() - start)
        generated = [lengths[reply.text] for reply in replies]
        jobs.append(Job(memory_lengths(plan.memory), generated, pipeline.decoding.beam_size))
    return times, jobs


def _decode(pipeline: Pipeline, turns: list[Turn], batch_size: int) -> tuple[float, list[Job]]:
    """Total seconds, from the best round of each batch."""
    batches = [turns[start : start + batch_size] for start in range(0, len(turns), batch_size)]
    best, jobs = _decode_once(pipeline, batches)
    for _ in range(ROUNDS - 1):
        times, _ = _decode_once(pipeline, batches)
        best = list(map(min, best, times))
    return sum(best), jobs


def _with_mean_length(job: Job) -> Job:
    return replace(job, reply_lengths=[round(mean(job.reply_lengths))] * len(job.reply_lengths))


def decoding(benchmark: Benchmark) -> None:
    """From an encoded memory to a reply. Both sides project the memory's keys and values within the time."""
    turns = [live.turn for live in benchmark.live_turns]
    batch = benchmark.sizes.batch
    batched = f"beam {BEAM_SIZE}, batch {batch}"
    cases = {
        "greedy, batch 1": (1, 1, turns),
        f"beam {BEAM_SIZE}, batch 1": (BEAM_SIZE, 1, turns[:batch]),
        batched: (BEAM_SIZE, batch, turns[: 2 * batch]),
    }
    ours, jobs = {}, {}
    for name, (beam_size, batch_size, own_turns) in cases.items():
        ours[name], jobs[name] = _decode(benchmark.agent("--beam-size", beam_size).pipeline, own_turns, batch_size)
    even = f"{batched}, mean length"
    jobs[even] = [_with_mean_length(job) for job in jobs[batched]]

    theirs = benchmark.ct2.seconds(jobs)
    for name, (_, _, own_turns) in cases.items():
        count = len(own_turns)
        peers = {"CTranslate2 with our vocabulary": theirs[name] / count}
        if name == batched:
            peers["the same if all replies had the mean length"] = theirs[even] / count
        show(f"decoding, {name}, per reply", ours[name] / count, **peers)
