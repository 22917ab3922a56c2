"""The BraTS scores."""

from brats_bundles.metrics.overlap import dice
from brats_bundles.metrics.region_dice import RegionDice
from brats_bundles.metrics.scores import EMPTY_HD95, hd95, score_regions

__all__ = ["EMPTY_HD95", "RegionDice", "dice", "hd95", "score_regions"]
