"""Sorting DICOM files into patients' studies, by the start of each header."""

import logging
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from pydicom.filereader import read_partial
from pydicom.tag import Tag

from brats_bundles.cases.names import pseudonym
from brats_bundles.cases.study import Study

logger = logging.getLogger(__name__)

_KEYWORDS = ("Modality", "PatientID", "PatientName", "PatientBirthDate", "StudyInstanceUID")
_TAGS: list[int] = [Tag(keyword) for keyword in _KEYWORDS]
_LAST = int(max(_TAGS))


def group_studies(paths: Iterable[str]) -> list[Study]:
    """A study for each patient and Study Instance UID that has MR files. Its name is a digest of the two."""
    files: dict[str, list[str]] = defaultdict(list)
    patients: dict[str, tuple[str, ...]] = {}
    others, damaged = set(), 0
    for path in paths:
        try:
            with Path(path).open("rb") as file:
                header = read_partial(file, lambda tag, *_: int(tag) > _LAST, force=True, specific_tags=_TAGS)
            modality, number, name, birth, uid = (str(header.get(keyword) or "") for keyword in _KEYWORDS)
        except Exception:  # Damaged files fail in many ways.
            damaged += 1
            continue
        case = pseudonym("dicom", f"{number or name}|{uid}")
        if modality == "MR" and uid:
            files[case].append(path)
            patients[case] = (number, name, birth) if number or name else (case,)
        elif uid:
            others.add(case)
        else:
            damaged += modality == "MR"
    if damaged:
        logger.warning("Passing over %d DICOM files whose headers are damaged.", damaged)
    if others := others - files.keys():
        logger.warning("Passing over %d DICOM studies that have no MR images.", len(others))
    visits = defaultdict(list)
    for case in sorted(files):
        visits[patients[case]].append(case)
    studies: list[Study] = []
    for cases in visits.values():
        for case in cases:
            studies.append({"case": case, "image": files[case], "channels": [], "dicom": True})
            if len(cases) > 1:
                studies[-1]["subject"] = cases[0]
    return studies
