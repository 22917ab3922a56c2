"""What a study's voxels show to be wrong with it."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from scipy import ndimage

from brats_bundles.cases.background import cut_out
from brats_bundles.cases.nifti import Grid
from brats_bundles.cases.sample import LEVELS, Sample
from brats_bundles.errors import StudyError

_COPY_CORRELATION = 0.995
"""A T1 and its T1c reach 0.94."""

_DARK = 0.15
LARGEST_BRAIN_ML = 2200
_HEAD_STEP_MM = 3
_DARK_SHARE = 0.03
"""Of voxels that are dark in all sequences. Bone and air are; hardly any brain tissue is."""
_GAP_SHARE = 0.26
"""Real stripped brains reach 0.13, and a real head has 0.32."""

_PROBE_STEPS = 2
_ALIGNED_FIT = 0.94
"""Real studies, some of them 3 mm out, fit by 1.1 or more; a shift of 5 mm or a turn of 10° leaves 0.9 or less."""
_PARTIAL_FIT = 0.7
"""Where sequences are missing, so may be the one that joins two others. The worst real pair fits by 0.77."""
_SURE_FIT = 1.3
_SHARED_EDGES, _PARTIAL_EDGES = 0.047, 0.028
"""91 real studies reach 0.052, and their worst pair 0.031. 45 registered scans of other people stay under 0.043."""
_OVERLAP = 0.9
"""Of the smaller of two brains. The larger may reach further, since a scan need not cover the whole head."""
_SAME_OUTLINE = 0.993
"""In BraTS all four share one outline. A shift of 1 mm leaves 0.99."""


def check_content(sample: Sample, names: Sequence[str]) -> None:
    """Refuse a study that no preparation can mend. `names` are those of the brain's four channels."""
    names = [names[channel] for channel in sample.channels]
    for name, volume in zip(names, sample.values, strict=True):
        if not volume.any():
            raise StudyError(f"its {name} has one value throughout the brain; supply the scan, not a mask")
    if pair := find_copies(sample):
        first, second = (names[index] for index in pair)
        raise StudyError(f"its {first} and {second} are the same image; replace one of them with the right scan")


def find_copies(sample: Sample) -> tuple[int, int] | None:
    """Two volumes that hold one image, whatever their scale and data type."""
    values = sample.values[:, sample.core if sample.core.any() else sample.inside.any(axis=0)]
    values -= values.mean(axis=1, keepdims=True)
    for first, second in combinations(range(len(values)), 2):
        a, b = values[first], values[second]
        if (a * b).sum() > _COPY_CORRELATION * np.sqrt(np.square(a).sum() * np.square(b).sum()):
            return first, second
    return None


def is_head(values: np.ndarray, grid: Grid) -> bool:
    """Whether one scan, as it is stored, is too large for a brain and holds bone or air."""
    steps = np.clip(np.rint(_HEAD_STEP_MM / grid.spacing), 1, values.shape).astype(int)
    if not (cut := cut_out([values[:: steps[0], :: steps[1], :: steps[2]]])):
        return False
    is_large = np.count_nonzero(cut[2]) * steps.prod() * grid.voxel_ml > LARGEST_BRAIN_ML
    return bool(is_large) and dark_share(Sample.of(cut[0])) > _DARK_SHARE


def has_skull(sample: Sample) -> bool:
    """Whether the scans have a dark layer under a bright scalp, or are too large for a brain and hold air."""
    is_large = np.count_nonzero(sample.inside.any(axis=0)) * sample.step**3 / 1000 > LARGEST_BRAIN_ML
    if is_large and dark_share(sample) > _DARK_SHARE:
        return True
    # Sulci are a dark layer too, unless some sequence shows fluid as bright.
    return bool(is_large or sample.is_complete) and sample.shows_anatomy and gap_share(sample) > _GAP_SHARE


def dark_share(sample: Sample) -> float:
    """Of the points inside, the share that is dark in all sequences."""
    return float((sample.values.max(axis=0)[sample.inside.any(axis=0)] < _DARK).mean())


def gap_share(sample: Sample) -> float:
    """Of rays from the sides and from above, the share that falls dark again within 2 cm of meeting the head."""
    values, inside = sample.values.clip(0, 1), sample.inside.any(axis=0)
    shares = []
    for volume in (values.mean(axis=0), values.max(axis=0)):  # The second sees a skull that only one sequence has.
        volume /= np.median(volume[inside & (volume > min(_DARK, volume.max() / 2))])
        sides = [np.moveaxis(volume, axis, 0)[::way] for axis, way in ((0, 1), (0, -1), (1, 1), (1, -1), (2, -1))]
        shares.append(np.median([_share_that_dips(rays) for rays in sides]))
    return float(max(shares))


def _share_that_dips(rays: np.ndarray) -> float:
    """`rays` run along the first axis, with tissue at about 1."""
    rays = rays[:, (rays > 0.6).sum(axis=0) > 0.4 * len(rays)]
    depths = (rays > 0.7).argmax(axis=0) + np.arange(1, 7)[:, None]
    beneath = np.take_along_axis(rays, np.minimum(depths, len(rays) - 1), 0)
    return (beneath < 0.5).any(axis=0).sum() / max(1, rays.shape[1])


def find_misaligned(sample: Sample, *, is_registered: bool = False) -> list[int]:
    """The volumes that no chain of aligned pairs joins to the rest: the smaller side. Empty if all are aligned.

    Registration finds the best fit even for another person's scan, so after it a middling fit is not enough.
    """
    least_fit, least_edges = (_ALIGNED_FIT, _SHARED_EDGES) if sample.is_complete else (_PARTIAL_FIT, _PARTIAL_EDGES)

    def fits(first: int, second: int) -> bool:
        fit = alignment_fit(sample, first, second)
        is_in_doubt = is_registered and fit < _SURE_FIT
        return fit > least_fit and (not is_in_doubt or shared_edges(sample, first, second) > least_edges)

    joined, waiting = [0], list(range(1, len(sample.values)))
    for anchor in joined:
        for other in list(waiting):
            overlap = _overlap(sample.inside[anchor], sample.inside[other]) > _OVERLAP
            if overlap and (not sample.shows_anatomy or fits(anchor, other)):
                waiting.remove(other)
                joined.append(other)
    return min(waiting, joined, key=len)


def shared_edges(sample: Sample, first: int, second: int) -> float:
    """The mean squared cosine between two volumes' gradients, less what unrelated points would give.

    Gradients below the median count for little: they are mostly noise.
    """
    core = ndimage.binary_erosion(sample.core, iterations=3)

    def directions(index: int) -> np.ndarray:
        slopes = np.array(np.gradient(sample.values[index].clip(0, 1)))[:, core]
        lengths = np.linalg.norm(slopes, axis=0)
        return slopes / np.hypot(lengths, np.median(lengths) + 1e-9)

    if not core.any():
        return 0
    a, b = directions(first), directions(second)
    here, elsewhere = (np.square((a * np.roll(b, shift, 1)).sum(axis=0)).sum() for shift in (0, a.shape[1] // 3))
    return float(here - elsewhere) / a.shape[1]


def outlines_differ(sample: Sample) -> bool:
    """Whether the brain's outline hints at a movement too small for `find_misaligned`."""
    return any(_overlap(sample.inside[0], other) < _SAME_OUTLINE for other in sample.inside[1:])


def _overlap(a: np.ndarray, b: np.ndarray) -> float:
    return np.count_nonzero(a & b) / min(np.count_nonzero(a), np.count_nonzero(b))


def alignment_fit(sample: Sample, first: int, second: int) -> float:
    """Two volumes' mutual information as they lie, over the most that moving or mirroring one of them gives.

    Each eighth of the brain takes its own best move, so a rotation shows as well as a shift. The moves are about 6 mm.
    """
    fixed, moving = sample.levels[first], sample.levels[second]
    size = LEVELS + 1
    x, y, z = np.ix_(*(np.arange(length) * 2 // length for length in fixed.shape))
    rows = ((4 * x + 2 * y + z) * size + fixed) * size

    def information(moved: np.ndarray) -> np.ndarray:
        counts = np.bincount((rows + moved).ravel(), minlength=8 * size**2).reshape(8, size, size)[:, 1:, 1:] + 1e-9
        joint = counts / counts.sum(axis=(1, 2), keepdims=True)
        apart = joint.sum(axis=1, keepdims=True) * joint.sum(axis=2, keepdims=True)
        return (joint * np.log(joint / apart)).sum(axis=(1, 2))

    shifts = [np.roll(moving, steps, axis) for axis in range(3) for steps in (-_PROBE_STEPS, _PROBE_STEPS)]
    rivals = np.max([information(moved) for moved in shifts], axis=0).sum(), information(moving[::-1]).sum()
    return float(information(moving).sum() / max(*rivals, 1e-9))
