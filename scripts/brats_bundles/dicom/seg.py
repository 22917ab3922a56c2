"""A mask as a DICOM Segmentation of the series that it was drawn on."""

import zlib
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import Dataset, dcmread
from pydicom.sr.coding import Code
from pydicom.uid import generate_uid
from pydicom.valuerep import DA, TM, DSfloat

from brats_bundles import __version__
from brats_bundles.brats import ENHANCING, NECROSIS, OEDEMA
from brats_bundles.dicom.frames import number, read_header
from brats_bundles.dicom.stacks import Stack
from brats_bundles.errors import StudyError
from brats_bundles.extras import require
from brats_bundles.files import replacing
from brats_bundles.reports.planes import LEGEND

hd = require("highdicom", "hospital")

_MAKER = "brats-bundles"
_ABNORMAL = Code("49755003", "SCT", "Morphologically Abnormal Structure")
_BRAIN = Code("12738006", "SCT", "Brain")
_ARTIFICIAL_INTELLIGENCE = Code("123110", "DCM", "Artificial Intelligence")
_TYPES = {
    NECROSIS: Code("6574001", "SCT", "Necrosis"),
    OEDEMA: Code("79654002", "SCT", "Edema"),
    ENHANCING: Code("C113842", "NCIt", "Enhancing Lesion"),
}
_COPIED: dict[str, Any] = {
    **dict.fromkeys(("PatientID", "PatientName", "AccessionNumber", "StudyID"), str),
    **{"PatientBirthDate": DA, "StudyDate": DA, "StudyTime": TM, "PatientSex": hd.PatientSexValues},
}
"""What a Segmentation must take from its source, if only as empty values; and what tests each."""


def write_seg(path: Path, classes: np.ndarray, stack: Stack) -> None:
    """Save (column, row, slice) classes with a segment each. Empty frames are kept: without them, viewers shift it."""
    if path.is_file() and not _is_untouched(path):
        raise StudyError(f"{path} was edited or made by something else; move it, or choose another output folder")
    try:
        seg = _segmentation(np.ascontiguousarray(classes.T, np.uint8), stack)
        seg.ContentDescription = _stamp(seg)
        with replacing(path) as file:
            seg.save_as(file, enforce_file_format=True)
    except OSError as error:
        raise StudyError(f"cannot write its DICOM SEG: {error.strerror}") from None
    except Exception as error:
        raise StudyError(f"the headers of {stack} do not allow a DICOM SEG ({type(error).__name__})") from None


def _segmentation(frames: np.ndarray, stack: Stack) -> Dataset:
    sources = [_mended(read_header(path)) for path in dict.fromkeys(frame.path for frame in stack.frames)]
    axes = stack.frames[0].axes
    spacing = np.linalg.norm(axes, axis=1)
    orientation = hd.PlaneOrientationSequence("PATIENT", _decimals((axes / spacing[:, None]).ravel()))
    step = np.ptp(stack.levels) / (len(frames) - 1)
    measures = hd.PixelMeasuresSequence(_decimals(spacing[::-1]), *_decimals([step, step]))
    reference = sources[0].get("FrameOfReferenceUID") or generate_uid()
    is_multiframe = "PerFrameFunctionalGroupsSequence" in sources[0]
    # highdicom takes the geometry from its sources, and needs it equal to the last digit in all frames.
    for source in sources:
        source.FrameOfReferenceUID = reference
        if is_multiframe:
            source.SharedFunctionalGroupsSequence = [shared := Dataset()]
            shared.PlaneOrientationSequence, shared.PixelMeasuresSequence = orientation, measures
        else:
            source.update(orientation[0])
            source.update(measures[0])
    return hd.seg.Segmentation(
        source_images=sources[:1] if is_multiframe else sources,
        further_source_images=sources[1:] if is_multiframe else None,
        pixel_array=frames,
        plane_positions=[hd.PlanePositionSequence("PATIENT", _decimals(frame.position)) for frame in stack.frames],
        segmentation_type=hd.seg.SegmentationTypeValues.BINARY,
        segment_descriptions=list(map(_segment, _TYPES)),
        omit_empty_frames=False,
        series_instance_uid=generate_uid(),
        series_number=9000 + int(number(sources[0].get("SeriesNumber"))) % 1000,
        series_description="Automatic tumour segmentation, not for clinical use",
        sop_instance_uid=generate_uid(),
        instance_number=1,
        content_label="TUMOUR",
        manufacturer=_MAKER,
        manufacturer_model_name=_MAKER,
        software_versions=__version__,
        device_serial_number="0",
    )


def _segment(value: int) -> Dataset:
    name, colour = LEGEND[value]
    return hd.seg.SegmentDescription(
        segment_number=value,
        segment_label=name,
        segmented_property_category=_ABNORMAL,
        segmented_property_type=_TYPES[value],
        algorithm_type=hd.seg.SegmentAlgorithmTypeValues.AUTOMATIC,
        algorithm_identification=hd.AlgorithmIdentificationSequence(_MAKER, _ARTIFICIAL_INTELLIGENCE, __version__),
        anatomic_regions=[_BRAIN],
        display_color=hd.color.CIELabColor.from_rgb(*colour),
    )


def _mended(source: Dataset) -> Dataset:
    """Anonymisers delete attributes, or fill them with what is no date. highdicom knows few character sets."""
    source.decode()
    source.SpecificCharacterSet = "ISO_IR 192"
    for keyword, test in _COPIED.items():
        try:
            test(source[keyword].value)
        except (KeyError, ValueError, TypeError):
            setattr(source, keyword, "")
    return source


def _decimals(values: Any) -> list[DSfloat]:
    """Within the 16 characters of a decimal string."""
    return [DSfloat(round(float(value), 8), auto_format=True) for value in values]


def _stamp(seg: Dataset) -> str:
    """Tells a file that can be made again from one that someone has corrected."""
    return f"{_MAKER} {zlib.crc32(seg.PixelData.rstrip(bytes(1))):08x}"


def _is_untouched(path: Path) -> bool:
    try:
        seg = dcmread(path)
        return bool(seg.ContentDescription == _stamp(seg))
    except Exception:  # Damaged files fail in many ways.
        return False
