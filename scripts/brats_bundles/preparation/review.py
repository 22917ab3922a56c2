"""A picture of a preparation: each registered sequence, under the brain's outline and the first one's edges."""

from collections.abc import Mapping

import nibabel as nib
import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from brats_bundles.preparation.volume import Volume
from brats_bundles.reports.planes import REVIEW_LEGEND

_PANEL = 225
_MARGIN_MM = 12
"""Around the brain: enough for the skull, and too little for the face."""
_PLANES = (("axial", 2, 0.35), ("axial", 2, 0.62), ("coronal", 1, 0.55), ("sagittal", 0, 0.44))
"""The LPS axis that each cuts, and where along it."""
_EDGE_SHARE = 0.1


def draw_review(scans: Mapping[str, Volume], brain: Volume) -> Image.Image:
    """One row per scan, in planes of the grid of `brain`, a mask. All lie in one space."""
    box = brain.trimmed(_MARGIN_MM)
    picture = Image.new("RGB", (len(_PLANES) * _PANEL, len(scans) * _PANEL))
    pen = ImageDraw.Draw(picture)
    outline_colour, edge_colour = REVIEW_LEGEND.values()
    for column, (plane, axis, level) in enumerate(_PLANES):
        inside = _cut(box, box, axis, level) > 0.5
        cuts = {name: _cut(scan, box, axis, level) for name, scan in scans.items()}
        edges = _edges(next(iter(cuts.values())), ndimage.binary_erosion(inside, iterations=5))
        for row, (name, values) in enumerate(cuts.items()):
            window = values.min(), 1.2 * np.percentile(values[inside] if inside.any() else values, 99.5)
            pixels = np.repeat(np.interp(values, window, [0, 255])[..., None] * values.any(), 3, axis=2)
            pixels[edges] = edge_colour
            pixels[inside & ~ndimage.binary_erosion(inside)] = outline_colour
            height, width = values.shape
            left, top = column * _PANEL, row * _PANEL
            corner = left + (_PANEL - width) // 2, top + (_PANEL - height) // 2
            picture.paste(Image.fromarray(pixels.astype(np.uint8)), corner)
            pen.text((left + 4, top + 2), f"{name} {plane}", "white", font_size=12, stroke_width=1, stroke_fill="black")
    return picture


def _cut(volume: Volume, box: Volume, axis: int, level: float) -> np.ndarray:
    """The plane at a share `level` along an axis of `box`, as rows from the front or the top."""
    extent = box.spacing * box.values.shape
    shape = np.maximum(np.rint(extent * _PANEL / extent.max()), 1)
    size = box.values.shape / shape
    corner = (size - 1) / 2
    shape[axis], corner[axis] = 1, int(level * box.values.shape[axis])
    plane = volume.on(box.affine @ nib.affines.from_matvec(np.diag(size), corner), shape).squeeze(axis).T
    return plane if axis == 2 else plane[::-1]


def _edges(plane: np.ndarray, within: np.ndarray) -> np.ndarray:
    """Thin lines along the strongest edges."""
    slope = ndimage.gaussian_gradient_magnitude(plane, 2)
    bright = ndimage.gaussian_laplace(plane, 2) < 0
    strong = slope > np.quantile(slope[within], 1 - _EDGE_SHARE) if within.any() else False
    return bright & ~ndimage.binary_erosion(bright) & within & strong
