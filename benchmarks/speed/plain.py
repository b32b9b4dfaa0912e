"""The plain implementation of `tests/plain.py`, with the speed settings that stock PyTorch offers."""

from collections.abc import Sequence
from typing import Any

import torch
from parlai.core.torch_agent import Batch, Output
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import NoRepeatNGramLogitsProcessor

from kg_bart_agent.values import Example
from tests.plain import Plain, PlainAgent

TUNED_PLAIN = "benchmarks.speed.plain:TunedPlainAgent"


class TunedPlainAgent(PlainAgent):
    """Trains with fused AdamW, as ours does. Evaluates in batches, with bf16 weights if the precision is bf16."""

    def build_model(self) -> Plain:
        model = super().build_model()
        if self.opt["precision"] == "bf16" and not self.run.training:
            model.to(torch.bfloat16)  # autocast alone would convert the weights again and again
        return model

    def init_optim(self, *args: Any, **options: Any) -> bool:
        was_reset = super().init_optim(*args, **options)
        for group in self.optimizer.param_groups:
            group["fused"] = True
        return was_reset

    def eval_step(self, batch: Batch) -> Output:
        if self.decoding.inference != "greedy":
            raise ValueError("The plain benchmark has only greedy search.")
        examples = batch.examples
        self.model.eval()
        with self.autocast():
            states, bias = self._memory(examples)
            if examples[0].reply is not None:
                self.model.reply_loss((states, bias), [example.reply for example in examples])
            lengths = [self.lengths.get(example.turn.history, 1) for example in examples]
            replies = self._greedy_search(states, bias, lengths)
        return Output([self.network.vocabulary.decode(tokens) for tokens in replies])

    def _memory(self, examples: Sequence[Example]) -> tuple[Tensor, Tensor]:
        """[turns, tokens, width] states, and their [turns, tokens] attention bias.

        Each turn's pool is encoded as a batch of its own. Pools padded together would only add padding.
        """
        states, biases = [], []
        for example in examples:
            _, _, (own_states, own_bias) = self.model.select(example.turn, self.opt["knowledge_top_k"])
            states.append(own_states[0])
            biases.append(own_bias[0])
        return pad_sequence(states, batch_first=True), pad_sequence(biases, batch_first=True, padding_value=-torch.inf)

    def _greedy_search(self, states: Tensor, bias: Tensor, lengths: list[int]) -> list[list[int]]:
        """Take exactly `lengths` steps for each turn. A finished turn leaves the batch."""
        prompt = self.network.decoder_prompt
        block_ngrams = NoRepeatNGramLogitsProcessor(self.decoding.beam_block_ngram)
        replies: list[list[int]] = [[] for _ in lengths]
        active = list(range(len(lengths)))
        tokens = torch.tensor([prompt] * len(lengths), device=states.device)  # [active turns, tokens so far]
        new_tokens, cache = tokens, None
        for step in range(1, max(lengths) + 1):
            output = self.model.decode(new_tokens, (states, bias), past_key_values=cache, use_cache=True)
            cache = output.past_key_values
            logits = block_ngrams(tokens, output.logits[:, -1].float())
            logits[:, self.network.vocabulary.end] = -torch.inf
            tokens = torch.cat([tokens, logits.argmax(1, keepdim=True)], dim=1)

            unfinished = []
            for row, turn in enumerate(active):
                if lengths[turn] > step:
                    unfinished.append(row)
                else:
                    replies[turn] = tokens[row, len(prompt) :].tolist()
            if 0 < len(unfinished) < len(active):
                active = [active[row] for row in unfinished]
                tokens, states, bias = tokens[unfinished], states[unfinished], bias[unfinished]
                cache.batch_select_indices(torch.tensor(unfinished, device=states.device))
            new_tokens = tokens[:, -1:]
        return replies
