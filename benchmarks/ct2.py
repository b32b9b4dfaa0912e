"""CTranslate2 at int8, doing our amount of work. It cannot load our model, so it runs plain BART."""

import tempfile
from collections.abc import Sequence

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
        device = "cuda" if torch.cuda.is_available() else "cpu"
        options = {"device": device, "compute_type": "int8", "intra_threads": torch.get_num_threads()}
        with tempfile.TemporaryDirectory() as folder:
            TransformersConverter(bart_model).convert(f"{folder}/whole", quantization="int8")
            EncoderConverter(bart_model).convert(f"{folder}/encoder", quantization="int8")
            self.translator = ctranslate2.Translator(f"{folder}/whole", **options)
            self.encoder = ctranslate2.Encoder(f"{folder}/encoder", **options)
        self.decode([50], [5], 1)

    def encode(self, lengths: Sequence[int]) -> float:
        """Seconds to encode sequences of these lengths, sorted into small batches to spare it padding."""
        rows = [[100] * length for length in sorted(lengths)]
        return seconds(lambda: [self.encoder.forward_batch(rows[at : at + 12]) for at in range(0, len(rows), 12)])

    def decode(self, memories: Sequence[int], replies: Sequence[int], beams: int) -> float:
        """Seconds to project the memories and decode: a translation, less the encoding that it includes.

        A batch shares one length limit, so it decodes the replies' mean length.
        """
        length = round(sum(replies) / len(replies))
        sources = [["Ġthe"] * size for size in memories]
        options = {"beam_size": beams, "min_decoding_length": length, "max_decoding_length": length}
        whole = seconds(lambda: self.translator.translate_batch(sources, no_repeat_ngram_size=3, **options))
        return whole - seconds(lambda: self.encoder.forward_batch([[100] * size for size in memories]))
