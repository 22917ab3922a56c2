"""Group statistics as an exported graph computes them."""

from torch import Tensor

from brats_bundles.kernels.chunks import group_means


def group_moments(x: Tensor, groups: int) -> tuple[Tensor, Tensor]:
    """The mean and variance of each channel's group, as (N, C) tables in float32."""
    x = x.float()
    mean = _group_mean(x, groups)
    return mean, _group_mean((x - mean[:, :, None, None, None]).square(), groups)


def _group_mean(x: Tensor, groups: int) -> Tensor:
    """Axis by axis: ONNX Runtime's one running sum over millions of voxels would lose three digits."""
    return group_means(x.mean(4).mean(3).mean(2), groups)
