"""Running a network over one brain, and over a cohort."""

from brats_bundles.inference.cohort import CohortEvaluator
from brats_bundles.inference.ensemble import Ensemble, load_models
from brats_bundles.inference.inferers import MixedPrecisionInferer, WholeBrainInferer

__all__ = ["CohortEvaluator", "Ensemble", "MixedPrecisionInferer", "WholeBrainInferer", "load_models"]
