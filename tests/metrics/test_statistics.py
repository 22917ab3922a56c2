import numpy as np
import pytest

from brats_bundles.metrics.statistics import holm, paired_tests, summarise


def test_a_summary_by_hand():
    summary = summarise([5, 1, 2, 3, 4])
    assert [summary[name] for name in ("mean", "std", "median", "q1", "q3")] == pytest.approx([3, 2.5**0.5, 3, 2, 4])


def test_the_interval_is_two_standard_errors_wide_on_each_side():
    summary = summarise(np.random.default_rng(0).normal(size=400))
    half = 1.96 * summary["std"] / 20
    assert [summary["ci_low"], summary["ci_high"]] == pytest.approx(
        summary["mean"] + half * np.array([-1, 1]), abs=0.01
    )


def test_paired_tests_by_hand():
    # t = 3 / (1.5811 / √5) = 4.2426 on 4 degrees of freedom; 2 of the 32 sign patterns are as extreme.
    found = paired_tests(np.array([1.0, 2, 3, 4, 5]))
    assert found == pytest.approx({"improved_percent": 100, "t_test_p": 0.013236, "wilcoxon_p": 2 / 32}, rel=1e-4)
    assert paired_tests(np.zeros(5)) == {"improved_percent": 0, "t_test_p": 1, "wilcoxon_p": 1}


def test_holm_by_hand():
    assert holm([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])
