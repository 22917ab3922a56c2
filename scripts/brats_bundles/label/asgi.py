"""MONAI Label's web application, closed to other web pages, and telling the user why a study is refused."""

import os
import tempfile
from importlib import import_module

import numpy as np
from monailabel.transform.writer import write_itk
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.types import Receive, Scope, Send

from brats_bundles.errors import RunStopped, StudyError, describe, root_cause
from brats_bundles.label.server import LOOPBACK, LOOPBACK_ONLY

_stock = import_module("monailabel.app").app

with tempfile.TemporaryDirectory() as scratch:  # itk loads on first use, which would double the first request's time.
    write_itk(np.zeros((2, 2, 2), np.uint8), f"{scratch}/mask.nii.gz", np.eye(4), None, False)


async def app(scope: Scope, receive: Receive, send: Send) -> None:
    """What the server runs. It is no middleware of Starlette's, in whose tasks a `RunStopped` would end the process."""
    if scope["type"] == "http" and _is_from_another_page(Request(scope)):
        await JSONResponse({"detail": "This server answers no other web page."}, 403)(scope, receive, send)
        return
    try:
        await _stock(scope, receive, send)
    except RunStopped as stop:
        await JSONResponse({"detail": str(stop)}, 422)(scope, receive, send)


def _is_from_another_page(request: Request) -> bool:
    """CORS only hides the answer: another page's form would still be run. Viewers and scripts send no origin."""
    if os.environ.get(LOOPBACK_ONLY) and request.url.hostname not in LOOPBACK:
        return True  # A page can have its own name resolve to this machine.
    return request.headers.get("origin") not in (None, f"{request.url.scheme}://{request.url.netloc}")


@_stock.exception_handler(Exception)
def _explain(request: Request, error: Exception) -> JSONResponse:
    if isinstance(root_cause(error), StudyError):
        return JSONResponse({"detail": f"The study cannot be segmented: {describe(error)}"}, 422)
    return JSONResponse({"detail": "The request failed. The server's log has the cause."}, 500)
