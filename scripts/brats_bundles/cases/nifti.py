"""Reading and writing NIfTI files, with arrays in one orientation: axes towards left, posterior and superior."""

import gzip
import math
import zlib
from dataclasses import dataclass
from pathlib import Path

import nibabel as nib
import numpy as np
from nibabel import orientations
from nibabel.openers import ImageOpener

from brats_bundles.errors import StudyError
from brats_bundles.files import replacing

MAX_VOXELS = 2**28
"""Per sequence: 30 times a BraTS volume, and twice a 512³ one."""

_LPS = orientations.axcodes2ornt("LPS")
_MILLIMETRES = {1: 1000.0, 3: 0.001}
"""NIfTI's unit codes for metres and microns."""
_GEOMETRY_FIELDS = (
    *("pixdim", "xyzt_units", "sform_code", "srow_x", "srow_y", "srow_z"),
    *("qform_code", "quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
)


@dataclass(frozen=True)
class Grid:
    """Where a file's voxels lie. `shape` and `affine` (in mm) describe the LPS array; `header` is the file's own."""

    shape: tuple[int, ...]
    affine: np.ndarray
    header: nib.Nifti1Header

    @property
    def spacing(self) -> np.ndarray:
        """The voxel size in mm."""
        return nib.affines.voxel_sizes(self.affine)

    @property
    def voxel_ml(self) -> float:
        """The volume of one voxel."""
        return abs(float(np.linalg.det(self.affine[:3, :3]))) / 1000

    def matches(self, other: "Grid") -> bool:
        """Whether opposite corners of both grids agree to a tenth of a voxel."""
        corners = np.array(list(np.ndindex(2, 2, 2))) * self.shape
        apart = nib.affines.apply_affine(self.affine, corners) - nib.affines.apply_affine(other.affine, corners)
        return self.shape == other.shape and bool(np.abs(apart).max() < 0.1 * self.spacing.min())

    def __str__(self) -> str:
        shape, spacing = ("×".join(f"{n:.4g}" for n in values) for values in (self.shape, self.spacing))
        return f"{shape} voxels of {spacing} mm from ({', '.join(f'{n + 0:.1f}' for n in self.affine[:3, 3])})"


def read_volume(path: str | Path, channels: int = 1) -> tuple[np.ndarray, Grid]:
    """A file's values as (X, Y, Z, channels), and its grid."""
    name = Path(path).name
    try:
        image = nib.load(path)
        assert isinstance(image, nib.Nifti1Image)
        shape = image.shape
        if len(shape) < 3 or min(shape[:3]) < 2 or math.prod(shape[3:]) != channels:
            expected = "one 3D volume" if channels == 1 else f"{channels} volumes along its last axis"
            raise StudyError(f"{name} has shape {shape}; expected {expected}")
        if math.prod(shape[:3]) > MAX_VOXELS:
            raise StudyError(f"{name} has shape {shape}, past the limit of {MAX_VOXELS:,} voxels")
        if image.get_data_dtype().kind not in "iuf":
            raise StudyError(f"{name} holds {image.get_data_dtype()} values; expected real numbers")
        with ImageOpener(str(path)) as file:
            values = np.asarray(type(image).from_stream(file.fobj).dataobj)
            file.read(1)  # gzip tests its checksum only on reaching the end.
        return _to_lps(values.reshape(*shape[:3], channels, order="F"), image.header, name)
    except StudyError:
        raise
    except Exception as error:  # Damaged files fail in many ways.
        raise StudyError(f"cannot read {name}: {str(error).replace(str(path), name)}") from error


def _to_lps(values: np.ndarray, header: nib.Nifti1Header, name: str) -> tuple[np.ndarray, Grid]:
    affine = header.get_best_affine()
    if not np.isfinite(affine).all() or np.linalg.matrix_rank(affine) < 4:
        raise StudyError(f"{name} has no usable position in its header: its affine is singular")
    turn = orientations.ornt_transform(orientations.io_orientation(affine), _LPS)
    affine = affine @ orientations.inv_ornt_aff(turn, values.shape[:3])
    affine[:3] *= _MILLIMETRES.get(int(header["xyzt_units"]) % 8, 1.0)
    values = orientations.apply_orientation(values, turn)
    return values, Grid(values.shape[:3], affine, header)


def to_file_order(values: np.ndarray, grid: Grid) -> np.ndarray:
    """An LPS array on `grid`, with its axes as the file stores them."""
    stored = orientations.io_orientation(grid.header.get_best_affine())
    return orientations.apply_orientation(values, orientations.ornt_transform(_LPS, stored))


def write_mask(path: Path, labels: np.ndarray, grid: Grid) -> None:
    """Save labels in file order. Only the header's geometry is copied: its text fields may name the patient."""
    if path.is_file() and not _is_untouched_mask(path):
        raise StudyError(f"{path} was edited or made by something else; move it, or choose another output folder")
    kind = nib.Nifti2Image if isinstance(grid.header, nib.Nifti2Header) else nib.Nifti1Image
    image = kind(labels, None, dtype=np.uint8)
    for field in _GEOMETRY_FIELDS:
        image.header[field] = grid.header[field]
    image.header["descrip"] = _stamp(labels)
    with replacing(path) as file:
        file.write(gzip.compress(image.to_bytes(), compresslevel=1, mtime=0))


def _stamp(labels: np.ndarray) -> bytes:
    """Tells a mask that can be made again from one that someone has corrected."""
    return b"brats-bundles %08x" % zlib.crc32(labels.tobytes("F"))


def _is_untouched_mask(path: Path) -> bool:
    try:
        values, grid = read_volume(path)
    except StudyError:
        return False
    return bool(grid.header["descrip"] == _stamp(to_file_order(values, grid)))
