"""CTranslate2 at int8, doing our amount of work. It cannot load our model, so it runs plain BART.

It gets a process of its own: two OpenMP thread pools in one process slow each other by up to half.
"""

import multiprocessing
import tempfile
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import ctranslate2
import torch
from ctranslate2.converters import TransformersConverter
from ctranslate2.specs import TransformerEncoderModelSpec, TransformerSpec

from benchmarks.common import ROUNDS, seconds

Batches = Sequence[tuple[Sequence[int], Sequence[int]]]  # of memory lengths and reply lengths


class EncoderConverter(TransformersConverter):
    """The encoder alone, so that encoding a passage does not pay for a decoding step."""

    def _load(self) -> TransformerEncoderModelSpec:
        whole = super()._load()
        spec = TransformerEncoderModelSpec(whole.encoder)
        spec.register_vocabulary(whole._vocabularies["source"][0])
        return spec


class EndingConverter(TransformersConverter):
    """A BART that ends its reply as soon as it may, so that a forced opening sets each reply's length."""

    def _load(self) -> TransformerSpec:
        whole = super()._load()
        tokens = whole._vocabularies["target"][0]
        whole.decoder.projection.bias = 1000.0 * (torch.arange(len(tokens)) == tokens.index("</s>"))
        return whole


class Ct2:
    def __init__(self, bart_model: str) -> None:
        self.folder = tempfile.TemporaryDirectory()
        EndingConverter(bart_model).convert(f"{self.folder.name}/whole", quantization="int8")
        EncoderConverter(bart_model).convert(f"{self.folder.name}/encoder", quantization="int8")

    def encode(self, turns: Iterable[Sequence[int]]) -> float:
        """Seconds to encode each turn's sequence lengths, sorted into small batches to spare it padding."""
        batches = [sorted(lengths)[at : at + 12] for lengths in turns for at in range(0, len(lengths), 12)]
        return self._apart(_encode, batches)

    def decode(self, batches: Batches, beams: int) -> float:
        """Seconds for whole translations, less the encoding that they include."""
        return self._apart(_translate, batches, beams) - self._apart(_encode, [lengths for lengths, _ in batches])

    def _apart(self, timed: Callable[..., float], *arguments: object) -> float:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            return process.submit(timed, Path(self.folder.name), *arguments).result()


def _load(kind: Any, path: Path) -> Any:
    return kind(str(path), compute_type="int8", intra_threads=torch.get_num_threads())


def _fastest(call: Callable[[Any], object], inputs: Sequence[Any]) -> float:
    return sum(min(seconds(lambda: call(one)) for _ in range(ROUNDS)) for one in inputs)  # noqa: B023


def _encode(folder: Path, batches: Sequence[Sequence[int]]) -> float:
    encoder = _load(ctranslate2.Encoder, folder / "encoder")
    return _fastest(encoder.forward_batch, [[[100] * size for size in batch] for batch in batches])


def _translate(folder: Path, batches: Batches, beams: int) -> float:
    """A forced token costs it the same step as a chosen one. With no length penalty, it stops at the first ending."""
    translator = _load(ctranslate2.Translator, folder / "whole")

    def translate(batch: tuple[Sequence[int], Sequence[int]]) -> None:
        sources, openings = [["Ġthe"] * size for size in batch[0]], [["Ġthe"] * (size - 1) for size in batch[1]]
        options = {"beam_size": beams, "length_penalty": 0, "min_decoding_length": 0, "no_repeat_ngram_size": 3}
        if [found.hypotheses[0] for found in translator.translate_batch(sources, openings, **options)] != openings:
            raise RuntimeError("CTranslate2 did not write replies of our lengths.")

    return _fastest(translate, batches)
