"""The learning-rate schedule, validation and the progress display."""

import logging
import math
import time
from statistics import fmean
from typing import Any

from ignite.engine import Events
from ignite.handlers import ProgressBar
from monai.handlers import ValidationHandler
from torch.optim import Optimizer

from brats_bundles import ranks

logger = logging.getLogger(__name__)


class CosineSchedule:
    """A linear warm-up, then a cosine that reaches zero after `epochs`, or after the run if that is longer.

    Under a time budget, it reaches zero with the budget if that ends first. The rate follows from the trainer's
    iteration and clock alone, so it resumes with them.
    """

    def __init__(self, optimizer: Optimizer, *, epochs: int, warmup_steps: int = 0) -> None:
        self.optimizer = optimizer
        self.epochs = epochs
        self.warmup_steps = warmup_steps
        for group in optimizer.param_groups:
            group["initial_lr"] = group["lr"]

    def attach(self, engine: Any) -> None:
        engine.add_event_handler(Events.ITERATION_STARTED, self._set_rate)

    def _set_rate(self, engine: Any) -> None:
        state = engine.state
        progress = max(engine.spent, (state.iteration - 1) / (max(self.epochs, state.max_epochs) * state.epoch_length))
        factor = min(1, state.iteration / (self.warmup_steps + 1)) * (1 + math.cos(math.pi * progress)) / 2
        for group in self.optimizer.param_groups:
            group["lr"] = factor * group["initial_lr"]


class Validation(ValidationHandler):
    """Validates every `interval` epochs and after the last one, and logs the scores."""

    def attach(self, engine: Any) -> None:
        engine.add_event_handler(Events.EPOCH_COMPLETED, self._validate)

    def _validate(self, engine: Any) -> None:
        epoch, last = engine.state.epoch, engine.state.max_epochs
        if epoch % self.interval == 0 or epoch == last:
            self(engine)
            scores = self.validator.state.metrics if self.validator else {}
            logger.info("Epoch %d/%d: %s", epoch, last, ", ".join(f"{k} {v:.4f}" for k, v in scores.items()))


class Progress:
    """A progress bar on a terminal, and one log line per epoch. Sets the metrics `train_loss` and `learning_rate`."""

    def attach(self, engine: Any) -> None:
        bar = ProgressBar(disable=ranks.is_follower() or None)
        bar.attach(engine, output_transform=lambda output: {"loss": output["loss"].item()})
        engine.add_event_handler(Events.EPOCH_STARTED, self._start)
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._record)
        engine.add_event_handler(Events.EPOCH_COMPLETED, self._report)

    def _start(self) -> None:
        self.losses: list[float] = []
        self.started = time.perf_counter()

    def _record(self, engine: Any) -> None:
        self.losses.append(engine.state.output["loss"].item())

    def _report(self, engine: Any) -> None:
        state, loss = engine.state, fmean(ranks.gather(fmean(self.losses)))
        state.metrics.update(train_loss=loss, learning_rate=engine.optimizer.param_groups[0]["lr"])
        seconds = time.perf_counter() - self.started
        logger.info("Epoch %d/%d: loss %.4f, %.0f s", state.epoch, state.max_epochs, loss, seconds)
