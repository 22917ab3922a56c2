"""Writing files so that a reader sees the old one or the new one, never half of either."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from brats_bundles.errors import RunStopped

Pathish = str | os.PathLike[str]


def as_path(value: Pathish) -> Path:
    """A path as a user gave it. `monai.bundle` hands over a folder named 2021 as a number."""
    return Path(str(value)).expanduser()


def make_folder(value: Pathish) -> Path:
    """Create an output folder, or stop the run."""
    folder = as_path(value)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise RunStopped(f"Cannot use {folder} as the output folder: {error.strerror}.") from None
    if not os.access(folder, os.W_OK):
        raise RunStopped(f"Cannot use {folder} as the output folder: it is read-only.")
    return folder


def mask_path(folder: Path, case: str) -> Path:
    """Where a study's mask goes."""
    return folder / f"{case}.nii.gz"


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is complete and on disk."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
