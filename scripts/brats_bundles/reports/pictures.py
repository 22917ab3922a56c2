"""Where the report's pictures are kept."""

from pathlib import Path

from PIL.Image import Image

from brats_bundles.files import make_folder, replacing

_PICTURES = "report-pictures"


def save_picture(picture: Image, folder: Path, case: str, within: str = _PICTURES) -> str:
    """Save the picture of a case's mask, and return its path in the output folder."""
    with replacing(make_folder(folder / within) / f"{case}.jpg") as file:
        picture.save(file, "JPEG", quality=88, subsampling=0)
    return f"{within}/{case}.jpg"


def save_review(picture: Image, folder: Path, case: str) -> str:
    """The same for the picture of its preparation."""
    return save_picture(picture, folder, case, f"{_PICTURES}/preparation")
