"""Pooling on the CPU, plane by plane or chunk by chunk, with no temporary of a volume's size."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

from brats_bundles.kernels.buffers import new_volume
from brats_bundles.kernels.chunks import channels_last, voxel_chunks
from brats_bundles.kernels.dispatch import is_streamed


def max_pool(x: Tensor) -> Tensor:
    """2³ max pooling. An odd size rounds up."""
    if is_streamed(x) and not any(size % 2 for size in x.shape[2:]):  # No table of int64 indices is needed.
        return _halve(x, torch.maximum, _halved_volume(x, x.shape[1]))
    with torch.autocast("cpu", enabled=False):  # Autocast would turn the volume into float32.
        return F.max_pool3d(x, 2, ceil_mode=True)


def max_and_average_pool(x: Tensor) -> Tensor:
    """Both 2³ poolings of an even-sized volume, concatenated. It has no gradient."""
    out = _halved_volume(x, 2 * x.shape[1])
    maximum, average = out.chunk(2, dim=1)
    _halve(x, torch.maximum, maximum)
    _halve(x, torch.add, average).mul_(1 / 8)
    return out


def _halved_volume(x: Tensor, channels: int) -> Tensor:
    return new_volume((len(x), channels, *(size // 2 for size in x.shape[2:])), x.dtype)


def _halve(x: Tensor, join: Callable[..., Tensor], out: Tensor) -> Tensor:
    for index in range(out.shape[2]):
        plane = join(x[:, :, 2 * index], x[:, :, 2 * index + 1])
        plane = join(plane[:, :, ::2], plane[:, :, 1::2])
        join(plane[..., ::2], plane[..., 1::2], out=out[:, :, index])
    return out


def pool_channels(x: Tensor) -> Tensor:
    """Maximum and mean over channels, through float32 chunks: the bfloat16 reductions are four times slower."""
    pooled = channels_last(x.new_empty(len(x), 2, *x.shape[2:]))
    for sample, result in zip(channels_last(x), pooled, strict=True):
        for values, target in voxel_chunks(sample, result):
            target[:, 0] = values.amax(1)
            target[:, 1] = values.mean(1)
    return pooled
