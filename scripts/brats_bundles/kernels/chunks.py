"""Channels-last volumes as tables of voxels, cut into cache-sized chunks."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

CPU_CHUNK = 1 << 17
"""Values per CPU thread and chunk: a few float32 temporaries of this size stay in the core's cache."""
GPU_CHUNK = 1 << 25
"""Large enough to hide kernel launches, small enough to bound the temporaries."""


def channels_last(x: Tensor) -> Tensor:
    """`x` with the strides of a dense (N, D, H, W, C) array, whatever the sizes of its axes."""
    return x.permute(0, 2, 3, 4, 1).contiguous().permute(0, 4, 1, 2, 3)


def new_volume(shape: Sequence[int], dtype: torch.dtype, device: torch.device) -> Tensor:
    """An uninitialised channels-last (N, C, D, H, W) tensor."""
    dense = (shape[0], *shape[2:], shape[1])
    if device.type != "cpu":
        return torch.empty(dense, dtype=dtype, device=device).permute(0, 4, 1, 2, 3)
    # NumPy asks Linux for huge pages and PyTorch does not, which makes the first touch several times cheaper.
    size = int(np.prod(dense)) * dtype.itemsize
    raw = np.empty(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return torch.from_numpy(raw[start : start + size]).view(dtype).view(dense).permute(0, 4, 1, 2, 3)


def voxel_chunks(*samples: Tensor, scratch: int = 0) -> Iterator[tuple[Tensor, ...]]:
    """Walk channels-last samples of shape (C, D, H, W) in step, as (voxels, C) tables.

    Yields a float32 copy of the first sample's chunk, views into the other samples, and `scratch` more tables like
    the copy. All are allocated once: a temporary per chunk would leave the cache, and fragments glibc's heap.
    """
    first = samples[0]
    values = CPU_CHUNK * torch.get_num_threads() if first.is_cpu else GPU_CHUNK
    step = min(max(1, values // len(first)), first[0].numel())
    dtype = torch.promote_types(first.dtype, torch.float32)
    buffers = first.new_empty((1 + scratch, step, len(first)), dtype=dtype).unbind()
    for views in zip(*(s.permute(1, 2, 3, 0).view(-1, len(s)).split(step) for s in samples), strict=True):
        if len(views[0]) < step:
            buffers = tuple(buffer[: len(views[0])] for buffer in buffers)
        yield buffers[0].copy_(views[0]), *views[1:], *buffers[1:]


def group_moments(sample: Tensor, groups: int) -> tuple[Tensor, Tensor]:
    """Mean and biased variance of each channel's group, as (C,) vectors of at least float32.

    Chunks are summed apart: one running float32 sum over millions of voxels loses three digits.
    """
    dtype = torch.promote_types(sample.dtype, torch.float32)
    channels = len(sample)
    means, variances, counts = [], [], []
    for (chunk,) in voxel_chunks(sample):
        mean, variance = torch.batch_norm_update_stats(chunk, None, None, 0.0)
        means.append(mean)
        variances.append(variance)
        counts.append(len(chunk))
    mean, variance = (torch.stack(parts).view(len(counts), groups, -1) for parts in (means, variances))
    share = torch.full((len(counts), 1, 1), counts[0] / sum(counts), dtype=dtype, device=sample.device)
    share[-1] *= counts[-1] / counts[0]
    centre = (mean * share).sum(0).mean(1, keepdim=True)
    spread = ((variance + (mean - centre).square()) * share).sum(0).mean(1, keepdim=True)
    return centre.expand(-1, channels // groups).flatten(), spread.expand(-1, channels // groups).flatten()
