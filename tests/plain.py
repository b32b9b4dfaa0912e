"""The paper, written plainly on stock transformers: padded, uncached and one step at a time.

It is the oracle for every fast path and the baseline of every benchmark. `Plain` copies a network's
weights, and runs none of its layers, scores or losses. It shares only tokenising and the flow features
with the product, and it searches with ParlAI's own classes. `PlainAgent` puts it behind the product's agent.
"""

import copy
import math
from dataclasses import replace

import torch
import torch.nn.functional as F
from parlai.core import torch_generator_agent as tga
from parlai.core.torch_agent import Output
from torch import nn
from torch.nn.utils.rnn import pad_sequence
from transformers import BartForConditionalGeneration
from transformers.modeling_outputs import BaseModelOutput

from kg_bart_agent.agent import KgBartAgent
from kg_bart_agent.model.hub import REVISIONS
from kg_bart_agent.model.tokens import WIZARD
from kg_bart_agent.values import NO_PASSAGE

ADAPTER_SCALE = 2.0
COPIED = ("query_and_key", "controls", "segments", "query_projection", "key_projection")
HEADS = (*COPIED, "flow")
ADAPTED = {
    "qkv": ("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
    "out": ("self_attn.out_proj",),
    "cross_q": ("encoder_attn.q_proj",),
    "cross_kv": ("encoder_attn.k_proj", "encoder_attn.v_proj"),
    "cross_out": ("encoder_attn.out_proj",),
    "fc1": ("fc1",),
    "fc2": ("fc2",),
}


def with_gold(example):
    """A gold passage that the pool lacks goes at its end."""
    missing = [passage for passage in example.gold if passage not in example.turn.pool]
    return replace(example, turn=replace(example.turn, pool=(*example.turn.pool, *missing)))


def gold_loss(scores, passages, example):
    """Minus the log of the probability that the scores give to the gold passages together."""
    places = [at for at, passage in enumerate(passages) if passage in example.gold]
    return -scores.log_softmax(0)[places].logsumexp(0)


def stock_flow(flow):
    width, inputs = flow[0].weight.shape
    stock = nn.Sequential(nn.Linear(inputs, width), nn.GELU(), nn.Linear(width, 1, bias=False))
    stock.load_state_dict(flow.state_dict())
    return stock


class Plain(nn.Module):
    def __init__(self, bart_model, network):
        """The base weights, with copies of the network's new parts and its adapters merged in."""
        super().__init__()
        self.bart = BartForConditionalGeneration.from_pretrained(bart_model, revision=REVISIONS.get(bart_model, "main"))
        self.words, self.architecture = network.vocabulary, network.architecture
        for name in COPIED:
            setattr(self, name, copy.deepcopy(getattr(network, name)))
        self.flow = None
        if network.flow is not None:
            self.flow, self.flow_features = stock_flow(network.flow), network.flow.features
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
        tokens = [self.words.query, self.words.key, *self.words.controls.values()]
        vectors = self.query_and_key if self.controls is None else torch.cat([self.query_and_key, self.controls])
        rows = sum((ids == token) * row for row, token in enumerate(tokens))
        added = F.embedding(rows, vectors) * encoder.embed_tokens.embed_scale
        embedded = torch.where(new[..., None], added, encoder.embed_tokens(ids * ~new))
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

    def flow_scores(self, turn):
        (features,) = self.flow_features([turn], "fp32")
        return self.flow(torch.tensor(features, device=self.segments.device))[:, 0]

    def recall(self, states, scores, context):
        """One turn's memory and its attention bias, from the states and scores of its passages."""
        bias = []
        for own, score in zip(states, scores, strict=True):
            shortfall = (score - scores.max()) * self.architecture.ranked_memory
            bias.append(shortfall.expand(len(own)))
        return torch.cat([*states, context]), torch.cat([*bias, scores.new_zeros(len(context))])

    def select(self, turn, k):
        """The ranking, its log-probabilities, and the memory of the top k with its attention bias."""
        (context,), states, (scores,) = self.read([turn], turn.candidates)
        if self.flow is not None:
            scores = self.architecture.key_weight * scores + self.flow_scores(turn)
        scores, order = scores.log_softmax(0).sort(descending=True, stable=True)
        memory, bias = self.recall([states[i] for i in order[:k]], scores[:k], context)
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

    def fast_loss(self, examples, drawn, k, max_knowledge, key_penalty, replayed=()):
        """The fast recipe's loss, given each example's drawn candidates and the turns that flow sees again."""
        examples = [with_gold(example) for example in examples]
        flow_losses = []
        for example in [*examples, *map(with_gold, replayed)]:
            flow_losses.append(gold_loss(self.flow_scores(example.turn), example.turn.candidates, example))

        pooled = list(dict.fromkeys(passage for row in drawn for passage in row))
        contexts, states, all_products = self.read([example.turn for example in examples], pooled)
        selection_losses, memories = [], []
        for example, own, context, row in zip(examples, drawn, contexts, all_products, strict=True):
            columns = [pooled.index(passage) for passage in own]
            products = row[columns]
            flow = self.flow_scores(example.turn).log_softmax(0).detach()
            flow = flow[[example.turn.candidates.index(passage) for passage in own]]
            if self.architecture.key_weight == 1:
                residual = gold_loss(products + flow.clamp(min=math.log(1 / max_knowledge)), own, example)
                selection_losses.append(residual + key_penalty * (products - products.mean()).square().sum())
            else:  # query . key learns to select alone, among the whole batch's candidates
                selection_losses.append(gold_loss(row, pooled, example))

            scores = (self.architecture.key_weight * products + flow).detach()
            gold = own.index(example.gold[0])
            rivals = [at for at in scores.argsort(descending=True).tolist() if at != gold]
            kept = [gold] if example.gold[0] == NO_PASSAGE else [gold, *rivals][:k]
            memories.append(self.recall([states[columns[at]] for at in kept], scores[kept], context))

        recalled, biases = zip(*memories, strict=True)
        memory = pad_sequence(recalled, batch_first=True), pad_sequence(biases, True, -torch.inf)
        reply_loss = self.reply_loss(memory, [example.reply for example in examples])
        return torch.stack(flow_losses).mean() + torch.stack(selection_losses).mean() + reply_loss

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
