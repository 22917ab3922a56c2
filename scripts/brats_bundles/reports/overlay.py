"""A picture of a mask over its scans."""

import numpy as np
from PIL import Image, ImageDraw

from brats_bundles.brats import ENHANCING, NECROSIS, OEDEMA, SEQUENCES

_LEGEND = {
    NECROSIS: ("necrosis", (213, 94, 0)),
    OEDEMA: ("oedema", (86, 180, 233)),
    ENHANCING: ("enhancing", (240, 228, 66)),
}
_ZOOM = 2
_TEXT_HEIGHT = 28


def draw_overlay(image: np.ndarray, classes: np.ndarray, title: str) -> Image.Image:
    """The axial slice with the most tumour, in each sequence and then with the mask. Arrays are in LPS at 1 mm."""
    areas = np.count_nonzero(classes if classes.any() else image[0], axis=(0, 1))
    level = int(areas.argmax())
    panels = {name: _grey(volume[:, :, level].T) for name, volume in zip(SEQUENCES, image, strict=True)}
    panels["Mask on T1c"] = painted = panels["T1c"].copy()
    for value, (_, colour) in _LEGEND.items():
        where = value == classes[:, :, level].T
        painted[where] = 0.4 * painted[where] + 0.6 * np.array(colour)
    strip = Image.fromarray(np.hstack([np.pad(panel, ((4, 4), (4, 4), (0, 0))) for panel in panels.values()]))
    strip = strip.resize((strip.width * _ZOOM, strip.height * _ZOOM), Image.Resampling.NEAREST)
    picture = Image.new("RGB", (strip.width, strip.height + 3 * _TEXT_HEIGHT))
    picture.paste(strip, (0, 2 * _TEXT_HEIGHT))
    pen = ImageDraw.Draw(picture)
    pen.text((8, 4), f"{title}. For research, not for clinical use.", "white", font_size=18)
    for index, name in enumerate(panels):
        pen.text(
            ((index + 0.5) * strip.width / len(panels), _TEXT_HEIGHT + 6), name, "white", anchor="ma", font_size=16
        )
    bottom = picture.height - _TEXT_HEIGHT
    pen.text((8, bottom), "The subject's right is on the left.", "silver", font_size=16)
    for index, (name, colour) in enumerate(_LEGEND.values()):
        pen.text((picture.width - 100 * (3 - index), bottom), name, colour, font_size=16)
    return picture


def _grey(plane: np.ndarray) -> np.ndarray:
    low, high = np.percentile(plane, [0, 99.8])
    return np.repeat(np.interp(plane, [low, high], [0, 255]).astype(np.uint8)[..., None], 3, axis=2)
