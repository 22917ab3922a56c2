"""How well studies are segmented after their sequences have moved, or the whole head has."""

import shutil
from collections.abc import Sequence
from pathlib import Path

import nibabel as nib
import numpy as np
import torch
from scipy.spatial.transform import Rotation

from brats_bundles.brats import LABEL, REGIONS, SEQUENCES, region_mask
from brats_bundles.bundles import read_config
from brats_bundles.cases import Study, find_studies
from brats_bundles.cases.resampling import resample_classes
from brats_bundles.cases.volumes import read_volume
from brats_bundles.errors import StudyError
from brats_bundles.metrics import dice
from brats_bundles.preparation.registration import displacement
from brats_bundles.preparation.volume import Volume
from brats_bundles.transforms import LoadBraind, LogitsToMaskd

MODEL = "residual_se"

_POSES = {"head turned 15°": 15, "head turned 30°": 30}
KINDS = ("none", "moved", "header off", *_POSES)
"""All but the T1c move by up to 10° and 15 mm, or have their headers 150 mm off; or all turn together."""

_PADDING = 20
"""Voxels, so that a moved brain stays in view."""


def read_padded(path: str) -> Volume:
    """A scan or a label with room to move."""
    values, grid = read_volume(path)
    return Volume(np.pad(values[..., 0], _PADDING), grid.affine @ nib.affines.from_matvec(np.eye(3), [-_PADDING] * 3))


def move(scan: Volume, kind: str, random: np.random.Generator) -> tuple[Volume, np.ndarray]:
    """A scan as it is after one of `KINDS`, and the motion that it went through."""
    axis, way = (vector / np.linalg.norm(vector) for vector in random.normal(size=(2, 3)))
    if kind in ("none", "header off"):
        motion = nib.affines.from_matvec(np.eye(3), way * (150 if kind == "header off" else 0))
        return scan.moved(motion), motion
    degrees, mm = (_POSES[kind], 0) if kind in _POSES else random.uniform(0, (10, 15))
    turn = Rotation.from_rotvec(axis * degrees, degrees=True).as_matrix()
    centre = nib.affines.apply_affine(scan.affine, np.array(scan.values.shape) / 2)
    motion = nib.affines.from_matvec(turn, centre - turn @ centre + way * mm)
    moved, place = scan.moved(motion), (scan.affine, scan.values.shape)
    if scan.values.dtype == np.uint8:
        return Volume(resample_classes(scan.values, moved.affine, *place), scan.affine), motion
    return Volume(moved.on(*place), scan.affine), motion


def write_moved(study: Study, folder: Path, kind: str, seed: int) -> tuple[Path, list[np.ndarray]]:
    """A copy of a study in `folder`, and how its T1, T2 and FLAIR have moved against its T1c."""
    folder.mkdir(parents=True)
    motions = []
    for index, (role, path) in enumerate(zip((*SEQUENCES, LABEL), (*study["image"], study["label"]), strict=True)):
        scan, is_alone = read_padded(path), kind not in _POSES
        scan = Volume(scan.values.astype(np.uint8 if role == LABEL else np.float32), scan.affine)
        stays = is_alone and role in (SEQUENCES[0], LABEL)
        scan, motion = move(scan, "none" if stays else kind, np.random.default_rng([seed, index * is_alone]))
        motions.append(motion if is_alone else np.eye(4))
        nib.Nifti1Image(scan.values, scan.affine).to_filename(folder / f"{Path(path).name.split('.nii')[0]}.nii")
    return folder, motions[1:-1]


def score_moved(studies: Sequence[Study], folder: Path, kind: str) -> tuple[np.ndarray, np.ndarray]:
    """For each study, its three sequences' residual errors in mm, and its mean Dice. A failure has NaN and 0."""
    config = read_config(MODEL, "inference")
    normalize, network, inferer, device = map(
        config.get_parsed_content, ("normalization", "network", "inferer", "device")
    )
    errors, dices = np.full((len(studies), 3), np.nan), np.zeros(len(studies))
    for index, study in enumerate(studies):
        _, motions = write_moved(study, folder, kind, index)
        try:
            data = normalize(LoadBraind(labelled=True)(dict(find_studies(folder)[0])))
        except StudyError:
            continue
        finally:
            shutil.rmtree(folder)
        with torch.no_grad():
            data["pred"] = inferer(torch.as_tensor(data["image"], device=device)[None], network.to(device).eval())[0]
        classes, placement = LogitsToMaskd()(data)["classes"], data["placement"]
        dices[index] = np.mean([dice(region_mask(classes, name), region_mask(data["truth"], name)) for name in REGIONS])
        brain = Volume(placement.mask, placement.affine(placement.mask.shape))
        found = placement.motions[::-1] or [np.eye(4)] * 3
        errors[index] = [displacement(back @ motion, brain) for back, motion in zip(found, motions, strict=True)]
    return errors, dices
