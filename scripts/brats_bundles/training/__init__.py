"""What the training configs add to MONAI's engines."""

from brats_bundles.training.batches import DeviceBatch, SeededLoader
from brats_bundles.training.cache import PackedDataset, StudyCache
from brats_bundles.training.checkpoints import Checkpoints
from brats_bundles.training.curves import Curves
from brats_bundles.training.handlers import CosineSchedule, Progress, Validation
from brats_bundles.training.losses import RegionLoss
from brats_bundles.training.optimizers import muon
from brats_bundles.training.split import held_out_studies, prepare_split
from brats_bundles.training.trainer import Trainer

__all__ = [
    "Checkpoints",
    "CosineSchedule",
    "Curves",
    "DeviceBatch",
    "PackedDataset",
    "Progress",
    "RegionLoss",
    "SeededLoader",
    "StudyCache",
    "Trainer",
    "Validation",
    "held_out_studies",
    "muon",
    "prepare_split",
]
