"""MEASegNet (Zhang, Yang, Hu and Guo 2025, doi:10.3390/app15073791)."""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from brats_bundles.layers import CRRASPP, PCSAB, SLRFB, ChannelMix, DoubleConv, MaxAvgPool, UpConv
from brats_bundles.layers.resampling import crop_like


class _Encoder(nn.Sequential):
    def __init__(self, in_channels: int, channels: int, *, pcsab: bool, inplace: bool = True) -> None:
        super().__init__()
        self.convs = DoubleConv(in_channels, channels, inplace=inplace)
        self.attention = PCSAB(channels, inplace=True) if pcsab else nn.Identity()


class _Decoder(nn.Module):
    def __init__(self, channels: int, *, slrfb: bool, kernel_sizes: tuple[int, int]) -> None:
        super().__init__()
        self.up = UpConv(2 * channels, channels)
        self.attention = SLRFB(channels, kernel_sizes=kernel_sizes, inplace=True) if slrfb else nn.Identity()
        self.convs = DoubleConv(2 * channels, channels, inplace=True)

    def forward(self, x: Tensor, skip: Tensor) -> Tensor:
        return self.convs(self.attention(self.up(x)), skip)


class MEASegNet(nn.Module):
    """(N, 4, D, H, W) of any size, as T1c, T1, T2, FLAIR, to (N, 3, D, H, W) logits for sigmoids of TC, WT, ET.

    In training mode with deep supervision, the result is a list: those logits, then logits at 1/2 and 1/4 size.

    Args:
        width: channels at full size, a multiple of 8. They double at each of three levels.
        pcsab, crraspp, slrfb: the three attention blocks (Table 7).
        slrfb_kernels: SLRFB's two kernel sizes (Table 8).
        pyramid: "aspp" puts a plain ASPP in CRRASPP's place (Table 9).
        deep_supervision: heads on the two coarser decoders (Table 10).
    """

    def __init__(
        self,
        *,
        in_channels: int = 4,
        out_channels: int = 3,
        width: int = 48,
        pcsab: bool = True,
        crraspp: bool = True,
        slrfb: bool = True,
        slrfb_kernels: Sequence[int] = (3, 5),
        pyramid: Literal["crraspp", "aspp"] = "crraspp",
        deep_supervision: bool = True,
    ) -> None:
        super().__init__()
        if pyramid not in ("crraspp", "aspp"):
            raise ValueError(f"pyramid must be 'crraspp' or 'aspp', got {pyramid!r}.")
        near, far = slrfb_kernels
        self.pool = MaxAvgPool()
        self.encoder1 = _Encoder(in_channels, width, pcsab=pcsab, inplace=False)
        self.encoder2 = _Encoder(2 * width, 2 * width, pcsab=pcsab)
        self.encoder3 = _Encoder(4 * width, 4 * width, pcsab=pcsab)
        self.bottleneck = DoubleConv(8 * width, 8 * width, inplace=True)
        self.pyramid = CRRASPP(8 * width, plain=pyramid == "aspp") if crraspp else nn.Identity()
        self.decoder3 = _Decoder(4 * width, slrfb=slrfb, kernel_sizes=(near, far))
        self.decoder2 = _Decoder(2 * width, slrfb=slrfb, kernel_sizes=(near, far))
        self.decoder1 = _Decoder(width, slrfb=slrfb, kernel_sizes=(near, far))
        self.head = _head(width, out_channels)
        self.deep_head2 = _head(2 * width, out_channels) if deep_supervision else None
        self.deep_head3 = _head(4 * width, out_channels) if deep_supervision else None

    def forward(self, x: Tensor) -> Tensor:
        padded = F.pad(x, [0, -x.shape[4] % 8, 0, -x.shape[3] % 8, 0, -x.shape[2] % 8])
        if torch.jit.is_scripting():  # An export has no inferer to choose the faster layout.
            padded = padded.contiguous(memory_format=torch.channels_last_3d)
        skips = [self.encoder1(padded)]
        skips.append(self.encoder2(self.pool(skips[-1])))
        skips.append(self.encoder3(self.pool(skips[-1])))
        quarter = self.decoder3(self.pyramid(self.bottleneck(self.pool(skips[-1]))), skips.pop())
        half = self.decoder2(quarter, skips.pop())
        logits = crop_like(self.head(self.decoder1(half, skips.pop())), x)
        if not torch.jit.is_scripting():  # noqa: SIM102 (TorchScript skips only this exact form)
            if self.training and self.deep_head2 is not None and self.deep_head3 is not None:
                return [  # type: ignore[return-value]
                    logits,
                    crop_like(self.deep_head2(half), x[:, :, ::2, ::2, ::2]),
                    crop_like(self.deep_head3(quarter), x[:, :, ::4, ::4, ::4]),
                ]
        return logits


def _head(in_channels: int, out_channels: int) -> nn.Conv3d:
    """Starts by calling a few percent of the voxels tumour, not half of them."""
    head = ChannelMix(in_channels, out_channels)
    nn.init.constant_(head.get_parameter("bias"), -3.0)
    return head
