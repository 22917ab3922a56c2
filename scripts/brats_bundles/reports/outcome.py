"""What is kept of a study once it is finished."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from brats_bundles.errors import describe
from brats_bundles.metrics.scores import Scores
from brats_bundles.preparation.triage import PreparationFailed
from brats_bundles.reports.pictures import save_review


@dataclass(frozen=True)
class Outcome:
    """What became of one study. `volumes` (in mL) and `scores` are by region; `missing` names sequences.

    `expected_dice` is the network's own estimate of its mean Dice, and the pictures are paths in the output folder.
    """

    case: str
    ok: bool
    message: str = ""
    convention: str = ""
    volumes: dict[str, float] = field(default_factory=dict)
    scores: Scores = field(default_factory=dict)
    missing: list[str] = field(default_factory=list)
    expected_dice: float | None = None
    picture: str = ""
    preparation_picture: str = ""

    @classmethod
    def from_study(cls, case: str, study: dict[str, Any]) -> "Outcome":
        """Keep what the reports need of a postprocessed study, and none of its arrays."""
        keys = ("volumes", "scores", "missing", "expected_dice", "picture", "preparation_picture")
        kept = {key: study[key] for key in keys if key in study}
        return cls(case, True, "; ".join(study.get("notes", [])), str(study["convention"]), **kept)

    @classmethod
    def from_error(cls, case: str, error: BaseException, folder: Path) -> "Outcome":
        """A failed study. If its preparation is the cause, the picture of that is saved in `folder`."""
        cause, picture = error, ""
        while cause.__cause__:  # MONAI's `Compose` wraps it.
            cause = cause.__cause__
        if isinstance(cause, PreparationFailed):
            with suppress(OSError):
                picture = save_review(cause.review, folder, case)
        return cls(case, False, describe(error), preparation_picture=picture)

    @property
    def status(self) -> str:
        """As the tables give it."""
        return "ok" if self.ok else "failed"

    def __str__(self) -> str:
        if not self.ok:
            return f"{self.case} failed: {self.message}"
        sizes = ", ".join(f"{region} {volume:.1f} mL" for region, volume in self.volumes.items()) or "prepared"
        return f"{self.case}: {sizes}" + (f" ({self.message})" if self.message else "")
