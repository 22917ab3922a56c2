"""`cases.csv`, `scores.csv` and its summary."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from brats_bundles.brats import REGIONS
from brats_bundles.metrics.scores import DISTANCES, MISS, VOLUMES, Scores
from brats_bundles.metrics.statistics import summarise
from brats_bundles.reports.documents import Table, markdown, write_csv, write_text
from brats_bundles.reports.outcome import Outcome

SCORE_FILES = ("scores.csv", "summary.csv", "summary.md")

Summary = dict[tuple[str, str], dict[str, float]]
"""For each region and metric, the figures of `summarise`."""


def write_cases(folder: Path, outcomes: Sequence[Outcome]) -> None:
    """One row per study."""
    volumes = [f"{region.lower()}_ml" for region in REGIONS]
    header = ["case", "status", "message", *volumes, "label_convention", "missing", "expected_dice"]
    write_csv(folder / "cases.csv", [header, *map(_case_row, outcomes)])


def _case_row(outcome: Outcome) -> list[Any]:
    volumes = [round(outcome.volumes[region], 3) if outcome.volumes else "" for region in REGIONS]
    expected = "" if outcome.expected_dice is None else round(outcome.expected_dice, 4)
    details = (outcome.convention, " ".join(outcome.missing), expected)
    return [outcome.case, outcome.status, outcome.message, *volumes, *details]


def write_scores(folder: Path, outcomes: Sequence[Outcome]) -> Summary:
    """Write `SCORE_FILES`. Every outcome must have scores."""
    table: list[list[Any]] = [["case", "region", *MISS, *VOLUMES, "status", "message"]]
    for outcome in outcomes:
        for region, scores in outcome.scores.items():
            cells = (round(scores[name], 7) if name in scores else "" for name in (*MISS, *VOLUMES))
            table.append([outcome.case, region, *cells, outcome.status, outcome.message])
    write_csv(folder / "scores.csv", table)
    summary = summarise_scores([outcome.scores for outcome in outcomes], MISS)
    write_csv(folder / "summary.csv", summary_table(summary))
    write_text(
        folder / "summary.md", f"# Scores by region, {len(outcomes)} cases\n\n{markdown(summary_table(summary, 4))}"
    )
    return summary


def summarise_scores(cases: Sequence[Scores], metrics: Collection[str]) -> Summary:
    """Each of `metrics` in each region, over all cases."""
    return {(r, metric): summarise([case[r][metric] for case in cases]) for metric in metrics for r in REGIONS}


def summary_table(summary: Summary, digits: int = 6) -> Table:
    """One row per region and metric."""
    header = ["region", "metric", *next(iter(summary.values()))]
    return [
        header,
        *([*key, *(round(value, digits) for value in figures.values())] for key, figures in summary.items()),
    ]


def headline_table(summary: Summary) -> Table:
    """Each region's mean and confidence interval, for the metrics that papers report."""
    metrics = {"dice": "Dice", "hd95": "HD95, mm", "lesion_dice": "Lesion Dice", "lesion_hd95": "Lesion HD95, mm"}

    def cell(region: str, metric: str) -> str:
        digits = 1 if metric in DISTANCES else 3
        return "{mean:.{0}f} ({ci_low:.{0}f} to {ci_high:.{0}f})".format(digits, **summary[region, metric])

    return [["Region", *metrics.values()], *([region, *(cell(region, m) for m in metrics)] for region in REGIONS)]
