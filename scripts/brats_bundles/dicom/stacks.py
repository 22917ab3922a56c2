"""Stacks: the frames of one series that make one volume. A series may hold several, such as two echoes."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

import nibabel as nib
import numpy as np

from brats_bundles.dicom.frames import Acquisition, Frame, frames_of, number, read_header
from brats_bundles.dicom.weighting import Weighting, weighting_of

FEWEST_SLICES = 8

_SAME_MM = 0.01
_OFF_GRID = 0.15
"""Of the step between slices. Positions are often rounded to 0.1 mm."""


@dataclass(eq=False)
class Stack:
    """`frames` are in order along their normal. `label` is the series number, with a suffix where stacks share one.

    `series_fault` is what the series as a whole shows to be wrong.
    """

    label: str
    frames: list[Frame]
    series_fault: str = ""

    @property
    def acquisition(self) -> Acquisition:
        """That of all frames."""
        return self.frames[0].acquisition

    @property
    def shape(self) -> tuple[int, int, int]:
        """Columns, rows and slices."""
        return (*self.frames[0].size, len(self.frames))

    @property
    def plane(self) -> str:
        """The nearest of the three."""
        return ("sagittal", "coronal", "axial")[np.abs(_normal(self.frames[0])).argmax()]

    @cached_property
    def levels(self) -> np.ndarray:
        """Each frame's place along the normal, in mm."""
        return np.array([frame.position for frame in self.frames]) @ _normal(self.frames[0])

    @property
    def step(self) -> float:
        """The usual distance between slices, in mm; 0 if they all lie in one plane."""
        gaps = np.diff(self.levels)
        return float(np.quantile(gaps[gaps > _SAME_MM], 0.25)) if (gaps > _SAME_MM).any() else 0

    @property
    def affine(self) -> np.ndarray:
        """From column, row and slice to LPS mm."""
        first, last = self.frames[0], self.frames[-1]
        across = (last.position - first.position) / max(1, len(self.frames) - 1)
        return nib.affines.from_matvec(np.c_[first.axes.T, across], first.position)

    @cached_property
    def weighting(self) -> Weighting:
        """Localisers and calibration scans also show by having few slices, or coarse ones."""
        is_volume = len(self.frames) >= FEWEST_SLICES and self.step and np.linalg.norm(self.frames[0].axes[0]) < 3.5
        return weighting_of(self.acquisition) if is_volume else Weighting.OTHER

    @cached_property
    def fault(self) -> str:
        """Why the frames do not make a volume; empty if they do."""
        gaps, count = np.diff(self.levels), len(self.frames)
        if twice := np.count_nonzero(gaps <= _SAME_MM):
            return f"has duplicated slices: {twice} of its {count} lie where another does"
        if count < FEWEST_SLICES:
            return f"has too few slices: at least {FEWEST_SLICES} are needed"
        stated = self.frames[0].slice_spacing
        step = stated if stated and self.step > 1.9 * stated else self.step
        if missing := int((np.rint(gaps / step).clip(1) - 1).sum()):
            return f"has missing slices: {missing} of {count + missing}, by their positions"
        expected = nib.affines.apply_affine(self.affine, np.arange(count)[:, None] * [0, 0, 1])
        if np.abs(expected - [frame.position for frame in self.frames]).max() > _OFF_GRID * step:
            return "has slices that are unevenly spaced"
        return self.series_fault

    def __str__(self) -> str:
        timings = {"TR": self.acquisition.repetition, "TE": self.acquisition.echo, "TI": self.acquisition.inversion}
        details = [
            " ".join([*self.acquisition.words, *["derived"] * ("DERIVED" in self.acquisition.types)]),
            f"{len(self.frames)} {self.plane} " + (f"slices of {self.step:.2g} mm" if self.step else "slice"),
            " ".join(f"{name} {ms:g}" for name, ms in timings.items() if ms),
        ]
        return f"series {self.label} ({', '.join(filter(None, details))})"


@dataclass
class _Series:
    number: int
    time: float
    promised: int
    frames: list[Frame] = field(default_factory=list)
    damaged: int = 0

    @property
    def first_instance(self) -> int:
        return min((frame.instance_number for frame in self.frames), default=0)

    @property
    def stride(self) -> int:
        """One echo of several may be exported alone, and is then numbered 2, 4, 6."""
        return int(min(np.diff(np.unique([frame.instance_number for frame in self.frames])), default=1))


def read_stacks(paths: Iterable[str]) -> list[Stack]:
    """One study's stacks, in the order of their acquisition."""
    found: dict[tuple[str, int], _Series] = {}
    for path in paths:
        series = None
        try:
            header = read_header(path)
            serial, time, promised = (
                number(header.get(keyword)) for keyword in ("SeriesNumber", "SeriesTime", "ImagesInAcquisition")
            )
            key = str(header.get("SeriesInstanceUID")), int(serial)
            series = found.setdefault(key, _Series(int(serial), time, int(promised)))
            series.frames += frames_of(path, header)
            series.damaged += "Rows" not in header and "Image Storage" in header.SOPClassUID.name
        except Exception:  # Damaged files fail in many ways. Of one that names no series, the gap is the only trace.
            if series:
                series.damaged += 1
    ordered = [found[key] for key in sorted(found, key=lambda key: (found[key].number, found[key].time, key))]
    counts_from_one = sum(series.first_instance == 1 for series in ordered) > max(1, len(ordered) / 2)
    stacks = [stack for series in ordered for stack in _split(series, counts_from_one)]
    namesakes = defaultdict(list)
    for stack in stacks:
        if len(stack.frames) >= FEWEST_SLICES:
            namesakes[stack.label].append(stack)
    for group in namesakes.values():
        for place, stack in enumerate(group if len(group) > 1 else [], start=1):
            stack.label += f".{place}"
    return stacks


def _split(series: _Series, counts_from_one: bool) -> list[Stack]:
    frames = _without_second_export(series.frames)
    groups: dict[tuple[object, ...], list[list[Frame]]] = defaultdict(list)
    for frame in frames:
        made = frame.acquisition
        alike = groups[made.echo, made.b_value, tuple(sorted(made.types)), frame.size]
        if parallel := next((group for group in alike if np.abs(group[0].axes - frame.axes).max() < 2e-3), None):
            parallel.append(frame)
        else:
            alike.append([frame])
    fault = ""
    if series.damaged:
        fault = f"has {series.damaged} damaged files"
    elif series.promised > len(frames):
        fault = f"has missing slices: its headers count {series.promised}, and {len(frames)} are there"
    elif counts_from_one and series.first_instance > series.stride and not any(frame.index for frame in frames):
        fault = f"has missing slices: its images start at number {series.first_instance}"
    return [
        Stack(str(series.number), sorted(group, key=lambda frame: frame.position @ _normal(group[0])), fault)
        for key in sorted(groups)
        for group in groups[key]
    ]


def _without_second_export(frames: list[Frame]) -> list[Frame]:
    """A whole series that is there twice is there once. A slice that alone is there twice stays, and is a fault."""
    keys = [(frame.instance_uid, frame.index, *frame.position) for frame in frames]
    is_copied = len(set(Counter(keys).values())) == 1 and all(frame.instance_uid for frame in frames)
    return list(dict(zip(keys, frames, strict=True)).values()) if is_copied else frames


def _normal(frame: Frame) -> np.ndarray:
    normal = np.cross(*frame.axes)
    return normal / np.linalg.norm(normal)
