"""CTranslate2 at int8, doing our amount of work. It cannot load our model, so it runs plain BART."""

import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import ctranslate2
import torch
from ctranslate2.converters import TransformersConverter
from ctranslate2.specs import TransformerEncoderModelSpec

from benchmarks.common import seconds


class EncoderConverter(TransformersConverter):
    """The encoder alone, so that encoding a passage does not pay for a decoding step."""

    def _load(self) -> TransformerEncoderModelSpec:
        whole = super()._load()
        spec = TransformerEncoderModelSpec(whole.encoder)
        spec.register_vocabulary(whole._vocabularies["source"][0])
        return spec


class Ct2:
    def __init__(self, bart_model: str) -> None:
        options = {"device": "cpu", "compute_type": "int8", "intra_threads": torch.get_num_threads()}
        with tempfile.TemporaryDirectory() as folder:
            TransformersConverter(bart_model).convert(f"{folder}/whole", quantization="int8")
            EncoderConverter(bart_model).convert(f"{folder}/encoder", quantization="int8")
            self.translator = ctranslate2.Translator(f"{folder}/whole", **options)
            self.encoder = ctranslate2.Encoder(f"{folder}/encoder", **options)
        self.decode([([50], [5])], 1)

    def _timed(self, call: Callable[[Any], object], inputs: Iterable[Any]) -> float:
        """Each engine's idle threads spin for a while, and would slow whichever is timed next."""
        time.sleep(1)
        spent = seconds(lambda: [call(one) for one in inputs])
        time.sleep(1)
        return spent

    def encode(self, turns: Iterable[Sequence[int]]) -> float:
        """Seconds to encode each turn's sequence lengths, sorted into small batches to spare it padding."""
        batches = (sorted(lengths)[at : at + 12] for lengths in turns for at in range(0, len(lengths), 12))
        return self._timed(self.encoder.forward_batch, [[[100] * size for size in batch] for batch in batches])

    def decode(self, batches: Sequence[tuple[Sequence[int], Sequence[int]]], beams: int) -> float:
        """Seconds for batches of memory and reply lengths: translations, less the encoding that they include.

        A batch shares one length limit, so it decodes its replies' mean length.
        """

        def translate(batch: tuple[Sequence[int], Sequence[int]]) -> None:
            length = round(sum(batch[1]) / len(batch[1]))
            options = {"beam_size": beams, "min_decoding_length": length, "max_decoding_length": length}
            self.translator.translate_batch([["Ġthe"] * size for size in batch[0]], no_repeat_ngram_size=3, **options)

        sources = [[[100] * size for size in memories] for memories, _ in batches]
        return self._timed(translate, batches) - self._timed(self.encoder.forward_batch, sources)
