"""Batched search, with the meaning that ParlAI gives to each decoding option.

Beams are never copied or reordered. Every token that a turn's beams produce stays where it was
written, and each beam keeps a mask of its own ancestors. The same mask lets one step verify a
draft of several tokens, which gives greedy search's result in fewer passes over the weights.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from kg_bart_agent.errors import KgBartError
from kg_bart_agent.model.memory import Memory, Past
from kg_bart_agent.model.network import KgBart
from kg_bart_agent.runtime.choices import BLANK, Choices
from kg_bart_agent.runtime.drafts import Drafter, Habits
from kg_bart_agent.runtime.gpu import Fetch, Recorder, send
from kg_bart_agent.runtime.packing import round_up

METHODS = ("greedy", "beam", "topk", "nucleus", "delayedbeam", "delayednucleusbeam")
COPY_BONUS = {"paper": 0.0, "fast": 2.0}  # for the models of each recipe
DRAFT = 15  # tokens at most; reading the weights takes so long that a few more rows cost little
DRAFT_ROWS = 64  # in all; beyond this, arithmetic costs more than reading the weights
CHECK_EVERY = 4  # steps; asking a GPU which turns are done stalls it
_BLOCK = 64  # scores in each block of a two-stage top-k


@dataclass(frozen=True)
class Decoding:
    """Named after ParlAI's options. Nothing is inherited from a hub config."""

    inference: str = "greedy"
    beam_size: int = 1
    beam_min_length: int = 1
    beam_length_penalty: float = 0.65
    beam_block_ngram: int = 3
    beam_context_block_ngram: int = -1
    beam_block_full_context: bool = True
    beam_delay: int = 30
    temperature: float = 1.0
    topk: int = 10
    topp: float = 0.9
    copy_bonus: float = 0.0  # added to the logit of each token of the best passage that has not been said
    max_length: int = 128
    block_list: tuple[tuple[int, ...], ...] = ()

    def __post_init__(self) -> None:
        for wrong, cure in (
            (self.inference not in METHODS, f"--inference must be one of {', '.join(METHODS)}"),
            (self.beam_size < 1, "--beam-size must be 1 or more"),
            (
                self.inference == "greedy" and self.beam_size > 1,
                "--inference greedy has one beam: use --inference beam, or --beam-size 1",
            ),
            (not self.temperature > 0, "--temperature must be above 0"),
            (self.topk < 1, "--topk must be 1 or more"),
            (not 0 < self.topp <= 1, "--topp must be above 0 and at most 1"),
        ):
            if wrong:
                raise KgBartError(f"{cure}.")


class Guide(NamedTuple):
    """The tokens of one turn that steer its search."""

    context: Sequence[int] = ()  # for `beam_context_block_ngram`
    best: Sequence[int] = ()  # for `copy_bonus`
    source: Sequence[int] = ()  # what drafts are copied from, and rare tokens allowed from


class Hypothesis(NamedTuple):
    tokens: list[int]  # without the closing </s>
    score: float


class Search:
    def __init__(
        self, network: KgBart, decoding: Decoding, choices: Choices, habits: Habits, recorder: Recorder
    ) -> None:
        self.choices, self.habits, self.recorder = choices, habits, recorder
        self.network, self.options, self.device = network, decoding, network.device
        self.end = network.vocabulary.end
        self.opening = [self.end, network.vocabulary.start]
        self.limit = min(decoding.max_length, network.vocabulary.positions - 1)
        self.replays = self.device.type == "cuda"  # one recorded step, so every shape stays the same
        by_size = defaultdict(list)
        for phrase in decoding.block_list:
            by_size[len(phrase)].append(phrase)
        self.banned = [self._tensor(phrases)[None] for size, phrases in by_size.items() if size]

    def __call__(self, memory: Memory, guides: Sequence[Guide]) -> list[list[Hypothesis]]:
        """Each turn's hypotheses, best first."""
        rows = [
            row
            for guide in guides
            for row in (guide.context, guide.best, [*{t for t in guide.source if t >= self.choices.common}, BLANK])
        ]
        padded = pad_sequence([torch.tensor(row, dtype=torch.long) for row in rows], True, BLANK)
        texts = send(padded.unflatten(0, (-1, 3)), self.device)
        sources = [guide.source for guide in guides]
        if self.options.inference == "greedy" and not self.replays:  # drafts need an answer at each step
            return [[found] for found in self._draft_and_verify(memory, texts, sources)]
        return self._beams(memory, texts)

    def _tensor(self, values: Sequence[object]) -> Tensor:
        return send(values, self.device)

    def _logprobs(self, states: Tensor, said: Tensor, texts: Tensor) -> tuple[Tensor, Tensor]:
        """[rows, choices], with minus infinity for what may not follow `said`; and each row's rare tokens."""
        options, choices = self.options, self.choices
        context, best, rare = texts.repeat_interleave(states.size(1), dim=0).unbind(1)
        logits = choices.logits(states, rare)
        if options.copy_bonus:
            unsaid = (best[..., None] != said[:, None]).all(-1) & (best != BLANK)
            best = choices.columns(best, rare)
            logits.scatter_(1, best, logits.gather(1, best) + options.copy_bonus * unsaid)
        if options.temperature != 1:
            logits /= options.temperature
        logprobs = torch.log_softmax(logits, -1, out=logits)
        if options.beam_min_length > 0:
            too_short = (said != BLANK).sum(1) < options.beam_min_length
            logprobs[:, self.end].masked_fill_(too_short, -torch.inf)
        banned = list(self.banned)
        if 0 < options.beam_block_ngram <= said.size(1):
            banned.append(said.unfold(1, options.beam_block_ngram, 1))
        if 0 < options.beam_context_block_ngram <= context.size(1):
            banned.append(context.unfold(1, options.beam_context_block_ngram, 1))
        for grams in banned:  # [rows or 1, n-grams, n]
            start = said.size(1) - grams.size(2) + 1
            if start >= 0:
                hit = (grams[..., :-1] == said[:, None, start:]).all(-1) & (grams != BLANK).all(-1)
                last = choices.columns(grams[..., -1].expand_as(hit), rare)
                logprobs.scatter_add_(1, last, torch.where(hit, -torch.inf, 0.0))
        return logprobs, rare

    def _rescored(self, tokens: list[int], score: float) -> Hypothesis:
        """ParlAI's length penalty, which counts the start and the end token."""
        return Hypothesis(tokens, score / ((len(tokens) + 3) / 6) ** self.options.beam_length_penalty)

    def _draft_and_verify(self, memory: Memory, texts: Tensor, sources: Sequence[Sequence[int]]) -> list[Hypothesis]:
        past, drafters = Past(memory, self.limit + 1), [Drafter(source, self.habits) for source in sources]
        said: list[list[int]] = [[] for _ in sources]
        scores, live, unread = [0.0] * len(sources), list(range(len(sources))), len(self.opening)
        while live:
            furthest = max(len(said[turn]) for turn in live)
            room = min(DRAFT, max(2, DRAFT_ROWS // len(live) - 1), self.limit - furthest - 1)
            drafts = [drafters[turn].draft(said[turn], room) for turn in live]
            size = max(map(len, drafts))
            lines = [said[t] + draft + [self.end] * (size - len(draft)) for t, draft in zip(live, drafts, strict=True)]
            tokens = self._tensor([(self.opening + line)[-size - unread :] for line in lines])
            starts = self._tensor([len(said[turn]) + 2 - unread for turn in live])
            positions = starts[:, None] + torch.arange(size + unread, device=self.device)
            visible = positions[..., None] >= torch.arange(furthest + size + 2, device=self.device)
            states = self.network.decode(tokens, positions, visible, memory, past)[:, unread - 1 :]
            # A turn's row i is what it has said if its draft's first i tokens stand.
            padded = self._tensor([[BLANK] * (furthest + 2 * size + 1 - len(line)) + line for line in lines])
            prefixes = padded.unfold(1, furthest + size + 1, 1).flatten(0, 1)
            logprobs, rare = self._logprobs(states, prefixes, texts)
            top, columns = _top(logprobs, 1)
            best = (top, self.choices.tokens(columns, rare))
            values, choices = (found.view(len(live), -1).tolist() for found in best)

            going = []
            for row, turn in enumerate(live):
                for token, value, guess in zip(choices[row], values[row], [*drafts[row], None], strict=False):
                    scores[turn] += value
                    drafters[turn].learn(said[turn], token)
                    if token == self.end or len(said[turn]) + 1 == self.limit:
                        break
                    said[turn].append(token)
                    if token != guess:
                        going.append(row)
                        break
            if 0 < len(going) < len(live):
                memory, texts = memory.select(going), texts[going]
                past.keep(going)
            live, unread = [live[row] for row in going], 1
        return list(map(self._rescored, said, scores))

    def _choose(self, logprobs: Tensor, scores: Tensor, step: int) -> tuple[Tensor, Tensor, Tensor]:
        """Each new beam's parent, column and score, all [batch, beams]."""
        options, (batch, beams) = self.options, scores.shape
        method = options.inference
        if method.startswith("delayed") and step >= options.beam_delay:
            method = "beam"
        if method in ("greedy", "beam"):
            values, tokens = _top(logprobs, beams)
            totals = values.view(batch, beams, -1) + scores[..., None]
            if step == 0:
                totals = totals[:, :1]  # the beams are still all the same
            scores, best = totals.flatten(1).topk(beams)
            return best // values.size(1), tokens.view(batch, -1).gather(1, best), scores
        if "nucleus" in method:
            probabilities, tokens = logprobs.softmax(-1).sort(descending=True)
            probabilities *= probabilities.cumsum(-1) - probabilities < options.topp
            values = (probabilities / probabilities.sum(-1, keepdim=True)).log()
        else:
            values, tokens = _top(logprobs, options.topk)
        pick = torch.multinomial(values.softmax(-1), 1)
        parents = torch.arange(beams, device=self.device).expand(batch, -1)
        tokens, values = (found.gather(1, pick).view(batch, beams) for found in (tokens, values))
        return parents, tokens, scores + values

    def _beams(self, memory: Memory, texts: Tensor) -> list[list[Hypothesis]]:
        batch, beams, device = len(texts), self.options.beam_size, self.device
        room = round_up(len(self.opening) + self.limit * beams, 16)
        past = Past(memory, room, cleared=self.replays)
        positions = torch.arange(self.limit + 2, device=device)
        causal = positions[None, :2, None] >= positions[:2]
        opening = self._tensor([self.opening] * batch)
        states = self.network.decode(opening, positions[:2], causal, memory, past)
        states = states[:, 1:].expand(-1, beams, -1)

        turns = torch.arange(batch, device=device)  # those that are still being decoded
        said = opening.new_empty(batch, beams, 0)
        visible = causal.new_ones(batch, beams, 2)
        itself = torch.eye(beams, dtype=torch.bool, device=device)
        scores = torch.zeros(batch, beams, device=device)
        count, top_ended = torch.zeros_like(turns), torch.zeros_like(turns, dtype=torch.bool)
        endings, decode = [], None

        def advance(tokens: Tensor, position: Tensor, visible: Tensor, slots: Tensor) -> Tensor:
            return self.network.decode(tokens, position, visible, memory, past, slots)

        for step in range(self.limit):
            logprobs, rare = self._logprobs(states, said.flatten(0, 1), texts)
            parents, columns, scores = self._choose(logprobs, scores, step)
            tokens = self.choices.tokens(columns, rare[::beams])
            rows = torch.arange(len(turns), device=device)[:, None]
            said, visible = said[rows, parents], visible[rows, parents]
            # As in ParlAI, a turn is done once its top beam has ended, and `beams` have in all.
            done = top_ended & (count >= beams)
            ended = (tokens == self.end) & scores.isfinite() & ~done[:, None]
            count, top_ended = count + ended.sum(1), top_ended | (tokens[:, 0] == self.end)
            if step == self.limit - 1:
                ended[:, 0] |= count == 0
            endings.append((turns, said, scores, ended))
            said = torch.cat([said, tokens[..., None]], dim=2)
            scores = scores.masked_fill(tokens == self.end, -torch.inf)

            if not self.replays or step % CHECK_EVERY == CHECK_EVERY - 1:
                keep = (~top_ended | (count < beams)).nonzero()[:, 0].tolist()
                if not keep:
                    break
                if len(keep) < len(turns) and not self.replays:
                    memory = memory.select(keep)
                    past.keep(keep)
                    state = (turns, said, visible, scores, count, top_ended, texts)
                    turns, said, visible, scores, count, top_ended, texts = (t[keep] for t in state)
            if step < self.limit - 1:
                slots = torch.arange(visible.size(2), visible.size(2) + beams, device=device)
                visible = torch.cat([visible, itself.expand(len(turns), -1, -1)], dim=2)
                seen = F.pad(visible, (0, room - visible.size(2))) if self.replays else visible
                inputs = (said[..., -1], positions[step + 2 : step + 3], seen, slots)
                decode = decode or self.recorder.record(advance, *inputs)
                states = decode(*inputs)

        found: list[list[Hypothesis]] = [[] for _ in range(batch)]
        flat = iter(Fetch(*chain(*endings)).wait())
        for turns, said, scores, ended in zip(flat, flat, flat, flat, strict=True):
            for row, beam in ended.nonzero().tolist():
                found[turns[row]].append(self._rescored(said[row, beam].tolist(), scores[row, beam].item()))
        return [sorted(hypotheses, key=lambda h: -h.score) for hypotheses in found]


def _top(scores: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """`topk` along each row. The best k lie in the k best blocks, and `amax` is far quicker."""
    size = scores.size(1)
    if size < 4 * k * _BLOCK:
        values, columns = scores.topk(min(k, size))
        return values, columns
    whole = size - size % _BLOCK
    blocks = scores[:, :whole].unflatten(1, (-1, _BLOCK)).amax(-1).topk(k).indices
    columns = (blocks[..., None] * _BLOCK + torch.arange(_BLOCK, device=scores.device)).flatten(1)
    rest = torch.arange(whole, size, device=scores.device).expand(len(scores), -1)
    columns = torch.cat([columns, rest], dim=1)
    values, best = scores.gather(1, columns).topk(k)
    return values, columns.gather(1, best)
