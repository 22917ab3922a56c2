"""The release recipe's loss."""

from monai.losses import DiceLoss
from torch import Tensor, nn
from torch.nn import functional as F

from brats_bundles.logits import region_logits


class RegionLoss(nn.Module):
    """Squared Dice over the batch, plus binary cross-entropy, on TC, WT and ET, from either network's logits.

    A region that the batch lacks has only the cross-entropy: Dice would weigh a few stray voxels like a whole tumour.

    Args:
        smooth: voxels added to both sides of the Dice ratio, for regions that a patch only grazes.
    """

    def __init__(self, *, smooth: float = 30.0) -> None:
        super().__init__()
        self.dice = DiceLoss(
            sigmoid=True, squared_pred=True, batch=True, reduction="none", smooth_nr=smooth, smooth_dr=smooth
        )

    def forward(self, logits: Tensor, regions: Tensor) -> Tensor:
        logits = region_logits(logits)
        dice = self.dice(logits, regions).flatten() * regions.amax((0, 2, 3, 4))
        return dice.mean() + F.binary_cross_entropy_with_logits(logits, regions)
