"""NRRD and MetaImage files, read by ITK and described as NIfTI would. ITK is imported only when one is met."""

import threading
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np

from brats_bundles.cases.nifti import header_for
from brats_bundles.extras import require

READERS = {".nrrd": "NrrdImageIO", ".mha": "MetaImageIO"}

_LOCK = threading.Lock()
"""The libraries under both readers keep global state."""


def _reader(path: str | Path) -> Any:
    reader = require("SimpleITK", "itk").ImageFileReader()
    reader.SetImageIO(READERS[Path(path).suffix.lower()])
    reader.SetFileName(str(path).encode().decode())  # A name that is not Unicode raises here, and would abort ITK.
    reader.ReadImageInformation()
    return reader


def read_header(path: str | Path) -> nib.Nifti1Header:
    """The file's shape and position. Components of a voxel come last."""
    with _LOCK:
        reader = _reader(path)
    size, components = reader.GetSize(), reader.GetNumberOfComponents()
    shape = (*size, components) if components > 1 else size
    if len(size) < 3:
        return header_for(shape, np.eye(4))
    axes = np.reshape(reader.GetDirection(), (len(size), -1)) * reader.GetSpacing()
    space = slice(1, 4) if len(size) == 4 and size[0] < size[3] else slice(0, 3)
    rows = np.flatnonzero(axes[:, space].any(axis=1))[:3]
    return header_for(shape, nib.affines.from_matvec(axes[rows, space], np.take(reader.GetOrigin(), rows)))


def read_values(path: str | Path) -> np.ndarray:
    """The file's values, in the shape that `read_header` gives."""
    with _LOCK:
        image = _reader(path).Execute()
    values = require("SimpleITK", "itk").GetArrayFromImage(image)
    return np.moveaxis(values, -1, 0).T if values.ndim > image.GetDimension() else values.T
