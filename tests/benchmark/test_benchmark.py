"""That the benchmark runs and measures. No test here judges a time."""

import numpy as np
import pytest

from brats_bundles.benchmark.processes import measure_python
from brats_bundles.errors import RunStopped
from helpers import cli


def test_agreement_is_reported(phantoms):
    done = cli("benchmark", phantoms, "--cases", 2, "--parts", "agreement")
    rows = [line.split(" | ") for line in done.stdout.splitlines() if " | WT | " in line]
    assert len(rows) == 2, done.text
    assert np.min([float(row[2]) for row in rows]) > 0.97


def test_a_failed_job_is_not_a_time():
    with pytest.raises(RunStopped, match="code 1:\nbroken"):
        measure_python(["-c", "raise SystemExit('broken')"])
