"""All that a run leaves about its cohort."""

from collections.abc import Sequence
from pathlib import Path

from brats_bundles.reports.documents import markdown
from brats_bundles.reports.outcome import Outcome
from brats_bundles.reports.page import REPORT, write_page
from brats_bundles.reports.tables import headline_table, write_scores


def write_report(folder: Path, outcomes: Sequence[Outcome]) -> str:
    """Write the page and, for the outcomes that have scores, their tables. Returns a summary for the log."""
    scored = [outcome for outcome in outcomes if outcome.scores]
    headline = headline_table(write_scores(folder, scored)) if scored else None
    write_page(folder, outcomes, headline)
    means = f"Mean and 95 % confidence interval over {len(scored)} cases:\n{markdown(headline)}" if headline else ""
    return f"{means}Report: {folder / REPORT}"
