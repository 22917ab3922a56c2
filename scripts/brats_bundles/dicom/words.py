"""The protocol's terms in a series description. Only these terms are ever shown, never the description."""

import re
import unicodedata


def _whole(pattern: str) -> str:
    return rf"(?<![a-z])(?:{pattern})(?![a-z])"


OTHER_PURPOSES = {
    "localiser": rf"locali[sz]|scout|survey|calib|(?<!\d)3 ?pl|{_whole('loc|cal|smartbrain')}",
    "diffusion": rf"diff(?!use)|trace|{_whole('[a-z]?(?:dwi|dti|adc)')}",
    "perfusion": rf"perf|{_whole('dsc|dce|pwi|p?c?asl|r?cb[fv]|bold|fmri')}",
    "angiography": rf"angio|{_whole('tof|mr[av]|mip|pca')}",
    "susceptibility": rf"t2w? ?(?:\*|star)|suscept|{_whole('swip?|swan|ha?emo|medic|merge')}",
    "cisternography": _whole("ciss|fiesta|b ?ffe|trufi"),
    "map": _whole("(?:field ?)?map|(?<!brain )mapping"),
    "subtraction": _whole("sub|subtr[a-z]*"),
    "STIR": _whole("stir|dir"),
    "spine": rf"spine|cervical|thoracic|lumbar|{_whole('[hbl]ws')}",
}
"""Series that are none of the four sequences, whatever their timings."""

_SURGERY = " ?(?:op|surg|resect|biops|treat|rt(?![a-z])|rad)"
_AGENT = "gado?|gd|contrast[eo]?|kontrast|km|mdc"
_BEFORE = _whole(
    f"(?:pre|prae?|before|vor|avant)(?!{_SURGERY})|non?|wo|w o|without|ohne|sans|sin|sem|senza|zonder|utan"
)
_TERMS = {
    "T1": r"t1(?!\d)|mp ?rage|spgr|bravo",
    "T2": r"t2(?!\d)",
    "FLAIR": r"flair|da(?:rk)? ?fl",
    "PD": _whole("pdw?"),
    "pre-contrast": rf"(?:{_BEFORE}|t1w?pre)(?: ?(?:{_AGENT}|c)(?![a-z]))?|pre(?:gad|gd|con)[a-z]*|nativ|unenhanced",
    "post-contrast": rf"\+ ?[cgk]|(?<![a-z])c ?\+|post(?!er| ?fossa|{_SURGERY})|[ck]ontrast|t1w?(?:c|ce|gd)(?![a-z])"
    rf"|gado|{_whole('gad|gd|ce|km|mdc|dotarem')}",
    **OTHER_PURPOSES,
}


def protocol_words(description: str, patient_name: str) -> tuple[str, ...]:
    """The terms that `description` holds, apart from the patient's name, who may be a Post or a Gad."""
    plain = unicodedata.normalize("NFKD", description.lower()).encode("ascii", "ignore").decode()
    text = re.sub(r"[^a-z0-9+*]+", " ", re.sub(rf" -(?=(?:{_AGENT}|c)(?![a-z]))", " no ", plain))
    for part in re.findall("[a-z]{3,}", patient_name.lower()):
        text = re.sub(_whole(part), " ", text)
    found = []
    for term, pattern in _TERMS.items():
        if re.search(pattern, text):
            found.append(term)
            if term == "pre-contrast":  # "Pre contrast" does not also say "contrast".
                text = re.sub(pattern, " ", text)
    return tuple(found)
