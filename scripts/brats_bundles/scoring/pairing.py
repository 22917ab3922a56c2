"""Finding the labels, and each one's prediction."""

import logging
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path

from brats_bundles.brats import LABEL, SEQUENCES, Convention
from brats_bundles.cases import Study, find_studies
from brats_bundles.cases.dataset_json import describe_dataset, read_json
from brats_bundles.cases.folders import walk
from brats_bundles.cases.layouts import leading_parts
from brats_bundles.cases.names import named_convention, parse_name, stem_of
from brats_bundles.errors import RunStopped, StudyError

logger = logging.getLogger(__name__)

_MAPS = {"probabilities", "uncertainty"}
_PREFIX = re.compile(r"^(?:pred(?:iction)?|seg|mask)[-_. ]", re.IGNORECASE)


def find_truths(root: Path) -> list[Study]:
    """The labelled studies in `root`, or its label files where it holds no scans."""
    try:
        studies = find_studies(root)
    except RunStopped:
        if not root.is_dir():
            raise
        studies = []
    alone: dict[str, list[str]] = defaultdict(list)
    for name, path in _masks(root):
        alone[name].append(path)
    if not any("label" in study for study in studies):
        studies = [{"case": case, "image": []} for case in alone]
    truths = []
    for study in studies:
        if "label" not in study and not any(study["image"]) and (paths := alone.get(study["case"])):
            study = _lone_label(study["case"], paths, root)
        if "label" in study or study["case"] in alone:
            truths.append(study)
    if not truths:
        raise RunStopped(f"No labels in {root}: expected studies with a file like CASE_seg, or one mask per case.")
    if unlabelled := len(studies) - len(truths):
        logger.warning("Passing over %d studies that have no label.", unlabelled)
    return truths


def _lone_label(case: str, paths: list[str], root: Path) -> Study:
    if len(paths) > 1:
        return {"case": case, "image": [], "problem": f"it has more than one label file: {', '.join(paths)}"}
    study: Study = {"case": case, "image": [], "label": paths[0]}
    if convention := described_convention(root) or named_convention(case, [LABEL]):
        study["convention"] = convention
    return study


def described_convention(folder: Path) -> Convention | None:
    """That of a `dataset.json` in `folder`, as nnU-Net leaves it beside its masks, or above a labelsTr."""
    path = (folder.parent if folder.name.startswith("labels") else folder) / "dataset.json"
    try:
        return describe_dataset(read_json(path)).convention if path.is_file() else None
    except StudyError as error:
        raise RunStopped(f"In {path.parent}: {error}.") from None


def find_predictions(root: Path, truths: Collection[Study]) -> dict[str, list[str]]:
    """For each case, the masks in `root` that bear its name, or else a name that starts with it."""
    if not root.exists():
        raise RunStopped(f"There are no predictions at {root}.")
    cases, labels = {study["case"] for study in truths}, {study.get("label") for study in truths}
    masks = list(_masks(root))
    exact: dict[str, list[str]] = defaultdict(list)
    loose: dict[str, list[str]] = defaultdict(list)
    strays = []
    for name, path in [mask for mask in masks if mask[1] not in labels] or masks:
        starts = [*leading_parts(_PREFIX.sub("", name)), *leading_parts(name)]
        case = max(cases.intersection(starts), key=len, default=None)
        # A number after the name makes it another case, or another time point.
        if case is None or re.match(r"[-_. ]\d", name.partition(case)[2]):
            strays.append(Path(path).name)
        else:
            (exact if case == name else loose)[case].append(path)
    if not exact and not loose:
        found = f"names such as {strays[0]}" if strays else "no mask"
        raise RunStopped(f"No predictions in {root}: expected names such as {min(cases)}.nii.gz; found {found}.")
    if strays:
        logger.warning("Passing over %d masks that match no label, such as %s.", len(strays), strays[0])
    return {**loose, **exact}


def _masks(root: Path) -> Iterator[tuple[str, str]]:
    """Each file that is no scan, with the case that its name gives."""
    listings = walk(root) if root.is_dir() else [(root.parent, {stem_of(root.name) or root.name: str(root)})]
    for folder, files in listings:
        if isinstance(files, OSError):
            raise RunStopped(f"Cannot list {folder}: {files.strerror}.")
        if folder != root and folder.name in _MAPS:
            continue
        for stem, path in files.items():
            claim = parse_name(stem)
            if claim is None:
                yield stem, path
            elif claim.role not in SEQUENCES:
                yield claim.case or folder.name, path
