"""Sequences, regions and label conventions: defined here and nowhere else.

Inside the package a label map holds *classes*: 0 background, 1 necrosis, 2 oedema, 3 enhancing tumour.
"""

from collections.abc import Collection
from enum import StrEnum
from typing import Any

import numpy as np

from brats_bundles.errors import RunStopped, StudyError

SEQUENCES = ("T1c", "T1", "T2", "FLAIR")
"""The input channels, in order."""

LABEL = "label"

SUFFIXES = {
    "T1c": ("t1ce", "t1c", "t1gd"),
    "T1": ("t1", "t1n"),
    "T2": ("t2", "t2w"),
    "FLAIR": ("flair", "t2f", "t2_flair", "t2-flair"),
    LABEL: ("seg", "segm", "tumor_segmentation"),
}
"""How a file's name ends, in any letter case, for each role in a study."""

_SUFFIXES_2023 = {"t1n", "t2f"}

NECROSIS, OEDEMA, ENHANCING = 1, 2, 3
CLASS_COUNT = 4

REGIONS = {"WT": (NECROSIS, OEDEMA, ENHANCING), "TC": (NECROSIS, ENHANCING), "ET": (ENHANCING,)}
"""The classes in each region, in the order of reports."""

REGION_CHANNELS = ("TC", "WT", "ET")
"""The order of a network's sigmoid outputs."""


def region_mask(classes: Any, region: str) -> Any:
    """Where an array or tensor of classes lies in `region`."""
    first, *others = REGIONS[region]
    mask = classes == first
    for value in others:
        mask |= classes == value
    return mask


def classes_from_logits(logits: np.ndarray) -> np.ndarray:
    """(C, X, Y, Z) logits, of the three regions or of the four classes, to a uint8 map of classes."""
    classes = np.zeros(logits.shape[1:], np.uint8)
    if len(logits) == CLASS_COUNT:
        tumour = np.maximum.reduce(logits[1:]) > logits[0]
        classes[tumour] = logits[1:, tumour].argmax(0) + 1
    else:  # An inner region wins over the one around it.
        for region, value in (("WT", OEDEMA), ("TC", NECROSIS), ("ET", ENHANCING)):
            classes[logits[REGION_CHANNELS.index(region)] > 0] = value
    return classes


class Convention(StrEnum):
    """The values that a file gives to necrosis, oedema and enhancing tumour."""

    UNTIL_2021 = "1/2/4"
    SINCE_2023 = "1/2/3"

    @classmethod
    def from_option(cls, option: str) -> "Convention | None":
        """The convention that a `label_convention` setting forces, or None for "auto"."""
        if option not in ("auto", *cls):
            raise RunStopped(f"label_convention must be auto, {' or '.join(cls)}, not {option}.")
        return None if option == "auto" else cls(option)

    @classmethod
    def from_suffixes(cls, suffixes: Collection[str]) -> "Convention":
        """The convention of the edition that names its files so."""
        return cls.SINCE_2023 if _SUFFIXES_2023.intersection(suffixes) else cls.UNTIL_2021

    @property
    def values(self) -> tuple[int, ...]:
        """The file's value for each class."""
        return (0, *map(int, self.split("/")))

    def to_labels(self, classes: np.ndarray) -> np.ndarray:
        """Classes to file values."""
        return np.where(classes == ENHANCING, np.uint8(self.values[ENHANCING]), classes)


def decode_labels(labels: np.ndarray, named: Convention, forced: Convention | None) -> tuple[np.ndarray, Convention]:
    """A label file's values as uint8 classes, and its convention. `named` is what the file names suggest."""
    found = np.unique(labels.ravel("K")[labels.ravel("K") != 0])
    present = np.rint(found)
    # Old names with 3 for 4 are a common relabelling. New names with a 4 are not safe to read: see below.
    convention = forced or (Convention.SINCE_2023 if 3 in present and 4 not in present else named)
    unknown = found[~np.isin(present, convention.values) | (np.abs(found - present) > 1e-3)]
    if len(unknown):
        message = f"unknown label value {', '.join(f'{v:g}' for v in unknown[:5])}; expected 0 and {convention}"
        if 4 in unknown and forced is None:
            message += (
                ". With these file names, 4 is BraTS 2024's resection cavity, which is not supported;"
                " if it means enhancing tumour, set label_convention to 1/2/4"
            )
        raise StudyError(message)
    whole = np.rint(labels) if labels.dtype.kind == "f" else labels
    return np.minimum(whole.astype(np.uint8), ENHANCING), convention
