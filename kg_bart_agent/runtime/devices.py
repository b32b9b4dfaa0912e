"""Choosing the processor that runs the models."""

import re
import warnings

import torch

from kg_bart_agent.errors import KgBartError


def choose_device(name: str | torch.device = "auto") -> torch.device:
    """`auto` is the GPU if PyTorch can run on it, and otherwise the CPU."""
    name = str(name)
    if not re.fullmatch(r"auto|cpu|cuda(:(0|[1-9][0-9]*))?", name):
        raise KgBartError(f"Unknown device {name!r}: choose auto, cpu, cuda or cuda:N.")
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    if name != "auto":
        return _working_gpu(name)
    try:
        return _working_gpu("cuda")
    except KgBartError as error:
        warnings.warn(f"Running on the CPU. {error}", stacklevel=2)
        return torch.device("cpu")


def _working_gpu(name: str) -> torch.device:
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if int(name.partition(":")[2] or 0) >= count:
        raise KgBartError(
            f"There is no device {name}: PyTorch {torch.__version__} finds {count} GPU(s). Use --device auto."
        )
    try:
        # PyTorch also lists the cards that it has no kernels for, so one is run.
        probe = torch.ones(1, device=name)
        probe.add(1).item()
    except RuntimeError as error:
        cause = str(error).partition("\n")[0]
        raise KgBartError(
            f"PyTorch {torch.__version__} cannot run on {name} ({cause}). "
            "Use --device cpu, or install a PyTorch that was built for this card."
        ) from error
    return probe.device
