"""Keeping a GPU busy: copies that do not wait for it, and steps that are launched in one call.

On a CPU each of these does the plain thing, so both devices run the same callers.
"""

from collections.abc import Callable

import torch
from torch import Tensor


def send(values: object, device: torch.device) -> Tensor:
    """Numbers from the host, as a tensor. An ordinary copy would wait for all queued work."""
    tensor = torch.as_tensor(values)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor


class Fetch:
    """Copies to the host that wait only for the work that was queued before them."""

    def __init__(self, *tensors: Tensor) -> None:
        self._copies = [tensor.detach().to("cpu", non_blocking=True) for tensor in tensors]
        self._done = torch.cuda.current_stream(tensors[0].device).record_event() if tensors[0].is_cuda else None

    def ready(self) -> bool:
        return self._done is None or self._done.query()

    def wait(self) -> list[Tensor]:
        if self._done is not None:
            self._done.synchronize()
        return self._copies


class Recorder:
    """Records a function as a CUDA graph: a decoding step is hundreds of small kernels, each launched from Python."""

    def __init__(self) -> None:
        self._last: tuple[torch.cuda.Stream, torch.cuda.CUDAGraph] | None = None

    def record(self, function: Callable[..., Tensor], *examples: Tensor) -> Callable[..., Tensor]:
        """For inputs shaped like `examples`. A result lasts until the next call, a recording until the next one."""
        if not examples[0].is_cuda:
            return function
        stream, pool = (
            (self._last[0], self._last[1].pool()) if self._last else (torch.cuda.Stream(examples[0].device), None)
        )
        graph, inputs = torch.cuda.CUDAGraph(), [torch.empty_like(example) for example in examples]
        with torch.cuda.stream(stream):  # `torch.cuda.graph` would also empty the allocator's cache
            graph.capture_begin(pool, capture_error_mode="thread_local")
            try:
                output = function(*inputs)
            finally:
                graph.capture_end()
        self._last = stream, graph  # its memory is reused only while it lives

        def replay(*values: Tensor) -> Tensor:
            for held, value in zip(inputs, values, strict=True):
                held.copy_(value)
            graph.replay()
            return output

        return replay
