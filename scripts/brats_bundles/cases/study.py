"""What is known of a study before any of its files is read."""

from typing import NotRequired, TypedDict

from monai.utils import ensure_tuple


class Study(TypedDict):
    """One subject's scans.

    Attributes:
        case: a name that is unique in its cohort, and safe as a file's name.
        image: the paths of T1c, T1, T2 and FLAIR, with "" for one that is missing, unless `channels` says otherwise.
        channels: the sequence in each of `image`, or in each volume of its only file. Empty if nothing says.
        dicom: true if `image` holds all the MR files of a DICOM study. Their paths may name the patient.
        series: the user's choices in a DICOM study: for a sequence, a series' label or "none".
        brain_mask: the user's own, for scans that have their skull on.
        convention: of the labels, where the layout or a `dataset.json` gives it.
        subject: shared by one person's studies, where a list or the headers give it.
        part: "validation" or "test", where the dataset sets the study aside.
        problem: why the study cannot be read.
        doubled_label: true if that is a second label file.
        folder: where a study without scans was found, if its name no longer says so.
    """

    case: str
    image: list[str]
    channels: NotRequired[list[str]]
    dicom: NotRequired[bool]
    series: NotRequired[dict[str, str]]
    label: NotRequired[str]
    brain_mask: NotRequired[str]
    convention: NotRequired[str]
    subject: NotRequired[str]
    part: NotRequired[str]
    problem: NotRequired[str]
    doubled_label: NotRequired[bool]
    folder: NotRequired[str]


def unreadable(case: str, problem: str) -> Study:
    """A study that is known only by its name and by what is wrong with it."""
    return {"case": case, "image": [], "problem": problem}


def files_of(study: Study) -> list[str]:
    """The paths of a study's scans, label and brain mask."""
    return [str(path) for path in (*ensure_tuple(study["image"]), study.get("label"), study.get("brain_mask")) if path]
