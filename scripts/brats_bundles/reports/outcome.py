"""What is kept of a study once it is finished."""

from dataclasses import dataclass, field
from typing import Any

from brats_bundles.metrics.scores import Scores


@dataclass(frozen=True)
class Outcome:
    """What became of one study. `volumes` (in mL) and `scores` are by region; `missing` names sequences.

    `expected_dice` is the network's own estimate of its mean Dice, and `picture` a path within the output folder.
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

    @classmethod
    def from_study(cls, case: str, study: dict[str, Any]) -> "Outcome":
        """Keep what the reports need of a postprocessed study, and none of its arrays."""
        kept = {key: study[key] for key in ("volumes", "scores", "missing", "expected_dice", "picture") if key in study}
        return cls(case, True, "; ".join(study.get("notes", [])), str(study["convention"]), **kept)

    @property
    def status(self) -> str:
        """As the tables give it."""
        return "ok" if self.ok else "failed"

    def __str__(self) -> str:
        if not self.ok:
            return f"{self.case} failed: {self.message}"
        sizes = ", ".join(f"{region} {volume:.1f} mL" for region, volume in self.volumes.items())
        return f"{self.case}: {sizes}" + (f" ({self.message})" if self.message else "")
