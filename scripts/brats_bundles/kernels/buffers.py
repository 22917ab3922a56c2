"""Memory for whole volumes on the CPU.

The large volumes of a forward pass take turns in the same buffers, brain after brain. Fresh pages would cost
a fifth of the time, and in glibc's heap, blocks of such varying sizes leave holes that grow with the cohort.
"""

import math
import weakref
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

POOLED_BYTES = 2**25
_FULL_SIZE_BYTES = 2**27
"""Smaller volumes have buffers of their own, which therefore stay small."""
_CAPACITY = 2**30
"""Address space, so that any brain fits. A page costs memory only once it is touched."""
_ALIGNMENT = 64

_free_small: list[np.ndarray] = []
_free_large: list[np.ndarray] = []


def new_volume(shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    """An uninitialised channels-last (N, C, D, H, W) tensor."""
    dense = (shape[0], *shape[2:], shape[1])
    size = math.prod(dense) * dtype.itemsize
    if not POOLED_BYTES <= size <= _CAPACITY:
        return torch.empty(dense, dtype=dtype, device="cpu").permute(0, 4, 1, 2, 3)
    free = _free_large if size > _FULL_SIZE_BYTES else _free_small
    try:
        buffer = free.pop()
    except IndexError:
        buffer = np.empty(_CAPACITY + _ALIGNMENT, np.uint8)  # NumPy asks Linux for huge pages; PyTorch does not.
    lent = buffer[-buffer.ctypes.data % _ALIGNMENT :][:size]
    weakref.finalize(lent, free.append, buffer)  # The tensor and all its views keep `lent` alive.
    return torch.from_numpy(lent).view(dtype).view(dense).permute(0, 4, 1, 2, 3)
