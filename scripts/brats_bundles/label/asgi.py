"""MONAI Label's web application, closed to other web pages, and telling the user why a study is refused."""

import tempfile
from importlib import import_module
from typing import Any

import numpy as np
from monailabel.config import settings
from monailabel.transform.writer import write_itk
from starlette.responses import JSONResponse

from brats_bundles.errors import StudyError, describe, root_cause

# By default any page that the user opens could read the scans. Set in the environment, this option stops the server.
settings.MONAI_LABEL_CORS_ORIGINS = [f"http://127.0.0.1:{settings.MONAI_LABEL_SERVER_PORT}"]
app = import_module("monailabel.app").app

with tempfile.TemporaryDirectory() as scratch:  # itk loads on first use, which would double the first request's time.
    write_itk(np.zeros((2, 2, 2), np.uint8), f"{scratch}/mask.nii.gz", np.eye(4), None, False)


@app.exception_handler(Exception)
def _explain(request: Any, error: Exception) -> JSONResponse:
    if isinstance(root_cause(error), StudyError):
        return JSONResponse({"detail": f"The study cannot be segmented: {describe(error)}"}, 422)
    return JSONResponse({"detail": "The request failed. The server's log has the cause."}, 500)
