"""Speculative greedy decoding: one step verifies a draft of several tokens.

The result is greedy search's, in fewer passes over the weights.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from kg_bart_agent.model.memory import KVCache, Memory
from kg_bart_agent.model.network import KgBart
from kg_bart_agent.runtime.decoding import Decoding, Hypothesis
from kg_bart_agent.runtime.drafts import NgramDrafter
from kg_bart_agent.runtime.gpu import send
from kg_bart_agent.runtime.lm_head import NO_TOKEN
from kg_bart_agent.runtime.logits import LogitsProcessor, top_k

MAX_DRAFT_TOKENS = 15  # reading the weights takes so long that a few more rows cost little
MAX_STEP_ROWS = 64  # over all turns; beyond this, arithmetic costs more than reading the weights


@dataclass
class _Reply:
    drafter: NgramDrafter
    tokens: list[int] = field(default_factory=list)  # accepted so far
    logprob: float = 0.0
    draft: list[int] = field(default_factory=list)


class SpeculativeSearch:
    """The search of one batch. A finished turn leaves the batch."""

    def __init__(self, network: KgBart, options: Decoding, processor: LogitsProcessor, memory: Memory) -> None:
        self.network = network
        self.options = options
        self.processor = processor
        self.memory = memory
        self.cache = KVCache(memory, options.max_length + 1)
        self.device = network.device
        self.end = network.vocabulary.end

    def run(self, drafters: Sequence[NgramDrafter]) -> list[Hypothesis]:
        replies = [_Reply(drafter) for drafter in drafters]
        active = replies
        uncached = len(self.network.decoder_prompt)  # the tokens before each draft that the KV cache lacks
        while active:
            self._draft(active)
            tokens, logprobs = self._verify(active, uncached)
            unfinished = []
            for row, reply in enumerate(active):
                finished = self._accept(reply, tokens[row], logprobs[row])
                if not finished:
                    unfinished.append(row)
            if 0 < len(unfinished) < len(active):
                self.memory = self.memory.select(unfinished)
                self.processor.keep(unfinished)
                self.cache.keep(unfinished)
            active = [active[row] for row in unfinished]
            uncached = 1  # the last accepted token was not in the draft
        return [self.options.hypothesis(reply.tokens, reply.logprob) for reply in replies]

    def _draft(self, replies: Sequence[_Reply]) -> None:
        longest_reply = max(len(reply.tokens) for reply in replies)
        tokens_left = self.options.max_length - longest_reply - 1
        affordable = max(2, MAX_STEP_ROWS // len(replies) - 1)
        length = min(MAX_DRAFT_TOKENS, affordable, tokens_left)
        for reply in replies:
            reply.draft = reply.drafter.draft(reply.tokens, length)

    def _verify(self, replies: Sequence[_Reply], uncached: int) -> tuple[list[list[int]], list[list[float]]]:
        """For each reply and each prefix of its draft: the model's next token, and its log-probability."""
        draft_length = max(len(reply.draft) for reply in replies)
        drafted = []
        for reply in replies:
            padding = [self.end] * (draft_length - len(reply.draft))
            drafted.append(reply.tokens + reply.draft + padding)
        states = self._decode(drafted, uncached + draft_length)  # [turns, uncached + draft, width]
        states = states[:, uncached - 1 :]  # [turns, draft + 1, width]
        logprobs = self.processor.logprobs(states, self._prefixes(drafted, draft_length))
        best_logprobs, columns = top_k(logprobs, 1)
        tokens = self.processor.token_ids(columns.view(len(replies), -1))
        return tokens.tolist(), best_logprobs.view(len(replies), -1).tolist()

    def _decode(self, drafted: Sequence[list[int]], new_tokens: int) -> Tensor:
        """The states of the last `new_tokens` of each turn. They overwrite any rejected draft in the KV cache."""
        prompt = self.network.decoder_prompt
        inputs, starts = [], []
        for tokens in drafted:
            sequence = prompt + tokens
            inputs.append(sequence[-new_tokens:])
            starts.append(len(sequence) - new_tokens)
        positions = send(starts, self.device)[:, None] + torch.arange(new_tokens, device=self.device)
        slots = torch.arange(max(starts) + new_tokens, device=self.device)
        causal = positions[..., None] >= slots  # [turns, new tokens, slots]
        return self.network.decode(send(inputs, self.device), positions, causal, self.memory, self.cache)

    def _prefixes(self, drafted: Sequence[list[int]], draft_length: int) -> Tensor:
        """[turns * (draft + 1), tokens]: a turn's row i is its reply with the first i tokens of its draft."""
        window = max(map(len, drafted)) + 1
        rows = []
        for tokens in drafted:
            padding = [NO_TOKEN] * (window + draft_length - len(tokens))
            rows.append(padding + tokens)
        return send(rows, self.device).unfold(1, window, 1).flatten(0, 1)

    def _accept(self, reply: _Reply, tokens: list[int], logprobs: list[float]) -> bool:
        """Take the model's tokens up to the first that differs from the draft. True if the reply is finished."""
        for token, logprob, guess in zip(tokens, logprobs, [*reply.draft, None], strict=False):
            reply.logprob += logprob
            reply.drafter.learn(reply.tokens, token)
            if token == self.end or len(reply.tokens) + 1 == self.options.max_length:
                return True
            reply.tokens.append(token)
            if token != guess:
                break
        return False
