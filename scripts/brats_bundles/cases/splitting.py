"""Splitting a cohort into training and validation studies, by subject."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from brats_bundles.cases.study import Study
from brats_bundles.errors import RunStopped

_BRATS_TIME_POINT = re.compile(r"(BraTS-[A-Z]+-\d{5})-\d{3}")
_LIKELY_REPEATS = {
    "BraTS-SSA-00121": "BraTS-SSA-00115",
    "BraTS-SSA-00081": "BraTS-SSA-00076",
    "BraTS-SSA-00116": "BraTS-SSA-00057",
}
"""BraTS-Africa cases whose images suggest one subject under two numbers."""
_TIME_POINTS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(sub-[^_]+)_ses-",
        r"(UPENN-GBM-\d+)_\d\d",
        r"(UCSF-PDGM-\d+)_FU",
        r"^(.+?)[-_. ](?:(?:ses|session|visit|tp|time-?point|week|month|day|fu)[-_ ]?\d+|baseline|follow[-_ ]?up)",
        r"^(.+?)[-_. ](?:pre-?op|post-?op|(?:19|20)\d\d[-_.]?[01]\d[-_.]?[0-3]\d(?!\d))",
    )
]


def brats_subject(case: str) -> str:
    """The subject of a BraTS time point; for any other case, its own name."""
    match = _BRATS_TIME_POINT.search(case)
    return _LIKELY_REPEATS.get(match[1], match[1]) if match else case


def is_time_point(name: str) -> bool:
    """Whether a name says when, and not who."""
    return subject_of({"case": f"x_{name}", "image": []}) == "x"


def subject_of(study: Study) -> str:
    """Whose study it is, by its list or by a name that marks a time point."""
    matches = (pattern.search(study["case"]) for pattern in _TIME_POINTS)
    return study.get("subject") or next((match[1] for match in matches if match), brats_subject(study["case"]))


def split_studies(
    studies: Sequence[Study],
    *,
    seed: int,
    val_fraction: float,
    folds: int | None = None,
    fold: int = 0,
    repeats: Iterable[tuple[int, int]] = (),
) -> dict[str, list[Study]]:
    """The `training` and `validation` studies. Names and the seed decide, unless the dataset has a validation part.

    A subject's studies stay together, as does each pair of indices in `repeats`. With `folds`, the subjects are dealt
    into that many parts of about equal size, and part `fold`, counted from 0, is held out.
    """
    from scipy.cluster.hierarchy import DisjointSet  # Segmenting has no need of it.

    if not 0 < val_fraction < 1:
        raise RunStopped(f"val_fraction must lie between 0 and 1, not {val_fraction}.")
    owners = [subject_of(study) for study in studies]
    same = DisjointSet(owners)
    for first, second in repeats:
        same.merge(owners[first], owners[second])
    subjects: dict[str, list[Study]] = defaultdict(list)
    for study, owner in zip(studies, owners, strict=True):
        subjects[min(same.subset(owner))].append(study)
    if len(subjects) < 2:
        raise RunStopped(f"Training needs usable, labelled studies of at least 2 subjects; found {len(subjects)}.")
    order = sorted(subjects, key=lambda name: hashlib.sha256(ascii((seed, name)).encode()).digest())
    listed = {name for name in order if any(study.get("part") == "validation" for study in subjects[name])}
    if folds is not None:
        listed = _deal({name: len(subjects[name]) for name in order}, folds, fold)
    wanted = max(1, round(val_fraction * len(studies)))
    split: dict[str, list[Study]] = {"training": [], "validation": []}
    for name in order:
        is_held_out = name in listed if listed else len(split["validation"]) < wanted and name != order[-1]
        split["validation" if is_held_out else "training"] += subjects[name]
    if not split["training"]:
        raise RunStopped("Every subject has a study in the dataset's validation part, so none is left to train on.")
    return {part: sorted(members, key=lambda study: study["case"]) for part, members in split.items()}


def _deal(sizes: dict[str, int], folds: int, fold: int) -> set[str]:
    """The subjects of one fold. Each in turn joins the fold that has the fewest studies."""
    if not (isinstance(folds, int) and 2 <= folds <= len(sizes) and fold in range(folds)):
        raise RunStopped(
            f"folds must be 2 to {len(sizes)} (the subjects), and fold 0 to folds - 1; not {folds} and {fold}."
        )
    totals, members = [0] * folds, set()
    for name, size in sizes.items():
        smallest = totals.index(min(totals))
        totals[smallest] += size
        if smallest == fold:
            members.add(name)
    return members
