"""The residual-attention SE U-Net's convolution blocks."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from brats_bundles.kernels.chunks import spans_chunks
from brats_bundles.kernels.dispatch import is_eager
from brats_bundles.kernels.group_norm import group_norm_relu
from brats_bundles.layers.convolution import ChannelMix, JoinedConv, PointwiseConv
from brats_bundles.layers.moments import group_moments


class NormReLU(nn.GroupNorm):
    """Group normalisation, then ReLU. There are eight groups, or fewer so that each has at least two channels."""

    def __init__(self, channels: int, *, inplace: bool = False) -> None:
        groups = next((n for n in (8, 4, 2) if channels % n == 0 and channels >= 2 * n), 1)
        super().__init__(groups, channels)
        self.inplace = inplace

    def forward(self, x: Tensor) -> Tensor:
        if not torch.jit.is_scripting() and is_eager(x) and spans_chunks(x):
            return group_norm_relu(x, self.weight, self.bias, self.num_groups, self.eps, self.inplace)
        if torch.jit.is_tracing():
            mean, variance = group_moments(x, self.num_groups)
            scale = self.weight * (variance + self.eps).rsqrt()
            shift = self.bias - mean * scale
            return (x * scale[:, :, None, None, None] + shift[:, :, None, None, None]).to(x.dtype).relu()
        return F.group_norm(x, self.num_groups, self.weight, self.bias, self.eps).to(x.dtype).relu()


class PlainBlock(nn.Module):
    """Twice: a 3³ convolution, normalisation and ReLU."""

    def __init__(self, in_channels: int, out_channels: int, *, inplace: bool = False) -> None:
        super().__init__()
        self.conv1 = JoinedConv(in_channels, out_channels, bias=False, inplace=inplace)
        self.norm1 = NormReLU(out_channels, inplace=True)
        self.conv2 = JoinedConv(out_channels, out_channels, bias=False, inplace=True)
        self.norm2 = NormReLU(out_channels, inplace=True)

    def forward(self, x: Tensor, skip: Tensor | None = None) -> Tensor:
        return self.norm2(self.conv2(self.norm1(self.conv1(x, skip))))


class ResidualBlock(nn.Module):
    """`x + F(x)` (equation 1): three pre-activation units with kernels 1, 3 and 1, at a quarter of the width."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        inner = out_channels // 4
        self.units = nn.Sequential(
            NormReLU(in_channels),
            ChannelMix(in_channels, inner, bias=False),
            NormReLU(inner, inplace=True),
            JoinedConv(inner, inner, bias=False, inplace=True),
            NormReLU(inner, inplace=True),
            PointwiseConv(inner, out_channels),
        )
        self.shortcut = nn.Identity() if in_channels == out_channels else PointwiseConv(in_channels, out_channels)

    def forward(self, x: Tensor) -> Tensor:
        return self.units(x).add_(self.shortcut(x))
