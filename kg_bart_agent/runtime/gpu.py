"""Keeping a GPU busy: asynchronous copies, and CUDA graphs.

On a CPU each of these does the plain thing, so both devices run the same callers.
"""

from collections.abc import Callable

import torch
from torch import Tensor


def send(values: object, device: torch.device) -> Tensor:
    """Numbers from the host, as a tensor on `device`."""
    tensor = torch.as_tensor(values)
    if device.type != "cuda":
        return tensor
    return tensor.pin_memory().to(device, non_blocking=True)  # an ordinary copy would wait for all queued work


class AsyncHostCopy:
    """Copies to the host that wait only for the work that was queued before them."""

    def __init__(self, *tensors: Tensor) -> None:
        self._copies = [tensor.detach().to("cpu", non_blocking=True) for tensor in tensors]
        self._copied: torch.cuda.Event | None = None
        if tensors[0].is_cuda:
            self._copied = torch.cuda.current_stream(tensors[0].device).record_event()

    def ready(self) -> bool:
        return self._copied is None or self._copied.query()

    def wait(self) -> list[Tensor]:
        if self._copied is not None:
            self._copied.synchronize()
        return self._copies


class CudaGraphs:
    """Captures CUDA graphs, one after another, in one memory pool.

    A decoding step is hundreds of small kernels. A graph launches them all in one call from Python.
    """

    def __init__(self) -> None:
        self._stream: torch.cuda.Stream | None = None
        self._last_graph: torch.cuda.CUDAGraph | None = None  # kept because a pool lives only while a graph does

    def capture(self, function: Callable[..., Tensor], *examples: Tensor) -> Callable[..., Tensor]:
        """`function`, for inputs shaped like `examples`.

        Each call overwrites the result of the one before, and the next capture invalidates this one.
        """
        if not examples[0].is_cuda:
            return function
        if self._last_graph is None:
            self._stream = torch.cuda.Stream(examples[0].device)
            pool = None
        else:
            pool = self._last_graph.pool()
        graph = torch.cuda.CUDAGraph()
        static_inputs = [torch.empty_like(example) for example in examples]
        with torch.cuda.stream(self._stream):  # `torch.cuda.graph` would also empty the allocator's cache
            graph.capture_begin(pool, capture_error_mode="thread_local")
            try:
                static_output = function(*static_inputs)
            finally:
                graph.capture_end()
        self._last_graph = graph

        def replay(*inputs: Tensor) -> Tensor:
            for static_input, value in zip(static_inputs, inputs, strict=True):
                static_input.copy_(value)
            graph.replay()
            return static_output

        return replay
