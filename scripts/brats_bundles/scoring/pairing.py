"""Finding the labels, and each one's prediction."""

import logging
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path

from brats_bundles.brats import SEQUENCES, Convention
from brats_bundles.cases import Study, find_studies
from brats_bundles.cases.dataset_json import describe_dataset, read_json
from brats_bundles.cases.folders import walk
from brats_bundles.cases.layouts import leading_parts
from brats_bundles.cases.names import named_convention, parse_name, stem_of
from brats_bundles.cases.splitting import is_time_point
from brats_bundles.cases.study import files_of
from brats_bundles.errors import RunStopped, StudyError

logger = logging.getLogger(__name__)

_MAPS = {"probabilities", "uncertainty", "brain-masks"}
_PREFIX = re.compile(r"^(?:pred(?:iction)?|seg|mask)[-_. ]", re.IGNORECASE)


def find_cases(root: Path) -> list[Study]:
    """The studies in `root`, and one for each label file that has no scans. Some may have no label."""
    try:
        studies = find_studies(root)
    except RunStopped:
        if not root.is_dir():
            raise
        studies = []
    studies = [study for study in studies if any(study["image"]) or "label" in study]
    taken = {study["case"] for study in studies}
    used = {path for study in studies for path in files_of(study)}
    alone: dict[str, list[Path]] = defaultdict(list)
    for name, path in _masks(root) if root.is_dir() else ():
        is_label = not studies or parse_name(stem_of(path.name) or "") or path.parent.name.startswith("labels")
        if is_label and str(path) not in used and taken.isdisjoint(leading_parts(name)):
            alone[name].append(path)
    return [*studies, *(_lone_label(case, paths, root) for case, paths in alone.items())]


def _lone_label(case: str, paths: list[Path], root: Path) -> Study:
    study: Study = {"case": case, "image": [], "label": str(paths[0])}
    if len(paths) > 1:
        study["problem"] = f"more than one label file: {', '.join(map(str, paths))}"
        study["doubled_label"] = True
    described = map(described_convention, (paths[0].parent, paths[0].parent.parent, root))
    if convention := next(filter(None, described), named_convention(case, ["seg"])):
        study["convention"] = convention
    return study


def described_convention(folder: Path) -> Convention | None:
    """That of a `dataset.json` in `folder`. nnU-Net leaves one beside its masks, and above its labels."""
    try:
        return describe_dataset(read_json(path)).convention if (path := folder / "dataset.json").is_file() else None
    except StudyError as error:
        raise RunStopped(f"In {folder}: {error}.") from None


def find_predictions(root: Path, studies: Collection[Study]) -> dict[str, list[Path]]:
    """For each case, the masks in `root` that are named just so, or else those whose names start with it."""
    if not root.exists():
        raise RunStopped(f"There are no predictions at {root}.")
    cases = {study["case"] for study in studies}
    labels = {Path(study["label"]).resolve() for study in studies if "label" in study}
    masks = list(_masks(root, cases))
    if others := [(name, path) for name, path in masks if path.resolve() not in labels]:
        masks = others
    elif masks:
        logger.warning("%s holds nothing but the labels, which are scored against themselves.", root)
    exact: dict[str, list[Path]] = defaultdict(list)
    loose: dict[str, list[Path]] = defaultdict(list)
    strays = []
    for name, path in masks:
        case = max(
            cases.intersection([*leading_parts(_PREFIX.sub("", name)), *leading_parts(name)]), key=len, default=""
        )
        tail = name.partition(case)[2][1:] if case else ""
        if not case or tail[:1].isdigit() or is_time_point(tail):  # Such a tail makes it another case.
            strays.append(path.name)
        else:
            (exact if stem_of(path.name) == case else loose)[case].append(path)
    if not exact and not loose:
        found = f"names such as {strays[0]}" if strays else "no mask"
        raise RunStopped(f"No predictions in {root}: expected names such as {min(cases)}.nii.gz; found {found}.")
    if strays:
        logger.warning("Passing over %d masks that match no label, such as %s.", len(strays), strays[0])
    return {**loose, **exact}


def _masks(root: Path, cases: Collection[str] = ()) -> Iterator[tuple[str, Path]]:
    """Each file that is no scan, or is named as one of `cases`, with the case that its name gives."""
    listings = walk(root) if root.is_dir() else [(root.parent, {stem_of(root.name) or root.name: str(root)})]
    for folder, files in listings:
        if isinstance(files, OSError):
            raise RunStopped(f"Cannot list {folder}: {files.strerror}.")
        if folder != root and folder.name in _MAPS:
            continue
        for stem, path in files.items():
            claim = parse_name(stem)
            if claim is None or stem in cases:
                yield stem, Path(path)
            elif claim.role not in SEQUENCES:
                yield claim.case or folder.name, Path(path)
