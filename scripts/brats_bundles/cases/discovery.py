"""Finding the studies that a user points to: in a folder, in a list, or in one 4D file."""

import logging
import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from brats_bundles.brats import LABEL, SEQUENCES
from brats_bundles.cases.datalists import LIST_EXTENSIONS, read_datalist
from brats_bundles.cases.dataset_json import Description, describe_dataset, read_json
from brats_bundles.cases.exports import find_exports, homes_of, is_dicom, name_series
from brats_bundles.cases.folders import walk
from brats_bundles.cases.layouts import Contents, brain_masks_by_case, leading_parts, sort_folder
from brats_bundles.cases.names import named_convention, parse_names, pseudonym, stem_of
from brats_bundles.cases.splitting import is_time_point
from brats_bundles.cases.study import Study, unreadable
from brats_bundles.errors import RunStopped, StudyError
from brats_bundles.files import Pathish, as_path

logger = logging.getLogger(__name__)

_IMAGES = re.compile("images(Tr|Ts|Val?)?")
_LABELS = re.compile("labels(Tr|Ts|Val?)?|images_segm")
_STACK = re.compile("[-_. ](image|img|mri|4d)$", re.IGNORECASE)
_PARTS = {"imagesTs": "test", "imagesVa": "validation", "imagesVal": "validation"}

_Found = list[tuple[Path, Study]]
"""Studies, each with the folder of its scans."""


def find_studies(dataset_dir: Pathish, output_dir: Pathish | None = None, series: str = "auto") -> list[Study]:
    """Every study that `dataset_dir` holds or lists, in a stable order and with unique names.

    An empty folder beside studies counts as a study with a problem, unless it is `output_dir`. `series` names
    DICOM series by number, as in "T1c=13,FLAIR=5"; "CASE:T1c=13" is for one study.
    """
    root = Path(os.path.abspath(as_path(dataset_dir)))  # noqa: PTH100 (links keep their names)
    if root.is_dir():
        found = _Search(root).run(None if output_dir is None else as_path(output_dir).resolve())
    elif root.is_file() and root.suffix.lower() in LIST_EXTENSIONS:
        found = read_datalist(root)
    elif root.is_file() and (stem := stem_of(root.name)):
        found = _Search(root.parent).one_file(stem, root)
    else:
        raise RunStopped(f"{root} is not a folder, a JSON or CSV list, or a 4D scan. Name one of those.")
    studies = _with_unique_names(found, root if root.is_dir() else root.parent)
    name_series(studies, series)
    return studies


class _Search:
    """One pass over a tree. Labels and `dataset.json` may lie apart from the scans, so studies are completed last."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.top = root.parent if _IMAGES.fullmatch(root.name) else root
        self.labels: dict[str, list[str]] = defaultdict(list)
        self.description = cache(self._description)
        if self.top != root:
            for _, files in walk(root.with_name(root.name.replace("images", "labels"))):
                if not isinstance(files, OSError):
                    self._note_labels(files)

    def one_file(self, stem: str, path: Path) -> _Found:
        _, files = next(walk(self.root))
        claims = {} if isinstance(files, OSError) else {files[name]: c for name, c in parse_names(files).items()}
        beside = Contents(labels={claim.case: file for file, claim in claims.items() if claim.role == LABEL})
        return [(self.root, self._complete(self.root, {"case": stem, "image": [str(path)], "channels": []}, beside))]

    def run(self, output: Path | None) -> _Found:
        folders: dict[Path, Contents] = {}
        empty = []
        others: list[str] = []
        for folder, files in walk(self.root, others):
            parts = folder.parts[len(self.root.parts) :]
            if isinstance(files, OSError):
                folders[folder] = Contents([unreadable(folder.name, f"cannot list its folder: {files.strerror}")])
            elif not files:
                empty.append(folder)
            elif any(map(_LABELS.fullmatch, parts)) and self._note_labels(files):
                continue
            else:
                folders[folder] = sort_folder(folder, files, numbered=bool(_IMAGES.fullmatch(folder.name)))
                if "derivatives" in parts:
                    for case, path in folders[folder].labels.items():
                        self.labels[case].append(path)
        dicom = list(filter(is_dicom, others))
        self._add_stacks(folders, has_exports=bool(dicom))
        for folder, contents in folders.items():
            masks = brain_masks_by_case(contents, folder)
            for study in contents.studies:
                if study["case"] in masks:
                    study["brain_mask"] = masks[study["case"]]
        exports = find_exports(dicom, folders) if dicom else []
        found = [
            (f, self._complete(f, study, contents)) for f, contents in folders.items() for study in contents.studies
        ]
        found += self._lone_labels(folders)
        ignored = [
            Path(path) for contents in folders.values() if not contents.studies for path in contents.others.values()
        ]
        example = f", such as {ignored[0].relative_to(self.root)}" if ignored and not dicom else ""
        if not found and not exports:
            expected = (
                "names that end in a sequence, like CASE_t1ce, _t1, _t2 and _flair, 4D files of all four, or DICOM"
            )
            seen = "DICOM without MR images" if dicom else f"only others{example}" if ignored else "no NIfTI file"
            raise RunStopped(f"No studies in {self.root}: expected {expected}; found {seen}. A CSV can list any files.")
        if ignored:
            logger.warning("Passing over %d files whose names give no sequence%s", len(ignored), example)
        cohorts = {folder.parent for folder, _ in found if not _IMAGES.fullmatch(folder.name) and folder.name != "anat"}
        empty = [f for f in empty if f.parent in cohorts and f.resolve() != output and not any(f.glob("[!.]*"))]
        found += [(folder, unreadable(folder.name, "its folder is empty")) for folder in empty]
        around = {parent for study in exports for home in homes_of(study) for parent in (home, *home.parents)}
        for folder, study in found if dicom else ():
            # Among exports, a stray folder or file may well be named after a patient.
            is_stray = folder in around and sum(map(bool, study["image"])) < len(SEQUENCES) and "label" not in study
            if is_stray or not study["image"]:
                study["case"] = pseudonym("folder", str(folder.resolve() / study["case"]))
                study["folder"] = str(folder)
        return found + [(self.root, study) for study in exports]

    def _description(self, folder: Path) -> Description | StudyError:
        """The nearest `dataset.json`, in or above `folder`."""
        if not os.path.isfile(path := folder / "dataset.json"):  # noqa: PTH113 (Path's may raise)
            return Description() if folder == self.top else self.description(folder.parent)
        try:
            return describe_dataset(read_json(path))
        except StudyError as error:
            return error

    def _note_labels(self, files: dict[str, str]) -> bool:
        """Keep the files of a folder of labels, each named after its case. False if it holds scans after all."""
        claims = parse_names(files)
        if any(claim.role in SEQUENCES for claim in claims.values()):
            return False
        for stem, path in files.items():
            self.labels[claims[stem].case if stem in claims else stem].append(path)
        return True

    def _add_stacks(self, folders: dict[Path, Contents], *, has_exports: bool) -> None:
        """Files of four volumes are studies. In a cohort of those, so are damaged files and those of other sizes."""
        cases = {study["case"] for contents in folders.values() for study in contents.studies}
        stacks = [
            (folder, stem, path, count)
            for folder, contents in folders.items()
            for stem, (path, count) in contents.stacks.items()
            if cases.isdisjoint(leading_parts(stem))  # Such as a study's diffusion series.
        ]
        is_stacked = not (cases or has_exports) or any(count == len(SEQUENCES) for *_, count in stacks)
        for folder, stem, path, _ in stacks:
            if is_stacked or _IMAGES.fullmatch(folder.name):
                folders[folder].studies.append({"case": stem, "image": [path], "channels": []})

    def _complete(self, folder: Path, study: Study, contents: Contents) -> Study:
        description = self.description(folder)
        if isinstance(description, StudyError):
            return {"problem": f"{description}; mend or remove it", **study}
        if "channels" in study:
            study["channels"] = list(description.channels)
            if convention := named_convention(study["case"], ()):
                study["convention"] = convention
        if description.convention:
            study["convention"] = description.convention
        if "label" not in study and (label := self._label(folder, study, contents)):
            study["label"] = label
        owner = folder.parent if folder.name == study["case"] else folder
        if is_time_point(study["case"]) and self.root in owner.parents:
            study["subject"] = owner.name
        if folder.name in _PARTS and folder != self.root:
            study["part"] = _PARTS[folder.name]
        return study

    def _label(self, folder: Path, study: Study, contents: Contents) -> str | None:
        """The label beside a study, or the only one of its name in the dataset that holds its scans."""
        names = [study["case"], _STACK.sub("", study["case"]), *([""] if len(contents.studies) == 1 else [])]
        if label := next(filter(None, map(contents.labels.get, names)), None):
            return label
        candidates = [path for path in self.labels.get(study["case"], []) if _belongs(Path(path), folder)]
        return candidates[0] if len(candidates) == 1 else None

    def _lone_labels(self, folders: dict[Path, Contents]) -> Iterator[tuple[Path, Study]]:
        """A label file with no scans anywhere stands for a study that has lost them."""
        cases = {study["case"] for contents in folders.values() for study in contents.studies}
        for folder, contents in folders.items():
            for case in [] if contents.studies else contents.labels:
                if cases.isdisjoint(leading_parts(case or folder.name)):
                    yield folder, unreadable(case or folder.name, "it has a label file but no scans")


def _belongs(label: Path, scans: Path) -> bool:
    """Whether a folder of labels serves the folder `scans`: labelsTr serves the imagesTr beside it, and no other."""
    home = next(parent for parent in label.parents if _LABELS.fullmatch(parent.name) or parent.name == "derivatives")
    paired = not _IMAGES.fullmatch(scans.name) or home.name in ("labels", scans.name.replace("images", "labels"))
    return paired and scans.is_relative_to(home.parent)


def _with_unique_names(found: _Found, root: Path) -> list[Study]:
    """Namesakes get their folders' names in front, so that no mask overwrites another, on any file system."""

    def key(name: str) -> str:
        return unicodedata.normalize("NFC", name).casefold()

    for _, study in found:
        study["case"] = re.sub(r"^\.|[/\\\x00-\x1f]", "_", study["case"])  # A list's names may hold anything.
    counts = Counter(key(study["case"]) for _, study in found)
    taken = {name for name, count in counts.items() if count == 1}
    numbers: Counter[str] = Counter()
    for folder, study in found:
        if counts[key(study["case"])] > 1:
            parts = folder.relative_to(root).parts if folder.is_relative_to(root) else [folder.name]
            name = base = "_".join([*(part for part in parts if part != study["case"]), study["case"]])
            while key(name) in taken:
                numbers[base] += 1
                name = f"{base}_{numbers[base] + 1}"
            taken.add(key(name))
            study["case"] = name
    return [study for _, study in found]
