"""A picture of a mask: three planes through the tumour."""

from collections.abc import Mapping

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from brats_bundles.brats import ENHANCING, NECROSIS, OEDEMA, REGIONS, region_mask

LEGEND = {
    NECROSIS: ("necrosis", (213, 94, 0)),
    OEDEMA: ("oedema", (86, 180, 233)),
    ENHANCING: ("enhancing", (240, 228, 66)),
}
"""From Okabe and Ito's palette, which readers with any common colour blindness can tell apart."""

REVIEW_LEGEND = {"the brain mask": (230, 159, 0), "the first row's edges, which should fit every row": (86, 180, 233)}
"""The lines in the picture of a preparation."""

PANEL = 300
"""The side of one plane's square, in pixels."""

_PLANES = {"axial": (2, "RLAP"), "coronal": (1, "RLSI"), "sagittal": (0, "APSI")}
"""The LPS axis that each cuts, and the sides at its left, right, top and bottom."""


def draw_planes(
    scans: Mapping[str, np.ndarray], classes: np.ndarray, truth: np.ndarray | None, spacing: np.ndarray
) -> Image.Image:
    """One row per scan, with `classes` filled in and the regions of `truth` outlined in white.

    All arrays are (X, Y, Z) in LPS over the same extent; `spacing` is that of `classes`. A scan's zeros are black.
    """
    tumour = truth if truth is not None and truth.any() else classes
    extent = spacing * classes.shape
    picture = Image.new("RGB", (len(_PLANES) * PANEL, len(scans) * PANEL))
    pen = ImageDraw.Draw(picture)
    windows = {name: _window(scan) for name, scan in scans.items()}
    for column, (plane, (axis, sides)) in enumerate(_PLANES.items()):
        areas = np.count_nonzero(tumour, axis=tuple(other for other in range(3) if other != axis))
        level = (areas.argmax() + 0.5) / len(areas) if areas.any() else 0.5
        width, height = (max(1, round(mm * (PANEL - 40) / extent.max())) for mm in np.delete(extent, axis))
        filled = _cut(classes, axis, level, (width, height))
        outline = None if truth is None else _outline(_cut(truth, axis, level, (width, height)))
        for row, (name, scan) in enumerate(scans.items()):
            values = _cut(scan, axis, level, (width, height))
            pixels = np.repeat((np.interp(values, windows[name], [0, 255]) * (values != 0))[..., None], 3, axis=2)
            for value, (_, colour) in LEGEND.items():
                pixels[filled == value] = 0.5 * (pixels[filled == value] + colour)
            if outline is not None:
                pixels[outline] = 255
            left, top = column * PANEL, row * PANEL
            corner = (left + (PANEL - width) // 2, top + (PANEL - height) // 2)
            picture.paste(Image.fromarray(pixels.astype(np.uint8)), corner)
            pen.rectangle((left, top, left + PANEL, top + PANEL), outline="dimgray")
            pen.text((left + 6, top + 4), f"{name} {plane}", "silver", font_size=12)
            for side, (x, y) in zip(sides, ((0.035, 0.5), (0.965, 0.5), (0.5, 0.035), (0.5, 0.965)), strict=True):
                pen.text((left + x * PANEL, top + y * PANEL), side, "white", anchor="mm", font_size=14)
    return picture


def _window(scan: np.ndarray) -> np.ndarray:
    sample = scan[::3, ::3, ::3]
    return np.percentile(sample[sample != 0], [0.2, 99.8]) if sample.any() else np.array([0.0, 1.0])


def _cut(volume: np.ndarray, axis: int, level: float, size: tuple[int, int]) -> np.ndarray:
    """The plane at a share `level` along `axis`, as rows from the front or the top, in `size` pixels."""
    plane = volume[(slice(None),) * axis + (int(level * volume.shape[axis]),)].T
    upright = np.ascontiguousarray(plane if axis == 2 else plane[::-1], np.float32)
    return np.asarray(Image.fromarray(upright).resize(size, Image.Resampling.NEAREST))


def _outline(classes: np.ndarray) -> np.ndarray:
    masks = (region_mask(classes, name) for name in REGIONS)
    return np.logical_or.reduce([mask & ~ndimage.binary_erosion(mask) for mask in masks])
