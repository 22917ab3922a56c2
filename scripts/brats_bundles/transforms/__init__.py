"""Dictionary transforms over one study. Its keys are those of `cases.Study`, then `placement` and `pred`."""

from brats_bundles.transforms.acquisition import (
    RandBrainRimd,
    RandCoilBiasd,
    RandDropSequencesd,
    RandMisalignd,
    RandNoised,
    RandThickSlicesd,
    WithinBraind,
)
from brats_bundles.transforms.augmentation import LabelsToRegionsd, RandFadeTumourd, RandPatchd, RandWarpd
from brats_bundles.transforms.cleanup import Cleanup
from brats_bundles.transforms.loading import LoadBraind
from brats_bundles.transforms.masks import LogitsToMaskd, SaveMaskd, ScoreMaskd
from brats_bundles.transforms.normalization import NormalizeBraind, StackViewsd
from brats_bundles.transforms.pictures import SavePictured

__all__ = [
    "Cleanup",
    "LabelsToRegionsd",
    "LoadBraind",
    "LogitsToMaskd",
    "NormalizeBraind",
    "RandBrainRimd",
    "RandCoilBiasd",
    "RandDropSequencesd",
    "RandFadeTumourd",
    "RandMisalignd",
    "RandNoised",
    "RandPatchd",
    "RandThickSlicesd",
    "RandWarpd",
    "SaveMaskd",
    "SavePictured",
    "ScoreMaskd",
    "StackViewsd",
    "WithinBraind",
]
