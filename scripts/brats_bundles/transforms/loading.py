"""From a study's files to the arrays that a network sees."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from monai.transforms import Transform
from monai.utils import ensure_tuple

from brats_bundles.brats import SEQUENCES, SUFFIXES, Convention
from brats_bundles.cases.brain import Placement, read_brain, read_classes, resize
from brats_bundles.cases.checks import check_content
from brats_bundles.cases.dataset_json import sequence_named
from brats_bundles.cases.ordering import doubt_names, identify
from brats_bundles.cases.repeats import signature
from brats_bundles.cases.sample import Sample
from brats_bundles.errors import RunStopped, StudyError
from brats_bundles.options import is_on

_ADD_OR_ALLOW = "supply the scan, or pass --allow_missing to do without it"


class LoadBraind(Transform):
    """Read and check `image`, as `cases.Study` describes it, as the brain's box at 1 mm in LPS.

    A lone path is a 4D file. Adds `placement`, which leads back to the study's own grid; `missing`, the names of absent
    sequences; `signature`, which recognises the scan; and `notes` for the user. Settles `convention`.

    Args:
        labelled: require `label`, and read it as classes: `label` (1, X, Y, Z) beside the image, and `truth` on the
            whole grid. Otherwise a label file serves only to show the convention.
        label_convention: "auto", or the convention to force.
        allow_missing: read a sequence that is absent or blank as zeros, and do not refuse the study.
        channel_order: "auto", or the sequences in volumes that nothing names, such as "FLAIR,T1,T1c,T2".
        trust_names: do not test the sequences' names against their voxels.
    """

    def __init__(
        self,
        *,
        labelled: bool = False,
        label_convention: str = "auto",
        allow_missing: bool = False,
        channel_order: str | Sequence[str] = "auto",
        trust_names: bool = False,
    ) -> None:
        self.labelled = labelled
        self.forced = Convention.from_option(label_convention)
        self.allow_missing = is_on("allow_missing", allow_missing)
        self.channel_order = _parse_order(channel_order)
        self.trust_names = is_on("trust_names", trust_names)

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        if "problem" in data:
            raise StudyError(data["problem"])
        if self.labelled and "label" not in data:
            raise StudyError("no label file (its name ends in seg, or it lies in labelsTr)")
        files = list(map(str, ensure_tuple(data["image"])))
        channels = list(data.get("channels", SEQUENCES if len(files) > 1 else ())) or self.channel_order
        image, placement, sample, note = self._read_named(files, channels) if channels else self._read_unnamed(files)
        missing = [name for index, name in enumerate(SEQUENCES) if index not in sample.channels]
        out = {**data, "image": image, "placement": placement, "missing": missing, "signature": signature(sample)}
        notes = (missing and f"without the missing {', '.join(missing)}", note, self._read_label(out))
        return {**out, "notes": list(filter(None, notes))}

    def _read_named(self, files: list[str], channels: list[str]) -> tuple[np.ndarray, Placement, Sample, str]:
        if len(files) > 1:
            if any(files[len(channels) :]):
                raise StudyError(f"it has {len(files)} scans, but only {len(channels)} channels are named")
            channels = [name if path else "" for name, path in zip(channels, files, strict=False)]
        missing = [name for name in SEQUENCES if name not in channels]
        if missing and (not self.allow_missing or len(missing) == len(SEQUENCES)):
            endings = " and ".join(SUFFIXES[name] for name in missing)
            raise StudyError(f"missing {', '.join(missing)} (named like {endings}); {_ADD_OR_ALLOW}")
        image, placement = read_brain(files, channels)
        sample = self._checked(image, SEQUENCES)
        return image, placement, sample, "" if self.trust_names else doubt_names(sample)

    def _read_unnamed(self, files: list[str]) -> tuple[np.ndarray, Placement, Sample, str]:
        if len(files) > len(SEQUENCES):
            raise StudyError(
                f"it has {len(files)} scans, and nothing names them; add a dataset.json or --channel_order"
            )
        numbers = [f"volume {index + 1}" for index in range(len(SEQUENCES))]
        image, placement = read_brain(files, SEQUENCES[: len(files)] if len(files) > 1 else SEQUENCES)
        channels = identify(self._checked(image, numbers))
        if placement.other_grids:  # Only now is it known which grid is the T1c's.
            image, placement = read_brain(files, channels[: len(files)])
        else:
            image = image[[channels.index(name if name in channels else "") for name in SEQUENCES]]
        return image, placement, Sample.of(image), f"volumes identified as {', '.join(c or 'blank' for c in channels)}"

    def _checked(self, image: np.ndarray, names: Sequence[str]) -> Sample:
        sample = Sample.of(image)
        blank = [name for index, name in enumerate(names) if index not in sample.channels]
        if blank and not (self.allow_missing and sample.channels):
            raise StudyError(f"its {blank[0]} is blank or missing; {_ADD_OR_ALLOW}")
        check_content(sample, names)
        return sample

    def _read_label(self, study: dict[str, Any]) -> str:
        """Settle `convention` and, if labelled, read `truth` and `label`. Returns a note for the user."""
        placement = study["placement"]
        named = Convention.of_layout(study.get("convention", ""), placement.grid.shape)
        study["convention"] = self.forced or named or Convention.UNTIL_2021
        if self.labelled or ("label" in study and not self.forced):
            # A mask that is only written may follow the label file's numbers: nothing is taken to mean anything.
            assumed = named if self.labelled else named or Convention.UNTIL_2021
            try:
                classes, study["convention"] = read_classes(
                    study["label"], placement.grid, assumed, self.forced, placement.other_grids
                )
            except StudyError as error:
                if self.labelled:
                    raise
                return f"label file not used: {error}"
            if self.labelled:
                study["truth"] = classes
                study["label"] = resize(classes[placement.box][None], placement.view_shape, "nearest-exact")
        if self.forced or study["convention"] == named:
            return ""
        cause = (
            f"its label file has 3 where its layout has {named}" if named else "its layout gives no label convention"
        )
        return f"{cause}: using {study['convention']}, unless --label_convention is set"


def _parse_order(option: str | Sequence[str]) -> list[str]:
    if option == "auto":
        return []
    words = option if isinstance(option, list | tuple) else str(option).split(",")
    order = [sequence_named(word) for word in words]
    if not all(order) or len(set(order)) < len(order):
        raise RunStopped(f"channel_order must be auto, or sequences such as {','.join(SEQUENCES)}; not {option}.")
    return order
