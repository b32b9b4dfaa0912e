"""The paper, written plainly on stock transformers: padded, uncached and one step at a time.

It is the oracle for every fast path and the baseline of every benchmark. It shares only tokenising
with the product, and it searches with ParlAI's own classes.
"""

import copy

import torch
import torch.nn.functional as F
from parlai.core import torch_generator_agent as tga
from parlai.core.torch_agent import Output
from torch import nn
from torch.nn.utils.rnn import pad_sequence
from transformers import BartForConditionalGeneration
from transformers.modeling_outputs import BaseModelOutput

from kg_bart_agent.agent import KgBartAgent
from kg_bart_agent.model.flow import flow_features
from kg_bart_agent.model.layers import ADAPTER_SCALE
from kg_bart_agent.model.tokens import WIZARD
from kg_bart_agent.model.training import with_gold
from kg_bart_agent.values import NO_PASSAGE

HEADS = ("query_and_key", "segments", "query_projection", "key_projection", "flow")
ADAPTED = {
    "qkv": ("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
    "out": ("self_attn.out_proj",),
    "cross_q": ("encoder_attn.q_proj",),
    "cross_kv": ("encoder_attn.k_proj", "encoder_attn.v_proj"),
    "cross_out": ("encoder_attn.out_proj",),
    "fc1": ("fc1",),
    "fc2": ("fc2",),
}


class Plain(nn.Module):
    def __init__(self, bart_model, network):
        """The base weights, with copies of the network's new parts and its adapters merged in."""
        super().__init__()
        self.bart = BartForConditionalGeneration.from_pretrained(bart_model)
        self.words, self.architecture = network.vocabulary, network.architecture
        for name in HEADS:
            setattr(self, name, copy.deepcopy(getattr(network, name)))
        for name, layer in network.bart.named_modules():
            if getattr(layer, "up", None) is not None:
                stem, _, part = name.rpartition(".")
                changes = (ADAPTER_SCALE * layer.up @ layer.down).detach().cpu().chunk(len(ADAPTED[part]))
                for theirs, change in zip(ADAPTED[part], changes, strict=True):
                    self.bart.model.get_submodule(f"{stem}.{theirs}").weight.data += change
        self.to(network.device).eval()

    def pad(self, rows, value=0):
        longest = max(map(len, rows))
        return torch.tensor([[*row, *[value] * (longest - len(row))] for row in rows], device=self.segments.device)

    def encode(self, sequences):
        """[sequences, longest, width]"""
        encoder = self.bart.model.encoder
        ids, segments = self.pad([s.ids for s in sequences]), self.pad([s.segments for s in sequences])
        new = ids >= self.words.query
        query_or_key = F.embedding((ids == self.words.key).long(), self.query_and_key)
        embedded = torch.where(new[..., None], query_or_key, encoder.embed_tokens(ids * ~new))
        embedded = embedded + F.embedding(segments, self.segments)
        return encoder(inputs_embeds=embedded, attention_mask=self.pad([[1] * len(s) for s in sequences]))[0]

    def read(self, turns, passages):
        """The states of each context and each passage, without their padding, and every query . key."""
        texts = [self.words.context(t, self.architecture.text_truncate) for t in turns], self.words.passages(passages)
        padded = [self.encode(sequences) for sequences in texts]
        at = int(self.architecture.start_token)
        scores = self.query_projection(padded[0][:, at]) @ self.key_projection(padded[1][:, at]).T
        contexts, states = (
            [row[: len(s)] for row, s in zip(rows, sequences, strict=True)]
            for rows, sequences in zip(padded, texts, strict=True)
        )
        return contexts, states, scores.float()

    def select(self, turn, k):
        """The ranking, its log-probabilities, and the memory of the top k with its attention bias."""
        (context,), states, (scores,) = self.read([turn], turn.candidates)
        if self.flow is not None:
            scores = scores + self.flow(torch.tensor(flow_features(turn), device=scores.device))[:, 0]
        scores, order = scores.log_softmax(0).sort(descending=True, stable=True)
        memory = torch.cat([*(states[i] for i in order[:k]), context])
        dimmed = (scores - scores[0]) * self.architecture.ranked_memory
        bias = [dimmed[n].expand(len(states[i])) for n, i in enumerate(order[:k])]
        bias = torch.cat([*bias, scores.new_zeros(len(context))])
        return [turn.candidates[i] for i in order], scores, (memory[None], bias[None])

    def decode(self, tokens, memory, **options):
        states, bias = memory
        mask = bias[:, None, None].expand(len(tokens), 1, tokens.size(1), -1).to(states.dtype)
        return self.bart(
            encoder_outputs=BaseModelOutput(states.expand(len(tokens), -1, -1)),
            attention_mask=mask,
            decoder_inputs_embeds=self.bart.model.decoder.embed_tokens(tokens) + self.segments[WIZARD],
            **options,
        )

    def reply_loss(self, memory, replies):
        """The mean over the replies' tokens."""
        labels = [self.words.reply(reply, self.architecture.label_truncate) for reply in replies]
        tokens = self.pad([(self.words.end, self.words.start, *label[:-1]) for label in labels])
        logits = self.decode(tokens, memory, use_cache=False).logits[:, 1:]
        return F.cross_entropy(logits.flatten(0, 1).float(), self.pad(labels, -100).flatten())

    def forward(self, examples, drawn, k=5):
        """The paper's loss, given each example's drawn candidates."""
        forced = []
        for example in map(with_gold, examples):
            gold = example.gold[0]
            article = [p for p in example.turn.candidates if p.title == gold.title and p != gold]
            forced.append([gold, *article][:k])
        pooled = list(dict.fromkeys(passage for row in drawn for passage in row))
        place = {p: at for at, p in enumerate(dict.fromkeys([*pooled, *(p for row in forced for p in row)]))}
        contexts, states, scores = self.read([example.turn for example in examples], list(place))
        targets = torch.tensor([place[example.gold[0]] for example in examples], device=scores.device)
        selection = F.cross_entropy(scores[:, : len(pooled)], targets)
        memories = [
            torch.cat([*(states[place[p]] for p in row), context])
            for row, context in zip(forced, contexts, strict=True)
        ]
        bias = self.pad([[0.0] * len(memory) for memory in memories], -torch.inf)
        memory = (pad_sequence(memories, batch_first=True), bias)
        return selection + self.reply_loss(memory, [example.reply for example in examples])

    def search(self, turn, memory, options, length=None, best=()):
        """ParlAI's search: (tokens, score), best first. With `length`, exactly that many steps."""
        kind, first = {
            "greedy": (tga.GreedySearch, ()),
            "beam": (tga.BeamSearch, ()),
            "topk": (tga.TopKSampling, (options.topk,)),
            "nucleus": (tga.NucleusSampling, (options.topp,)),
            "delayedbeam": (tga.DelayedBeamSearch, (options.topk, options.beam_delay)),
        }[options.inference]
        device = self.segments.device
        tree = kind(
            *first,
            options.beam_size,
            block_ngram=options.beam_block_ngram,
            context_block_ngram=options.beam_context_block_ngram,
            min_length=length or options.beam_min_length,
            length_penalty=options.beam_length_penalty,
            bos_token=-1,
            eos_token=self.words.end,
            device=device,
        )
        context = self.words.text(self.words.context(turn, self.words.positions))
        tree.set_context(torch.tensor(context))
        tree.set_block_list(
            {len(p): [list(q) for q in options.block_list if len(q) == len(p)] for p in options.block_list}
        )
        tokens = torch.tensor([[self.words.end, self.words.start]] * options.beam_size, device=device)
        cache = None
        for step in range(length or options.max_length):
            output = self.decode(tokens, memory, past_key_values=cache, use_cache=True)
            logits = output.logits[:, -1].float()
            for row, said in zip(logits, tree.partial_hyps, strict=True):
                row[list(set(best) - set(map(int, said)))] += options.copy_bonus
            logprobs = (logits / options.temperature).log_softmax(-1)
            tree.advance(logprobs, *[step][: tree.advance.__code__.co_argcount - 2])  # 1.7 takes the step
            if tree.is_done():
                break
            cache, tokens = output.past_key_values, tree.get_output_from_current_step()[:, None]
            if options.beam_size > 1:
                cache.reorder_cache(tree.get_backtrack_from_current_step())
        return [(found[0][1:-1].tolist(), float(found[1])) for found in tree.get_rescored_finished()]


class PlainAgent(KgBartAgent):
    """The plain model behind the same options and scripts, for the benchmark."""

    lengths: dict = {}  # tokens to generate for each history, so that it does the product's work

    def build_model(self):
        plain = Plain(self.opt["bart_model"], self.network)
        plain.flow = None  # the paper has none, so the baseline does not pay for it
        return plain

    def autocast(self):
        return torch.autocast(self.network.device.type, torch.bfloat16, self.opt["precision"] == "bf16")

    def train_step(self, batch):
        if not hasattr(self, "optimizer"):
            self.init_optim(self.model.parameters())
        drawn = []
        for example in batch.examples:
            others = [p for p in example.turn.candidates if p not in (example.gold[0], NO_PASSAGE)]
            self.random.shuffle(others)
            drawn.append([*{example.gold[0], NO_PASSAGE}, *others][: self.opt["max_knowledge"]])
        self.model.train()
        self.zero_grad()
        with self.autocast():
            loss = self.model(batch.examples, drawn)
        self.backward(loss)
        self.update_params()

    def eval_step(self, batch):
        self.model.eval()
        texts = []
        for example in batch.examples:
            with self.autocast():
                _, _, memory = self.model.select(example.turn, self.opt["knowledge_top_k"])
                if example.reply is not None:
                    self.model.reply_loss(memory, [example.reply])
                length = self.lengths.get(example.turn.history)
                found = self.model.search(example.turn, memory, self.decoding, length)
            texts.append(self.network.vocabulary.decode(found[0][0]))
        return Output(texts)
