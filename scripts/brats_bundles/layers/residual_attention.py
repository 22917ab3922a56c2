"""Residual attention: a trunk, modulated by a soft mask (HA-RUnet, equation 2)."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from brats_bundles.kernels.dispatch import is_streamed
from brats_bundles.layers.convolution import PointwiseConv
from brats_bundles.layers.resampling import MaxPool, crop_like
from brats_bundles.layers.residual import NormReLU, ResidualBlock


class _MaskLevel(nn.Module):
    """One level of the mask's encoder-decoder: pool, work at half the size, upsample."""

    def __init__(self, channels: int, depth: int) -> None:
        super().__init__()
        self.pool = MaxPool()
        self.down = ResidualBlock(channels, channels)
        self.deeper = _MaskLevel(channels, depth - 1) if depth > 1 else None
        self.skip = ResidualBlock(channels, channels) if depth > 1 else None
        self.up = ResidualBlock(channels, channels)

    def forward(self, x: Tensor) -> Tensor:
        y = self.down(self.pool(x))
        if self.deeper is not None and self.skip is not None:
            y = self.skip(y) + self.deeper(y)
        return crop_like(F.interpolate(self.up(y), scale_factor=2.0, mode="nearest").to(y.dtype), x)


class ResidualAttention(nn.Module):
    """A residual block, `(1 + mask) · trunk`, and a residual block. The mask pools `depth` times."""

    def __init__(self, channels: int, *, depth: int) -> None:
        super().__init__()
        self.before = ResidualBlock(channels, channels)
        self.trunk = nn.Sequential(ResidualBlock(channels, channels), ResidualBlock(channels, channels))
        self.mask = nn.Sequential(
            _MaskLevel(channels, depth),
            NormReLU(channels, inplace=True),
            PointwiseConv(channels, channels, inplace=True),
            nn.ReLU(inplace=True),
            PointwiseConv(channels, channels, inplace=True),
        )
        self.after = ResidualBlock(channels, channels)

    def forward(self, x: Tensor) -> Tensor:
        x = self.before(x)
        mask = self.mask(x).sigmoid_()
        x = self.trunk(x)
        if not torch.jit.is_scripting() and is_streamed(x):
            x.addcmul_(mask, x)
        else:
            x = torch.addcmul(x, mask, x)
        del mask
        return self.after(x)
