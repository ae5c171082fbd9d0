"""Sliders and menus around a view. Where no kernel runs, the view's first state stays in sight."""

import html
from base64 import b64encode
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from .drawing import Drawing
from .plots import Picture, picture
from .tables import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Part = str | Table | Drawing | Picture
# A saved notebook shows its widgets again, but a new kernel does not know them.
RUN_AGAIN = "<small>If this does not respond, run the cell again.</small>"


def _as_html(part: Part) -> str:
    if isinstance(part, Table):
        return part._repr_html_()
    if isinstance(part, Drawing):
        part = Picture("image/svg+xml", b64encode(part.svg.encode()).decode(), part.caption)
    if isinstance(part, Picture):
        source = f"data:{part.kind};base64,{part.data}"
        return f'<img src="{source}" alt="{html.escape(part.alt)}" style="max-width: 100%">'
    return f'<pre style="font: 13px/1.3 monospace; white-space: pre-wrap">{html.escape(part)}</pre>'


def explore(
    view: Callable[..., "Part | Figure | tuple[Part | Figure, ...]"], **controls: Any
) -> None:
    """Show `view(**values)`, and show it anew whenever one of the ipywidgets `controls` changes.

    The view returns text, a table, a drawing, a picture or a Matplotlib figure, whose label is its
    alt text. Or it returns a tuple of those.
    """
    import ipywidgets
    from IPython.display import display
    from matplotlib.figure import Figure

    def parts() -> list[Part]:
        result = view(**{name: control.value for name, control in controls.items()})
        found = result if isinstance(result, tuple) else (result,)
        return [picture(x, str(x.get_label())) if isinstance(x, Figure) else x for x in found]

    def update(_: object) -> None:
        try:
            screen.value = "".join(map(_as_html, parts()))
        except Exception as error:  # JupyterLab would bury it in its log console
            screen.value = _as_html(f"{type(error).__name__}: {error}")

    first = parts()
    screen = ipywidgets.HTML("".join(map(_as_html, first)))
    for name, control in controls.items():
        control.description = control.description or name
        control.observe(update, "value")
    panel = ipywidgets.VBox([*controls.values(), ipywidgets.HTML(RUN_AGAIN), screen])
    values = ", ".join(f"{name} = {control.value}" for name, control in controls.items())
    still_html = _as_html(f"With {values}:") + screen.value
    still = {"text/html": still_html, "text/plain": "\n".join(map(str, first))}
    display(panel._repr_mimebundle_() | still, raw=True)
