"""From a study's files to the arrays that a network sees."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from monai.transforms import Transform
from monai.utils import ensure_tuple

from brats_bundles.brats import SEQUENCES, SUFFIXES, Convention
from brats_bundles.cases.brain import Scans, read_classes, read_scans, resize
from brats_bundles.cases.checks import check_content
from brats_bundles.cases.dataset_json import sequence_named
from brats_bundles.cases.ordering import doubt_names, identify, settle, shows_contrast
from brats_bundles.cases.repeats import signature
from brats_bundles.cases.sample import Sample
from brats_bundles.errors import RunStopped, StudyError
from brats_bundles.options import is_on
from brats_bundles.preparation.triage import Brain, find_brain

_ADD_OR_ALLOW = "supply the scan, or pass --allow_missing to do without it"


class LoadBraind(Transform):
    """Read and check `image`, as `cases.Study` describes it, as the brain's box at 1 mm in LPS.

    A lone path is a 4D file. Adds `placement`, which leads back to the study's own grid; `missing`, the names of absent
    sequences; `signature`, which recognises the scan; and `notes` for the user. Settles `convention`.

    Scans that have their skull on or are not aligned are prepared first. That adds `review`, a picture of the result.
    A DICOM study also gains `stack`, the series that the mask will lie on.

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
        brain, source = self._read_dicom(data) if data.get("dicom") else (self._read_files(data), {})
        missing = [name for index, name in enumerate(SEQUENCES) if index not in brain.sample.channels]
        out = {**data, **source, "image": brain.image, "placement": brain.placement, "missing": missing}
        out |= {"signature": signature(brain.sample)} | ({"review": brain.review} if brain.review else {})
        notes = (missing and f"without the missing {', '.join(missing)}", *brain.notes, self._read_label(out))
        return {**out, "notes": list(filter(None, notes))}

    def _read_files(self, data: dict[str, Any]) -> Brain:
        files = list(map(str, ensure_tuple(data["image"])))
        channels = list(data.get("channels", SEQUENCES if len(files) > 1 else ())) or self.channel_order
        if not channels:
            return self._read_unnamed(files, data.get("brain_mask"))
        if len(files) > 1:
            if any(files[len(channels) :]):
                raise StudyError(f"it has {len(files)} scans, but only {len(channels)} channels are named")
            channels = [name if path else "" for name, path in zip(channels, files, strict=False)]
        missing = [name for name in SEQUENCES if name not in channels]
        if missing and (not self.allow_missing or len(missing) == len(SEQUENCES)):
            endings = " and ".join(SUFFIXES[name] for name in missing)
            raise StudyError(f"missing {', '.join(missing)} (named like {endings}); {_ADD_OR_ALLOW}")
        brain = self._find(read_scans(files, channels), data.get("brain_mask"))
        return brain.noting("" if self.trust_names else doubt_names(brain.sample))

    def _read_unnamed(self, files: list[str], mask_file: str | None) -> Brain:
        if len(files) > len(SEQUENCES):
            raise StudyError(
                f"it has {len(files)} scans, and nothing names them; add a dataset.json or --channel_order"
            )
        scans = read_scans(files, SEQUENCES[: len(files)] if len(files) > 1 else SEQUENCES)
        brain = self._find(scans, mask_file, [f"volume {index + 1}" for index in range(len(SEQUENCES))])
        channels = identify(brain.sample)
        if brain.placement.other_grids:  # Only now is it known which grid is the T1c's.
            brain = self._find(_renamed(scans, channels), mask_file)
        else:
            image = brain.image[[channels.index(name if name in channels else "") for name in SEQUENCES]]
            brain = replace(brain, image=image, sample=Sample.of(image))
        return brain.noting(f"volumes identified as {', '.join(name or 'blank' for name in channels)}")

    def _read_dicom(self, data: dict[str, Any]) -> tuple[Brain, dict[str, Any]]:
        from brats_bundles.dicom.choice import choose
        from brats_bundles.dicom.pixels import read_stack
        from brats_bundles.dicom.stacks import read_stacks

        choice = choose(data["case"], read_stacks(data["image"]), data.get("series", {}), self.allow_missing)
        scans = {name: read_stack(choice.stacks[name]) for name in SEQUENCES if name in choice.stacks}
        find = partial(self._find, mask_file=data.get("brain_mask"))
        with _adding(choice):
            brain = find(scans)
        if choice.unsure:
            if not (channels := settle(brain.sample, choice.unsure)):
                raise choice.doubt()
            if any(name not in ("", own) for name, own in zip(channels, SEQUENCES, strict=True)):
                scans, choice.stacks = _renamed(scans, channels), _renamed(choice.stacks, channels)
                brain = find(scans)
            if "T1c" in choice.unsure and not shows_contrast(brain.sample):
                raise choice.doubt("its voxels show no clear contrast agent, so ")
        with _adding(choice):
            remedy = f"name them, as in --series {choice.case}:T1c=NUMBER"
            doubt = "" if self.trust_names else doubt_names(brain.sample, remedy)
        first = next(name for name, (_, grid) in scans.items() if grid.header is brain.placement.grid.header)
        return brain.noting(str(choice), doubt), {"stack": choice.stacks[first]}

    def _find(self, scans: Scans, mask_file: str | None, names: Sequence[str] = SEQUENCES) -> Brain:
        return find_brain(scans, mask_file, names, partial(self._checked, names=names))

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
                    study["label"], placement.grid, assumed, self.forced, placement.other_grids, placement.motions
                )
            except StudyError as error:
                if study.get("dicom"):  # The file's name may be the patient's.
                    error.args = (str(error).replace(Path(study["label"]).name, "its label file"),)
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


@contextmanager
def _adding(context: object) -> Iterator[None]:
    """A refusal also says which series it is about."""
    try:
        yield
    except StudyError as error:
        error.args = (f"{error}; {context}",)
        raise


def _renamed(scans: dict[str, Any], channels: Sequence[str]) -> dict[str, Any]:
    """`channels` gives the sequence that each of the four places really holds."""
    return {name: scans[SEQUENCES[channels.index(name)]] for name in SEQUENCES if name in channels}


def _parse_order(option: str | Sequence[str]) -> list[str]:
    if option == "auto":
        return []
    words = option if isinstance(option, list | tuple) else str(option).split(",")
    order = [sequence_named(word) for word in words]
    if not all(order) or len(set(order)) < len(order):
        raise RunStopped(f"channel_order must be auto, or sequences such as {','.join(SEQUENCES)}; not {option}.")
    return order
