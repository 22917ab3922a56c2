"""Reading a scan or a label of any accepted format, within the limits."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

import nibabel as nib
import numpy as np

from brats_bundles.cases import itk_formats, nifti
from brats_bundles.errors import StudyError

EXTENSIONS = (".nii", ".nii.gz", *itk_formats.READERS)

MAX_VOXELS = 2**28
"""Per sequence: 30 times a BraTS volume, and twice a 512³ one."""
_MAX_VOLUMES = 8


@contextmanager
def _format_of(path: str | Path) -> Iterator[ModuleType]:
    """The module that reads `path`. Whatever goes wrong inside is a `StudyError` that names the file."""
    try:
        yield itk_formats if Path(path).suffix.lower() in itk_formats.READERS else nifti
    except StudyError:
        raise
    except Exception as error:  # Damaged files fail in many ways.
        name = Path(path).name if os.path.lexists(path) else str(path)
        cause = getattr(error, "strerror", None) or str(error).rpartition("ERROR:")[2].replace(str(path), name)
        raise StudyError(f"cannot read {name}: {cause.strip()}") from error


def read_header(path: str | Path) -> nib.Nifti1Header:
    """What a file says of itself, at the cost of its first few bytes."""
    with _format_of(path) as reader:
        return reader.read_header(path)


def _channels_first(shape: tuple[int, ...]) -> bool:
    return len(shape) == 4 and shape[0] <= _MAX_VOLUMES and shape[0] < shape[3]


def count_volumes(header: nib.Nifti1Header) -> int:
    """How many 3D volumes a file holds, along its first axis or its last."""
    shape = header.get_data_shape()
    return shape[0] if _channels_first(shape) else math.prod(shape[3:])


def read_volume(path: str | Path, channels: int = 1) -> tuple[np.ndarray, nifti.Grid]:
    """A file's values as (X, Y, Z, channels) in LPS, and its grid."""
    name = Path(path).name
    with _format_of(path) as reader:
        header = reader.read_header(path)
        shape = tuple(map(int, header.get_data_shape()))
        space = shape[1:] if _channels_first(shape) else shape[:3]
        if len(space) < 3 or min(space) < 2 or count_volumes(header) != channels:
            expected = "one 3D volume" if channels == 1 else f"{channels} volumes along its first or last axis"
            raise StudyError(f"{name} has shape {shape}; expected {expected}")
        if math.prod(space) > MAX_VOXELS or channels > _MAX_VOLUMES:
            raise StudyError(
                f"{name} has shape {shape}, past the limit of {MAX_VOXELS:,} voxels and {_MAX_VOLUMES} volumes"
            )
        values = reader.read_values(path)
        if values.dtype.kind not in "iuf":
            raise StudyError(f"{name} holds {values.dtype} values; expected real numbers")
        values = np.moveaxis(values, 0, -1) if _channels_first(shape) else values.reshape(*space, -1, order="F")
        return nifti.to_lps(values, header)
