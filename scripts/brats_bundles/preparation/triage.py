"""Deciding what a study's scans need. A prepared study needs nothing, and loads no library for it."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from PIL.Image import Image

from brats_bundles.cases.brain import Apart, Placement, Scans, cut_brain
from brats_bundles.cases.checks import find_misaligned, has_skull, is_head, outlines_differ
from brats_bundles.cases.sample import Sample
from brats_bundles.errors import StudyError
from brats_bundles.extras import require

Check = Callable[[np.ndarray], Sample]
"""Refuses a (4, X, Y, Z) view that no preparation can mend, or returns its sample."""


@dataclass(frozen=True)
class Brain:
    """What the networks see of a study. `review` pictures its preparation, if it needed one."""

    image: np.ndarray
    placement: Placement
    sample: Sample
    notes: tuple[str, ...] = ()
    review: Image | None = None

    def noting(self, *notes: str) -> "Brain":
        """The same, with these notes for the user in front."""
        return replace(self, notes=(*notes, *self.notes))


class PreparationFailed(StudyError):
    """The registration or the brain mask is wrong, as `review` shows."""

    def __init__(self, message: str, review: Image) -> None:
        super().__init__(message)
        self.review = review


def find_brain(scans: Scans, mask_file: str | None, names: Sequence[str], check: Check) -> Brain:
    """The brain as it is stored if that will do, and otherwise prepared. `names` are the four channels' in messages."""
    usable = None
    if not _are_heads_to_resample(scans):
        with suppress(Apart):
            image, placement = cut_brain(scans)
            sample = check(image)
            if not has_skull(sample) and not find_misaligned(sample):
                usable = Brain(image, placement, sample)
                if not outlines_differ(sample):
                    return usable

    require("SimpleITK", "hospital")
    from brats_bundles.preparation.steps import Preparation

    preparation = Preparation(scans, names, check)
    if usable is None:
        return preparation.run(mask_file)
    with suppress(StudyError):
        if preparation.register_brains():
            return preparation.join_brains()
    return usable


def _are_heads_to_resample(scans: Scans) -> bool:
    """It would take seconds to bring whole heads to one grid, only to find their skulls there."""
    _, first = next(iter(scans.values()))
    if np.allclose(first.spacing, 1, atol=0.02) and all(grid.matches(first) for _, grid in scans.values()):
        return False
    return any(is_head(*scan) for scan in scans.values())
