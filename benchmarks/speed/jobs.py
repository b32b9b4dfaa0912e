"""What the benchmark asks of its CTranslate2 process. It imports nothing heavy, as both sides read it."""

from dataclasses import dataclass, field

FILLER = 100  # the token id that every sequence is made of; the time does not depend on which it is


@dataclass(frozen=True)
class Job:
    """Encode sequences of these lengths. With `reply_lengths`, decode from memories of these lengths instead."""

    source_lengths: list[int]
    reply_lengths: list[int] = field(default_factory=list)
    beam_size: int = 1


@dataclass(frozen=True)
class Setting:
    """One way to run CTranslate2."""

    backend: str  # names the environment variables of its process
    compute_type: str
    workers: int  # `inter_threads`, which share a batch between them
    threads: int  # `intra_threads`, for each worker

    def __str__(self) -> str:
        return f"{self.compute_type} on {self.backend}, inter_threads {self.workers}, intra_threads {self.threads}"
