"""Box plots and training curves."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib.figure import Figure

from brats_bundles.brats import REGIONS
from brats_bundles.files import replacing
from brats_bundles.metrics.scores import DISTANCES, Scores

_COLOURS = ("#0072b2", "#d55e00", "#009e73")


def plot_boxes(path: Path, runs: Mapping[str, Mapping[str, Scores]], metrics: Sequence[str]) -> None:
    """A row of box plots per metric, a panel per region, and in it a box per run over its cases."""
    figure = Figure((3 * max(3.2, 0.6 * len(runs)), 2.8 * len(metrics) + 0.8), layout="constrained")
    grid = figure.subplots(len(metrics), len(REGIONS), sharex=True, sharey="row", squeeze=False)
    for metric, row in zip(metrics, grid, strict=True):
        row[0].set_ylabel(f"{metric}, mm" if metric in DISTANCES else metric)
        for region, axes in zip(REGIONS, row, strict=True):
            axes.boxplot([[case[region][metric] for case in run.values()] for run in runs.values()], showmeans=True)
            axes.set_xticks(range(1, len(runs) + 1), list(runs), rotation=30, ha="right", parse_math=False)
            axes.set_title(region)
            if metric in DISTANCES:
                axes.set_yscale("symlog", linthresh=1)
                axes.set_ylim(0, 500)
    _save(figure, path)


def plot_curves(path: Path, history: Sequence[Mapping[str, float]]) -> None:
    """The loss and the validation Dice by `epoch`, from one row per epoch."""
    figure = Figure((9, 3.4), layout="constrained")
    loss, dice = figure.subplots(1, 2, sharex=True)
    loss.plot([row["epoch"] for row in history], [row["train_loss"] for row in history], ".-", color=_COLOURS[0])
    for region, colour, marker in zip(REGIONS, _COLOURS, "os^", strict=True):
        key = f"val_dice_{region.lower()}"
        rows = [row for row in history if key in row]
        dice.plot(
            [row["epoch"] for row in rows], [row[key] for row in rows], f"{marker}-", ms=4, color=colour, label=region
        )
    loss.set(xlabel="Epoch", ylabel="Training loss")
    dice.set(xlabel="Epoch", ylabel="Validation Dice", ylim=(0, 1))
    dice.legend()
    _save(figure, path)


def _save(figure: Figure, path: Path) -> None:
    with replacing(path) as file:
        figure.savefig(file, format="png", dpi=110)
