"""Halving and doubling the grid."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from brats_bundles.kernels.dispatch import is_eager_cpu, is_streamed
from brats_bundles.kernels.pooling import max_and_average_pool, max_pool
from brats_bundles.kernels.slabs import double_slabs
from brats_bundles.layers.convolution import PointwiseConv


class MaxPool(nn.Module):
    """2³ max pooling. An odd size rounds up."""

    def forward(self, x: Tensor) -> Tensor:
        if not torch.jit.is_scripting() and is_eager_cpu(x):
            return max_pool(x)
        return F.max_pool3d(x, 2, ceil_mode=True)


class MaxAvgPool(nn.Module):
    """2³ max pooling and 2³ average pooling, concatenated. Sizes must be even."""

    def __init__(self) -> None:
        super().__init__()
        self.maximum = MaxPool()

    def forward(self, x: Tensor) -> Tensor:
        if not torch.jit.is_scripting() and is_streamed(x):
            return max_and_average_pool(x)
        # Halving trilinearly is 2³ average pooling, which has no bfloat16 kernel of its own on the CPU.
        average = F.interpolate(x, scale_factor=0.5, mode="trilinear").to(x.dtype)
        return torch.cat([self.maximum(x), average], dim=1)


class UpConv(nn.Module):
    """A 1³ convolution, then trilinear upsampling by two."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.conv = PointwiseConv(in_channels, out_channels)

    def forward(self, x: Tensor) -> Tensor:
        x = self.conv(x)
        if not torch.jit.is_scripting() and is_streamed(x):
            return double_slabs(_double, x, (*x.shape[:2], *(2 * size for size in x.shape[2:])), halo=1)
        return _double(x)


def _double(x: Tensor) -> Tensor:
    return F.interpolate(x, scale_factor=2.0, mode="trilinear").to(x.dtype)


class TransposedUp(nn.ConvTranspose3d):
    """A 2³ transposed convolution of stride two, cropped to the size of `skip`."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__(in_channels, out_channels, 2, stride=2)

    def forward(self, x: Tensor, skip: Tensor) -> Tensor:  # type: ignore[override]
        if not torch.jit.is_scripting() and is_streamed(x):
            return double_slabs(self._double, x, (len(x), self.out_channels, *skip.shape[2:]), halo=0)
        return crop_like(self._double(x), skip)

    def _double(self, x: Tensor) -> Tensor:
        return F.conv_transpose3d(x, self.weight, self.bias, stride=2)


def crop_like(x: Tensor, reference: Tensor) -> Tensor:
    """Drop the planes by which padding or upsampling made `x` larger than `reference`."""
    return x[:, :, : reference.shape[2], : reference.shape[3], : reference.shape[4]]
