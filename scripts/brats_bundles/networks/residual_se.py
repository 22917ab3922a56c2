"""The residual-attention SE U-Net, HA-RUnet (Khan et al. 2023, doi:10.32604/cmc.2023.039188)."""

import torch
from monai.networks.blocks import ChannelSELayer
from torch import Tensor, nn

from brats_bundles.layers import ChannelMix, MaxPool, PlainBlock, ResidualAttention, ResidualBlock, TransposedUp

_MASK_DEPTHS = (3, 2, 1, 1)


def _excitation(channels: int, enabled: bool) -> nn.Module:
    return ChannelSELayer(3, channels, r=min(16, channels // 4)) if enabled else nn.Identity()


class _Decoder(nn.Module):
    def __init__(self, in_channels: int, channels: int, *, mask_depth: int, attention: bool, se: bool) -> None:
        super().__init__()
        self.up = TransposedUp(in_channels, channels)
        self.attention = ResidualAttention(channels, depth=mask_depth) if attention else nn.Identity()
        self.block = ResidualBlock(2 * channels, channels)
        self.se = _excitation(channels, se)

    def forward(self, x: Tensor, skip: Tensor) -> Tensor:
        skip = self.attention(skip)
        joined = torch.cat([self.up(x, skip), skip], dim=1)
        del skip
        return self.se(self.block(joined))


class ResidualSEUNet(nn.Module):
    """(N, 4, D, H, W) of any size, as T1c, T1, T2, FLAIR, to (N, 4, D, H, W) logits.

    Their softmax is over background, necrosis, oedema and enhancing tumour.

    Args:
        width: channels at full size, a multiple of 4. They double at each of four levels.
        attention: residual attention on the skips.
        se: squeeze and excitation in the bottleneck and the decoder.
        dropout: the rate after the two deepest encoder stages and the bottleneck.
    """

    def __init__(
        self,
        *,
        in_channels: int = 4,
        out_channels: int = 4,
        width: int = 32,
        attention: bool = True,
        se: bool = True,
        dropout: float = 0.2,
    ) -> None:
        super().__init__()
        if width < 4 or width % 4:
            raise ValueError(f"width must be a multiple of 4, got {width}.")
        dropout = float(dropout)
        widths = [width * 2**level for level in range(5)]
        deepest = widths[-1]
        self.stem = PlainBlock(in_channels, width)
        self.encoders = nn.ModuleList(
            nn.Sequential(MaxPool(), ResidualBlock(wide // 2, wide), nn.Dropout(dropout if wide >= widths[3] else 0.0))
            for wide in widths[1:]
        )
        self.bottleneck = nn.Sequential(
            MaxPool(),
            ResidualBlock(deepest, deepest),
            ResidualBlock(deepest, deepest),
            _excitation(deepest, se),
            nn.Dropout(dropout),
        )
        self.decoders = nn.ModuleList(
            _Decoder(min(2 * wide, deepest), wide, mask_depth=depth, attention=attention, se=se)
            for wide, depth in zip(widths[:0:-1], _MASK_DEPTHS[::-1], strict=True)
        )
        self.up = TransposedUp(2 * width, width)
        self.top = PlainBlock(2 * width, width, inplace=True)
        self.head = ChannelMix(width, out_channels)
        with torch.no_grad():  # Start by calling most voxels background.
            self.head.get_parameter("bias")[0] = 3.0

    def forward(self, x: Tensor) -> Tensor:
        skips = [self.stem(x)]
        for encoder in self.encoders:
            skips.append(encoder(skips[-1]))
        y = self.bottleneck(skips[-1])
        for decoder in self.decoders:
            y = decoder(y, skips.pop())
        return self.head(self.top(self.up(y, x), skips.pop()))
