"""DICOM in and out. Importing this package needs the extra `hospital`, so it is imported only once a file is met.

No text from a header or a path may reach a message: any of it may name the patient. The libraries quote both in their
warnings, logs and exceptions, so the first two are silenced here, and the third are never passed on.
"""

import logging
import warnings

from brats_bundles.extras import require

require("pydicom.pixels", "hospital")

warnings.filterwarnings("ignore", module=r"(pydicom|highdicom|brats_bundles\.dicom)\b")
for _library in ("pydicom", "highdicom"):
    logging.getLogger(_library).setLevel(logging.CRITICAL)
