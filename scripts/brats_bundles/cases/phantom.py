"""A synthetic four-sequence brain with a ring-enhancing tumour. It is generated, and shows no real person."""

from pathlib import Path

import nibabel as nib
import numpy as np
from scipy import ndimage

from brats_bundles.brats import ENHANCING, LABEL, NECROSIS, OEDEMA, SEQUENCES, SUFFIXES, Convention
from brats_bundles.cases.brain import resize
from brats_bundles.cases.study import Study

_WHITE, _GREY, _FLUID = 4, 5, 6
_INTENSITY = {  # T1c, T1, T2 and FLAIR, relative to white matter.
    0: (0.0, 0.0, 0.0, 0.0),
    NECROSIS: (0.62, 0.58, 2.3, 1.35),
    OEDEMA: (0.85, 0.8, 1.9, 1.85),
    ENHANCING: (1.9, 0.75, 1.6, 1.6),
    _WHITE: (1.0, 1.0, 1.0, 1.0),
    _GREY: (0.85, 0.78, 1.35, 1.17),
    _FLUID: (0.42, 0.38, 2.7, 0.45),
}
_HEAD = {2.5: _INTENSITY[_FLUID], 9: (0.12, 0.12, 0.12, 0.12), 15: (1.9, 2.0, 2.0, 1.6)}
"""Fluid, bone and scalp, by their outer distance from the brain in mm."""
_BRAIN_RADII = np.array([67.0, 84.0, 62.0])


def make_phantom(*, seed: int = 0, scale: float = 1.0) -> tuple[np.ndarray, np.ndarray]:
    """Synthetic int16 scans (4, X, Y, Z) and their classes, in LPS at 1 mm. At `scale` 1 the grid is BraTS's."""
    random = np.random.default_rng(seed)
    shape = tuple(round(size * scale) for size in (240, 240, 155))
    axes = np.ix_(*(((np.arange(size) - size / 2) / scale).astype(np.float32) for size in shape))

    def waves(length: float) -> np.ndarray:
        """Smooth noise of unit variance, with features of about `length` voxels."""
        coarse = random.standard_normal([max(2, round(2 * size / length)) for size in shape], np.float32)
        field = resize(ndimage.gaussian_filter(coarse, 1)[None], shape)[0]
        return (field - field.mean()) / field.std()

    def ellipsoid(centre: np.ndarray | tuple[float, ...], radii: np.ndarray | tuple[float, ...]) -> np.ndarray:
        """1 on its surface, 0 at its centre."""
        return np.sqrt(sum(((a - float(c)) / float(r)) ** 2 for a, c, r in zip(axes, centre, radii, strict=True)))

    radius = ellipsoid((0, 0, 0), _BRAIN_RADII) + 0.012 * waves(20 * scale)
    # Sulci follow the zero level of a smooth field, and fade with depth.
    folds = np.abs(waves(7)) + 4 * np.maximum(0.8 - radius, 0)
    tissue = np.full(shape, _WHITE, np.uint8)
    tissue[(folds < 0.6) | (radius > 0.94) | ((np.abs(axes[0]) < 4) & (radius > 0.5))] = _GREY
    tissue[(folds < 0.1) | (radius > 0.985) | ((np.abs(axes[0]) < 1) & (radius > 0.5))] = _FLUID
    for side in (-1, 1):
        tissue[ellipsoid((side * 22, -4, -4), (9, 16, 10)) < 1] = _GREY
        tissue[ellipsoid((side * 8, 0, 8), (5, 28, 9)) < 1] = _FLUID
    centre = np.array([random.choice([-1, 1]) * random.uniform(28, 33), *random.uniform((-25, 2), (25, 14))])
    core = ellipsoid(centre, random.uniform(15, 19, 3)) + 0.08 * waves(8 * scale)
    tissue[ellipsoid(centre, random.uniform(25, 31, 3)) + 0.1 * waves(9 * scale) < 1] = OEDEMA
    tissue[core < 1] = ENHANCING
    tissue[core + 0.06 * waves(4) < 0.68] = NECROSIS
    tissue[radius > 1] = 0

    scans = []
    for levels in np.array([_INTENSITY[index] for index in range(len(_INTENSITY))], np.float32).T:
        scan = ndimage.gaussian_filter(levels[tissue], 0.8) * (1 + 0.03 * waves(50) + 0.04 * waves(3))
        scan += 0.03 * random.standard_normal(shape, np.float32)
        scans.append((np.maximum(500 * scan, 1) * (tissue > 0)).astype(np.int16))
    return np.stack(scans), np.where(tissue <= ENHANCING, tissue, 0)


def add_head(scans: np.ndarray, voxel_mm: float) -> np.ndarray:
    """A phantom's scans inside fluid, bone and scalp, with noise for air."""
    depth = ndimage.distance_transform_edt(scans[0] == 0, sampling=voxel_mm)
    layers = np.searchsorted(list(_HEAD), depth)
    random = np.random.default_rng(0)
    heads = []
    for scan, levels in zip(scans, np.array([*_HEAD.values(), (0, 0, 0, 0)], np.float32).T, strict=True):
        around = ndimage.gaussian_filter(levels[layers], 0.8 / voxel_mm) + 0.03 * random.standard_normal(scan.shape)
        heads.append(np.where(depth > 0, 500 * np.abs(around), scan))
    return np.stack(heads).astype(np.int16)


def write_phantom(folder: Path, *, case: str = "synthetic", seed: int = 0, scale: float = 1.0) -> Study:
    """Save a phantom and its label in `folder`, named and numbered as in BraTS 2021."""
    scans, classes = make_phantom(seed=seed, scale=scale)
    affine = np.diag([-1.0, -1.0, 1.0, 1.0])
    affine[1, 3] = classes.shape[1] - 1
    folder.mkdir(parents=True, exist_ok=True)
    paths = []
    for role, values in zip((*SEQUENCES, LABEL), (*scans, Convention.UNTIL_2021.to_labels(classes)), strict=True):
        image = nib.Nifti1Image(values, affine)
        image.set_qform(affine, code=1)
        image.header["descrip"] = b"synthetic phantom"
        paths.append(str(folder / f"{case}_{SUFFIXES[role]}.nii.gz"))
        image.to_filename(paths[-1])
    return {"case": case, "image": paths[:-1], "label": paths[-1]}
