"""What the values in labels and predictions mean, where not every file says so."""

from dataclasses import dataclass

import numpy as np

from brats_bundles.brats import NECROSIS, OEDEMA, Convention, decode_labels
from brats_bundles.errors import RunStopped, StudyError

_EXAMPLES = "their values of necrosis/oedema/enhancing, such as 1/2/4, 1/2/3 or 2/1/3"


@dataclass(frozen=True)
class _Assumption:
    """A prediction that was read as `convention`. `lead` is by how many voxels it takes true oedema for necrosis."""

    convention: Convention
    values: set[int]
    lead: int


def _present(values: np.ndarray) -> set[int]:
    return set(np.unique(values[values != 0]).round().tolist())


class Numbering:
    """Reads a cohort's files one by one, assuming what they leave open. `check` then judges that on all of them."""

    def __init__(self, label_convention: str, pred_convention: str) -> None:
        self.forced_truth = Convention.from_option(label_convention)
        self.forced_pred = Convention.from_option(pred_convention, "pred_convention")
        self.open_values: set[int] = set()
        self.assumed: list[_Assumption] = []

    def read_truth(self, values: np.ndarray, layout: str) -> tuple[np.ndarray, Convention]:
        """A label's classes and convention. Without a layout, a file that has no 3 is taken for 1/2/4."""
        named = Convention.of_layout(layout, values.shape)
        if not (named or self.forced_truth) and 3 not in (present := _present(values)):
            self.open_values.update(present)
            named = Convention.UNTIL_2021
        return decode_labels(values, named, self.forced_truth)

    def read_prediction(
        self, values: np.ndarray, stated: Convention | None, truth: np.ndarray, of_truth: Convention
    ) -> tuple[np.ndarray, Convention]:
        """A mask's classes and convention: by default the label's, or BraTS's with the other enhancing value."""
        stated, present = self.forced_pred or stated, _present(values)
        convention = stated or of_truth
        if not stated and not present <= set(convention.values):
            convention = Convention.UNTIL_2021 if 4 in present else Convention.SINCE_2023
        try:
            classes = decode_labels(values, None, convention)[0]
        except StudyError as error:
            raise StudyError(f"its prediction has an {error}; set --pred_convention") from None
        if not stated:
            counts = np.bincount(classes[truth == OEDEMA], minlength=OEDEMA + 1)
            self.assumed.append(_Assumption(convention, present, int(counts[NECROSIS] - counts[OEDEMA])))
        return classes, convention

    def check(self) -> None:
        """Stop where the cohort as a whole leaves an assumption in doubt."""
        if self.open_values and 4 not in self.open_values:
            raise RunStopped(f"Nothing says what the labels' values mean. Set --label_convention to {_EXAMPLES}.")
        values = {value for assumption in self.assumed for value in assumption.values}
        conventions = {assumption.convention for assumption in self.assumed}
        if Convention.AFTER_TREATMENT in conventions and 4 in values and 3 not in values:
            doubt = "4 may be enhancing tumour, where the labels' 4 is a cavity"
        elif len({convention.values[NECROSIS] for convention in conventions}) > 1 or (
            sum(assumption.lead for assumption in self.assumed if 4 not in assumption.values) > 0
            and (3 in values or 4 not in values)
        ):
            doubt = "necrosis and oedema may be numbered the other way round from the labels'"
        else:
            return
        raise RunStopped(f"The predictions' {doubt}. Set --pred_convention to {_EXAMPLES}.")
