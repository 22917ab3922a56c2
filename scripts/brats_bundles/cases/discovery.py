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
    """One subject's scans. `image` lists T1c, T1, T2 and FLAIR; a study with a `problem` cannot be read."""

    case: str
    image: list[str]
    convention: NotRequired[str]
    label: NotRequired[str]
    problem: NotRequired[str]


def find_studies(dataset_dir: Pathish) -> list[Study]:
    """Every study in or under `dataset_dir`, in a stable order and with unique names."""
    root = as_path(dataset_dir).absolute()
    if not root.is_dir():
        raise RunStopped(f"{root} is not a folder. Name one study's folder, or a folder of studies.")
    found: list[tuple[Path, Study]] = []
    ignored: list[Path] = []
    for folder, files in _walk(root, frozenset()):
        if isinstance(files, OSError):
            found.append((folder, {"case": folder.name, "image": [], "problem": f"cannot list it: {files.strerror}"}))
            continue
        groups = _group(files)
        found += [(folder, _study(prefix or folder.resolve().name, group)) for prefix, group in groups.items()]
        if not groups:
            ignored += files.values()
    expected = "files named like CASE_t1ce, _t1, _t2 and _flair, or CASE-t1c, -t1n, -t2w and -t2f (.nii or .nii.gz)"
    if not found:
        seen = f"only others, such as {ignored[0].relative_to(root)}" if ignored else "no NIfTI file"
        raise RunStopped(f"No studies in {root}: expected {expected}; found {seen}.")
    if ignored:
        logger.warning("Passing over %d NIfTI files whose names give no sequence, such as %s", len(ignored), ignored[0])
    return _with_unique_names(found, root)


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
    for name, path in files.items():
        if match := _NAME.fullmatch(name):
            suffix = match[2].lower()
            groups[match[1] or ""][_ROLES[suffix]].append((suffix, path))
    strays = [prefix for prefix, group in groups.items() if set(group) == {LABEL}]
    if len(strays) < len(groups):
        labels = [groups.pop(prefix)[LABEL] for prefix in strays]
        if len(groups) == len(labels) == 1:  # A label under another name, as in BraTS 2020's case 355.
            next(iter(groups.values())).setdefault(LABEL, labels[0])
    return groups


def _study(case: str, files: _Files) -> Study:
    study: Study = {"case": case, "image": []}
    paths = {role: [path for _, path in claims] for role, claims in files.items()}
    for role, candidates in paths.items():
        # A file beside its own compressed copy is one file.
        if len({path.name.removesuffix(".gz") for path in candidates}) > 1:
            study["problem"] = f"more than one {role} file: {', '.join(path.name for path in candidates)}"
    if missing := [sequence for sequence in SEQUENCES if sequence not in paths]:
        endings = "; ".join(f"{name} ends in {' or '.join(SUFFIXES[name][:2])}" for name in missing)
        study["problem"] = f"missing {', '.join(missing)} (the name of {endings})"
    if "problem" not in study:
        study["image"] = [str(paths[sequence][0]) for sequence in SEQUENCES]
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
