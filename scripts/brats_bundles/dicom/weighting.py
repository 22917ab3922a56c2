"""What kind of image an acquisition gives. Timings decide where the header has them: descriptions are free text."""

from enum import StrEnum

from brats_bundles.dicom.frames import Acquisition
from brats_bundles.dicom.words import OTHER_PURPOSES

_OTHER_TYPES = {
    *("LOCALIZER", "DIFFUSION", "ADC", "TRACEW", "FA", "PERFUSION", "ASL", "FMRI", "MOSAIC", "SUB", "SUBTRACTION"),
    *("PROJECTION IMAGE", "MIP", "MNIP", "MAX_IP", "MIN_IP", "SWI", "T2_STAR", "TOF", "ANGIO", "FLOW_ENCODED", "STIR"),
    *("P", "PHASE", "PHASE MAP", "I", "IMAGINARY", "FAT", "PROTON_DENSITY", "T1 MAP", "T2 MAP", "T1_MAP", "T2_MAP"),
}


class Weighting(StrEnum):
    """`T1` is with or without contrast. An `UNKNOWN` one's header says nothing either way."""

    T1 = "T1"
    T2 = "T2"
    FLAIR = "FLAIR"
    OTHER = "other"
    UNKNOWN = "unknown"


def weighting_of(acquisition: Acquisition) -> Weighting:
    """The kind of image."""
    words, types = set(acquisition.words), acquisition.types
    if types & _OTHER_TYPES or words & OTHER_PURPOSES.keys() or acquisition.b_value or "EP" in acquisition.technique:
        return Weighting.OTHER
    says_flair = "FLAIR" in words or "FLUID_ATTENUATED" in types
    if acquisition.repetition and acquisition.echo:
        return _by_timings(acquisition, says_flair)
    for kind, is_said in (
        (Weighting.T1, "T1" in words | types),  # A T1 FLAIR is a T1.
        (Weighting.FLAIR, says_flair),
        (Weighting.T2, "T2" in words | types),
        (Weighting.OTHER, "PD" in words),
    ):
        if is_said:
            return kind
    return Weighting.UNKNOWN


def _by_timings(acquisition: Acquisition, says_flair: bool) -> Weighting:
    repetition, echo, inversion = acquisition.repetition, acquisition.echo, acquisition.inversion
    technique, says_t1 = acquisition.technique, "T1" in (*acquisition.words, *acquisition.types)
    is_gradient_echo = bool(technique & {"GR", "GRADIENT"}) and "SE" not in technique
    if echo >= 60 and repetition >= 1000 and not is_gradient_echo:
        if inversion >= 1400 or says_flair or ("IR" in technique and not inversion and repetition >= 4500):
            return Weighting.FLAIR
        return Weighting.OTHER if inversion > 50 else Weighting.T2  # A shorter inversion nulls fat.
    if is_gradient_echo:
        return Weighting.T1 if echo <= 12 else Weighting.OTHER
    is_prepared = 400 <= inversion < 1400 or echo < 5 or (says_t1 and "PD" not in acquisition.words)
    return Weighting.T1 if echo <= 40 and (repetition <= 1000 or is_prepared) else Weighting.OTHER
