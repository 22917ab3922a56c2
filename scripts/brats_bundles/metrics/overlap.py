"""Ratios of voxel counts."""

import numpy as np


def share(part: float | np.number, whole: float | np.number, if_empty: float) -> float:
    """`part / whole`, or `if_empty` where there is no whole."""
    return float(part / whole) if whole else if_empty


def dice(pred: np.ndarray, truth: np.ndarray) -> float:
    """Dice of two boolean masks: 1 when both are empty, 0 when one is."""
    return share(2 * np.count_nonzero(pred & truth), np.count_nonzero(pred) + np.count_nonzero(truth), 1.0)
