"""What a file's header says of each of its frames, alike for classic and enhanced MR."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydicom import Dataset, dcmread
from pydicom.multival import MultiValue

from brats_bundles.dicom.words import protocol_words

_NO_AGENT = {"", "0", "N", "NO", "NONE", "NA", "N/A", "-"}


@dataclass(frozen=True)
class Acquisition:
    """How a frame was made. Times are in ms, and 0 where the header gives none.

    `types` has the values of Image Type and its enhanced counterparts, `technique` those of Scanning Sequence, and
    `words` what `protocol_words` finds in the description.
    """

    repetition: float
    echo: float
    inversion: float
    b_value: float
    types: frozenset[str]
    technique: frozenset[str]
    words: tuple[str, ...]


@dataclass(frozen=True)
class Frame:
    """One slice. `axes` (2, 3) are the steps along a row and down a column, from `position`; both in LPS mm."""

    path: str
    index: int
    instance_uid: str
    instance_number: int
    acquisition: Acquisition
    has_agent: bool
    size: tuple[int, int]
    position: np.ndarray
    axes: np.ndarray
    slice_spacing: float
    slope: float
    intercept: float


def read_header(path: str) -> Dataset:
    """Old exports lack the preamble, hence `force`."""
    return dcmread(path, stop_before_pixels=True, force=True)


def number(value: Any, default: float = 0) -> float:
    """An attribute's first value, where it has one that is a number."""
    try:
        found = float(_listed(value)[0])
    except (IndexError, ValueError, TypeError):
        return default
    return found if math.isfinite(found) else default


def frames_of(path: str, header: Dataset) -> Iterator[Frame]:
    """The file's grey frames that have a position. Screenshots and reports have none."""
    if header.get("SamplesPerPixel", 1) != 1 or header.get("PhotometricInterpretation") == "PALETTE COLOR":
        return
    shared = [item for group in header.get("SharedFunctionalGroupsSequence", []) for item in _macros(group)]
    description = header.get("SeriesDescription") or header.get("ProtocolName") or ""
    words = protocol_words(f"{description} {header.get('BodyPartExamined') or ''}", str(header.get("PatientName", "")))
    for index, group in enumerate(header.get("PerFrameFunctionalGroupsSequence") or [Dataset()]):
        attributes = _Attributes([*_macros(group), *shared, header])
        if all(map(attributes.get, ("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing"))):
            yield _frame(path, index, attributes, words)


class _Attributes:
    """A frame's own functional groups come before the shared ones, and those before the file's top level."""

    def __init__(self, levels: list[Dataset]) -> None:
        self.levels = levels

    def get(self, *keywords: str) -> Any:
        return next((level.get(keyword) for keyword in keywords for level in self.levels if keyword in level), None)

    def codes(self, *keywords: str) -> frozenset[str]:
        return frozenset(str(code).upper() for keyword in keywords for code in _listed(self.get(keyword)))


def _macros(group: Dataset) -> list[Dataset]:
    """Philips repeats the classic attributes in private sequences, not always with the same meaning."""
    return [element.value[0] for element in group if element.VR == "SQ" and element.value and not element.is_private]


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, MultiValue | list) else [] if value in (None, "") else [value]


def _frame(path: str, index: int, attributes: _Attributes, words: tuple[str, ...]) -> Frame:
    get, header = attributes.get, attributes.levels[-1]
    kind = "FrameType" if get("FrameType") else "ImageType"
    acquisition = Acquisition(
        repetition=round(number(get("RepetitionTime"))),
        echo=round(number(get("EffectiveEchoTime", "EchoTime")), 1),
        inversion=round(number(get("InversionTimes", "InversionTime"))),
        b_value=number(get("DiffusionBValue")),
        types=attributes.codes(kind, "ComplexImageComponent", "AcquisitionContrast"),
        technique=attributes.codes("ScanningSequence", "EchoPulseSequence")
        | {
            code
            for code, flag in (("EP", "EchoPlanarPulseSequence"), ("IR", "InversionRecovery"))
            if get(flag) == "YES"
        },
        words=words,
    )
    agent = str(get("ContrastBolusAgent") or "").strip().upper() not in _NO_AGENT or get("ContrastBolusAgentSequence")
    # Pixel Spacing gives the distance between rows first.
    axes = (
        np.array(get("ImageOrientationPatient"), float).reshape(2, 3) * np.array(get("PixelSpacing"), float)[::-1, None]
    )
    position = np.array(get("ImagePositionPatient"), float).reshape(3)
    if not (np.isfinite(position).all() and 0 < np.linalg.norm(np.cross(*axes)) < np.inf):
        raise ValueError("The geometry is unusable.")
    sign = -1 if header.get("PhotometricInterpretation") == "MONOCHROME1" else 1
    spacing = abs(number(get("SpacingBetweenSlices")))
    slope = number(get("RescaleSlope")) or 1
    return Frame(
        path=path,
        index=index,
        instance_uid=str(header.get("SOPInstanceUID", "")),
        instance_number=int(number(header.get("InstanceNumber"))),
        acquisition=acquisition,
        has_agent=bool(agent) and get("ContrastBolusAgentAdministered") != "NO",
        size=(int(header.Columns), int(header.Rows)),
        position=position,
        axes=axes,
        # Some scanners give the gap as the spacing.
        slice_spacing=spacing if spacing > 0.45 * number(get("SliceThickness")) else 0,
        slope=sign * slope,
        intercept=number(get("RescaleIntercept")) + (sign < 0) * slope * (2**header.BitsStored - 1),
    )
