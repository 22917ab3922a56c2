"""Which series are taken for the four sequences, by their headers."""

import nibabel as nib
import numpy as np
import pytest

from brats_bundles.dicom.choice import choose
from brats_bundles.dicom.frames import frames_of
from brats_bundles.dicom.stacks import read_stacks
from brats_bundles.dicom.weighting import weighting_of
from brats_bundles.dicom.words import protocol_words
from brats_bundles.errors import StudyError
from exports import PROTOCOLS, enhanced, save, slices_of

SAGITTAL = np.eye(4)[[2, 0, 1, 3]]


def stack(like, number, count=12, step=10.0, turn=None, **attributes):
    affine = (np.eye(4) if turn is None else turn) @ np.diag([1, 1, step, 1])
    image = nib.Nifti1Image(np.ones((4, 4, count), np.int16), affine)
    return slices_of(image, **PROTOCOLS[like] | {"SeriesNumber": number} | attributes)


def chosen(folder, *extra, without=(), **named):
    usual = [stack(name, protocol["SeriesNumber"]) for name, protocol in PROTOCOLS.items() if name not in without]
    save(dict(enumerate([*usual, *extra])), folder)
    choice = choose("case", read_stacks(map(str, folder.iterdir())), named, allow_missing=False)
    return [choice.stacks[name].label for name in ("T1c", "T1", "T2", "FLAIR")], choice


@pytest.mark.parametrize(
    ("description", "technique", "timings", "expected"),
    [
        ("t1_mprage_sag_p2_iso", ["GR", "IR"], (2300, 2.3, 900), "T1"),
        ("Ax FSPGR BRAVO +C", "GR", (8, 3, 450), "T1"),
        ("Ax T1 FLAIR", ["SE", "IR"], (2200, 24, 860), "T1"),
        ("sT1W_3D_TFE", "GR", (8, 3.7, None), "T1"),
        ("t2_tirm_tra_dark-fluid", ["SE", "IR"], (9000, 94, 2500), "FLAIR"),
        ("Sag CUBE FLAIR", "RM", (6000, 120, None), "FLAIR"),
        ("Ax T2 PROPELLER", "RM", (6000, 100, 0), "T2"),
        ("t2_spc_sag", "SE", (3200, 410, None), "T2"),
        ("pd+t2_tse_tra", "SE", (3000, 11, None), "other"),
        ("Ax GRE", "GR", (600, 20, None), "other"),
        ("t2_tirm_cor", ["SE", "IR"], (5000, 70, 160), "other"),
        ("ep2d_b0", "EP", (5000, 90, None), "other"),
        ("dADC", "SE", (4000, 90, None), "other"),
        ("TOF_3D_multi-slab", "GR", (21, 3.4, None), "other"),
        ("AAHead_Scout", "GR", (3, 1.4, None), "other"),
        ("T2 SAG C-SPINE", "SE", (3500, 100, None), "other"),
        ("AX T2 FLAIR", None, (None,) * 3, "FLAIR"),
        ("", None, (None,) * 3, "unknown"),
    ],
)
def test_protocols_of_the_three_makers(description, technique, timings, expected):
    attributes = dict(zip(("RepetitionTime", "EchoTime", "InversionTime"), timings, strict=True))
    (dataset,) = stack("t1", 1, count=1, SeriesDescription=description, ScanningSequence=technique, **attributes)
    assert weighting_of(next(frames_of("", dataset)).acquisition) == expected


@pytest.mark.parametrize(
    ("description", "words"),
    [
        ("AX T1 PRE CONTRAST", ("T1", "pre-contrast")),
        ("T1 non-contrast", ("T1", "pre-contrast")),
        ("Ax T1+C", ("T1", "post-contrast")),
        ("t1_mpr_tra_KM", ("T1", "post-contrast")),
        *((f"T1 {words}", ("T1",)) for words in ("post-op", "POST SURGERY", "POST-RESECTION", "STEALTH PRE-OP")),
        *((f"T1 {words}", ("T1", "pre-contrast")) for words in ("vor KM", "prä KM", "senza mdc", "sem contraste")),
        *((f"T1 {words}", ("T1", "pre-contrast")) for words in ("zonder contrast", "before contrast", "-GD")),
        *((f"T1{words}", ("T1", "post-contrast")) for words in ("-GD", " nach KM", " POST BRAIN MAPPING")),
        ("T1 for Gad Smith", ("T1",)),
    ],
)
def test_words_on_contrast(description, words):
    assert protocol_words(description, "Smith^Gad") == words


def test_the_four_are_found_among_the_rest(tmp_path):
    labels, choice = chosen(
        tmp_path,
        stack("t1", 1, count=3, SeriesDescription="three planes"),
        stack("t2", 3, SeriesDescription="", DiffusionBValue=1000.0),
        stack("t2", 4, turn=SAGITTAL, EchoTime=100),
        stack("flair", 6),
        stack("flair", 7, count=5),
        stack("t1", 14),
        stack("t1ce", 15, count=60, step=2.0, ImageType=["DERIVED", "SECONDARY", "MPR"]),
        stack("t1ce", 16, count=12, step=2.0, EchoTime=9),
    )
    assert labels == ["13", "10", "2", "6"]
    assert str(choice).endswith("preferred to series 14, 15, 16, 4, 5")
    assert not choice.unsure


@pytest.mark.parametrize("agent", [None, "Gadovist"])
@pytest.mark.parametrize("plain", ["T1 AX PRE", "T1 AX"])
def test_a_thin_t1_that_says_nothing_displaces_neither(tmp_path, agent, plain):
    """Series 11 may have come before the injection or after it."""
    noted = {"ContrastBolusAgent": agent}
    t1s = [stack("t1", 10, SeriesDescription=plain, **noted), stack("t1ce", 13, **noted)]
    thin = stack("t1", 11, count=60, step=2.0, SeriesDescription="MPRAGE", **noted)
    assert chosen(tmp_path, *t1s, thin, without=["t1", "t1ce"])[0][:2] == ["13", "10"]


def test_a_whole_brain_and_a_plain_flair_are_preferred(tmp_path):
    extra = [stack("t1ce", 14, ImageType=["DERIVED", "SECONDARY"]), stack("t1ce", 15, step=3.0)]
    extra.append(stack("flair", 16, SeriesDescription="AX FLAIR POST"))
    assert chosen(tmp_path, *extra, without=["t1ce"])[0] == ["14", "10", "2", "5"]


def test_thin_slices_are_preferred(tmp_path):
    assert chosen(tmp_path, stack("t1ce", 12, count=60, step=2.0, turn=SAGITTAL))[0][0] == "12"


def test_a_whole_repeat_stands_in_for_a_broken_one(tmp_path):
    broken = stack("t2", 3, count=14)
    labels, choice = chosen(tmp_path, broken[:4] + broken[5:])
    assert labels[2] == "2"
    assert "3 (which has missing slices" in str(choice)


@pytest.mark.parametrize("form", [list, enhanced])
def test_the_second_echo_is_the_t2(tmp_path, form):
    echoes = [stack("t2", 2, EchoTime=echo, SeriesInstanceUID="1.2.3", SeriesDescription="PD+T2") for echo in (12, 95)]
    assert chosen(tmp_path, form(echoes[0] + echoes[1]), without=["t2"])[0][2] == "2.2"


def test_two_enhanced_scans_are_no_t1(tmp_path):
    with pytest.raises(StudyError, match=r"missing T1 among series 2 .*--series case:T1=NUMBER.*--allow_missing"):
        chosen(tmp_path, stack("t1ce", 14), without=["t1"])


def test_three_t1s_that_say_nothing_are_listed(tmp_path):
    with pytest.raises(StudyError, match=r"T1c and T1: series 10 .*, series 11 .*, series 12 "):
        chosen(tmp_path, stack("t1", 11), stack("t1", 12), without=["t1ce"])
    assert chosen(tmp_path, without=PROTOCOLS, T1c="12", T1="10")[0] == ["12", "10", "2", "5"]
