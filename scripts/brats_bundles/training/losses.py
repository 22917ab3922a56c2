"""The release recipe's loss."""

from monai.losses import DiceLoss
from torch import Tensor, nn
from torch.nn import functional as F

from brats_bundles.logits import region_logits


class RegionLoss(nn.Module):
    """Dice plus binary cross-entropy on TC, WT and ET, from either network's logits.

    Args:
        smooth: voxels added to both sides of the Dice ratio, so that a few faint ones in an empty region cost little.
    """

    def __init__(self, *, smooth: float = 30.0) -> None:
        super().__init__()
        self.dice = DiceLoss(sigmoid=True, smooth_nr=smooth, smooth_dr=smooth)

    def forward(self, logits: Tensor, regions: Tensor) -> Tensor:
        logits = region_logits(logits)
        return self.dice(logits, regions) + F.binary_cross_entropy_with_logits(logits, regions)
