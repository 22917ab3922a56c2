"""The DICOM studies in a tree, with any label or brain mask that lies beside them."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from os.path import dirname
from pathlib import Path

from brats_bundles.cases.dataset_json import sequence_named
from brats_bundles.cases.layouts import Contents
from brats_bundles.cases.study import Study, unreadable
from brats_bundles.errors import RunStopped, suggestion
from brats_bundles.extras import MissingExtra

_BARE_STARTS = {bytes([8, 0, element, 0]) for element in (0, 1, 5, 8, 0x12, 0x16)} | {b"\2\0\0\0", b"\2\0\1\0"}
"""The tags with which a file starts if it has no preamble."""


def is_dicom(path: str) -> bool:
    """By its first bytes, whatever its name."""
    with suppress(OSError), open(path, "rb", buffering=0) as file:  # noqa: PTH123 (a Path costs more than the read)
        start = file.read(132)
        return start[128:] == b"DICM" or start[:4] in _BARE_STARTS
    return False


def find_exports(paths: Sequence[str], folders: Mapping[Path, Contents]) -> list[Study]:
    """The studies in these DICOM files. The labels that they take are removed from `folders`."""
    try:
        from brats_bundles.dicom.grouping import group_studies
    except MissingExtra as error:
        return [unreadable("dicom", f"cannot read {len(paths)} DICOM files: {error}")]
    studies = group_studies(paths)
    beneath: dict[Path, dict[str, Study]] = defaultdict(dict)
    for study in studies:
        for parent in {parent for home in homes_of(study) for parent in (home, *home.parents)}:
            beneath[parent][study["case"]] = study
    shared = {parent for folder, c in folders.items() if c.studies for parent in (folder, *folder.parents)}
    for folder, contents in folders.items():
        own = beneath.get(folder, {})
        only = next(iter(own.values())) if len(own) == 1 and folder not in shared else None
        for name in list(contents.labels):
            if owner := own.get(name, only):
                owner["label"] = contents.labels.pop(name)
        for name, path in contents.brain_masks.items():
            if owner := own.get(name, only):
                owner["brain_mask"] = path
    return studies


def name_series(studies: Sequence[Study], option: str) -> None:
    """Note the user's choices in each DICOM study, so that a rerun does only those studies whose choices changed."""
    cases = [study["case"] for study in studies if study.get("dicom")]
    named: dict[str, dict[str, str]] = defaultdict(dict)
    for entry in [] if option == "auto" else str(option).split(","):
        match = re.fullmatch(r"(?:([^:]+):)?(.+)=(\d+(?:\.\d+)?|none)", entry.replace(" ", ""))
        if not match or not (name := sequence_named(match[2])):
            raise RunStopped(f"series must be auto, or series numbers such as T1c=13,CASE:FLAIR=5; not {option}.")
        if match[1] and match[1] not in cases:
            raise RunStopped(f"series names {match[1]}, which is no DICOM study here.{suggestion(match[1], cases)}")
        named[match[1] or ""][name] = match[3]
    for study in studies:
        if study.get("dicom") and (choices := named[""] | named[study["case"]]):
            study["series"] = choices


def homes_of(study: Study) -> set[Path]:
    """The folders that hold a study's files."""
    return {Path(folder) for folder in set(map(dirname, study["image"]))}
