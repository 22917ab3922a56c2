"""Rigid registration by mutual information, in two passes: the whole head roughly, then the brain finely.

A *motion* is a 4×4 matrix in mm. It takes a scan from where its header puts it to where it fits the reference.
"""

from contextlib import suppress
from typing import NamedTuple

import nibabel as nib
import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from brats_bundles.preparation.volume import Volume

_ROUGH_MM, _FINE_MM = 6, 1
_ROUGH_POINTS, _FINE_POINTS = 4000, 20_000
_SAME_START_MM = 8
_MIRROR_LEAD = 1.05
_LEVER_MM = 50
"""How far a radian of rotation moves the brain's voxels."""
_MARGIN_MM = 6
"""Around the brain. Its outline is the surest landmark; the jaw, neck and eyes move on their own."""


class Target:
    """A scan as registration sees it: in coarse voxels, with its brightest ones dimmed.

    `extent` is where it is not zero, and `tissue` where it is not dark.
    """

    def __init__(self, scan: Volume) -> None:
        small = scan.shrunk(_FINE_MM)
        low, high = np.percentile(small.values[small.values != 0], [0.5, 99.5])
        levels = (small.values.clip(None, high) - min(low, 0)).clip(0) * (small.values != 0)
        self.fine = Volume(levels, small.affine)
        self.extent = Volume(levels != 0, small.affine)
        rough = self.fine.shrunk(_ROUGH_MM)
        self.rough = Volume(ndimage.gaussian_filter(rough.values, 0.6), rough.affine)
        self.tissue = Volume(rough.values > 0.15 * rough.values.max(), rough.affine)


class Fit(NamedTuple):
    """A motion, and the information that the two scans then share, summed over the points that both cover."""

    motion: np.ndarray
    information: float


def align_roughly(reference: Target, scan: Target) -> Fit:
    """To within a few mm. It starts from the headers and from the centres of mass, and keeps the better."""
    shift = reference.tissue.centre - scan.tissue.centre
    starts = [nib.affines.from_matvec(np.eye(3), shift)]
    if np.linalg.norm(shift) > _SAME_START_MM:
        starts.append(np.eye(4))
    return max((_rough_fit(reference, scan, start) for start in starts), key=lambda fit: fit.information)


def align_finely(reference: Target, scan: Target, brain: Volume, start: np.ndarray) -> Fit:
    """What best aligns `brain`, a mask in the reference's space, from a rough motion."""
    region = _around(brain, reference.fine, _MARGIN_MM)
    return _optimise(reference.fine, scan.fine, region, start, _FINE_POINTS, (1, 0.02))


def is_mirrored(reference: Target, scan: Target, brain: Volume, fit: Fit) -> bool:
    """Whether the scan fits clearly better with left and right swapped. A head is symmetric enough for both."""
    mirror = nib.affines.from_matvec(np.diag([-1, 1, 1]), [2 * brain.centre[0], 0, 0])
    start = _rough_fit(reference, scan, mirror @ fit.motion).motion
    return align_finely(reference, scan, brain, start).information > _MIRROR_LEAD * fit.information


def _rough_fit(reference: Target, scan: Target, start: np.ndarray) -> Fit:
    region = _around(reference.tissue, reference.rough, 2 * _ROUGH_MM)
    return _optimise(reference.rough, scan.rough, region, start, _ROUGH_POINTS, (4, 0.1))


def displacement(motion: np.ndarray, brain: Volume) -> float:
    """How far a motion moves the voxels of a mask, in mm on average."""
    points = brain.points
    return float(np.linalg.norm(nib.affines.apply_affine(motion, points) - points, axis=1).mean())


def _around(mask: Volume, grid: Volume, margin_mm: float) -> Volume:
    inside = mask.on(grid.affine, grid.values.shape) > 0.5
    return Volume(ndimage.maximum_filter(inside, 2 * np.rint(margin_mm / grid.spacing).astype(int) + 1), grid.affine)


def _optimise(
    fixed: Volume, moving: Volume, region: Volume, start: np.ndarray, points: int, steps_mm: tuple[float, float]
) -> Fit:
    """`steps_mm` are the first and the smallest.

    ITK measures a step's length in radians and distance alike, whatever its scales. So distance is given in levers:
    a step of 4 mm could otherwise be one of 4 radians.
    """
    to_levers = np.diag([1 / _LEVER_MM] * 3 + [1])
    fixed, moving, region = fixed.moved(to_levers), moving.moved(to_levers @ start), region.moved(to_levers)
    first, least = (step / _LEVER_MM for step in steps_mm)
    transform = sitk.Euler3DTransform(region.centre.tolist())
    method = sitk.ImageRegistrationMethod()
    method.SetNumberOfWorkUnits(1)  # The sums, and so the mask, would otherwise depend on the number of cores.
    method.SetMetricAsMattesMutualInformation(32)
    method.SetMetricFixedMask(region.to_itk() > 0)
    method.SetMetricSamplingStrategy(method.RANDOM)
    method.SetMetricSamplingPercentage(min(1.0, points / np.count_nonzero(region.values)), seed=1)
    method.MetricUseFixedImageGradientFilterOff()
    method.MetricUseMovingImageGradientFilterOff()
    method.SetInterpolator(sitk.sitkLinear)
    method.SetOptimizerAsRegularStepGradientDescent(
        first, least, numberOfIterations=100, gradientMagnitudeTolerance=1e-9
    )
    method.SetInitialTransform(transform)
    with suppress(RuntimeError):  # The two do not overlap. The checks of the result will say so.
        method.Execute(fixed.to_itk(), moving.to_itk())
        turn, centre = np.reshape(transform.GetMatrix(), (3, 3)), np.array(transform.GetCenter())
        back = nib.affines.from_matvec(turn, centre + transform.GetTranslation() - turn @ centre)
        motion = np.linalg.inv(back @ to_levers) @ to_levers @ start
        return Fit(motion, -method.GetMetricValue() * method.GetMetricNumberOfValidPoints())
    return Fit(start, 0)
