"""CTranslate2, given our amount of work and its own quickest settings.

It cannot load our model, so it runs plain BART on sequences of our lengths. Its output layer is cut to the
tokens that our search scores. A vocabulary map would do the same, but copies those rows at every call.
"""

import os
import pickle
import subprocess
import sys
from pathlib import Path
from typing import Any

import torch
from ctranslate2.converters import TransformersConverter
from ctranslate2.specs import TransformerEncoderModelSpec

from benchmarks.common import ROUNDS
from benchmarks.speed.jobs import Job, Setting
from kg_bart_agent.model.hub import REVISIONS

END_BIAS = 1000.0  # makes `</s>` outscore every other token
Jobs = dict[str, list[Job]]  # by the name of the work


def backends() -> dict[str, dict[str, str]]:
    """The environment variables of each backend that this processor can run."""
    capabilities = torch.cpu.get_capabilities()
    if not capabilities.get("avx2"):
        return {"its default backend": {}}
    found = {
        "oneDNN": {"CT2_USE_MKL": "0"},
        "packed MKL": {"CT2_USE_MKL": "1", "CT2_PACKED_GEMM": "1"},
    }
    if torch.backends.cpu.get_cpu_capability() == "AVX512":  # its own kernels use AVX2 unless they are told to
        for name, variables in list(found.items()):
            found[f"{name} with AVX-512"] = {**variables, "CT2_FORCE_CPU_ISA": "AVX512"}
    return found


class BartConverter(TransformersConverter):
    """BART with a cut vocabulary. It ends a reply as soon as it may, so a forced prefix sets the reply's length."""

    def __init__(self, bart_model: str, vocabulary_size: int, encoder_layers: int | None = None) -> None:
        super().__init__(bart_model, revision=REVISIONS.get(bart_model))
        self.vocabulary_size = vocabulary_size
        self.encoder_layers = encoder_layers

    def load_model(self, *args: Any, **options: Any) -> Any:
        bart = super().load_model(*args, **options)
        bart.resize_token_embeddings(self.vocabulary_size)
        bart.final_logits_bias[0, bart.config.eos_token_id] = END_BIAS
        if self.encoder_layers is not None:
            bart.config.encoder_layers = self.encoder_layers
        return bart


class EncoderConverter(BartConverter):
    """The encoder alone, so that encoding a passage does not pay for a decoding step."""

    def _load(self) -> TransformerEncoderModelSpec:
        whole = super()._load()
        spec = TransformerEncoderModelSpec(whole.encoder)
        spec.register_vocabulary(whole._vocabularies["source"][0])
        return spec


class Ct2:
    def __init__(self, bart_model: str, vocabulary_size: int, folder: Path) -> None:
        self.folder = folder
        # A translator always encodes its source. With one encoder layer, there is little time to subtract for that.
        converters = {
            "encoder": EncoderConverter(bart_model, vocabulary_size),
            "translator": BartConverter(bart_model, vocabulary_size, encoder_layers=1),
            "translator_encoder": EncoderConverter(bart_model, vocabulary_size, encoder_layers=1),
        }
        for name, converter in converters.items():
            converter.convert(str(folder / name), quantization="int8")
        print(f"  CTranslate2 scores {vocabulary_size:,} tokens", flush=True)

    def seconds(self, jobs: Jobs) -> dict[str, float]:
        """The total for each work, under the setting that was quickest for it."""
        chosen = self._quickest_settings(jobs)
        totals = {}
        for backend in backends():
            tasks = {}
            for name, setting in chosen.items():
                if setting.backend == backend:
                    tasks[name] = (setting, jobs[name])
            if tasks:
                totals |= self._in_process(backend, "measure", tasks, ROUNDS)
        return totals

    def _quickest_settings(self, jobs: Jobs) -> dict[str, Setting]:
        """Try every setting on one typical job of each work."""
        typical = {name: _median_job(own_jobs) for name, own_jobs in jobs.items()}
        trials: dict[str, dict[Setting, float]] = {name: {} for name in jobs}
        for backend in backends():
            results = self._in_process(backend, "trial", typical, backend, torch.get_num_threads())
            for name, times in results.items():
                trials[name] |= times
        chosen = {}
        for name, times in trials.items():
            chosen[name] = min(times, key=times.__getitem__)
            print(f"  CTranslate2's quickest of {len(times)} settings for {name}: {chosen[name]}", flush=True)
        return chosen

    def _in_process(self, backend: str, function: str, *arguments: object) -> Any:
        """Call a function of `ct2_worker` in a new process.

        CTranslate2 reads its environment only once, and two OpenMP thread pools in one process slow each other.
        """
        command = [sys.executable, "-m", "benchmarks.speed.ct2_worker"]
        request = pickle.dumps((function, (self.folder, *arguments)))
        environment = os.environ | backends()[backend]
        result = subprocess.run(command, input=request, stdout=subprocess.PIPE, env=environment, check=True)
        return pickle.loads(result.stdout)


def _median_job(jobs: list[Job]) -> Job:
    by_size = sorted(jobs, key=lambda job: sum(job.reply_lengths or job.source_lengths))
    return by_size[len(jobs) // 2]
