"""Summaries of a cohort's scores, and paired tests between two runs."""

from collections.abc import Sequence

import numpy as np
from scipy import stats

_RESAMPLES = 5000


def summarise(values: Sequence[float]) -> dict[str, float]:
    """Mean, sample standard deviation, quartiles, and a seeded 95 % percentile bootstrap interval of the mean."""
    data = np.sort(np.asarray(values, float))
    low = high = data[0]
    if data[0] < data[-1]:
        seed = np.random.default_rng(0)
        result = stats.bootstrap(
            [data], np.mean, n_resamples=_RESAMPLES, batch=200, method="percentile", random_state=seed
        )
        low, high = result.confidence_interval
    q1, median, q3 = np.percentile(data, [25, 50, 75])
    std = data.std(ddof=1) if len(data) > 1 else np.nan
    figures = {"mean": data.mean(), "std": std, "median": median, "q1": q1, "q3": q3, "ci_low": low, "ci_high": high}
    return {name: float(value) for name, value in figures.items()}


def paired_tests(gains: np.ndarray) -> dict[str, float]:
    """The per cent of subjects with a gain above zero, and two-sided p-values of the t-test and Wilcoxon's.

    Without any difference, or with one subject, there is no evidence, and p is 1.
    """
    gains = gains.round(9)  # Differences of rounded scores must tie where they are equal.
    t_test = wilcoxon = 1.0
    if len(gains) > 1 and gains.any():
        t_test = stats.ttest_1samp(gains, 0).pvalue if np.ptp(gains) else 0.0
        wilcoxon = stats.wilcoxon(gains).pvalue
    return {
        "improved_percent": 100 * float(np.mean(gains > 0)),
        "t_test_p": float(t_test),
        "wilcoxon_p": float(wilcoxon),
    }


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's step-down correction of one family of p-values."""
    order = np.argsort(p_values)
    corrected = np.empty(len(order))
    corrected[order] = np.maximum.accumulate(np.sort(p_values) * np.arange(len(order), 0, -1))
    return corrected.clip(max=1).tolist()
