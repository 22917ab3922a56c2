"""Group statistics as an exported graph computes them."""

from torch import Tensor


def group_moments(x: Tensor, groups: int) -> tuple[Tensor, Tensor]:
    """The mean and variance of each channel's group, as (N, C) tables in float32."""
    x = x.float()
    mean = _group_mean(x, groups)
    return mean, _group_mean((x - mean[:, :, None, None, None]).square(), groups)


def _group_mean(x: Tensor, groups: int) -> Tensor:
    """Axis by axis: ONNX Runtime's one running sum over millions of voxels would lose three digits."""
    means = x.mean(4).mean(3).mean(2).unflatten(1, (groups, -1)).mean(2)
    return means.repeat_interleave(x.shape[1] // groups, dim=1)
