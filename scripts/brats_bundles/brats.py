"""Sequences, regions and label conventions: defined here and nowhere else.

Inside the package a label map holds *classes*: 0 background, 1 necrosis, 2 oedema, 3 enhancing tumour.
"""

import re
from typing import Any, ClassVar

import numpy as np

from brats_bundles.errors import RunStopped, StudyError

SEQUENCES = ("T1c", "T1", "T2", "FLAIR")
"""The input channels, in order."""

LABEL = "label"

SUFFIXES = {"T1c": "t1ce", "T1": "t1", "T2": "t2", "FLAIR": "flair", LABEL: "seg"}
"""How BraTS 2021 ends the name of each role's file. `cases.names` knows the other spellings."""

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


_GRID_2024 = (182, 218, 182)


class Convention(str):
    """The values that a file gives to necrosis, oedema and enhancing tumour, such as "1/2/4".

    A fourth value is a resection cavity, which lies outside all three regions.
    """

    UNTIL_2021: ClassVar["Convention"]
    SINCE_2023: ClassVar["Convention"]
    AFTER_TREATMENT: ClassVar["Convention"]
    DECATHLON: ClassVar["Convention"]

    @classmethod
    def parse(cls, text: str) -> "Convention | None":
        """The convention that `text` spells, if it spells one."""
        if not re.fullmatch(r"[1-9][0-9]{0,2}(/[1-9][0-9]{0,2}){2,3}", text):
            return None
        values = cls(text).values
        return cls(text) if len(set(values)) == len(values) and max(values) < 256 else None

    @classmethod
    def from_option(cls, option: str, name: str = "label_convention") -> "Convention | None":
        """The convention that a `label_convention` setting forces, or None for "auto"."""
        convention = cls.parse(str(option))
        if convention is None and option != "auto":
            raise RunStopped(f"{name} must be auto or {_CONVENTIONS}, not {option}.")
        return convention

    @classmethod
    def of_layout(cls, text: str, shape: tuple[int, ...]) -> "Convention | None":
        """The convention that a study's names give, where its grid tells BraTS 2024 from 2023."""
        return cls.AFTER_TREATMENT if text == cls.SINCE_2023 and shape == _GRID_2024 else cls.parse(text)

    @property
    def values(self) -> tuple[int, ...]:
        """The file's value for each class, then for any cavity."""
        return (0, *map(int, self.split("/")))

    def to_labels(self, classes: np.ndarray) -> np.ndarray:
        """Classes to file values."""
        return _recode(classes, dict(enumerate(self.values[:CLASS_COUNT])))


Convention.UNTIL_2021, Convention.SINCE_2023 = Convention("1/2/4"), Convention("1/2/3")
Convention.AFTER_TREATMENT, Convention.DECATHLON = Convention("1/2/3/4"), Convention("2/1/3")

_CONVENTIONS = (
    "the values of necrosis/oedema/enhancing: 1/2/4 (BraTS until 2021), 1/2/3 (2023), 1/2/3/4 (2024, with the cavity)"
    " or 2/1/3 (Decathlon)"
)


def _recode(values: np.ndarray, table: dict[int, int]) -> np.ndarray:
    recoded = values.astype(np.uint8)
    for old, new in table.items():
        if old != new:
            recoded[values == old] = new
    return recoded


def decode_labels(
    labels: np.ndarray, named: Convention | None, forced: Convention | None
) -> tuple[np.ndarray, Convention]:
    """A label file's values as uint8 classes, and its convention. `named` is the layout's, where it gives one."""
    found = np.unique(labels.ravel("K")[labels.ravel("K") != 0])
    present = np.rint(found)
    convention = forced or named or Convention.UNTIL_2021
    if not forced and named == Convention.UNTIL_2021 and 3 in present and 4 not in present:
        convention = Convention.SINCE_2023  # A common relabelling. The layout still says what 1 and 2 are.
    # Without a layout the default applies, but only to a file that no other convention could have written.
    if (
        not (forced or named)
        and len(found)
        and np.isin(present, (1, 2, 3, 4)).all()
        and (3 in present or 4 not in present)
    ):
        raise StudyError(
            f"no layout or dataset.json says what its values {', '.join(f'{v:g}' for v in present[:5])} mean;"
            f" set --label_convention to {_CONVENTIONS}"
        )
    unknown = found[~np.isin(present, convention.values) | (np.abs(found - present) > 1e-3)]
    if len(unknown):
        message = f"unknown label value {', '.join(f'{v:g}' for v in unknown[:5])}; expected 0 and {convention}"
        if 4 in unknown and forced is None:
            message += "; set --label_convention to 1/2/3/4 if 4 is a resection cavity, or to 1/2/4 if it is enhancing"
        raise StudyError(message)
    classes = {value: index if index < CLASS_COUNT else 0 for index, value in enumerate(convention.values)}
    if labels.dtype.kind == "f":
        labels = np.rint(labels, out=np.empty_like(labels, np.uint8), casting="unsafe")
    return _recode(labels, classes), convention
