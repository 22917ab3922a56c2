"""Our rigid registration beside ANTsPy's default one, and the time of a whole preparation."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np

from brats_bundles.benchmark.movement import move, read_padded
from brats_bundles.cases import Study, find_studies
from brats_bundles.preparation.registration import Target, align_finely, align_roughly, displacement
from brats_bundles.preparation.volume import Volume
from brats_bundles.transforms import LoadBraind


def race(studies: Sequence[Study], scratch: Path) -> dict[str, np.ndarray]:
    """Each method's seconds and residual errors in mm, from arrays in memory to the motion.

    Each study gives one pair: its T1, T2 and FLAIR take turns, and every fourth has its header off. The scans are cut
    to their brains first, which favours ANTsPy.
    """
    methods: dict[str, Callable[[Volume, Volume], np.ndarray]] = {"ours": _ours}
    if find_spec("ants"):
        methods["ANTsPy"] = partial(_ants, import_module("ants"), scratch)
    results: dict[str, list[tuple[float, float]]] = {name: [] for name in methods}
    for index, study in enumerate(studies):
        fixed, scan = (read_padded(study["image"][channel]) for channel in (0, 1 + index % 3))
        scan = Volume(scan.values.astype(np.float32), scan.affine)
        moving, motion = move(scan, "header off" if index % 4 == 3 else "moved", np.random.default_rng(index))
        pair = fixed.trimmed(margin_mm=15), moving.trimmed(margin_mm=15)
        for name, method in methods.items():
            start = time.perf_counter()
            back = method(*pair)
            seconds = time.perf_counter() - start
            results[name].append((seconds, displacement(back @ motion, Volume(fixed.values != 0, fixed.affine))))
    return {name: np.transpose(pairs) for name, pairs in results.items()}


def seconds_to_prepare(folder: str) -> float:
    """Of the first study in `folder`, with the loading of the libraries that only preparation needs."""
    start = time.perf_counter()
    LoadBraind()(dict(find_studies(folder)[0]))
    return time.perf_counter() - start


def _ours(fixed: Volume, moving: Volume) -> np.ndarray:
    reference, scan = Target(fixed), Target(moving)
    return align_finely(reference, scan, reference.extent, align_roughly(reference, scan).motion).motion


def _ants(ants: Any, scratch: Path, *pair: Volume) -> np.ndarray:
    images = [
        ants.from_numpy(
            v.values.astype(np.float32), tuple(v.affine[:3, 3]), tuple(v.spacing), v.affine[:3, :3] / v.spacing
        )
        for v in pair
    ]
    result = ants.registration(*images, type_of_transform="Rigid", outprefix=f"{scratch}/ants")
    transform = ants.read_transform(result["fwdtransforms"][0])
    turn, shift, centre = transform.parameters[:9].reshape(3, 3), transform.parameters[9:], transform.fixed_parameters
    return np.linalg.inv(nib.affines.from_matvec(turn, centre + shift - turn @ centre))
