"""`report.html`: the cohort's table, and each case's picture on demand."""

import os
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any
from urllib.parse import quote

from jinja2 import Template

from brats_bundles.reports.documents import Table, write_text
from brats_bundles.reports.outcome import Outcome
from brats_bundles.reports.planes import LEGEND, REVIEW_LEGEND

REPORT = "report.html"


def write_page(folder: Path, outcomes: Sequence[Outcome], summary: Table | None, title: str = "Segmentation") -> None:
    """Cases without a result come first, then those that the network trusts least, or else that score lowest."""
    by_network = any(outcome.expected_dice is not None for outcome in outcomes)

    def trust(outcome: Outcome) -> float:
        if not outcome.ok:
            return -1
        if by_network or not outcome.scores:
            return outcome.expected_dice or 0
        return fmean(scores["dice"] for scores in outcome.scores.values())

    measure = "Dice, as the network expects it," if by_network else "Dice"
    rows = [_row(outcome) for outcome in sorted(outcomes, key=trust)]
    template = Template(Path(__file__).with_name(REPORT).read_text(encoding="utf-8"), autoescape=True, trim_blocks=True)
    text = template.render(
        title="Scores" if summary else title,
        ranking=f"The cases with the lowest {measure} come first." if by_network or summary else "",
        summary=summary,
        rows=rows,
        columns=max((row["figures"] for row in rows), key=len, default=()),
        legend=LEGEND.values(),
        review_legend=REVIEW_LEGEND.items(),
    )
    write_text(folder / REPORT, text)


def _row(outcome: Outcome) -> dict[str, Any]:
    figures = {} if outcome.expected_dice is None else {"Expected Dice": f"{outcome.expected_dice:.3f}"}
    figures |= {f"{region} mL": f"{volume:.1f}" for region, volume in outcome.volumes.items()}
    figures |= {f"{region} Dice": f"{scores['dice']:.3f}" for region, scores in outcome.scores.items()}
    figures |= {f"{region} HD95": f"{scores['hd95']:.1f}" for region, scores in outcome.scores.items()}
    status = outcome.status + (f", no {' or '.join(outcome.missing)}" if outcome.missing else "")
    pictures = {key: quote(os.fsencode(getattr(outcome, key))) for key in ("picture", "preparation_picture")}
    return {**vars(outcome), "status": status, "figures": figures, **pictures}
