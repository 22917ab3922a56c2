"""The blocks of both networks. All take and return (N, C, D, H, W) tensors.

Where a block has `inplace=True`, it may overwrite its input while gradients are off.
"""

from brats_bundles.layers.channel_attention import ChannelAttention
from brats_bundles.layers.convolution import ChannelMix, DepthwiseConv, DoubleConv, JoinedConv
from brats_bundles.layers.crraspp import CRRASPP
from brats_bundles.layers.evonorm import EvoNorm
from brats_bundles.layers.pcsab import PCSAB
from brats_bundles.layers.resampling import MaxAvgPool, MaxPool, TransposedUp, UpConv
from brats_bundles.layers.residual import NormReLU, PlainBlock, ResidualBlock
from brats_bundles.layers.residual_attention import ResidualAttention
from brats_bundles.layers.slrfb import SLRFB

__all__ = [
    "CRRASPP",
    "PCSAB",
    "SLRFB",
    "ChannelAttention",
    "ChannelMix",
    "DepthwiseConv",
    "DoubleConv",
    "EvoNorm",
    "JoinedConv",
    "MaxAvgPool",
    "MaxPool",
    "NormReLU",
    "PlainBlock",
    "ResidualAttention",
    "ResidualBlock",
    "TransposedUp",
    "UpConv",
]
