"""`brats-bundles reproduce`: one of the papers' tables, beside its published figures."""

import json
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from monai.bundle import ConfigParser

from brats_bundles.brats import REGIONS
from brats_bundles.bundles import read_config
from brats_bundles.errors import RunStopped, suggestion
from brats_bundles.experiments.published import TABLES, Row
from brats_bundles.experiments.runs import train_and_score
from brats_bundles.files import Pathish, as_path, make_folder
from brats_bundles.overrides import check_settings
from brats_bundles.reports.documents import markdown, write_csv, write_text
from brats_bundles.scoring.compare import Run, compare_runs, read_scores

logger = logging.getLogger(__name__)

_COSTS = {
    "giga_multiply_adds": "Multiply-adds (G)",
    "million_parameters": "Parameters (M)",
    "training_minutes": "Training (min)",
    "seconds_per_case": "Seconds a case",
}


def reproduce(
    name: str,
    dataset_dir: Pathish,
    output: Pathish,
    *,
    rows: Sequence[str] = (),
    release: bool = False,
    overlay: Pathish | None = None,
    settings: Mapping[str, Any],
) -> None:
    """Train and score each row of a table under `output`, or those in `rows`, and write the table there.

    `release` uses the release recipe; an `overlay` file, then `settings`, change every row alike.
    """
    if name not in TABLES:
        raise RunStopped(f"table must be one of {', '.join(TABLES)}; not {name}.{suggestion(name, TABLES)}")
    table = TABLES[name]
    chosen = _choose(table.rows, rows)
    try:
        changes = {**(ConfigParser.load_config_file(as_path(overlay)) if overlay else {}), **settings}
    except (OSError, ValueError) as error:
        raise RunStopped(f"Cannot read the overlay {overlay}: {error}.") from None
    recipe = ["train_release"] if release else []
    check_settings(read_config(table.model, "train", *recipe, "evaluate"), changes)
    folds = changes.get("folds")
    if not isinstance(folds, int | None) or (folds is not None and folds < 2):
        raise RunStopped(f"folds must be a whole number of at least 2, not {folds}.")
    folder, data = make_folder(output), as_path(dataset_dir).resolve()
    _hold_settings(folder / ".settings.json", {"dataset_dir": str(data), "release": release, **changes})
    own = [as_path(overlay)] if overlay else []
    shared = {**settings, "dataset_dir": data, "cleanup": changes.get("cleanup", False)}
    runs: dict[str, Run] = {}
    lines: list[list[Any]] = []
    for row in chosen:
        overlays = [*recipe, *(f"variants/{variant}" for variant in row.variants)]
        home = folder / table.model / ("+".join(row.variants) or "full")
        places = [home / f"fold{fold}" for fold in range(folds)] if folds else [home]
        costs = [
            train_and_score(table.model, overlays, own, {**shared, "fold": fold}, place)
            for fold, place in enumerate(places)
        ]
        runs[row.name] = run = {
            c: s for place in places for c, s in read_scores(place / "scores" / "scores.csv").items()
        }
        dice, hd95 = ([fmean(case[r][metric] for case in run.values()) for r in REGIONS] for metric in ("dice", "hd95"))
        mean_costs = [fmean(fold[key] for fold in costs) for key in _COSTS]
        lines.append([row.name, "ours", *_figures([100 * value for value in dice], hd95, mean_costs)])
        if row.dice:
            lines.append([row.name, "published", *_figures(row.dice, row.hd95, row.cost)])
    header = ["Method", "Figures", *(f"{m} {r}" for m in ("Dice", "HD95") for r in (*REGIONS, "AVG")), *_COSTS.values()]
    cells = [line if table.costs else line[: -len(_COSTS)] for line in (header, *lines)]
    departures = [*recipe, *(f"{key} {value}" for key, value in changes.items())]
    text = (
        f"# {name}\n\n{markdown(cells)}\nDice is in per cent and HD95 in mm. Published: {table.source}.\n"
        f"Ours: {len(run)} held-out cases; changes to the paper's recipe: {', '.join(departures) or 'none'}.\n"
    )
    results = make_folder(folder / "tables" / name)
    write_csv(results / "table.csv", cells)
    write_text(results / "table.md", text)
    if len(runs) > 1:
        compare_runs(dict(reversed(runs.items())), results)  # The paper's own network comes last in its tables.
    logger.info("%s\nTables, paired tests and box plots: %s", text, results)


def _choose(rows: Sequence[Row], names: Sequence[str]) -> list[Row]:
    known = [row.name for row in rows]
    if unknown := [name for name in names if name not in known]:
        raise RunStopped(f"rows must be among {','.join(known)}; not {unknown[0]}.")
    return [row for row in rows if row.name in (names or known)]


def _hold_settings(path: Path, settings: dict[str, Any]) -> None:
    """Rows are shared between tables and kept between runs, so one folder has one recipe."""
    if path.exists() and any(path.parent.glob("**/checkpoint.pt")):
        if (saved := json.loads(path.read_bytes())) != settings:
            raise RunStopped(f"{path.parent} holds runs with {saved}. Use those settings, or another output folder.")
    else:
        write_text(path, json.dumps(settings, indent=2))


def _figures(dice: Sequence[float], hd95: Sequence[float], costs: Sequence[float]) -> list[str]:
    means = [[f"{value:.2f}" for value in (*part, fmean(part))] if part else [""] * 4 for part in (dice, hd95)]
    return [*means[0], *means[1], *(f"{value:.3f}" for value in costs), *[""] * (len(_COSTS) - len(costs))]
