"""Beam search and sampling, with ParlAI's results.

The KV cache is never reordered. Every token that a turn's beams produce stays in the slot where it
was written, and each beam keeps an attention mask of its own ancestors.
"""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from kg_bart_agent.model.memory import KVCache, Memory
from kg_bart_agent.model.network import KgBart
from kg_bart_agent.runtime.decoding import Decoding, Hypothesis
from kg_bart_agent.runtime.gpu import AsyncHostCopy, CudaGraphs, send
from kg_bart_agent.runtime.logits import LogitsProcessor, top_k
from kg_bart_agent.runtime.packing import round_up

GPU_CHECK_INTERVAL = 4  # steps; asking a GPU which turns are done stalls it


class _Beams(NamedTuple):
    """The state of the turns that are still in the batch."""

    turns: Tensor  # [turns]: each one's index in the original batch
    tokens: Tensor  # [turns, beams, steps]
    scores: Tensor  # [turns, beams]: log-probabilities; minus infinity once a beam has ended
    visible: Tensor  # [turns, beams, slots]: the slots of the KV cache that hold a beam's ancestors
    ended_count: Tensor  # [turns]
    top_ended: Tensor  # [turns]: whether the top beam has ever ended

    def done(self) -> Tensor:
        """[turns]. As in ParlAI, a turn is done once its top beam has ended, and `beam_size` have in all."""
        return self.top_ended & (self.ended_count >= self.scores.size(1))

    def select(self, rows: list[int]) -> "_Beams":
        return _Beams(*(tensor[rows] for tensor in self))


class _Choice(NamedTuple):
    """The new beams of one step. Each field is [turns, beams]."""

    parents: Tensor
    tokens: Tensor
    scores: Tensor


class _Endings(NamedTuple):
    """Which beams ended at one step. It stays on the device, so that the step need not wait for it."""

    turns: Tensor  # [turns]
    tokens: Tensor  # [turns, beams, steps], without the closing </s>
    scores: Tensor  # [turns, beams]
    ended: Tensor  # [turns, beams]


class BeamSearch:
    """The search of one batch. A finished turn leaves the batch, unless a CUDA graph needs `static_shapes`."""

    def __init__(
        self, network: KgBart, options: Decoding, processor: LogitsProcessor, memory: Memory, static_shapes: bool
    ) -> None:
        self.network = network
        self.options = options
        self.processor = processor
        self.memory = memory
        self.static_shapes = static_shapes
        self.device = network.device
        self.batch_size = memory.turns
        self.prompt_length = len(network.decoder_prompt)
        self.slots = round_up(self.prompt_length + options.max_length * options.beam_size, 16)
        self.cache = KVCache(memory, self.slots, zeroed=static_shapes)
        self.positions = torch.arange(self.prompt_length + options.max_length, device=self.device)
        self.own_slot = torch.eye(options.beam_size, dtype=torch.bool, device=self.device)

    def run(self, graphs: CudaGraphs) -> list[list[Hypothesis]]:
        """Each turn's hypotheses, best first."""
        states = self._read_prompt()  # [turns, beams, width]
        beams = self._empty_beams()
        endings = []
        decode = None
        for step in range(self.options.max_length):
            is_last = step == self.options.max_length - 1
            logprobs = self.processor.logprobs(states, beams.tokens.flatten(0, 1))
            choice = self._choose(logprobs, beams.scores, step)
            beams, ended = self._extend(beams, choice, is_last)
            endings.append(ended)
            if is_last:
                break
            if not self.static_shapes or (step + 1) % GPU_CHECK_INTERVAL == 0:
                unfinished = (~beams.done()).nonzero()[:, 0].tolist()
                if not unfinished:
                    break
                beams = self._keep(beams, unfinished)
            inputs = self._decoder_inputs(beams, step)
            decode = decode or graphs.capture(self._decode, *inputs)
            states = decode(*inputs)
        return self._hypotheses(endings)

    def _read_prompt(self) -> Tensor:
        prompts = send([self.network.decoder_prompt] * self.batch_size, self.device)
        positions = self.positions[: self.prompt_length]
        causal = positions[None, :, None] >= positions
        states = self.network.decode(prompts, positions, causal, self.memory, self.cache)
        return states[:, -1:].expand(-1, self.options.beam_size, -1)

    def _empty_beams(self) -> _Beams:
        turns = torch.arange(self.batch_size, device=self.device)
        shape = (self.batch_size, self.options.beam_size)
        return _Beams(
            turns=turns,
            tokens=turns.new_empty(*shape, 0),
            scores=torch.zeros(shape, device=self.device),
            visible=turns.new_ones(*shape, self.prompt_length, dtype=torch.bool),
            ended_count=torch.zeros_like(turns),
            top_ended=torch.zeros_like(turns, dtype=torch.bool),
        )

    def _choose(self, logprobs: Tensor, scores: Tensor, step: int) -> _Choice:
        """From [turns * beams, columns] log-probabilities and the beams' [turns, beams] scores."""
        method = self.options.inference
        delay_is_over = method.startswith("delayed") and step >= self.options.beam_delay
        if method in ("greedy", "beam") or delay_is_over:
            return self._best_continuations(logprobs, scores, step)
        if "nucleus" in method:
            return self._sample(*_nucleus(logprobs, self.options.topp), scores)
        return self._sample(*top_k(logprobs, self.options.topk), scores)

    def _best_continuations(self, logprobs: Tensor, scores: Tensor, step: int) -> _Choice:
        turns, beam_size = scores.shape
        top_logprobs, columns = top_k(logprobs, beam_size)  # [turns * beams, candidates]
        totals = top_logprobs.view(turns, beam_size, -1) + scores[..., None]  # [turns, beams, candidates]
        if step == 0:
            totals = totals[:, :1]  # the beams are still all the same
        scores, best = totals.flatten(1).topk(beam_size)
        parents = best // top_logprobs.size(1)
        columns = columns.view(turns, -1).gather(1, best)
        return _Choice(parents, self.processor.token_ids(columns), scores)

    def _sample(self, logprobs: Tensor, columns: Tensor, scores: Tensor) -> _Choice:
        """Each beam continues itself with one of its [turns * beams, candidates] columns."""
        turns, beam_size = scores.shape
        drawn = torch.multinomial(logprobs.softmax(-1), 1)
        parents = torch.arange(beam_size, device=self.device).expand(turns, -1)
        columns = columns.gather(1, drawn).view(turns, beam_size)
        logprobs = logprobs.gather(1, drawn).view(turns, beam_size)
        return _Choice(parents, self.processor.token_ids(columns), scores + logprobs)

    def _extend(self, beams: _Beams, choice: _Choice, is_last: bool) -> tuple[_Beams, _Endings]:
        rows = torch.arange(len(beams.turns), device=self.device)[:, None]
        prefixes = beams.tokens[rows, choice.parents]
        ancestors = beams.visible[rows, choice.parents]
        own_slot = self.own_slot.expand(len(rows), -1, -1)

        is_end = choice.tokens == self.network.vocabulary.end
        ended = is_end & choice.scores.isfinite() & ~beams.done()[:, None]
        ended_count = beams.ended_count + ended.sum(1)
        if is_last:  # a turn that never ended gets its top beam
            ended[:, 0] |= ended_count == 0

        extended = _Beams(
            turns=beams.turns,
            tokens=torch.cat([prefixes, choice.tokens[..., None]], dim=2),
            scores=choice.scores.masked_fill(is_end, -torch.inf),
            visible=torch.cat([ancestors, own_slot], dim=2),
            ended_count=ended_count,
            top_ended=beams.top_ended | is_end[:, 0],
        )
        return extended, _Endings(beams.turns, prefixes, choice.scores, ended)

    def _keep(self, beams: _Beams, rows: list[int]) -> _Beams:
        """Drop the other turns from the batch, if its shape may change."""
        if self.static_shapes or len(rows) == len(beams.turns):
            return beams
        self.memory = self.memory.select(rows)
        self.cache.keep(rows)
        self.processor.keep(rows)
        return beams.select(rows)

    def _decoder_inputs(self, beams: _Beams, step: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The arguments of `_decode` for each beam's newest token."""
        position = self.prompt_length + step
        visible = beams.visible
        used = visible.size(2)
        slots = torch.arange(used - self.options.beam_size, used, device=self.device)
        if self.static_shapes:
            visible = F.pad(visible, (0, self.slots - used))
        return beams.tokens[..., -1], self.positions[position : position + 1], visible, slots

    def _decode(self, tokens: Tensor, position: Tensor, visible: Tensor, slots: Tensor) -> Tensor:
        return self.network.decode(tokens, position, visible, self.memory, self.cache, slots)

    def _hypotheses(self, endings: Sequence[_Endings]) -> list[list[Hypothesis]]:
        on_host = AsyncHostCopy(*chain(*endings)).wait()  # all steps at once, so that a GPU is waited for once
        fields = len(_Endings._fields)
        hypotheses: list[list[Hypothesis]] = [[] for _ in range(self.batch_size)]
        for start in range(0, len(on_host), fields):
            turns, tokens, scores, ended = on_host[start : start + fields]
            for row, beam in ended.nonzero().tolist():
                hypothesis = self.options.hypothesis(tokens[row, beam].tolist(), scores[row, beam].item())
                hypotheses[turns[row]].append(hypothesis)
        for of_turn in hypotheses:
            of_turn.sort(key=lambda hypothesis: -hypothesis.score)
        return hypotheses


def _nucleus(logprobs: Tensor, topp: float) -> tuple[Tensor, Tensor]:
    """Log-probabilities renormalised over the likeliest columns that reach `topp`, and the column of each."""
    probabilities, columns = logprobs.softmax(-1).sort(descending=True)
    mass_before = probabilities.cumsum(-1) - probabilities
    probabilities *= mass_before < topp
    return (probabilities / probabilities.sum(-1, keepdim=True)).log(), columns
