"""A stack's voxels.

This module is also a decoding plugin for pydicom. The plugins that it knows for lossless and 12-bit JPEG, in which
archives keep most of their scans, are under the GPL or can abort the process.
"""

import math
from collections import defaultdict
from typing import Any

import numpy as np
from pydicom import dcmread, uid
from pydicom.pixels import get_decoder, iter_pixels

from brats_bundles.cases.nifti import Grid, header_for, to_lps
from brats_bundles.cases.volumes import MAX_VOXELS
from brats_bundles.dicom.stacks import Stack
from brats_bundles.errors import StudyError
from brats_bundles.extras import require

_UNSTATED_SYNTAXES = {
    (True, True): uid.ImplicitVRLittleEndian,
    (False, True): uid.ExplicitVRLittleEndian,
    (False, False): uid.ExplicitVRBigEndian,
}

imagecodecs = require("imagecodecs", "hospital")


def read_stack(stack: Stack) -> tuple[np.ndarray, Grid]:
    """(X, Y, Z) float32 values in LPS, and their grid. Its file order is column, row, slice."""
    if math.prod(stack.shape) > MAX_VOXELS:
        raise StudyError(f"{stack} has shape {stack.shape}, past the limit of {MAX_VOXELS:,} voxels")
    values = np.empty(stack.shape, np.float32, order="F")
    places: dict[str, dict[int, int]] = defaultdict(dict)
    for place, frame in enumerate(stack.frames):
        places[frame.path][frame.index] = place
    for path, wanted in places.items():
        try:
            dataset = dcmread(path, force=True)
            if "TransferSyntaxUID" not in dataset.file_meta:
                dataset.file_meta.TransferSyntaxUID = _UNSTATED_SYNTAXES[dataset.original_encoding]  # type: ignore[index]
            for place, pixels in zip(wanted.values(), iter_pixels(dataset, indices=list(wanted)), strict=True):
                frame = stack.frames[place]
                values[..., place] = pixels.T * float(frame.slope) + frame.intercept
        except Exception as error:  # Damaged files fail in many ways.
            raise StudyError(
                f"cannot read slice {min(wanted.values()) + 1} of {stack}: its pixel data is cut short, damaged or in"
                f" an unknown encoding ({type(error).__name__}); export it again"
            ) from None
    return to_lps(values, header_for(stack.shape, stack.affine))


def is_available(_syntax: str) -> bool:
    """pydicom asks each plugin."""
    return True


def decode_jpeg(source: bytes, runner: Any) -> bytes:
    """One grey frame, for pydicom."""
    if not source.rstrip(b"\0\xff").endswith(b"\xff\xd9"):  # libjpeg would fill in the rest.
        raise ValueError("The frame is cut short.")
    return imagecodecs.jpeg8_decode(source).astype(f"<u{runner.bits_allocated // 8}").tobytes()


for _syntax in (uid.JPEGExtended12Bit, uid.JPEGLossless, uid.JPEGLosslessSV1):
    get_decoder(_syntax).add_plugin(__name__, (__name__, decode_jpeg.__name__))
