"""MONAI's supervised trainer, made repeatable and safe to leave alone."""

import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from ignite.engine import EventEnum, Events
from monai.engines import SupervisedTrainer
from torch import nn

from brats_bundles import ranks
from brats_bundles.errors import RunStopped
from brats_bundles.hardware import choose_device, choose_dtype
from brats_bundles.inference import MixedPrecisionInferer
from brats_bundles.training.batches import DeviceBatch, SeededLoader


class TrainerEvents(EventEnum):
    """`BUILT` ends the constructor. Weights that a caller sets after it, as a federated client does, stay."""

    BUILT = "built"


class Trainer(SupervisedTrainer):
    """Draws each epoch's random state from `seed` and the epoch's number, and stops on a non-finite loss.

    A resumed run therefore meets the order, patches, augmentations and dropout of an unbroken one. Other arguments
    are `SupervisedTrainer`'s.

    Args:
        minutes: a time budget, counted over all resumptions. The step that uses it up ends the epoch and the run.
        parallel: wraps the network for the training step when there are several processes. `network` stays plain.
    """

    data_loader: SeededLoader
    prepare_batch: DeviceBatch

    def __init__(
        self,
        *,
        seed: int,
        device: str | torch.device,
        max_epochs: int,
        inferer: MixedPrecisionInferer,
        minutes: float | None = None,
        parallel: Callable[[nn.Module], nn.Module] | None = None,
        **kwargs: Any,
    ) -> None:
        if not isinstance(max_epochs, int) or max_epochs < 1:
            raise RunStopped(f"epochs must be a whole number of at least 1, not {max_epochs}.")
        if minutes is not None and not (isinstance(minutes, int | float) and minutes > 0):
            raise RunStopped(f"minutes must be a number above 0, not {minutes}.")
        if ranks.count() > 1 and parallel is None:
            raise RunStopped("To train under torchrun, add multi_gpu_train.json to the end of --config_file.")
        device = choose_device(device)
        needs_scaler = device.type == "cuda" and choose_dtype(device, inferer.precision) == torch.float16
        fixed: dict[str, Any] = {"decollate": False, "optim_set_to_none": True, "event_names": [TrainerEvents]}
        super().__init__(device, max_epochs, inferer=inferer, amp=needs_scaler, **fixed, **kwargs)
        self.seed = seed
        self.minutes = minutes
        self.seconds = 0.0
        self.network.to(device, memory_format=torch.channels_last_3d)  # type: ignore[call-overload]
        if parallel and ranks.count() > 1:
            wrapped = parallel(self.network)
            self.inferer = lambda inputs, _: inferer(inputs, wrapped)  # type: ignore[assignment]
        self.add_event_handler(Events.EPOCH_STARTED, self._reseed)
        self.add_event_handler(Events.ITERATION_COMPLETED, self._check_loss)
        self.add_event_handler(Events.ITERATION_COMPLETED, self._check_clock)
        self.fire_event(TrainerEvents.BUILT)

    def run(self) -> None:  # type: ignore[override]
        """Train for the epochs and the time that are left. ignite would start a finished run again."""
        if self.spent == 1 or self.state.epoch >= self.state.max_epochs:
            self.fire_event(Events.COMPLETED)
            return
        self._clock = time.monotonic()
        super().run()

    @property
    def spent(self) -> float:
        """The share of the time budget that is used up: 0 without a budget, and at most 1."""
        return min(1.0, self.seconds / (60 * self.minutes)) if self.minutes else 0.0

    def _check_clock(self) -> None:
        before, self._clock = self._clock, time.monotonic()
        self.seconds += self._clock - before
        if self.minutes:  # The learning rate and the last step follow the clock, so all ranks go by one.
            self.seconds = ranks.gather(self.seconds)[0]
        if self.spent == 1:
            self.state.max_epochs = self.state.epoch
            self.terminate_epoch()

    def _reseed(self) -> None:
        seeds = np.random.SeedSequence([self.seed, self.state.epoch, ranks.rank()])
        dropout, loading, augmenting = seeds.generate_state(3).tolist()
        torch.manual_seed(dropout)
        self.data_loader.reseed(loading)
        self.prepare_batch.transform.set_random_state(augmenting)

    def _check_loss(self) -> None:
        if not math.isfinite(loss := self.state.output["loss"].item()):
            raise diverged(f"The loss is {loss}", self.state.epoch)


def diverged(what: str, epoch: int) -> RunStopped:
    """The error that ends a run whose numbers are no longer finite."""
    kept = f"The checkpoint of epoch {epoch - 1} is kept" if epoch > 1 else "No checkpoint was written"
    return RunStopped(f"{what} in epoch {epoch}: training stopped on non-finite values. {kept}. Lower learning_rate.")
