"""Channels-last volumes as tables of voxels, cut into cache-sized chunks."""

from collections.abc import Iterator

import torch
from torch import Tensor

CPU_CHUNK = 1 << 17
"""Values per CPU thread and chunk: a few float32 temporaries of this size stay in the core's cache."""
GPU_CHUNK = 1 << 25
"""Large enough to hide kernel launches, small enough to bound the temporaries."""


def channels_last(x: Tensor) -> Tensor:
    """`x` with the strides of a dense (N, D, H, W, C) array, whatever the sizes of its axes."""
    return x.permute(0, 2, 3, 4, 1).contiguous().permute(0, 4, 1, 2, 3)


def _table(sample: Tensor) -> Tensor:
    return sample.permute(1, 2, 3, 0).view(-1, len(sample))


def _chunk_voxels(sample: Tensor) -> int:
    values = CPU_CHUNK * torch.get_num_threads() if sample.is_cpu else GPU_CHUNK
    return min(max(1, values // len(sample)), sample[0].numel())


def voxel_chunks(*samples: Tensor, scratch: int = 0) -> Iterator[tuple[Tensor, ...]]:
    """Walk channels-last samples of shape (C, D, H, W) in step, as (voxels, C) tables.

    Yields a float32 copy of the first sample's chunk, views into the other samples, and `scratch` more tables like
    the copy. All are allocated once: a temporary per chunk would leave the cache, and fragments glibc's heap.
    """
    first = samples[0]
    step = _chunk_voxels(first)
    dtype = torch.promote_types(first.dtype, torch.float32)
    buffers = first.new_empty((1 + scratch, step, len(first)), dtype=dtype).unbind()
    for views in zip(*(_table(s).split(step) for s in samples), strict=True):
        if len(views[0]) < step:
            buffers = tuple(buffer[: len(views[0])] for buffer in buffers)
        yield buffers[0].copy_(views[0]), *views[1:], *buffers[1:]


@torch.jit.unused
def spans_chunks(x: Tensor) -> bool:
    """Whether `x` is large enough for several operators on chunks to beat one of PyTorch's on the whole."""
    return x.numel() > 2 * CPU_CHUNK


def group_means(values: Tensor, groups: int) -> Tensor:
    """Each of the channels along the last axis, replaced by the mean of its group."""
    grouped = values.unflatten(-1, (groups, -1))
    return grouped.mean(-1, keepdim=True).expand_as(grouped).flatten(-2)


def group_statistics(x: Tensor, groups: int, eps: float) -> tuple[Tensor, Tensor]:
    """The mean and `1 / sqrt(variance + eps)` of each channel's group, as (N, C) tables in float32.

    Chunks are summed apart: one running float32 sum over millions of voxels loses three digits.
    """
    step = _chunk_voxels(x[0])
    tables = [table for sample in x for table in _table(sample).split(step)]
    moments: list[Tensor] = []
    unused = x.new_zeros((2, x.shape[1]), dtype=torch.promote_types(x.dtype, torch.float32))
    for table in tables:
        # Given running statistics in float32, it answers in float32.
        moments += torch.batch_norm_update_stats(table, unused[0], unused[1], 0.0)
    means, variances = torch.stack(moments).view(len(x), -1, 2, x.shape[1]).unbind(2)
    counts = [len(table) for table in tables]
    shares = torch.full_like(means, counts[0] / x[0, 0].numel())
    shares[:, -1] *= counts[-1] / counts[0]
    mean = group_means((means * shares).sum(1), groups)
    variance = group_means(((variances + (means - mean[:, None]).square()) * shares).sum(1), groups)
    return mean, (variance + eps).rsqrt()
