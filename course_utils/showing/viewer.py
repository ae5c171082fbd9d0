"""Show a model in Netron, inside the notebook.

`netron.serve` would share the model's whole folder, and a second call would replace the model in
every open view. So Netron's page is served from here, with one copy of one model.
"""

from __future__ import annotations

import re
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING

from onnx_verify.common.graphs import as_model

from .pages import Page, launcher

if TYPE_CHECKING:
    from ipywidgets import Widget
    from onnx import ModelProto

# Without this cookie, Netron asks an outside host for the country, to decide whether the
# statistics need consent. They are off.
NO_CONSENT_NEEDED = {"Set-Cookie": "consent=not-needed; SameSite=Strict"}


def _front_page(index: Path) -> bytes:
    """Version 0.0.0 means a development copy to Netron, and that sends no usage statistics.

    They would hold this page's address, secret included.
    """
    meta = (
        b'<meta name="version" content="0.0.0">'
        b'<meta name="type" content="Python"><meta name="file" content="model.onnx">'
    )
    return re.sub(rb'<meta name="version"[^>]*>', meta, index.read_bytes())


def serve_netron(model: ModelProto | str | Path, *, height: int = 600) -> Page:
    """Start a viewer now, on a copy of the model."""
    folder = Path(str(files("netron")))
    in_memory = {
        "index.html": _front_page(folder / "index.html"),
        "model.onnx": as_model(model, weights=True).SerializeToString(),
    }
    return Page(folder, "Netron", height, in_memory, NO_CONSENT_NEEDED)


def netron(model: ModelProto | str | Path, *, height: int = 600) -> Widget:
    """A button that opens the model in Netron. Nothing is served until it is pressed."""
    as_model(model)  # complain about a wrong path now, in the cell
    serve = partial(serve_netron, model, height=height)
    return launcher("Open in Netron", "project-diagram", "opens the model in Netron", serve)
