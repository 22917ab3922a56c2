"""`brats-bundles compare`: paired tests between scored runs."""

import csv
import logging
import math
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from brats_bundles.brats import REGIONS
from brats_bundles.errors import RunStopped
from brats_bundles.files import Pathish, as_path, make_folder
from brats_bundles.metrics.scores import DISTANCES, MISS, Scores
from brats_bundles.metrics.statistics import holm, paired_tests
from brats_bundles.reports.documents import Table, check_ours, markdown, read_csv, write_csv, write_text
from brats_bundles.reports.plots import plot_boxes
from brats_bundles.reports.tables import summarise_scores, summary_table

logger = logging.getLogger(__name__)

Run = dict[str, Scores]
"""By case."""


def read_scores(path: Path) -> Run:
    """The metrics in a `scores.csv`."""
    run: Run = defaultdict(dict)
    try:
        for row in read_csv(path):
            if row["region"] in run[row["case"]]:
                raise ValueError(f"{row['case']} has two rows for {row['region']}")
            scores = run[row["case"]][row["region"]] = {name: float(row[name]) for name in MISS if name in row}
            if not math.isfinite(sum(scores.values()) + float(row["dice"])):
                raise ValueError(f"{row['case']} has a score that is not a number")
    except KeyError as error:
        raise RunStopped(f"{path} has no column {error}: expected a comma-separated scores.csv.") from None
    except (OSError, ValueError, csv.Error) as error:
        raise RunStopped(f"Cannot read the scores in {path}: {getattr(error, 'strerror', None) or error}.") from None
    if not run or any(regions.keys() != REGIONS.keys() for regions in run.values()):
        raise RunStopped(f"{path} must have a row for each of {', '.join(REGIONS)} in each case.")
    return dict(run)


def compare_files(sources: Sequence[Pathish], output: Pathish) -> None:
    """Compare the first run with each other one. A source is a `scores.csv` or its folder."""
    if len(sources) < 2:
        raise RunStopped("compare needs two or more scored runs: each a scores.csv, or its folder.")
    files = [path / "scores.csv" if path.is_dir() else path for path in (as_path(s).absolute() for s in sources)]
    homes = [file.parent if file.name == "scores.csv" else file.with_suffix("") for file in files]
    common = os.path.commonpath([home.parent for home in homes])
    names = [str(home.relative_to(common)) for home in homes]
    names = [f"{name} ({number})" if names.count(name) > 1 else name for number, name in enumerate(names, 1)]
    runs = dict(zip(names, map(read_scores, files), strict=True))
    logger.info("%s\nTables and box plots: %s", compare_runs(runs, make_folder(output)), output)


def compare_runs(runs: Mapping[str, Run], folder: Path) -> str:
    """Write `comparison.csv`, `comparison.md`, `runs.csv` and `boxplots.png`. Returns the table for Dice."""
    (first, ours), *others = runs.items()
    for name, run in others:
        if odd := sorted(ours.keys() ^ run.keys()):
            raise RunStopped(
                f"{first} and {name} differ in {len(odd)} cases, such as {odd[0]}. Score both against the same labels."
            )
    check_ours(folder, "runs.csv", "comparison.csv", "comparison.md")
    metrics = [metric for metric in MISS if all(metric in next(iter(run.values()))["WT"] for run in runs.values())]
    tests = {metric: _tests(runs, metric) for metric in metrics}
    rows = [row for family in tests.values() for row in family]
    write_csv(folder / "comparison.csv", [list(rows[0]), *(list(row.values()) for row in rows)])
    summaries = {name: summary_table(summarise_scores(list(run.values()), metrics), 4) for name, run in runs.items()}
    table = [["run", *summaries[first][0]], *([name, *row] for name, rows in summaries.items() for row in rows[1:])]
    write_csv(folder / "runs.csv", table)
    sections = "".join(f"## {metric}\n\n{markdown(_for_print(family))}\n" for metric, family in tests.items())
    text = f"# Paired comparison of {len(ours)} cases\n\n{sections}## Each run\n\n{markdown(table)}"
    write_text(folder / "comparison.md", text)
    plot_boxes(folder / "boxplots.png", runs, metrics)
    return f"Dice over {len(ours)} cases:\n{markdown(_for_print(tests['dice']))}"


def _tests(runs: Mapping[str, Run], metric: str) -> list[dict[str, Any]]:
    """One family for Holm's correction: a metric's regions, over all pairs."""
    (first, ours), *others = runs.items()
    rows: list[dict[str, Any]] = []
    for name, run in others:
        for region in REGIONS:
            a, b = (np.array([scores[case][region][metric] for case in ours]) for scores in (ours, run))
            means = {"mean": round(float(a.mean()), 6), "mean_against": round(float(b.mean()), 6)}
            tests = paired_tests(b - a if metric in DISTANCES else a - b)
            rows.append({"run": first, "against": name, "region": region, "metric": metric, **means, **tests})
    for row, corrected in zip(rows, holm([row["wilcoxon_p"] for row in rows]), strict=True):
        row["wilcoxon_p_holm"] = corrected
    return rows


def _for_print(rows: list[dict[str, Any]]) -> Table:
    header = ["Runs", "Region", "Means", "% subjects improved", "t-test p", "Wilcoxon p", "Holm-corrected"]
    cells = ("{run} vs. {against}", "{region}", "{mean:.4g} vs. {mean_against:.4g}", "{improved_percent:.1f}")
    p_values = ("{t_test_p:.3g}", "{wilcoxon_p:.3g}", "{wilcoxon_p_holm:.3g}")
    return [header, *([cell.format(**row) for cell in (*cells, *p_values)] for row in rows)]
