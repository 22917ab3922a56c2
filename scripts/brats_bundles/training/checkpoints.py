"""Saving a run after every epoch, and resuming it."""

import logging
from pathlib import Path
from typing import Any

import torch
from ignite.engine import Events

from brats_bundles import ranks
from brats_bundles.errors import RunStopped
from brats_bundles.files import Pathish, make_folder, replacing
from brats_bundles.training.trainer import TrainerEvents, diverged
from brats_bundles.weights import all_finite, load_weights, read_torch_file

logger = logging.getLogger(__name__)

FORMAT = 1
CHECKPOINT = "checkpoint.pt"
MODEL = "model.pt"


def run_folder(output_dir: Pathish) -> Path:
    """The folder of a run. One that holds weights of other origin, such as a bundle's own, is refused."""
    folder = make_folder(output_dir)
    if (folder / MODEL).exists() and not (folder / CHECKPOINT).exists():
        raise RunStopped(f"{folder} holds a {MODEL} that training would overwrite. Choose another output_dir.")
    return folder


class Checkpoints:
    """Writes `checkpoint.pt`, the whole run, and `model.pt`, the flat weights with the best validation score.

    A run that finds a checkpoint in `output_dir` resumes from it. Attach this after the validation handler.
    """

    def __init__(self, output_dir: Pathish, *, validator: Any) -> None:
        self.folder = run_folder(output_dir)
        self.validator = validator

    def attach(self, engine: Any) -> None:
        engine.add_event_handler(TrainerEvents.BUILT, self._resume)
        if not ranks.is_follower():
            engine.add_event_handler(Events.EPOCH_COMPLETED, self._save)
            engine.add_event_handler(Events.COMPLETED, self._report)

    def _save(self, engine: Any) -> None:
        state, scores = engine.state, self.validator.state
        if not all_finite(engine.network):
            raise diverged("Some weights are NaN or infinite", state.epoch)
        checkpoint = {
            "format": FORMAT,
            "settings": _settings(engine),
            "epoch": state.epoch,
            "seconds": engine.seconds,
            "network": engine.network.state_dict(),
            "optimizer": engine.optimizer.state_dict(),
            "scaler": engine.scaler.state_dict() if engine.scaler else None,
            "best_score": scores.best_metric,
            "best_epoch": scores.best_metric_epoch,
        }
        with replacing(self.folder / CHECKPOINT) as file:
            torch.save(checkpoint, file)
        self._save_model(engine)

    def _save_model(self, engine: Any) -> None:
        if self.validator.state.best_metric_epoch in (engine.state.epoch, -1):  # The best, or none is scored yet.
            with replacing(self.folder / MODEL) as file:
                weights = engine.network.state_dict()
                torch.save({name: tensor.cpu().contiguous() for name, tensor in weights.items()}, file)

    def _resume(self, engine: Any) -> None:
        path = self.folder / CHECKPOINT
        if len(set(ranks.gather(path.exists()))) > 1:
            raise RunStopped(f"Only some of the processes see {path}. Put output_dir on a file system that all share.")
        if not path.exists():
            return
        saved = read_torch_file(path)
        if saved.get("format") != FORMAT:
            raise RunStopped(f"{path} is not a checkpoint of format {FORMAT}. Choose another output_dir.")
        for name, value in _settings(engine).items():
            if saved["settings"][name] != value:
                raise RunStopped(
                    f"{path} belongs to a run with {name} {saved['settings'][name]}, not {value}. Restore the setting "
                    "to resume, or choose another output_dir; finetune and weights start from this run's result."
                )
        load_weights(engine.network, path)
        engine.optimizer.load_state_dict(saved["optimizer"])
        if engine.amp and (scaler := saved["scaler"]):  # MONAI makes its scaler as the run starts.
            engine.add_event_handler(Events.STARTED, lambda: engine.scaler.load_state_dict(scaler))
        engine.seconds = saved.get("seconds", 0.0)
        engine.state.epoch = saved["epoch"]
        engine.state.iteration = saved["epoch"] * engine.state.epoch_length
        self.validator.state.best_metric = saved["best_score"]
        self.validator.state.best_metric_epoch = saved["best_epoch"]
        if not ranks.is_follower():
            self._save_model(engine)  # The run may have been killed between the two files.
        logger.info("Resuming %s after epoch %d of %d.", self.folder, saved["epoch"], engine.state.max_epochs)

    def _report(self) -> None:
        scores = self.validator.state
        logger.info(
            "Best mean Dice %.4f, in epoch %d. Segment with --weights %s",
            scores.best_metric,
            scores.best_metric_epoch,
            self.folder / MODEL,
        )


def _settings(engine: Any) -> dict[str, Any]:
    """What the saved state would silently override, or would not fit."""
    return {
        "optimizer": type(engine.optimizer).__name__,
        "learning_rate": [group.get("initial_lr") for group in engine.optimizer.param_groups],
        "seed": engine.seed,
        "steps per epoch": engine.state.epoch_length,
    }
