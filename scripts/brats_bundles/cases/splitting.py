"""Splitting a cohort into training and validation studies, by subject."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Sequence

from brats_bundles.cases.discovery import Study
from brats_bundles.errors import RunStopped

_TIME_POINT = re.compile(r"(BraTS-[A-Z]+-\d{5})-\d{3}")
_LIKELY_REPEATS = {
    "BraTS-SSA-00121": "BraTS-SSA-00115",
    "BraTS-SSA-00081": "BraTS-SSA-00076",
    "BraTS-SSA-00116": "BraTS-SSA-00057",
}
"""BraTS-Africa cases whose images suggest one subject under two numbers."""


def _subject(case: str) -> str:
    match = _TIME_POINT.search(case)
    return _LIKELY_REPEATS.get(match[1], match[1]) if match else case


def split_studies(studies: Sequence[Study], *, seed: int, val_fraction: float) -> dict[str, list[Study]]:
    """The `training` and `validation` studies. Names and the seed decide; a subject's scans stay together."""
    if not 0 < val_fraction < 1:
        raise RunStopped(f"val_fraction must lie between 0 and 1, not {val_fraction}.")
    subjects: dict[str, list[Study]] = defaultdict(list)
    for study in studies:
        subjects[_subject(study["case"])].append(study)
    if len(subjects) < 2:
        raise RunStopped(f"Training needs usable, labelled studies of at least 2 subjects; found {len(subjects)}.")
    order = sorted(subjects, key=lambda name: hashlib.sha256(ascii((seed, name)).encode()).digest())
    wanted = max(1, round(val_fraction * len(studies)))
    split: dict[str, list[Study]] = {"training": [], "validation": []}
    for name in order:
        is_held_out = len(split["validation"]) < wanted and name != order[-1]
        split["validation" if is_held_out else "training"] += subjects[name]
    return {part: sorted(members, key=lambda study: study["case"]) for part, members in split.items()}
