"""`cases.csv` and `scores.csv`."""

import csv
import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any

from brats_bundles.brats import REGIONS
from brats_bundles.errors import RunStopped
from brats_bundles.files import replacing

_STARTS = {"cases.csv": b"case,status,message,", "scores.csv": b"case,region,"}
_SCORES = ("dice", "hd95", "sensitivity", "specificity")


@dataclass(frozen=True)
class Outcome:
    """What became of one study. `volumes` (in mL) and `scores` are by region; `missing` names sequences."""

    case: str
    ok: bool
    message: str = ""
    convention: str = ""
    volumes: dict[str, float] = field(default_factory=dict)
    scores: dict[str, dict[str, float]] = field(default_factory=dict)
    missing: list[str] = field(default_factory=list)

    @classmethod
    def from_study(cls, case: str, study: dict[str, Any]) -> "Outcome":
        """Keep what the tables need of a postprocessed study, and none of its arrays."""
        message, missing = "; ".join(study.get("notes", [])), study.get("missing", [])
        return cls(case, True, message, str(study["convention"]), study["volumes"], study.get("scores", {}), missing)

    def __str__(self) -> str:
        if not self.ok:
            return f"{self.case} failed: {self.message}"
        sizes = ", ".join(f"{region} {volume:.1f} mL" for region, volume in self.volumes.items())
        return f"{self.case}: {sizes}" + (f" ({self.message})" if self.message else "")


def check_table(path: Path) -> None:
    """Stop the run if a table would replace a user's file of that name, such as the list of studies."""
    start = _STARTS[path.name]
    if path.is_file():
        with path.open("rb") as file:
            if file.read(len(start)) not in (start, b""):
                raise RunStopped(f"{path} is not a table of ours. Move it, or choose another output folder.")


def write_reports(folder: Path, outcomes: Sequence[Outcome]) -> str:
    """Write the tables, and return a summary for the log."""
    volumes = [f"{region.lower()}_ml" for region in REGIONS]
    header = ["case", "status", "message", *volumes, "label_convention", "missing"]
    _write_table(folder / "cases.csv", header, map(_case_row, outcomes))
    lines = [f"Segmented {sum(outcome.ok for outcome in outcomes)} of {len(outcomes)} studies into {folder}"]
    if scored := [outcome for outcome in outcomes if outcome.scores]:
        rows = ([o.case, r, *(round(o.scores[r][name], 6) for name in _SCORES)] for o in scored for r in REGIONS)
        _write_table(folder / "scores.csv", ["case", "region", *_SCORES], rows)
        for region in REGIONS:
            dice, hd95 = (fmean(outcome.scores[region][name] for outcome in scored) for name in ("dice", "hd95"))
            lines.append(f"{region}: mean Dice {dice:.4f}, mean HD95 {hd95:.2f} mm over {len(scored)} studies")
    return "\n".join(lines)


def _case_row(outcome: Outcome) -> list[Any]:
    volumes = [round(outcome.volumes[region], 3) if outcome.ok else "" for region in REGIONS]
    status = "ok" if outcome.ok else "failed"
    return [outcome.case, status, outcome.message, *volumes, outcome.convention, " ".join(outcome.missing)]


def _write_table(path: Path, header: list[str], rows: Iterable[list[Any]]) -> None:
    text = io.StringIO()
    csv.writer(text).writerows([header, *([_as_text(cell) for cell in row] for row in rows)])
    check_table(path)
    try:
        with replacing(path) as file:
            file.write(text.getvalue().encode(errors="backslashreplace"))
    except OSError as error:
        raise RunStopped(f"Cannot write {path}: {error.strerror}. A rerun keeps the finished masks.") from None


def _as_text(cell: Any) -> Any:
    """Keep a spreadsheet from running a file's name as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip(" ").startswith(tuple("=+-@\t\r\n")) else cell
