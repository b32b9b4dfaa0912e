"""Matrix products at the precision that the hardware does best.

On x86, oneDNN is called directly: PyTorch's default routes fp32 to MKL, which runs at less than
half speed on AMD processors, and it packs the weights again on every call.

Those operators are private to PyTorch, so each is tried once, and `F.linear` stands in for one that fails.
"""

import os
import warnings
from collections.abc import Callable
from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor

from kg_bart_agent.errors import KgBartError

Kernel = Callable[[Tensor], Tensor]
PRECISIONS = ("auto", "fp32", "bf16", "int8")
_BLOCK_ROWS = 256  # of a matrix that are rounded at once, in the processor's cache
ONLY_INFERENCE = "int8 is for inference on an x86 CPU. Use --precision auto."
NARROW = 256  # below this model width, converting the inputs costs more than a product saves


@cache
def _cpu_has(*features: str) -> bool:
    """With oneDNN held to older instructions, only AVX2 is counted on: int8 for VNNI would overflow there."""
    if os.environ.get("ONEDNN_MAX_CPU_ISA") or os.environ.get("DNNL_MAX_CPU_ISA"):
        features = ("avx2",) if "avx2" in features else ()
    return any(torch.cpu.get_capabilities().get(name) for name in features)


def _onednn(device: torch.device) -> bool:
    return device.type == "cpu" and _cpu_has("avx2") and torch.backends.mkldnn.is_available()


@cache
def _works(packer: Callable[[Tensor, Tensor], Kernel]) -> bool:
    """Whether this build of PyTorch has a kernel's private operators, with the arguments that we give them."""
    ones = torch.ones(8, 8)
    try:
        packer(ones, ones[0])(ones)
    except (AttributeError, RuntimeError, TypeError):
        return False
    return True


def has_vnni() -> bool:
    return _cpu_has("avx512_vnni", "avx_vnni")


def has_amx() -> bool:
    return _cpu_has("amx_bf16")


def fast_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return _cpu_has("avx512_bf16", "amx_bf16")


def resolve(precision: str, device: torch.device, width: int) -> str:
    """For inference: turn `auto` into what this device runs fastest, and refuse what it cannot run."""
    if precision not in PRECISIONS:
        raise KgBartError(f"Unknown precision {precision!r}: choose from {', '.join(PRECISIONS)}.")
    if precision == "int8" and not _onednn(device):
        raise KgBartError(ONLY_INFERENCE)
    if precision != "auto":
        return precision
    if width >= NARROW and _onednn(device) and _works(_pack_int8):
        return "int8"
    return floating_point(device, width)


def floating_point(device: torch.device, width: int) -> str:
    """What `auto` means in training, and wherever a score must be near exact."""
    return "bf16" if width >= NARROW and fast_bf16(device) else "fp32"


def linear(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """`F.linear`, with gradients, by the quickest route."""
    is_worthwhile = x.size(-1) >= NARROW and _onednn(x.device) and not torch.is_autocast_enabled("cpu")
    if is_worthwhile and _works(_differentiable):
        return _differentiable(weight, bias)(x)
    return F.linear(x, weight, bias)


def _differentiable(weight: Tensor, bias: Tensor) -> Kernel:
    def kernel(x: Tensor) -> Tensor:
        rows = torch.ops.aten.mkldnn_linear(x.flatten(0, -2).to_mkldnn(), weight, bias).to_dense()
        return rows if x.dim() == 2 else rows.unflatten(0, x.shape[:-1])

    return kernel


def pack(weight: Tensor, bias: Tensor, precision: str, input_peaks: Tensor | None = None) -> Kernel:
    """A layer for inference alone, with its own copy of the weights in the layout that it reads.

    `input_peaks`, the size that each input reaches on some text, make int8 more exact.
    """
    if precision == "int8":
        if _works(_pack_int8):
            return _pack_int8(weight, bias) if input_peaks is None else _pack_smoothed(weight, bias, input_peaks)
        warnings.warn(f"PyTorch {torch.__version__} cannot run our int8 layers, so they run in fp32.", stacklevel=1)
    dtype = torch.bfloat16 if precision == "bf16" else torch.float32
    weight, bias = weight.to(dtype), bias.to(dtype)
    is_native = precision != "bf16" or fast_bf16(weight.device)
    if _onednn(weight.device) and is_native and _works(_pack_float):
        return _pack_float(weight, bias)
    return lambda x: F.linear(x.to(dtype), weight, bias)


def _pack_float(weight: Tensor, bias: Tensor) -> Kernel:
    dtype = weight.dtype  # the kernel must not keep the unpacked weight alive
    packed = torch.ops.mkldnn._reorder_linear_weight(weight, 64)
    product = torch.ops.mkldnn._linear_pointwise.default
    return lambda x: product(x.to(dtype), packed, bias, "none", [], "")


def _pack_smoothed(weight: Tensor, bias: Tensor, input_peaks: Tensor) -> Kernel:
    """SmoothQuant: a few inputs are far larger than the rest, so part of their size moves into the weights."""
    shrink = input_peaks.clamp(min=input_peaks.median() + 1e-12).rsqrt()
    kernel = _pack_int8(weight / shrink, bias)
    return lambda x: kernel(x * shrink)


def _pack_int8(weight: Tensor, bias: Tensor) -> Kernel:
    """One scale for each output and one for each token, so no token depends on its batch."""
    # Without VNNI, pairs of products are summed in 16 bits, which 8-bit weights would overflow.
    levels = 127 if has_vnni() else 63
    step = (torch.maximum(weight.amax(1), -weight.amin(1)) / levels).clamp_(min=1e-12)
    rounded = torch.empty_like(weight, dtype=torch.int8)
    for start in range(0, len(weight), _BLOCK_ROWS):
        rows = slice(start, start + _BLOCK_ROWS)
        rounded[rows] = (weight[rows] / step[rows, None]).round_()
    packed = torch.ops.onednn.qlinear_prepack(rounded, None)
    scales, zeros, bias = step / 127, torch.zeros_like(step, dtype=torch.long), bias.clone()
    product = torch.ops.onednn.qlinear_pointwise.default
    middle = torch.full_like(weight[0], 128.5)  # a whole row, as `addcmul` is not vectorised over two scalars
    top = torch.tensor(127.0)

    def kernel(x: Tensor) -> Tensor:
        peak = torch.maximum(x.amax(-1, keepdim=True), x.amin(-1, keepdim=True).neg_()).clamp_min_(1e-12)
        unsigned = torch.addcmul(middle, x, top / peak).short().byte()  # a direct cast to bytes is not vectorised
        y = product(unsigned, 1.0, 128, packed, scales, zeros, None, 1.0, 0, torch.float32, "none", [], "")
        return torch.addcmul(bias, y, peak, out=y)

    return kernel
