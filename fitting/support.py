"""Trains the support check's adapters, and sets its bars: `python -m fitting.support DATA`."""

import argparse
import random
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from safetensors.torch import load_file, save

from fitting import evidence, voice
from fitting.data import HERE, records
from fitting.voice import VoiceTurn
from kg_bart_agent.assistant.verify import premise, repeats
from kg_bart_agent.documents.sentences import sentences
from kg_bart_agent.files import write_whole
from kg_bart_agent.model.entailment import ADAPTERS, NO_CLAIM, SUPPORTED, UNSUPPORTED, Entailment
from kg_bart_agent.runtime import precision
from kg_bart_agent.values import Passage

BATCH = 64
FIRST_RATE, SECOND_RATE = 1e-3, 6e-4
LET_THROUGH = 0.01  # the share of the model-written broken sentences, in validation, that may pass the bar
UNSUPPORTED_FACTS = 0.01  # the share of BART's facts that pass their bar and may be unsupported
_ONLY_BINDING = -100  # the label of a pair with no sentence


class Pair(NamedTuple):
    premise: str
    sentence: str
    label: int
    kind: str
    is_binding: bool | None = None


def turn_pairs(chat: Sequence[VoiceTurn], chance: random.Random) -> Iterator[Pair]:
    for turn in chat:
        known = premise(turn.evidence)
        harmless = [turn.reaction, turn.question, "" if turn.evidence else turn.fact]
        for sentence in sentences(" ".join(filter(None, harmless))):
            yield Pair(known, sentence, NO_CLAIM, "no claim")
        fair = [*sentences(turn.fact), *(part.text for part in turn.parts)] if turn.evidence else []
        for kind, text in turn.broken:
            changed = [sentence for sentence in sentences(text) if sentence not in fair]
            yield Pair(known, " ".join(changed) or text, UNSUPPORTED, kind)
        if turn.evidence:
            yield Pair(known, "", _ONLY_BINDING, "binding", turn.is_binding)
            yield from (Pair(known, sentence, SUPPORTED, "reworded") for sentence in sentences(turn.fact))
            yield Pair(known, chance.choice(turn.parts).text, SUPPORTED, "verbatim")
            others = [other.fact for other in chat if other.evidence and other.evidence != turn.evidence]
            if others and chance.random() < 0.3:
                yield Pair(known, chance.choice(others), UNSUPPORTED, "other fact")


def stray_pairs(chats: Sequence[list[VoiceTurn]], chance: random.Random) -> Iterator[Pair]:
    """Facts with no evidence at all, and the bad small talk of turns without evidence beside some."""
    turns = [turn for chat in chats for turn in chat]
    informed = [turn for turn in turns if turn.evidence]
    for turn in turns:
        if not turn.evidence:
            other = chance.choice(informed)
            yield Pair(premise(None), other.fact, UNSUPPORTED, "other fact")
            yield from (Pair(premise(other.evidence), text, UNSUPPORTED, kind) for kind, text in turn.broken)


def draft_pairs(split: str, passages: Mapping[str, Passage]) -> Iterator[Pair]:
    """Sentences that BART really wrote, model-labelled. Its faults are not those that a writer thinks up."""
    labels = {"supported": SUPPORTED, "no claim": NO_CLAIM, "unsupported": UNSUPPORTED}
    for record in records(HERE / f"voice/drafts-{split}.jsonl"):
        source = voice.joined([passages[key] for key in record["evidence"]])
        for label, text in record["sentences"]:
            yield Pair(premise(source), voice.spelled(text, source.text), labels[label], f"BART's, {label}")


def written_pairs(split: str, passages: Mapping[str, Passage]) -> list[Pair]:
    chats, chance = voice.read_chats(split, passages), random.Random(0)
    own = [pair for chat in chats for pair in turn_pairs(chat, chance)]
    return [*own, *stray_pairs(chats, chance)]


def second_round(written: Sequence[Pair], drafts: Sequence[Pair]) -> list[Pair]:
    """BART's facts twice over, among enough of the written pairs that their lessons stay."""
    chance = random.Random(1)
    facts = [pair for pair in drafts if pair.label != NO_CLAIM]
    binding = [pair for pair in written if pair.is_binding]
    return [*facts, *facts, *binding, *chance.sample(written, len(facts) * 3 // 2)]


def train(model: Entailment, pairs: Sequence[Pair], rate: float) -> None:
    """One pass."""
    order = random.Random(0).sample(pairs, len(pairs))
    batches = [order[start : start + BATCH] for start in range(0, len(order), BATCH)]
    optimizer = torch.optim.AdamW(model.trained.parameters(), rate, weight_decay=0.01, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, rate, len(batches), pct_start=0.06, cycle_momentum=False)
    for step, batch in enumerate(batches):
        with torch.autocast(model.device.type, torch.bfloat16, enabled=precision.fast_bf16(model.device)):
            logits = model.logits([(pair.premise, pair.sentence) for pair in batch])
        loss = _loss(logits, batch)
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.trained.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        if step % 200 == 0:
            print(f"step {step} of {len(batches)}: loss {loss.item():.3f}", flush=True)


def _loss(logits: torch.Tensor, batch: Sequence[Pair]) -> torch.Tensor:
    labels = torch.tensor([pair.label for pair in batch], device=logits.device)
    binding = torch.tensor([float(bool(pair.is_binding)) for pair in batch], device=logits.device)
    classes = F.cross_entropy(logits[:, :3], labels, reduction="none", ignore_index=_ONLY_BINDING)
    binds = F.binary_cross_entropy_with_logits(logits[:, 3], binding, reduction="none")
    return torch.where(labels == _ONLY_BINDING, binds, classes).mean()


def fit_bar(model: Entailment, pairs: Sequence[Pair]) -> float:
    """Prints the share of each kind of pair that passes it."""
    verdicts = model([(pair.premise, pair.sentence) for pair in pairs])
    scores = np.array([verdict.supported + verdict.no_claim for verdict in verdicts])
    is_broken = [pair.label == UNSUPPORTED and not pair.kind.startswith("BART") for pair in pairs]
    bar = float(np.quantile(scores[is_broken], 1 - LET_THROUGH))
    passed = defaultdict(list)
    for pair, verdict, score in zip(pairs, verdicts, scores, strict=True):
        if pair.label == _ONLY_BINDING:
            passed[f"judged binding, where the label is {pair.is_binding}"].append(verdict.binding > 0.5)
        else:
            passed[pair.kind].append(score >= bar)
    print(f"The bar is {bar:.4f}. Percent of the validation sentences that pass it:")
    for kind, own in sorted(passed.items()):
        print(f"  {kind}: {100 * np.mean(own):.1f} of {len(own)}")
    return bar


def fit_fact_bar(model: Entailment, passages: Mapping[str, Passage]) -> float:
    """The lowest bar that is safe for the shipped model, which errs more subtly than the broken sentences."""
    scored = []
    for record in records(HERE / "voice/facts-valid.jsonl"):
        source = voice.joined([passages[key] for key in record["evidence"]])
        facts = voice.spelled(record["facts"], source.text)
        if not repeats(facts, source):
            verdicts = model([(premise(source), sentence) for sentence in sentences(facts)])
            scored.append((min(verdict.supported for verdict in verdicts), record["supported"]))
    scores, is_supported = np.array(sorted(scored, reverse=True)).T
    unsupported_share = np.cumsum(1 - is_supported) / np.arange(1, len(scores) + 1)
    last = np.flatnonzero(unsupported_share <= UNSUPPORTED_FACTS)[-1]
    print(f"The bar for facts is {scores[last]:.4f}. {last + 1} of {len(scores)} labelled facts pass it.")
    return float(scores[last])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds wikipedia_leads.jsonl.gz, manuals/ and grounded/")
    parser.add_argument("--out", type=Path, default=ADAPTERS)
    parser.add_argument("--only-fact-bar", action="store_true", help="keep the adapters, as after a new BART model")
    args = parser.parse_args()
    torch.manual_seed(0)
    passages = evidence.by_key(args.data)
    if args.only_fact_bar:
        fact_bar = torch.tensor(fit_fact_bar(Entailment("auto"), passages))
        write_whole(args.out, save(load_file(ADAPTERS) | {"fact_bar": fact_bar}))
        return
    model = Entailment(None, torch.device("cuda" if torch.cuda.is_available() else "cpu"), adapters=None)
    written = written_pairs("train", passages)
    train(model, written, FIRST_RATE)
    first = {name: value.detach().clone() for name, value in model.trained.items()}
    train(model, second_round(written, list(draft_pairs("train", passages))), SECOND_RATE)
    # The second round alone doubts fair rewordings, so the two rounds' weights are averaged.
    stored = {name: ((first[name] + value.detach()) / 2).cpu().half() for name, value in model.trained.items()}
    model.trained.load_state_dict(stored)
    model.pack("auto")
    stored["bar"] = torch.tensor(fit_bar(model, [*written_pairs("valid", passages), *draft_pairs("valid", passages)]))
    stored["fact_bar"] = torch.tensor(fit_fact_bar(model, passages))
    write_whole(args.out, save(stored))


if __name__ == "__main__":
    main()
