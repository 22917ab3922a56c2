"""An array that knows where it lies, and the few things that preparation asks of ITK about one."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import nibabel as nib
import numpy as np
import SimpleITK as sitk

from brats_bundles.cases.background import bounding_box


@dataclass(frozen=True)
class Volume:
    """(X, Y, Z) `values`, and the `affine` from their indices to mm."""

    values: np.ndarray
    affine: np.ndarray

    @property
    def spacing(self) -> np.ndarray:
        """The voxel size in mm."""
        return nib.affines.voxel_sizes(self.affine)

    @property
    def centre(self) -> np.ndarray:
        """The centre of mass, in mm."""
        profiles = [self.values.sum(axis=others, dtype=float) for others in ((1, 2), (0, 2), (0, 1))]
        return nib.affines.apply_affine(self.affine, [np.average(range(len(p)), weights=p) for p in profiles])

    @property
    def ml(self) -> float:
        """The volume of a mask."""
        return np.count_nonzero(self.values > 0.5) * abs(float(np.linalg.det(self.affine))) / 1000

    @property
    def points(self) -> np.ndarray:
        """(N, 3) positions in mm, spread evenly through a mask."""
        return nib.affines.apply_affine(self.affine, 3 * np.argwhere(self.values[::3, ::3, ::3] > 0.5))

    def covers(self, points: np.ndarray) -> np.ndarray:
        """Which of (N, 3) positions lie in the field of view."""
        indices = nib.affines.apply_affine(np.linalg.inv(self.affine), points) + 0.5
        return ((indices >= 0) & (indices <= self.values.shape)).all(axis=1)

    def moved(self, motion: np.ndarray) -> "Volume":
        """The same values, after a 4×4 motion in mm."""
        return Volume(self.values, motion @ self.affine)

    def within(self, box: Sequence[slice]) -> "Volume":
        """The part in a box of indices."""
        return Volume(self.values[*box], self.affine @ nib.affines.from_matvec(np.eye(3), [s.start for s in box]))

    def trimmed(self, margin_mm: float = 0) -> "Volume":
        """The box around the values that are not zero."""
        margins = np.ceil(margin_mm / self.spacing).astype(int)
        spans = zip(bounding_box(self.values != 0), margins, strict=True)
        return self.within([slice(max(0, span.start - margin), span.stop + margin) for span, margin in spans])

    def shrunk(self, mm: float) -> "Volume":
        """Means over blocks of about `mm` a side."""
        factors = np.clip(np.rint(mm / self.spacing - 0.01), 1, np.maximum(np.array(self.values.shape) // 4, 1))
        if factors.max() == 1:
            return self
        values = sitk.GetArrayFromImage(sitk.BinShrink(self.to_itk(), factors.astype(int).tolist())).T
        return Volume(values, self.affine @ nib.affines.from_matvec(np.diag(factors), (factors - 1) / 2))

    def on(self, affine: np.ndarray, shape: Iterable[float], *, cubic: bool = False) -> np.ndarray:
        """The values at another grid's voxels, as float32. They are zero beyond this one's."""
        origin, spacing, direction = _itk_geometry(affine)
        interpolator = sitk.sitkBSpline if cubic else sitk.sitkLinear
        size = list(map(int, shape))
        image = sitk.Resample(self.to_itk(), size, sitk.Transform(), interpolator, origin, spacing, direction)
        return sitk.GetArrayFromImage(image).T

    def to_itk(self) -> sitk.Image:
        """As float32. ITK never sees a file, so its world may as well be NIfTI's."""
        image = sitk.GetImageFromArray(np.ascontiguousarray(self.values.T, np.float32))
        origin, spacing, direction = _itk_geometry(self.affine)
        image.SetOrigin(origin)
        image.SetSpacing(spacing)
        image.SetDirection(direction)
        return image


def _itk_geometry(affine: np.ndarray) -> tuple[list[float], list[float], list[float]]:
    spacing = nib.affines.voxel_sizes(affine)
    return affine[:3, 3].tolist(), spacing.tolist(), (affine[:3, :3] / spacing).ravel().tolist()
