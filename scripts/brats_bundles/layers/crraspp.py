"""Channel-reduced residual atrous spatial pyramid pooling (MEASegNet, equation 6)."""

import torch
from torch import Tensor, nn


class CRRASPP(nn.Module):
    """`x + conv1(concat(branches))`, with quarter-width branches: 1³, and 3³ at dilations 2, 4 and 6.

    With `plain=True` it is the ASPP of the paper's Table 9: full-width branches and no residual.
    """

    def __init__(self, channels: int, *, plain: bool = False) -> None:
        super().__init__()
        self.plain = plain
        width = channels if plain else channels // 4
        dilated = [nn.Conv3d(channels, width, 3, padding=rate, dilation=rate) for rate in (2, 4, 6)]
        self.branches = nn.ModuleList([nn.Conv3d(channels, width, 1), *dilated])
        self.fuse = nn.Conv3d(4 * width, channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        fused = self.fuse(torch.cat([branch(x) for branch in self.branches], dim=1))
        return fused if self.plain else x + fused
