"""A run's history as a table and a plot."""

import time
from typing import Any

from ignite.engine import Events

from brats_bundles.brats import REGIONS
from brats_bundles.files import Pathish, make_folder
from brats_bundles.reports.documents import read_csv, write_csv

_VALIDATION = [f"val_dice_{region.lower()}" for region in REGIONS]
_COLUMNS = ["epoch", "train_loss", "learning_rate", *_VALIDATION]
_REDRAW_SECONDS = 60


class Curves:
    """Keeps `history.csv`, one row per epoch, and draws `curves.png` from it. Attach this after the validation."""

    def __init__(self, output_dir: Pathish, *, validator: Any) -> None:
        self.folder = make_folder(output_dir)
        self.validator = validator
        self.drawn = time.monotonic()

    def attach(self, engine: Any) -> None:
        engine.add_event_handler(Events.EPOCH_COMPLETED, self._record)
        engine.add_event_handler(Events.COMPLETED, self._draw)

    def _history(self) -> list[dict[str, float]]:
        rows = read_csv(path) if (path := self.folder / "history.csv").exists() else []
        return [{name: float(value) for name, value in row.items() if value} for row in rows]

    def _record(self, engine: Any) -> None:
        epoch, scores = engine.state.epoch, self.validator.state
        row = {"epoch": epoch, **engine.state.metrics, **(scores.metrics if scores.epoch == epoch else {})}
        rows = [*(old for old in self._history() if old["epoch"] < epoch), row]
        cells = ([f"{r[name]:.6g}" if name in r else "" for name in _COLUMNS] for r in rows)
        write_csv(self.folder / "history.csv", [_COLUMNS, *cells])
        if time.monotonic() - self.drawn > _REDRAW_SECONDS:
            self._draw()

    def _draw(self) -> None:
        from brats_bundles.reports.plots import plot_curves  # Evaluating imports this module, and draws no plot.

        plot_curves(self.folder / "curves.png", self._history())
        self.drawn = time.monotonic()
