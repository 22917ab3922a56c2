"""That the benchmark runs and measures. No test here judges a time."""

import numpy as np
import pytest

from brats_bundles.benchmark import ranking
from brats_bundles.benchmark.processes import measure_python
from brats_bundles.cases import find_studies
from brats_bundles.errors import RunStopped
from helpers import cli


def test_agreement_and_scoring_are_reported(study):
    done = cli("benchmark", study, "--cases", 1, "--parts", "agreement,scoring")
    rows = [line.split(" | ") for line in done.stdout.splitlines() if " | WT | " in line]
    assert len(rows) == 2, done.text
    assert np.min([float(row[2]) for row in rows]) > 0.97
    assert "The largest difference from surface-distance is 0.0e+00 mm" in done.stdout


def test_degraded_copies_keep_their_labels_and_change_the_scores(phantoms, tmp_path):
    folders = phantoms, ranking.degrade(find_studies(phantoms), tmp_path / "degraded")
    clean, degraded = (ranking.expected_and_true("residual_se", f, tmp_path / f"out-{f.name}") for f in folders)
    assert len(degraded) >= 3
    assert degraded[:, 1].min() > 0.2
    assert not np.isin(degraded[:, 1], clean[:, 1]).any()


def test_a_failed_job_is_not_a_time():
    with pytest.raises(RunStopped, match="code 1:\nbroken"):
        measure_python(["-c", "raise SystemExit('broken')"])
