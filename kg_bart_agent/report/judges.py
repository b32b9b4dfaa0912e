"""Scores that need no reference reply. Each loads its public models by name when it is made."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from kg_bart_agent.model import hub
from kg_bart_agent.model.bert import EMBEDDER, ENTAILMENT, shared_embedder
from kg_bart_agent.model.pretrained import reading
from kg_bart_agent.model.tokens import encodable
from kg_bart_agent.runtime import precision
from kg_bart_agent.runtime.devices import choose_device
from kg_bart_agent.words import terms, words

MASKED_LM = "FacebookAI/roberta-base"
_MOST_TOKENS = 256  # that a judge reads
_BATCH_SIZE = 16


class Exchange(NamedTuple):
    context: Sequence[str]
    passages: Sequence[str]
    reply: str


class Judge(Protocol):
    models: ClassVar[tuple[str, ...]]

    def __call__(self, exchanges: Sequence[Exchange]) -> dict[str, list[float]]: ...


class _StockModel:
    """A model on stock `transformers`, at this machine's best precision."""

    def __init__(self, name: str, kind: str) -> None:
        import transformers

        transformers.logging.disable_progress_bar()
        self.device = choose_device()
        with reading(name, "Or leave out --scores."):
            folder = hub.model_folder(name)
            self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder, split_special_tokens=True)
            self.model = getattr(transformers, kind).from_pretrained(folder).to(self.device).eval()
        self.precision = precision.floating_point(self.device, self.model.config.hidden_size)
        self.model.to(torch.bfloat16 if self.precision == "bf16" else torch.float32)

    def tokens(self, *columns: Sequence[str]) -> Any:
        texts = []
        for column in columns:
            texts.append([encodable(text) for text in column])
        batch = self.tokenizer(*texts, padding=True, truncation=True, max_length=_MOST_TOKENS, return_tensors="pt")
        return batch.to(self.device)


def overlap(passage: str, reply: str) -> float:
    """The share of the reply's words that the passage has."""
    own, known = words(reply), set(words(passage))
    return sum(word in known for word in own) / max(1, len(own))


class Groundedness(_StockModel):
    """From 0 to 1, for the passage that supports the reply best: the mean of entailment and word overlap."""

    models: ClassVar[tuple[str, ...]] = (ENTAILMENT,)

    def __init__(self) -> None:
        super().__init__(ENTAILMENT, "AutoModelForSequenceClassification")

    def __call__(self, exchanges: Sequence[Exchange]) -> dict[str, list[float]]:
        pairs = set()
        for exchange in exchanges:
            for passage in exchange.passages:
                pairs.add((passage, exchange.reply))
        support = self._support(pairs)
        scores = []
        for exchange in exchanges:
            own = [support[passage, exchange.reply] for passage in exchange.passages]
            scores.append(max(own, default=0.0))
        return {"groundedness": scores}

    @torch.inference_mode()
    def _support(self, pairs: set[tuple[str, str]]) -> dict[tuple[str, str], float]:
        """The score of each (passage, reply)."""
        by_length = sorted(pairs, key=lambda pair: (len(pair[0]) + len(pair[1]), pair))  # for less padding
        entailment_label = self.model.config.label2id["entailment"]
        support = {}
        for start in tqdm(range(0, len(by_length), _BATCH_SIZE), "groundedness", unit=" batches"):
            batch = by_length[start : start + _BATCH_SIZE]
            passages, replies = zip(*batch, strict=True)
            logits = self.model(**self.tokens(passages, replies)).logits
            entailments = logits.float().softmax(-1)[:, entailment_label].tolist()
            for pair, entailment in zip(batch, entailments, strict=True):
                support[pair] = (entailment + overlap(*pair)) / 2
        return support


class Usr(_StockModel):
    """After Mehri and Eskenazi (2020), from models that were never tuned on dialogue or on ratings."""

    models: ClassVar[tuple[str, ...]] = (MASKED_LM, EMBEDDER)
    # The mean and standard deviation of each part, over human replies in Wizard of Wikipedia's validation turns.
    HUMAN = {
        "usr_natural": (-2.08, 1.04),
        "usr_context": (0.40, 0.19),
        "usr_knowledge": (0.61, 0.21),
        "usr_specific": (2.22, 0.32),
    }

    def __init__(self) -> None:
        super().__init__(MASKED_LM, "AutoModelForMaskedLM")
        self.embed = shared_embedder(EMBEDDER, self.precision, self.device)

    def __call__(self, exchanges: Sequence[Exchange]) -> dict[str, list[float]]:
        rows = [self.parts(exchange) for exchange in tqdm(exchanges, "USR", unit=" replies")]
        raw = np.array(rows).reshape(-1, len(self.HUMAN))  # [exchanges, parts], even with no exchanges
        mean, spread = np.array(list(self.HUMAN.values())).T
        standardised = (raw - mean) / spread
        by_part = dict(zip(self.HUMAN, standardised.T.tolist(), strict=True))
        return {"usr": standardised.mean(1).tolist(), **by_part}

    def parts(self, exchange: Exchange) -> tuple[float, ...]:
        """Naturalness; nearness in meaning to the last line, and to the nearest passage; and how much it says."""
        context, passages, reply = exchange
        vectors = self.embed([reply, *context[-1:], *passages])

        def nearest(texts: Sequence[str]) -> float:
            return max((float(vectors[reply] @ vectors[text]) for text in texts), default=0.0)

        specificity = math.log1p(len(terms(reply)))
        return self._naturalness(reply), nearest(context[-1:]), nearest(passages), specificity

    @torch.inference_mode()
    def _naturalness(self, reply: str) -> float:
        """The mean log-probability of each token when it alone is masked."""
        ids: Tensor = self.tokens([reply or "."]).input_ids[0]
        places = torch.arange(1, len(ids) - 1, device=self.device)  # all but <s> and </s>
        # One row for each place, with that token masked.
        masked = ids.repeat(len(places), 1).scatter_(1, places[:, None], self.tokenizer.mask_token_id)
        states = self.model.base_model(masked).last_hidden_state[places - 1, places]
        return -torch.nn.functional.cross_entropy(self.model.lm_head(states).float(), ids[places]).item()


JUDGES: dict[str, type[Judge]] = {"groundedness": Groundedness, "usr": Usr}
