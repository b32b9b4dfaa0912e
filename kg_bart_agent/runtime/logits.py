"""From the decoder's states to the next token's log-probabilities, under the decoding options."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from kg_bart_agent.runtime.decoding import Decoding
from kg_bart_agent.runtime.gpu import send
from kg_bart_agent.runtime.lm_head import NO_TOKEN, LMHead

_TOP_K_BLOCK = 64  # scores in each block of the two-stage top-k


class TurnTokens(NamedTuple):
    """The token ids of one turn that its search needs."""

    context: Sequence[int] = ()  # for `beam_context_block_ngram`
    top_passage: Sequence[int] = ()  # for `copy_bonus`
    source: Sequence[int] = ()  # drafts are copied from it, and its rare tokens join the vocabulary shortlist


class LogitsProcessor:
    """For one batch of turns. A row is one beam of a turn, or one position of its draft."""

    def __init__(
        self, options: Decoding, head: LMHead, turns: Sequence[TurnTokens], end: int, device: torch.device
    ) -> None:
        self.options = options
        self.head = head
        self.end = end
        self.block_list = _group_by_length(options.block_list, device)
        self.turn_tokens = send(_pad_turns(turns, head.common), device)

    def keep(self, turns: list[int]) -> None:
        """Drop the other turns from the batch."""
        self.turn_tokens = self.turn_tokens[turns]

    def token_ids(self, columns: Tensor) -> Tensor:
        """The tokens that [turns, any] columns of `logprobs` stand for."""
        _, _, rare = self.turn_tokens.unbind(1)
        return self.head.token_ids(columns, rare)

    def logprobs(
        self,
        states: Tensor,  # [turns, rows a turn, width]
        prefixes: Tensor,  # [rows, tokens]: each row's reply so far, padded on the left
    ) -> Tensor:
        """[rows, columns]. As in ParlAI, a blocked token gets minus infinity and the rest are not renormalised."""
        options = self.options
        context, top_passage, rare = self.turn_tokens.repeat_interleave(states.size(1), dim=0).unbind(1)
        logits = self.head.logits(states, rare)
        if options.copy_bonus:
            self._add_copy_bonus(logits, prefixes, top_passage, rare)
        if options.temperature != 1:
            logits /= options.temperature
        logprobs = torch.log_softmax(logits, -1, out=logits)
        if options.beam_min_length > 0:
            too_short = (prefixes != NO_TOKEN).sum(1) < options.beam_min_length
            logprobs[:, self.end].masked_fill_(too_short, -torch.inf)
        for ngrams in self._blocked_ngrams(prefixes, context):
            self._block(logprobs, prefixes, ngrams, rare)
        return logprobs

    def _add_copy_bonus(self, logits: Tensor, prefixes: Tensor, top_passage: Tensor, rare: Tensor) -> None:
        unused = (top_passage[..., None] != prefixes[:, None]).all(-1)  # [rows, passage tokens]
        bonus = self.options.copy_bonus * (unused & (top_passage != NO_TOKEN))
        columns = self.head.columns(top_passage, rare)
        # Not `scatter_add_`, which would reward a token once for each time that the passage has it.
        logits.scatter_(1, columns, logits.gather(1, columns) + bonus)

    def _blocked_ngrams(self, prefixes: Tensor, context: Tensor) -> list[Tensor]:
        """Each is [rows or 1, n-grams, n]."""
        options = self.options
        blocked = list(self.block_list)
        if 0 < options.beam_block_ngram <= prefixes.size(1):
            blocked.append(prefixes.unfold(1, options.beam_block_ngram, 1))
        if 0 < options.beam_context_block_ngram <= context.size(1):
            blocked.append(context.unfold(1, options.beam_context_block_ngram, 1))
        return blocked

    def _block(self, logprobs: Tensor, prefixes: Tensor, ngrams: Tensor, rare: Tensor) -> None:
        """Rule out the last token of each n-gram whose other tokens end the prefix."""
        start = prefixes.size(1) - (ngrams.size(2) - 1)
        if start < 0:
            return
        ends_prefix = (ngrams[..., :-1] == prefixes[:, None, start:]).all(-1)  # [rows, n-grams]
        blocked = ends_prefix & (ngrams != NO_TOKEN).all(-1)
        columns = self.head.columns(ngrams[..., -1].expand_as(blocked), rare)
        logprobs.scatter_add_(1, columns, torch.where(blocked, -torch.inf, 0.0))


def _group_by_length(phrases: Sequence[Sequence[int]], device: torch.device) -> list[Tensor]:
    """[1, phrases, n] for each length n."""
    by_length = defaultdict(list)
    for phrase in phrases:
        if phrase:
            by_length[len(phrase)].append(phrase)
    return [send(group, device)[None] for group in by_length.values()]


def _pad_turns(turns: Sequence[TurnTokens], common: int) -> Tensor:
    """[turns, 3, tokens]: the context, top passage and rare tokens. One tensor takes one copy to the device."""
    rows = []
    for turn in turns:
        rare = {token for token in turn.source if token >= common}
        for ids in (turn.context, turn.top_passage, [*rare, NO_TOKEN]):  # never empty, as `gather` needs a column
            rows.append(torch.tensor(ids, dtype=torch.long))
    return pad_sequence(rows, batch_first=True, padding_value=NO_TOKEN).unflatten(0, (-1, 3))


def top_k(scores: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """`topk` along each row, in two stages: the best k lie in the k best blocks, and `amax` is far quicker."""
    rows, size = scores.shape
    if size < 4 * k * _TOP_K_BLOCK:
        values, columns = scores.topk(min(k, size))
        return values, columns
    in_blocks = size - size % _TOP_K_BLOCK
    block_maxima = scores[:, :in_blocks].unflatten(1, (-1, _TOP_K_BLOCK)).amax(-1)  # [rows, blocks]
    block_starts = block_maxima.topk(k).indices[..., None] * _TOP_K_BLOCK  # [rows, k, 1]
    block_columns = (block_starts + torch.arange(_TOP_K_BLOCK, device=scores.device)).flatten(1)
    leftover_columns = torch.arange(in_blocks, size, device=scores.device).expand(rows, -1)
    columns = torch.cat([block_columns, leftover_columns], dim=1)
    values, best = scores.gather(1, columns).topk(k)
    return values, columns.gather(1, best)
