"""Acting on the identifier: naming volumes that have no names, and doubting those that do."""

from collections.abc import Collection, Sequence

import numpy as np

from brats_bundles.brats import SEQUENCES
from brats_bundles.cases.identifier import pair_features, shipped_identifier
from brats_bundles.cases.sample import Sample
from brats_bundles.errors import StudyError

_SURE_LEAD = 2.0
"""In log-probability, of the best naming over the next."""
_CLEAR_LEAD = 3.0
"""Of the best naming over the study's own."""
_PARTIAL_LEAD = 9.0
"""For both, where sequences are missing. In cross-validation, wrong namings of such studies led by up to 8."""
_ENHANCED_SHARE, _ENHANCED_LEAD = 0.0025, 4
"""About nine in ten training cases pass both. Simulated pairs of plain or of enhanced T1s stay below them."""


def identify(sample: Sample) -> list[str]:
    """The sequence in each of the brain's four channels, "" for a blank one. Refuses if that is not clear."""
    if channels := settle(sample, SEQUENCES):
        return channels
    raise StudyError(
        "its volumes have no names, and their voxels leave the order in doubt; give it, as in"
        f" --channel_order {','.join(SEQUENCES)}"
    )


def settle(sample: Sample, unsure: Collection[str]) -> list[str]:
    """As `identify`, where only the `unsure` sequences may change places. Empty if that is not clear."""
    if sample.shows_anatomy:
        (best, score), (_, next_score), *_ = shipped_identifier().rank(pair_features(sample)).items()
        names = {SEQUENCES[channel]: SEQUENCES[found] for channel, found in zip(sample.channels, best, strict=True)}
        moved = {name for pair in names.items() if pair[0] != pair[1] for name in pair}
        if score - next_score > _lead_needed(sample, _SURE_LEAD) and moved.issubset(unsure):
            return [names.get(name, "") for name in SEQUENCES]
    return []


def shows_contrast(sample: Sample) -> bool:
    """Whether the T1c has bright vessels and lesions that the T1 lacks. `settle` would order two plain T1s too."""
    volumes = {SEQUENCES[c]: volume[sample.core] for c, volume in zip(sample.channels, sample.values, strict=True)}
    if not volumes.keys() >= {"T1c", "T1"}:
        return False
    gained, lost = (_share_bright_in(volumes[a], volumes[b]) for a, b in (("T1c", "T1"), ("T1", "T1c")))
    return gained > max(_ENHANCED_SHARE, _ENHANCED_LEAD * lost)


def _share_bright_in(first: np.ndarray, second: np.ndarray) -> float:
    """Of points well above white matter in `first`, and no brighter than it in `second`."""
    median, white = np.percentile(first, [50, 90])
    return float(np.mean((first > 2 * white - median) & (second < np.percentile(second, 75))))


def doubt_names(sample: Sample, remedy: str = "correct the names") -> str:
    """Refuse a study whose voxels clearly contradict its names. Returns a note on any lesser doubt."""
    if not sample.shows_anatomy:
        return ""
    scores = shipped_identifier().rank(pair_features(sample))
    best = next(iter(scores))
    lead = scores[best] - scores[tuple(sample.channels)]
    if lead > _lead_needed(sample, _CLEAR_LEAD):
        raise StudyError(f"{_differences(sample.channels, best)}; {remedy}, or pass --trust_names")
    return f"check the names: {_differences(sample.channels, best)}" if lead else ""


def _lead_needed(sample: Sample, with_all: float) -> float:
    return with_all if sample.is_complete else _PARTIAL_LEAD


def _differences(named: Sequence[int], found: Sequence[int]) -> str:
    pairs = zip(named, found, strict=True)
    return " and ".join(f"its {SEQUENCES[name]} looks like a {SEQUENCES[look]}" for name, look in pairs if name != look)
