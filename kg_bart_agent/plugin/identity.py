"""What makes a training command the same run as before. A model keeps only hashes, as a value may be a private path."""

import hashlib
from collections.abc import Iterable

from parlai.core.opt import Opt

from kg_bart_agent.plugin.options import flag

Hashes = dict[str, str]

# With the data and the architecture, these are the run.
DEFINING = (
    "seed",
    "multitask_weights",
    "history_size",
    "max_knowledge",
    "training_top_k",
    "key_penalty",
    "key_weight",
    "dropout",
    "weight_decay",
    "warmup_updates",
    "lr_scheduler",
    "text_truncate",
    "label_truncate",
)
# A user changes these to rescue a run, so they count only once it has nothing left to train.
ADJUSTABLE = ("batchsize", "update_freq", "learningrate", "gradient_clip", "optimizer")
# Validation scores from before a change to one of these cannot be compared with those after it.
SCORING = ("validation_max_exs", "knowledge_top_k", "gold_knowledge", "shortlist", "selector", "reranker")


def digest(value: object) -> str:
    return hashlib.blake2b(repr(value).encode(), digest_size=8).hexdigest()


def option_hashes(opt: Opt, names: Iterable[str]) -> Hashes:
    return {flag(name): digest(opt.get(name)) for name in names}


def differences(stored: Hashes, given: Hashes) -> list[str]:
    """Only what both have is compared, so a run that another release began still resumes."""
    return [name for name in given if stored.get(name, given[name]) != given[name]]
