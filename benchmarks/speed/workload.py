"""Run our agent through real dialogues and record each turn's work, so that a peer can be given the same."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from unittest.mock import patch

from benchmarks.common import teacher_messages
from kg_bart_agent.model.memory import Memory
from kg_bart_agent.model.tokens import Vocabulary
from kg_bart_agent.runtime.engine import Engine
from kg_bart_agent.values import UNSEEN, Passage, Turn


@dataclass(frozen=True)
class LiveTurn:
    """Lengths are in tokens."""

    turn: Turn
    seconds: float
    pool_lengths: list[int]  # of the context and every candidate
    encoded_lengths: list[int]  # of the context and the shortlisted candidates that were not in the cache
    memory_length: int
    reply_length: int


@contextmanager
def reply_lengths(vocabulary: Vocabulary) -> Iterator[dict[str, int]]:
    """The number of tokens that each text took to generate, `</s>` included.

    A reply keeps only its text, and tokenising that again can give another number. So this watches `decode`.
    """
    lengths = {}
    decode = vocabulary.decode

    def decode_and_count(ids: list[int]) -> str:
        text = decode(ids)
        lengths[text] = len(ids) + 1
        return text

    with patch.object(vocabulary, "decode", decode_and_count):
        yield lengths


def memory_lengths(memory: Memory) -> list[int]:
    """The tokens that each turn's decoder attends to."""
    lengths = []
    for bias in memory.biases:
        lengths += bias.isfinite().flatten(1).sum(1).tolist()
    return lengths


def _cached(engine: Engine) -> tuple[set[Passage], set[Passage]]:
    return set(engine.keys.rows), set(engine.states.rows)


def record_live_turns(agent: Any, count: int) -> list[LiveTurn]:
    """Reply to the first validation turns, one at a time."""
    pipeline, vocabulary = agent.pipeline, agent.network.vocabulary
    recorded = []
    for message in teacher_messages(UNSEEN, count):
        label = message.pop("eval_labels")[0]
        keys_before, states_before = _cached(pipeline.engine)
        with reply_lengths(vocabulary) as lengths:
            start = time.perf_counter()
            observation = agent.observe(message)
            (reply,) = agent.batch_act([observation])
            elapsed = time.perf_counter() - start
        agent.self_observe({"text": label})  # the history is the dialogue's own, as it is for every peer

        keys_after, states_after = _cached(pipeline.engine)
        encoded = list((keys_after - keys_before) | (states_after - states_before))
        turn = observation["example"].turn
        context = agent.network.context(turn)
        (memory_length,) = memory_lengths(pipeline.plan([turn]).memory)
        live_turn = LiveTurn(
            turn=turn,
            seconds=elapsed,
            pool_lengths=[len(tokens) for tokens in (context, *vocabulary.passages(turn.candidates))],
            encoded_lengths=[len(tokens) for tokens in (context, *vocabulary.passages(encoded))],
            memory_length=memory_length,
            reply_length=lengths[reply["text"]],
        )
        recorded.append(live_turn)
    return recorded
