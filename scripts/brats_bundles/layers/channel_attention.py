"""The channel attention that PCSAB and SLRFB share (MEASegNet, equations 1 to 3)."""

import torch
from torch import Tensor, nn


def global_average(x: Tensor) -> Tensor:
    """The mean over space, (N, C). Unlike `mean`, `sum` makes no float32 copy of a bfloat16 volume."""
    voxels = x.permute(0, 2, 3, 4, 1)
    total = voxels.sum([1, 2, 3], dtype=torch.float32 if x.dtype == torch.float16 else x.dtype)  # float16 overflows.
    return (total / (x.shape[2] * x.shape[3] * x.shape[4])).to(x.dtype)


class ChannelAttention(nn.Module):
    """Global averages (N, C_in) to gates (N, C_out, 1, 1, 1): a 1D convolution across channels, then a sigmoid.

    Where the widths differ, a linear map comes before the sigmoid.
    """

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.conv = nn.Conv1d(1, 1, 3, padding=1, bias=False)
        self.project = (
            nn.Linear(in_channels, out_channels, bias=False) if in_channels != out_channels else nn.Identity()
        )

    def forward(self, averages: Tensor) -> Tensor:
        return self.project(self.conv(averages[:, None])[:, 0]).sigmoid()[:, :, None, None, None]
