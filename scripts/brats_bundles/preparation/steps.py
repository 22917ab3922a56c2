"""Preparing one study: register its sequences, find its brain, resample it to 1 mm, and check the result."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import NoReturn, TypeVar

import numpy as np
import torch
from PIL.Image import Image

from brats_bundles.brats import SEQUENCES
from brats_bundles.cases.background import bounding_box, cut_out
from brats_bundles.cases.brain import Apart, Placement, Scans, cut_brain
from brats_bundles.cases.checks import LARGEST_BRAIN_ML, dark_share, find_misaligned, has_skull, is_head
from brats_bundles.cases.sample import Sample, lattice_step
from brats_bundles.cases.volumes import read_volume
from brats_bundles.errors import StudyError
from brats_bundles.preparation.extraction import extract_brains, solid
from brats_bundles.preparation.registration import Fit, Target, align_finely, align_roughly, displacement, is_mirrored
from brats_bundles.preparation.review import draw_review
from brats_bundles.preparation.triage import Brain, Check, PreparationFailed
from brats_bundles.preparation.volume import Volume

Result = TypeVar("Result")

_STILL_MM = 0.75
"""A stripped sequence that would move less is left as it is. BraTS's own alignment is no closer."""
_FINEST_MM = 0.8
"""Much finer voxels are averaged, or their noise would come through to 1 mm."""
_LARGEST_VIEW_MM = 1000
_SMALLEST_BRAIN_ML = 600
_SHARE_OF_HEAD = 0.15
"""The least that a brain fills of the tissue in a scan, even with the neck in view."""
_AGREEMENT = 0.88
_DARK_SHARE = 0.05
_COVERAGE, _FULL_COVERAGE = 0.9, 0.97
_CUT_OFF = 0.65
"""Of the brain's largest section, in a scan's last slice. An ellipsoid has then lost a tenth."""

_OWN_MASK = "supply a brain mask"


class Preparation:
    """The first sequence that is not blank is the reference: the others move, and the view is on its grid."""

    def __init__(self, scans: Scans, names: Sequence[str], check: Check) -> None:
        self.names, self.check = dict(zip(SEQUENCES, names, strict=True)), check
        self.scans: Scans = {}
        self.volumes: dict[str, Volume] = {}
        self.heads = [name for name, scan in scans.items() if is_head(*scan)]
        for name, (values, grid) in scans.items():
            if max(grid.spacing * grid.shape) > _LARGEST_VIEW_MM:
                raise StudyError(f"its {self.names[name]} has {grid}, past the limit of {_LARGEST_VIEW_MM} mm a side")
            if name in self.heads:
                volume = Volume(np.nan_to_num(values, posinf=0, neginf=0), grid.affine)
            elif cut := cut_out([values]):
                volume = Volume(np.zeros(grid.shape, np.float32), grid.affine)
                volume.values[cut[1]] = cut[0][0]
            else:
                continue
            self.scans[name], self.volumes[name] = (values, grid), volume.shrunk(_FINEST_MM)
        self.reference = next(iter(self.scans))
        self.targets = self._each(lambda name: Target(self.volumes[name]))
        self._move(lambda name: align_roughly(self.targets[self.reference], self.targets[name]))
        self.brain = self.targets[self.reference].tissue

    def run(self, mask_file: str | None) -> Brain:
        """The study's brain. `mask_file` is the user's own mask, for scans that have their skull on."""
        if not self.heads:
            self.register_brains()
            if not has_skull(self._lattice()):  # A small head, with the air set to zero.
                return self.join_brains()
        return self._strip(mask_file)

    def register_brains(self) -> bool:
        """Align scans that have no skull. Returns whether any of them moves."""
        self._refine(self.targets[self.reference].extent)
        still = [name for name, motion in self.motions.items() if displacement(motion, self.brain) < _STILL_MM]
        self.motions |= dict.fromkeys(still, np.eye(4))
        return len(still) < len(self.motions)

    def join_brains(self) -> Brain:
        """The view of registered scans that have no skull."""
        moved = {n: (v, replace(grid, affine=self.motions[n] @ grid.affine)) for n, (v, grid) in self.scans.items()}
        try:
            image, placement = cut_brain(moved)
        except Apart:
            self._fail("registration failed: its sequences do not overlap; check that they are of one session")
        return self._result(image, placement, self._aligned(image))

    def _strip(self, mask_file: str | None) -> Brain:
        masks, agreement = (
            (self._read_mask(mask_file), 1.0) if mask_file else extract_brains(self.volumes, self.motions)
        )
        whose, advice = ("its brain mask", "correct it") if mask_file else ("the extracted brain", _OWN_MASK)
        self._refine(self._outline(masks, f"{whose} is empty where its scans lie; {advice}"))
        self.brain = self._outline(masks, f"{whose} is empty where its scans lie; {advice}")
        size = f"{whose} measures {self.brain.ml:.0f} mL"
        if self.brain.ml > LARGEST_BRAIN_ML:
            self._fail(f"{size}, which is too much for a brain; {advice}")
        notes = self._check_coverage(masks)
        if self.brain.ml < (
            _SHARE_OF_HEAD * self.targets[self.reference].tissue.ml if mask_file else _SMALLEST_BRAIN_ML
        ):
            self._fail(f"{size}, which is too little for a brain; {advice}")
        image, placement = self._resample(masks)
        sample = self._aligned(image)
        if agreement < _AGREEMENT:
            self._fail(f"brain extraction failed: no two sequences agree on it (Dice {agreement:.2f}); {advice}")
        if len(masks) == 1 and (has_skull(sample) or (sample.is_complete and dark_share(sample) > _DARK_SHARE)):
            self._fail(f"{whose} takes in bone or air; {advice}")
        return self._result(image, placement, sample, size, *notes)

    def _read_mask(self, path: str) -> dict[str, Volume]:
        """The user's mask moves with the sequence whose grid it is on. On any other, its header places it."""
        try:
            values, grid = read_volume(path)
        except StudyError as error:  # The file's name may be the patient's.
            raise StudyError(f"its brain mask: {str(error).replace(Path(path).name, 'the file')}") from None
        owner = next((name for name, (_, own) in self.scans.items() if own.matches(grid)), self.reference)
        return {owner: Volume(values[..., 0] > min(0.5, np.nanmax(values) / 2), grid.affine)}

    def _union(self, masks: dict[str, Volume], affine: np.ndarray, shape: Sequence[int]) -> np.ndarray:
        """What either mask takes for brain is kept: to lose tumour is worse than to keep some dura."""
        return np.any([mask.moved(self.motions[name]).on(affine, shape) > 0.5 for name, mask in masks.items()], axis=0)

    def _outline(self, masks: dict[str, Volume], if_empty: str) -> Volume:
        """The brain on the reference's own grid."""
        _, grid = self.scans[self.reference]
        brain = Volume(self._union(masks, grid.affine, grid.shape), grid.affine)
        if not len(brain.points):
            self._fail(if_empty)
        box = bounding_box(brain.values)
        brain.values[box] = solid(brain.values[box])
        return brain

    def _resample(self, masks: dict[str, Volume]) -> tuple[np.ndarray, Placement]:
        """Each sequence is interpolated once, from its own grid straight to the view."""
        box = bounding_box(self.brain.values)
        placement = Placement(self.scans[self.reference][1], box, np.ascontiguousarray(self.brain.values[box]))
        placement.check_size()
        view = placement.affine(placement.view_shape), placement.view_shape
        inside = solid(self._union(masks, *view))
        image = np.zeros((len(SEQUENCES), *inside.shape), np.float32)
        for name, values in self._each(lambda name: self._moved(name).on(*view, cubic=True)).items():
            image[SEQUENCES.index(name)][inside] = values[inside]
        return image, placement

    def _lattice(self) -> Sample:
        """The scans as they now lie, at no more points than the checks need."""
        box = self.targets[self.reference].fine.trimmed(margin_mm=20)
        extent = box.spacing * box.values.shape
        step = lattice_step(tuple(extent))
        grid = box.affine @ np.diag([*step / box.spacing, 1]), np.ceil(extent / step)
        return Sample.of(np.array([self._moved(name).on(*grid) for name in self.volumes]), step)

    def _check_coverage(self, masks: dict[str, Volume]) -> list[str]:
        notes = []
        brains = [points for name, mask in masks.items() if len(points := mask.moved(self.motions[name]).points)]
        for name in self.volumes:
            share = min((self._moved(name).covers(points).mean() for points in brains), default=0)
            note = f"its {self.names[name]} covers {100 * share:.0f} % of the brain"
            if share < _COVERAGE:
                self._fail(f"{note}: slices are missing, or its registration failed; supply a scan of the whole brain")
            notes += [note] if share < _FULL_COVERAGE else []
        for axis, side in enumerate(("left or right", "front or back", "top or bottom")):
            areas = np.count_nonzero(self.brain.values, axis=tuple({0, 1, 2} - {axis}))
            if max(areas[0], areas[-1]) > _CUT_OFF * areas.max():
                self._fail(f"its {self.names[self.reference]} cuts off the brain's {side}; supply a scan of all of it")
        return notes

    def _aligned(self, image: np.ndarray) -> Sample:
        sample = self.check(image)
        if apart := find_misaligned(sample, is_registered=True):
            names = [self.names[SEQUENCES[channel]] for channel in sample.channels]
            strays, others = (", ".join(n for i, n in enumerate(names) if (i in apart) == s) for s in (True, False))
            self._fail(
                f"registration failed: its {strays} cannot be aligned with its {others}; check that they are of one"
                " session, and that none is mirrored"
            )
        target = self.targets[self.reference]
        mirrored = self._each(
            lambda name: name != self.reference and is_mirrored(target, self.targets[name], self.brain, self.fits[name])
        )
        if swapped := ", ".join(self.names[name] for name in self.volumes if mirrored[name]):
            self._fail(
                f"registration failed: its {swapped} is a mirror image of its {self.names[self.reference]}; correct the"
                " orientation in the headers"
            )
        return sample

    def _result(self, image: np.ndarray, placement: Placement, sample: Sample, *notes: str) -> Brain:
        others = list(self.scans)[:0:-1]  # A label on a grid that several share is the FLAIR's, or else the T2's.
        grids, motions = tuple(self.scans[n][1] for n in others), tuple(self.motions[n] for n in others)
        moves = [f"{self.names[name]} by {displacement(self.motions[name], self.brain):.1f} mm" for name in others]
        registered = f"registered to the {self.names[self.reference]}: {', '.join(moves[::-1])}" if moves else ""
        placement = replace(placement, other_grids=grids, motions=motions)
        return Brain(image, placement, sample, (registered, *notes), self._review())

    def _fail(self, message: str) -> NoReturn:
        raise PreparationFailed(message, self._review()) from None

    def _review(self) -> Image:
        return draw_review({self.names[name]: self._moved(name) for name in self.volumes}, self.brain)

    def _refine(self, brain: Volume) -> None:
        self.brain, reference = brain, self.targets[self.reference]
        self._move(lambda name: align_finely(reference, self.targets[name], brain, self.motions[name]))

    def _moved(self, name: str) -> Volume:
        return self.volumes[name].moved(self.motions[name])

    def _move(self, align: Callable[[str], Fit]) -> None:
        self.fits = self._each(lambda name: Fit(np.eye(4), 0) if name == self.reference else align(name))
        self.motions = {name: fit.motion for name, fit in self.fits.items()}

    def _each(self, job: Callable[[str], Result]) -> dict[str, Result]:
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            return dict(zip(self.volumes, pool.map(job, self.volumes), strict=True))
