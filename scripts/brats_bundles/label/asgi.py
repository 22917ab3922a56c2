"""MONAI Label's web application, closed to other web pages, and telling the user why a study is refused."""

import os
import tempfile
from importlib import import_module
from typing import Any

import numpy as np
from monailabel.config import settings
from monailabel.transform.writer import write_itk
from starlette.requests import Request
from starlette.responses import JSONResponse

from brats_bundles.errors import StudyError, describe, root_cause
from brats_bundles.label.server import LOOPBACK, LOOPBACK_ONLY

# By default any page that the user opens could read the scans. Set in the environment, this option stops the server.
settings.MONAI_LABEL_CORS_ORIGINS = [f"http://127.0.0.1:{settings.MONAI_LABEL_SERVER_PORT}"]
app = import_module("monailabel.app").app

with tempfile.TemporaryDirectory() as scratch:  # itk loads on first use, which would double the first request's time.
    write_itk(np.zeros((2, 2, 2), np.uint8), f"{scratch}/mask.nii.gz", np.eye(4), None, False)


@app.middleware("http")
async def _refuse_other_pages(request: Request, proceed: Any) -> Any:
    """CORS only hides the answer: another page's form would still be run. Viewers and scripts send no origin."""
    origin = request.headers.get("origin")
    is_own = origin in (None, f"{request.url.scheme}://{request.url.netloc}")
    # A page can also have its own name resolve to this machine.
    is_renamed = os.environ.get(LOOPBACK_ONLY) and request.url.hostname not in LOOPBACK
    if is_own and not is_renamed:
        return await proceed(request)
    return JSONResponse({"detail": "This server answers no other web page."}, 403)


@app.exception_handler(Exception)
def _explain(request: Any, error: Exception) -> JSONResponse:
    if isinstance(root_cause(error), StudyError):
        return JSONResponse({"detail": f"The study cannot be segmented: {describe(error)}"}, 422)
    return JSONResponse({"detail": "The request failed. The server's log has the cause."}, 500)
