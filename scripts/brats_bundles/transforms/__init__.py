"""Dictionary transforms over one study. Its keys are those of `cases.Study`, then `placement` and `pred`."""

from brats_bundles.transforms.augmentation import LabelsToRegionsd, RandNoised, RandPatchd
from brats_bundles.transforms.loading import LoadBraind
from brats_bundles.transforms.masks import LogitsToMaskd, SaveMaskd, ScoreMaskd
from brats_bundles.transforms.normalization import NormalizeBraind

__all__ = [
    "LabelsToRegionsd",
    "LoadBraind",
    "LogitsToMaskd",
    "NormalizeBraind",
    "RandNoised",
    "RandPatchd",
    "SaveMaskd",
    "ScoreMaskd",
]
