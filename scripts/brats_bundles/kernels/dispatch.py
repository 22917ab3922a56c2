"""When a layer may leave its plain equation for a kernel."""

import torch
from torch import Tensor


@torch.jit.unused
def is_eager(x: Tensor) -> bool:
    """Whether `x` holds real values and no graph is being captured."""
    return x.device.type in ("cpu", "cuda") and not (torch.jit.is_tracing() or torch.compiler.is_compiling())


@torch.jit.unused
def is_eager_cpu(x: Tensor) -> bool:
    """Whether CPU-only kernels apply."""
    return x.is_cpu and is_eager(x)


@torch.jit.unused
def is_streamed(x: Tensor) -> bool:
    """Whether `x` may be processed piece by piece: on the CPU, with no backward pass to come."""
    return is_eager_cpu(x) and not torch.is_grad_enabled()


@torch.jit.unused
def is_small_cpu(x: Tensor) -> bool:
    """Whether `x` is convolved in float32 by a few AVX2 cores, where matrix products beat PyTorch's convolutions."""
    if not is_eager_cpu(x) or compute_dtype(x) != torch.float32:
        return False
    return torch.get_num_threads() <= 4 and torch.backends.cpu.get_cpu_capability() == "AVX2"


def compute_dtype(x: Tensor) -> torch.dtype:
    """The type in which a convolution of `x` would run."""
    kind = x.device.type
    return torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else x.dtype
