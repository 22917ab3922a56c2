"""What a file's name says: whose scan it is, which sequence, and which edition's labels go with it."""

import hashlib
import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

from brats_bundles.brats import LABEL, Convention
from brats_bundles.cases.volumes import EXTENSIONS

_FLAGS = re.IGNORECASE | re.DOTALL
_GAP = "[-_. ]"
_AGENT = "(?:ce|c|gd|gad|gado|contrast)"
_ENDINGS = {
    "T1c": rf"t1w?{_GAP}?(?:\+?{_GAP}?{_AGENT}|post(?:{_GAP}?{_AGENT})?)|ct1",
    "T1": rf"t1[nw]?|t1w?{_GAP}?(?:native|pre(?:{_GAP}?{_AGENT})?)",
    "T2": "t2w?",
    "FLAIR": rf"(?:t2w?{_GAP}?)?flair|t2f|fla",
    LABEL: "d?seg|segm|(?:tumou?r_)?segmentation|labels?",
}
_ANY_ENDING = "|".join(f"(?P<{role}>{ending})" for role, ending in _ENDINGS.items())
_NAME = re.compile(rf"(?:(?P<case>.*?){_GAP})??(?:{_ANY_ENDING})", _FLAGS)
_BRAIN_MASK = re.compile(rf"(?:(.*?){_GAP})??(?:desc-)?(?:brain{_GAP}?|bet_)mask(?:_on_[a-z0-9]+)?", _FLAGS)
_FILE = re.compile(rf"([^.].*?)(?:{'|'.join(map(re.escape, EXTENSIONS))})", _FLAGS)
_BIDS = re.compile(rf"(sub-[^_]+(?:_ses-[^_]+)?)((?:_[a-z]+-[^_]+)*)_(?:{_ANY_ENDING})", _FLAGS)
_BIDS_CONTRAST = re.compile(r"_ce-(?!(?:no|none|false|pre\w*|native)(?:_|$))|_acq-(?:ce|[^_]*(?:gd|gad|post))", _FLAGS)
_NOT_ENHANCED = re.compile("_acq-(?:pre|no)", _FLAGS)


class Claim(NamedTuple):
    """A file's name, taken apart. `case` is empty for a bare name such as T1.nii."""

    case: str
    role: str
    ending: str


def stem_of(name: str) -> str | None:
    """A scan's name without its extension; None for a hidden file or one of another kind."""
    match = _FILE.fullmatch(name)
    return match[1] if match else None


def parse_name(stem: str) -> Claim | None:
    """The case and role in one name, taken by itself."""
    match = _NAME.fullmatch(stem)
    if not match or not match.lastgroup:
        return None
    return Claim(match["case"] or "", match.lastgroup, match[match.lastgroup].lower())


def parse_brain_mask(stem: str) -> str | None:
    """What stands before "brainmask" in a name; None if it is not a brain mask's."""
    match = _BRAIN_MASK.fullmatch(stem)
    return (match[1] or "") if match else None


def pseudonym(kind: str, identity: str) -> str:
    """A name that is the same in every run, and does not give `identity` away."""
    return f"{kind}-{hashlib.sha256(identity.encode(errors='backslashreplace')).hexdigest()[:12]}"


def parse_names(stems: Collection[str]) -> dict[str, Claim]:
    """The claims among names that lie together, each read in the light of the others."""
    claims = {stem: claim for stem in stems if (claim := parse_name(stem))}
    cases = {claim.case for claim in claims.values()}
    is_bids = any(claim.ending in ("t1w", "t2w", "dseg") for claim in claims.values())
    for stem, claim in claims.items():
        if is_bids and (match := _BIDS.fullmatch(stem)):
            enhanced = claim.role == "T1" and _BIDS_CONTRAST.search(match[2]) and not _NOT_ENHANCED.search(match[2])
            claims[stem] = Claim(match[1], "T1c" if enhanced else claim.role, claim.ending)
        elif claim.ending.endswith("flair") and (longer := stem[: -len("_flair")]) in cases:
            claims[stem] = claim._replace(case=longer)  # In CASE_t2_flair, t2 may be the second time point.
    return claims


def named_convention(case: str, endings: Iterable[str]) -> Convention | None:
    """The labels of the dataset that names its cases and files so, if only one does."""
    endings = set(endings)
    if endings & {"t1n", "t2f"} or re.match(r"BraTS-[A-Z]+-\d{5}-\d{3}", case, _FLAGS):
        after_treatment = re.match(r"BraTS-GLI-\d{5}-1\d\d", case, _FLAGS)
        return Convention.AFTER_TREATMENT if after_treatment else Convention.SINCE_2023
    if not endings - {"seg"} and re.fullmatch(r"BRATS_\d{3}", case):
        return Convention.DECATHLON
    if endings & {"t1ce", "tumor_segmentation"} or (endings and re.match(r"Brats\d|UCSF-PDGM|UPENN-GBM", case, _FLAGS)):
        return Convention.UNTIL_2021
    return None
