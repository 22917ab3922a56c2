"""Sorting one folder's files into studies."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from brats_bundles.brats import LABEL, SEQUENCES
from brats_bundles.cases.folders import Listing
from brats_bundles.cases.names import named_convention, parse_brain_mask, parse_name, parse_names
from brats_bundles.cases.nifti import is_output
from brats_bundles.cases.study import Study
from brats_bundles.cases.volumes import count_volumes, read_header
from brats_bundles.errors import StudyError

_NUMBERED = re.compile(r"(.+)_000([0-7])", re.DOTALL)
_SURE_LABELS = ("seg", "segm", "tumor_segmentation")

_Roles = dict[str, list[tuple[str, str]]]
"""For each role, the (ending, path) of every file that claims it."""


@dataclass
class Contents:
    """What a folder holds. Only the rest of the cohort can tell what all but the first are.

    Attributes:
        studies: those whose files are named by sequence, or numbered.
        labels: label files without scans, by case.
        brain_masks: by what stands before "brainmask" in their names.
        stacks: files that are not one 3D volume, by name, with their number of volumes: 0 if unreadable.
        others: 3D files whose names give no sequence.
    """

    studies: list[Study] = field(default_factory=list)
    labels: Listing = field(default_factory=dict)
    brain_masks: Listing = field(default_factory=dict)
    stacks: dict[str, tuple[str, int]] = field(default_factory=dict)
    others: Listing = field(default_factory=dict)


def leading_parts(name: str) -> Iterator[str]:
    """Each start of `name` that ends before a separator, and all of it: the cases that it could belong to."""
    return (name[: match.start()] for match in re.finditer(r"(?<=.)(?:[-_. ]|$)", name))


def sort_folder(folder: Path, files: Listing, *, numbered: bool) -> Contents:
    """Group files by the prefix before their sequence. `numbered` says that a `dataset.json` names the channels."""

    @cache
    def volumes(path: str) -> int | None:
        """None for an earlier result of ours."""
        try:
            header = read_header(path)
        except StudyError:
            return 0
        return None if is_output(header) else count_volumes(header)

    masks = {stem: owner for stem in files if (owner := parse_brain_mask(stem)) is not None}
    contents = Contents(brain_masks={owner: files[stem] for stem, owner in masks.items()})
    files = {stem: path for stem, path in files.items() if stem not in masks}
    claims = parse_names(files)
    groups: dict[str, _Roles] = defaultdict(lambda: defaultdict(list))
    for stem, claim in claims.items():
        groups[claim.case][claim.role].append((claim.ending, files[stem]))
    for case, roles in list(groups.items()):
        if set(roles) == {LABEL}:
            contents.labels[case] = groups.pop(case)[LABEL][0][1]
        elif len(roles) < len(SEQUENCES) and all(
            volumes(path) is None for found in roles.values() for _, path in found
        ):
            del groups[case]  # The mask of a case such as subject_t2.
    _join_exports(groups, contents.labels)
    contents.studies = [_named_study(case or folder.resolve().name, roles) for case, roles in groups.items()]

    rest = {s: path for s, path in files.items() if s not in claims and groups.keys().isdisjoint(leading_parts(s))}
    series: dict[str, dict[int, str]] = defaultdict(dict)
    for stem, path in rest.items():
        if match := _NUMBERED.fullmatch(stem):
            series[match[1]][int(match[2])] = path
    for case, paths in series.items():
        if (numbered or 0 in paths or len(paths) > 2) and volumes(paths[min(paths)]) in (0, 1):
            image = [paths.get(index, "") for index in range(max(len(SEQUENCES), max(paths) + 1))]
            contents.studies.append({"case": case, "image": image, "channels": []})
            for index in paths:
                del rest[f"{case}_{index:04}"]
    for stem, path in rest.items():
        if (count := volumes(path)) == 1:
            contents.others[stem] = path
        elif count is not None:
            contents.stacks[stem] = path, count
    return contents


def brain_masks_by_case(contents: Contents, folder: Path) -> Listing:
    """Each mask goes to the study that its name starts with, or to the folder's only one. The T1c's comes first."""
    cases = {study["case"] for study in contents.studies}
    found: Listing = {}
    for name, path in contents.brain_masks.items():
        only = min(cases) if len(cases) == 1 and (not name or folder.resolve().name in cases) else ""
        case = max(cases.intersection(leading_parts(name)), key=len, default=only)
        if case not in found or ((claim := parse_name(name)) and claim.role == SEQUENCES[0]):
            found[case] = path
    return found


def _join_exports(groups: dict[str, _Roles], labels: Listing) -> None:
    """Prefixes tell subjects apart, except in a folder that plainly holds one study."""
    scans = [role for roles in groups.values() for role, found in roles.items() if role != LABEL for _ in found]
    if len(groups) == len(scans) == len(set(scans)) > 2:  # A scanner's export names each file after its series.
        joined: _Roles = defaultdict(list)
        for case in list(groups):
            for role, found in groups.pop(case).items():
                joined[role] += found
        groups[""] = joined
    if len(groups) == 1:  # A bare seg.nii; and BraTS 2020's case 355 has W39_1998.09.19_Segm.nii.
        strays = [path for case, path in labels.items() if not case or re.search(r"segm\.[.a-z]+$", path.lower())]
        if len(strays) == 1:
            next(iter(groups.values())).setdefault(LABEL, [("seg", strays[0])])


def _named_study(case: str, roles: _Roles) -> Study:
    study: Study = {"case": case, "image": [roles[name][0][1] if name in roles else "" for name in SEQUENCES]}
    if len(labels := roles.pop(LABEL, [])) > 1:  # A vaguer name, such as label, may be any tool's result.
        labels = [found for found in labels if found[0] in _SURE_LABELS]
    if labels:
        roles[LABEL] = labels
        study["label"] = labels[0][1]
    if len(labels) > 1:
        study["doubled_label"] = True
    if convention := named_convention(case, (found[0][0] for found in roles.values())):
        study["convention"] = convention
    for role, found in roles.items():
        if len(found) > 1:
            names = ", ".join(Path(path).name for _, path in found)
            study["problem"] = f"more than one {role} file: {names}; keep one, or list the study in a CSV"
    return study
