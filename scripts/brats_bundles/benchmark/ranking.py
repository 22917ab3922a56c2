"""How well the report's "review first" order follows the true Dice."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from statistics import fmean

import nibabel as nib
import numpy as np
import torch
from scipy import stats

from brats_bundles.bundles import read_config
from brats_bundles.cases import Study
from brats_bundles.cases.volumes import read_volume
from brats_bundles.inference.cohort import StudiesFailed
from brats_bundles.transforms import RandCoilBiasd, RandNoised, RandThickSlicesd

_FAULTS = (RandNoised(prob=1, std=1.0), RandThickSlicesd(prob=1, max_mm=16), RandCoilBiasd(prob=1, std=0.4))


def degrade(studies: Sequence[Study], folder: Path) -> Path:
    """Write a copy of each study with, in turn, heavy noise, very thick slices or a strong bias field."""
    folder.mkdir()
    for index, study in enumerate(studies):
        volumes, grids = zip(*map(read_volume, study["image"]), strict=True)
        image = np.stack([volume[..., 0] for volume in volumes]).astype(np.float32)
        for sequence in image:
            brain = sequence[sequence != 0]
            sequence[sequence != 0] = (brain - brain.mean()) / brain.std()
        fault = _FAULTS[index % len(_FAULTS)]
        fault.set_random_state(index)
        worse = fault({"image": torch.from_numpy(image)})["image"]
        for path, values in zip(study["image"], worse.numpy(), strict=True):
            signal = np.maximum(values * 100 + 400, 1).astype(np.int16) * (values != 0)
            nib.save(nib.Nifti1Image(signal, grids[0].affine), folder / f"{Path(path).name.split('.nii')[0]}.nii")
        (folder / Path(study["label"]).name).symlink_to(study["label"])
    return folder


def expected_and_true(model: str, dataset_dir: Path, output_dir: Path) -> np.ndarray:
    """For each study that is not refused, the mean Dice that the network expects, and the one that it scores."""
    config = read_config(model, "train", "evaluate", dataset_dir=dataset_dir, output_dir=output_dir, trust_names=True)
    evaluator = config.get_parsed_content("validate#evaluator")
    with suppress(StudiesFailed):
        evaluator.run()
    done = [outcome for outcome in evaluator.outcomes if outcome.ok]
    return np.array([(o.expected_dice, fmean(s["dice"] for s in o.scores.values())) for o in done])


def correlation(pairs: np.ndarray) -> float:
    """Spearman's, between two columns."""
    return float(stats.spearmanr(*pairs.T).statistic)
