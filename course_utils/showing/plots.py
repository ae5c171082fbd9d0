"""Show figures, each with a description for readers who cannot see it."""

from __future__ import annotations

import io
import itertools
from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

from ..loading.photos import load_photo
from .fonts import add_missing_fonts

if TYPE_CHECKING:
    from onnx_verify.common.timing import Benchmark

    from matplotlib.figure import Figure

Span = tuple[str, float, float]  # the kind of work, and its start and end in seconds


@dataclass(frozen=True, repr=False)
class Picture:
    kind: str  # the media type
    data: str  # in base64
    alt: str

    def _repr_mimebundle_(self, **_: object) -> tuple[dict[str, str], dict[str, object]]:
        return {self.kind: self.data}, {self.kind: {"alt": self.alt}}

    def __repr__(self) -> str:
        return self.alt


def picture(figure: Figure, alt: str, *, format: Literal["png", "jpeg"] = "png") -> Picture:
    """Turn a Matplotlib figure into a picture with alt text, and close it."""
    import matplotlib.pyplot as plt

    add_missing_fonts(figure)
    content = io.BytesIO()
    figure.savefig(content, format=format, dpi=100, bbox_inches="tight", facecolor="white")
    plt.close(figure)
    return Picture(f"image/{format}", b64encode(content.getvalue()).decode(), alt)


def show(figure: Figure, alt: str, *, format: Literal["png", "jpeg"] = "png") -> None:
    """Display a Matplotlib figure with alt text, and close it. Use "jpeg" for photos."""
    from IPython.display import display

    display(picture(figure, alt, format=format))


def show_photos(photos: Sequence[str | Path], titles: Sequence[str]) -> None:
    """A row of photos, each under its title."""
    import matplotlib.pyplot as plt
    from PIL import ImageOps

    side = 3 if len(photos) < 3 else 1.9
    figure, axes = plt.subplots(1, len(photos), figsize=(side * len(photos), side), squeeze=False)
    for axis, photo, title in zip(axes[0], photos, titles, strict=True):
        axis.imshow(ImageOps.fit(load_photo(photo), (300, 300)))
        axis.set_title(title, fontsize=10, parse_math=False)
        axis.axis("off")
    show(figure, "Photos titled: " + "; ".join(titles), format="jpeg")


def plot_bars(
    values: Mapping[str, float],
    unit: str,
    *,
    line: tuple[str, float] | None = None,
    title: str = "",
) -> None:
    """A labelled bar for each value, and optionally a named line to hold them against."""
    import matplotlib.pyplot as plt

    figure, axis = plt.subplots(figsize=(7, 0.7 + 0.4 * len(values)))
    bars = axis.barh(range(len(values)), list(values.values()))
    labels = [f"{value:.0f}" if value >= 100 else f"{value:.3g}" for value in values.values()]
    axis.bar_label(bars, labels, padding=3, bbox={"fc": "white", "lw": 0, "pad": 0})
    axis.set_yticks(range(len(values)), list(values), parse_math=False)
    axis.invert_yaxis()
    if line:
        axis.axvline(line[1], color="C3", linestyle="--", label=f"{line[0]}: {line[1]:.4g}")
        legend = axis.legend(loc="lower right", bbox_to_anchor=(1, 1), frameon=False)
        plt.setp(legend.get_texts(), parse_math=False)
    axis.set_xlabel(unit, parse_math=False)
    axis.set_xmargin(0.1)
    axis.set_title(title, fontsize=10, parse_math=False)
    show(figure, f"Bars of {unit}, for: " + "; ".join(values))


def plot_timings(result: Benchmark) -> None:
    """Every timed call as a dot, with the median, its interval and the 95th percentile."""
    import matplotlib.pyplot as plt

    figure, axis = plt.subplots(figsize=(8, 0.9 + 0.6 * len(result)))
    jitter = np.random.default_rng(0)
    for row, timing in enumerate(result.values()):
        calls = timing.samples_ms[:: 1 + timing.samples_ms.size // 2000]
        handles = [
            axis.scatter(
                calls, row + jitter.uniform(-0.2, 0.2, calls.size), s=7, c="C0", alpha=0.4
            ),
            axis.fill_betweenx([row - 0.3, row + 0.3], *timing.interval_ms, fc="C1", alpha=0.4),
            axis.vlines(timing.median_ms, row - 0.35, row + 0.35, color="black"),
            axis.vlines(timing.p95_ms, row - 0.35, row + 0.35, color="C3", linestyle=":"),
        ]
    axis.set_yticks(range(len(result)), list(result), parse_math=False)
    axis.invert_yaxis()
    axis.set(xlabel="milliseconds per call", xlim=(0, None))
    names = ["one call", "95% interval", "median", "p95"]
    axis.legend(handles, names, ncols=4, loc="lower center", bbox_to_anchor=(0.5, 1), frameon=False)
    show(figure, "The time of each call, one row of dots for each of: " + ", ".join(result))


def _lanes(spans: Sequence[Span]) -> dict[str, list[tuple[float, float]]]:
    """Each span as (start, end), in the first lane of its kind that is free at that time."""
    lanes: dict[str, list[tuple[float, float]]] = {}
    for kind, start, end in sorted(spans):
        candidates = (lanes.setdefault(f"{kind} {number}", []) for number in itertools.count(1))
        next(lane for lane in candidates if not lane or lane[-1][1] <= start).append((start, end))
    return lanes


def plot_timelines(runs: Mapping[str, Sequence[Span]]) -> None:
    """A panel for each run, and a bar for each piece of work. Bars that overlap get a lane each."""
    import matplotlib.pyplot as plt

    kinds = sorted({kind for spans in runs.values() for kind, _, _ in spans})
    panels = {title: _lanes(spans) for title, spans in runs.items()}
    heights = [len(lanes) for lanes in panels.values()]
    figure, axes = plt.subplots(
        len(runs),
        figsize=(9, 0.6 * len(runs) + 0.3 * sum(heights) + 0.4),
        height_ratios=heights,
        sharex=True,
        squeeze=False,
        layout="constrained",
    )
    for axis, (title, lanes) in zip(axes[:, 0], panels.items(), strict=True):
        zero = min(start for _, start, _ in runs[title])
        for row, (name, lane) in enumerate(lanes.items()):
            bars = [(1000 * (start - zero), 1000 * (end - start)) for start, end in lane]
            colour = f"C{kinds.index(name.rpartition(' ')[0])}"
            axis.broken_barh(bars, (row - 0.4, 0.8), facecolor=colour, edgecolor="white")
        axis.set_yticks(range(len(lanes)), list(lanes), parse_math=False)
        axis.set_title(title, fontsize=10, parse_math=False)
        axis.invert_yaxis()
    axes[-1, 0].set_xlabel("milliseconds")
    show(figure, f"{len(runs)} timelines, with bars for {' and '.join(kinds)}")
