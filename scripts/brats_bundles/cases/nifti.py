"""Reading and writing NIfTI files, with arrays in one orientation: axes towards left, posterior and superior."""

import gzip
import math
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, cast

import nibabel as nib
import numpy as np
from nibabel import orientations
from nibabel.arrayproxy import ArrayProxy

from brats_bundles.errors import StudyError
from brats_bundles.files import replacing

_SLACK = 2**24
"""The most bytes that a file may have before or after its voxels."""
_BEST_RATIO = 1032
"""Deflate packs no tighter."""
_MAKER = b"brats-bundles"
_PREPARER = b"prepared by " + _MAKER
"""Marks what is written in order to be read as a study, unlike a result."""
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


class _Gzip(gzip.GzipFile):
    """Fills a buffer piece by piece. `GzipFile` would first unpack a second copy of the whole volume."""

    def readinto(self, buffer: Any) -> int:
        view, filled = memoryview(buffer), 0
        while piece := self.read(min(2**18, len(view) - filled)):
            view[filled : filled + len(piece)] = piece
            filled += len(piece)
        return filled


@contextmanager
def _opened(path: str | Path) -> Iterator[tuple[nib.Nifti1Header, BinaryIO]]:
    """A file's header, without its extensions, and its unpacked bytes. The content says whether it is gzipped."""
    with Path(path).open("rb") as raw, _Gzip(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw as file:
        block = file.read(nib.Nifti2Header.sizeof_hdr)
        for kind in (nib.Nifti2Header, nib.Nifti1Header):
            if kind.may_contain_header(block):
                yield kind(block[: kind.sizeof_hdr]), cast(BinaryIO, file)
                return
    raise ValueError("it is not a NIfTI file" if block else "it is empty")


def read_header(path: str | Path) -> nib.Nifti1Header:
    """A NIfTI file's header."""
    with _opened(path) as (header, _):
        return header


def read_values(path: str | Path) -> np.ndarray:
    """A NIfTI file's scaled values, as stored. No more is unpacked than the header accounts for."""
    with _opened(path) as (header, file):
        header.set_data_offset(max(header.get_data_offset(), header.single_vox_offset))
        if header.get_data_offset() > _SLACK:
            raise ValueError(f"its header and extensions are past the limit of {_SLACK:,} bytes")
        end = header.get_data_offset() + math.prod(header.get_data_shape()) * header.get_data_dtype().itemsize
        size = Path(path).stat().st_size
        if end > size * (_BEST_RATIO if isinstance(file, gzip.GzipFile) else 1):
            raise ValueError(f"it is cut short: its header promises {end:,} bytes, and it has {size:,}")
        values = np.asarray(ArrayProxy(file, header))
        file.seek(end)
        # gzip also tests its checksum only on reaching the end.
        if file.read(1) and file.seek(end + _SLACK) and file.read(1):
            raise ValueError(f"it expands past the {end:,} bytes that its header accounts for")
        return values


def header_for(shape: Sequence[int], lps_affine: np.ndarray) -> nib.Nifti1Header:
    """The header that NIfTI would give a volume that is placed as DICOM and ITK place it."""
    header = nib.Nifti1Header() if max(shape) < 2**15 else nib.Nifti2Header()
    header.set_data_shape(shape)
    affine = np.diag([-1, -1, 1, 1]) @ lps_affine
    header.set_qform(affine, code=1)
    header.set_sform(affine, code=1)
    header.set_xyzt_units("mm")
    return header


def to_lps(values: np.ndarray, header: nib.Nifti1Header) -> tuple[np.ndarray, Grid]:
    """(X, Y, Z, ...) values in file order, as an LPS array and its grid."""
    affine = header.get_best_affine()
    if not np.isfinite(affine).all() or np.linalg.matrix_rank(affine) < 4:
        raise ValueError("its header gives no usable position: the affine is singular")
    turn = orientations.ornt_transform(orientations.io_orientation(affine), _LPS)
    affine = affine @ orientations.inv_ornt_aff(turn, values.shape[:3])
    affine[:3] *= _MILLIMETRES.get(int(header["xyzt_units"]) % 8, 1.0)
    values = orientations.apply_orientation(values, turn)
    return values, Grid(values.shape[:3], affine, header)


def to_file_order(values: np.ndarray, grid: Grid) -> np.ndarray:
    """An LPS array on `grid`, with its axes as the file stores them."""
    return orientations.apply_orientation(values, _turn_to_file(grid))


def file_affine(grid: Grid) -> np.ndarray:
    """The affine of an array in file order, in mm whatever the file's unit."""
    return grid.affine @ orientations.inv_ornt_aff(_turn_to_file(grid), grid.shape)


def _turn_to_file(grid: Grid) -> np.ndarray:
    return orientations.ornt_transform(_LPS, orientations.io_orientation(grid.header.get_best_affine()))


def check_replaceable(path: Path) -> None:
    """Refuse to write a mask over a file that could not be made again."""
    if path.is_file() and not is_untouched_mask(path):
        raise StudyError(f"{path} was edited or made by something else; move it, or choose another output folder")


def mask_image(labels: np.ndarray, grid: Grid) -> nib.Nifti1Image:
    """Labels in file order, placed on `grid`."""
    return _image(labels.astype(np.uint8, copy=False), grid, _MAKER)


def write_mask(path: Path, labels: np.ndarray, grid: Grid) -> None:
    """Save labels in file order."""
    write_image(path, mask_image(labels, grid))


def write_prepared(path: Path, values: np.ndarray, grid: Grid) -> None:
    """Save a prepared scan or its label, in file order and in its own data type."""
    write_image(path, _image(values, grid, _PREPARER))


def write_image(path: Path, image: nib.Nifti1Image) -> None:
    """Save a .nii.gz file, whole or not at all."""
    check_replaceable(path)
    with replacing(path) as file:
        file.write(gzip.compress(image.to_bytes(), compresslevel=1, mtime=0))


def _image(values: np.ndarray, grid: Grid, maker: bytes) -> nib.Nifti1Image:
    """Only the header's geometry is copied: its text fields may name the patient."""
    kind = nib.Nifti2Image if isinstance(grid.header, nib.Nifti2Header) else nib.Nifti1Image
    header = kind(values, None, dtype=values.dtype).header
    for field in _GEOMETRY_FIELDS:
        header[field] = grid.header[field]
    header["descrip"] = _stamp(values, maker)
    return kind(values, header.get_best_affine(), header)


def _stamp(values: np.ndarray, maker: bytes) -> bytes:
    """Tells a mask that can be made again from one that someone has corrected."""
    return b"%s %08x" % (maker, zlib.crc32(values.tobytes("F")))


def is_output(header: nib.Nifti1Header) -> bool:
    """Whether this program wrote the file, whatever was done to it since."""
    return bool(header["descrip"].item().startswith(_MAKER))


def is_untouched_mask(path: Path) -> bool:
    """Whether this program wrote the file, and it still holds what was written."""
    try:
        stamp = read_header(path)["descrip"].item()
        maker = stamp.rpartition(b" ")[0]
        return maker in (_MAKER, _PREPARER) and bool(stamp == _stamp(read_values(path), maker))
    except Exception:  # Damaged files fail in many ways.
        return False
