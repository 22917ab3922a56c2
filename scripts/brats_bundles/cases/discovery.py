"""Finding studies under a folder by the names of their files."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NotRequired, TypedDict

from brats_bundles.brats import LABEL, SEQUENCES, SUFFIXES, Convention
from brats_bundles.errors import RunStopped
from brats_bundles.files import Pathish, as_path

logger = logging.getLogger(__name__)

_ROLES = {suffix: role for role, suffixes in SUFFIXES.items() for suffix in suffixes}
_NIFTI = re.compile(r".*\.nii(\.gz)?", re.IGNORECASE | re.DOTALL)
_NAME = re.compile(rf"(?:(.*?)[-_. ])??({'|'.join(_ROLES)})\.nii(?:\.gz)?", re.IGNORECASE | re.DOTALL)

_Files = dict[str, list[tuple[str, Path]]]
"""For each role, the (suffix, path) of every file that claims it."""


class Study(TypedDict):
    """One subject's scans. `image` lists T1c, T1, T2 and FLAIR, with "" for one that is missing.

    A study with a `problem` cannot be read.
    """

    case: str
    image: list[str]
    convention: NotRequired[str]
    label: NotRequired[str]
    problem: NotRequired[str]


def find_studies(dataset_dir: Pathish, output_dir: Pathish | None = None) -> list[Study]:
    """Every study in or under `dataset_dir`, in a stable order and with unique names.

    An empty folder beside studies counts as a study with a problem, unless it is `output_dir`.
    """
    root = as_path(dataset_dir).absolute()
    if not root.is_dir():
        raise RunStopped(f"{root} is not a folder. Name one study's folder, or a folder of studies.")
    output = None if output_dir is None else as_path(output_dir).resolve()
    found: list[tuple[Path, Study]] = []
    ignored: list[Path] = []
    empty: list[Path] = []
    for folder, files in _walk(root, frozenset()):
        if isinstance(files, OSError):
            found.append((folder, unreadable(folder.name, f"cannot list its folder: {files.strerror}")))
        elif groups := _group(files):
            found += [(folder, _study(prefix or folder.resolve().name, group)) for prefix, group in groups.items()]
        elif folder.resolve() != output:
            ignored += files.values()
            empty += [] if any(folder.glob("[!.]*")) else [folder]
    if not found:
        expected = "names like CASE_t1ce, _t1, _t2 and _flair, or CASE-t1c, -t1n, -t2w and -t2f (.nii or .nii.gz)"
        seen = f"only others, such as {ignored[0].relative_to(root)}" if ignored else "no NIfTI file"
        raise RunStopped(f"No studies in {root}: expected {expected}; found {seen}.")
    if ignored:
        logger.warning("Passing over %d NIfTI files whose names give no sequence, such as %s", len(ignored), ignored[0])
    cohorts = {folder.parent for folder, _ in found}
    found += [(folder, unreadable(folder.name, "its folder is empty")) for folder in empty if folder.parent in cohorts]
    return _with_unique_names(found, root)


def unreadable(case: str, problem: str) -> Study:
    """A study that is known only by its name and by what is wrong with it."""
    return {"case": case, "image": [], "problem": problem}


def _walk(folder: Path, ancestors: frozenset[Path]) -> Iterator[tuple[Path, dict[str, Path] | OSError]]:
    """Each folder with its NIfTI files by name. Links are followed, except in circles."""
    if (real := folder.resolve()) in ancestors:
        return
    try:
        entries = sorted(e for e in folder.iterdir() if not e.name.startswith(".") and e.name != "lost+found")
    except OSError as error:
        yield folder, error
        return
    files, folders = {}, []
    for entry in entries:
        if not entry.is_dir():
            if _NIFTI.fullmatch(entry.name):
                files[entry.name] = entry
        elif _NIFTI.fullmatch(entry.name) and len(inside := list(entry.glob("[!.]*.nii*"))) == 1:
            files[entry.name] = inside[0]  # Unzipping leaves a folder with the file's name around it.
        else:
            folders.append(entry)
    yield folder, files
    for child in folders:
        yield from _walk(child, ancestors | {real})


def _group(files: dict[str, Path]) -> dict[str, _Files]:
    """One folder's files by the prefix before their sequence. Different prefixes are different subjects."""
    groups: dict[str, _Files] = defaultdict(lambda: defaultdict(list))
    matches = [(match, path) for name, path in files.items() if (match := _NAME.fullmatch(name))]
    prefixes = {match[1] for match, _ in matches}
    for match, path in matches:
        prefix, suffix = match[1] or "", match[2].lower()
        if suffix.endswith("flair") and (longer := match.string[: match.end(2) - len("_flair")]) in prefixes:
            prefix = longer  # In CASE_t2_flair, t2 may be the second time point.
        groups[prefix][_ROLES[suffix]].append((suffix, path))
    strays = [prefix for prefix, group in groups.items() if set(group) == {LABEL}]
    if len(strays) < len(groups):
        labels = [claim for prefix in strays for claim in groups.pop(prefix)[LABEL] if claim[0] == "segm"]
        if len(groups) == len(labels) == 1:  # BraTS 2020's case 355 has W39_1998.09.19_Segm.nii.
            next(iter(groups.values())).setdefault(LABEL, labels)
    return groups


def _study(case: str, files: _Files) -> Study:
    study: Study = {"case": case, "image": []}
    paths = {role: [path for _, path in claims] for role, claims in files.items()}
    for role, candidates in paths.items():
        # A file beside its own compressed copy is one file.
        if len({path.name.removesuffix(".gz") for path in candidates}) > 1:
            study["problem"] = f"more than one {role} file: {', '.join(path.name for path in candidates)}"
    if set(paths) == {LABEL}:
        study["problem"] = "it has a label file but no scans"
    if "problem" not in study:
        study["image"] = [str(paths[sequence][0]) if sequence in paths else "" for sequence in SEQUENCES]
        study["convention"] = Convention.from_suffixes([claims[0][0] for claims in files.values()]).value
    if LABEL in paths:
        study["label"] = str(paths[LABEL][0])
    return study


def _with_unique_names(found: list[tuple[Path, Study]], root: Path) -> list[Study]:
    """Namesakes get their folders' names in front, so that no mask overwrites another, on any file system."""
    counts = Counter(study["case"].casefold() for _, study in found)
    taken = {name for name, count in counts.items() if count == 1}
    for folder, study in found:
        if counts[study["case"].casefold()] > 1:
            parts = [part for part in folder.relative_to(root).parts if part != study["case"]]
            name = base = "_".join([*parts, study["case"]])
            number = 1
            while name.casefold() in taken:
                number += 1
                name = f"{base}_{number}"
            taken.add(name.casefold())
            study["case"] = name
    return [study for _, study in found]
