"""Score and draw detections. A detection is a row (x1, y1, x2, y2, score, digit)."""

import io
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, Any

from onnx_verify.common.comparison import to_array

import numpy as np

from ..showing.plots import Picture, picture

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# One colour for each digit. All are bright, to stand out against the dark scenes.
COLOURS = (
    "deepskyblue",
    "orange",
    "lime",
    "tomato",
    "violet",
    "aquamarine",
    "hotpink",
    "yellow",
    "wheat",
    "cyan",
)


def ap50(detections: Sequence[Any], truth: Sequence[np.ndarray]) -> float:
    """COCO's average precision at an IoU of 0.5, by pycocotools. One array of rows a scene."""
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    def as_coco(scenes: Sequence[Any]) -> COCO:
        notes: list[dict[str, Any]] = []
        for scene, rows in enumerate(scenes):
            for x1, y1, x2, y2, *score, digit in to_array(rows).tolist():
                box = [x1, y1, x2 - x1, y2 - y1]
                area = (x2 - x1) * (y2 - y1)
                note = {"image_id": scene, "category_id": round(digit), "bbox": box, "area": area}
                notes.append(note | {"id": len(notes) + 1, "iscrowd": 0, "score": sum(score)})
        coco = COCO()
        coco.dataset = {
            "images": [{"id": scene} for scene in range(len(scenes))],
            "categories": [{"id": digit} for digit in range(10)],
            "annotations": notes,
        }
        coco.createIndex()
        return coco

    if len(detections) != len(truth):
        raise ValueError(f"Got detections for {len(detections)} scenes, truth for {len(truth)}")
    with redirect_stdout(io.StringIO()):
        evaluation = COCOeval(as_coco(truth), as_coco(detections), "bbox")
        settings = evaluation.params
        settings.iouThrs = np.array([0.5])
        settings.maxDets = [100]
        settings.areaRng = settings.areaRng[:1]  # boxes of all sizes together
        evaluation.evaluate()
        evaluation.accumulate()
    precision = evaluation.eval["precision"]
    return float(precision[precision >= 0].mean())  # -1 marks a digit that never occurs


def _draw_scene(axis: "Axes", image: np.ndarray, title: str) -> None:
    """A grey scene, in which 0 is black and 1 is white, or uint8 colours [height, width, 3]."""
    height, width = image.squeeze().shape[:2]
    axis.imshow(image.squeeze(), cmap="gray", vmin=0, vmax=1, extent=(0, width, height, 0))
    axis.set(xlim=(0, width), ylim=(height, 0), xticks=[], yticks=[])
    axis.set_title(title, fontsize=10, pad=14, parse_math=False)


def _draw_box(axis: "Axes", corners: Sequence[float], colour: str, style: str = "-") -> None:
    from matplotlib.patches import Rectangle

    x1, y1, x2, y2 = corners
    axis.add_patch(Rectangle((x1, y1), x2 - x1, y2 - y1, fill=False, ec=colour, lw=1.5, ls=style))


def _draw_rows(axis: "Axes", rows: Any) -> None:
    best_last = sorted(to_array(rows).tolist(), key=lambda row: row[4:-1])  # drawn on top
    for x1, y1, x2, y2, *score, digit in best_last:
        colour = COLOURS[round(digit) % len(COLOURS)]
        _draw_box(axis, (x1, y1, x2, y2), colour)
        if len(rows) <= 8:  # more labels would hide the boxes
            label = f"{round(digit)}" + "".join(f": {value:.2f}" for value in score)
            style = {"fc": colour, "lw": 0, "pad": 1}
            axis.text(max(x1, 0), max(y1, 4), label, c="black", size=9, va="bottom", bbox=style)


def draw_boxes(image: np.ndarray, panels: Mapping[str, Any]) -> Picture:
    """The scene once for each title, with its rows: detections, or truth, which has no score."""
    import matplotlib.pyplot as plt

    height, width = image.squeeze().shape[:2]
    size = (3 * len(panels) * min(width / height, 1.5), 0.2 + 3 * min(1.5 * height / width, 1))
    figure, axes = plt.subplots(1, len(panels), figsize=size, squeeze=False, layout="constrained")
    for axis, (title, rows) in zip(axes[0], panels.items(), strict=True):
        _draw_scene(axis, image, f"{title} ({len(rows)})")
        _draw_rows(axis, rows)
    return picture(figure, "A scene of digits with boxes: " + "; ".join(panels))


def draw_candidates(image: np.ndarray, truth: np.ndarray, rows: Any) -> Picture:
    """The truth, and a small panel for each detection, so that equal boxes cannot hide."""
    import matplotlib.pyplot as plt

    detections = to_array(rows).tolist()
    columns = (len(detections) + 1) // 2
    figure = plt.figure(figsize=(1.35 * (columns + 2), 3.2), layout="constrained")
    grid = figure.add_gridspec(2, columns + 2)
    axis = figure.add_subplot(grid[:, :2])
    _draw_scene(axis, image, f"the truth: {len(truth)} digits")
    _draw_rows(axis, truth)
    for place, (*corners, score, digit) in enumerate(detections):
        row, column = divmod(place, columns)
        axis = figure.add_subplot(grid[row, column + 2])
        _draw_scene(axis, image, f"a {digit:.0f}, score {score:.2f}")
        _draw_box(axis, corners, COLOURS[round(digit)])
    digits = ", ".join(f"{row[5]:.0f}" for row in detections)
    return picture(figure, f"A scene of {len(truth)} digits, and one panel a candidate: {digits}")


def draw_anchors(image: np.ndarray, boxes: Any, chosen: Any) -> Picture:
    """The grid of anchors, the anchors in the mask `chosen` [N], and their `boxes` [N, 4]."""
    import matplotlib.pyplot as plt

    from .detector import ANCHOR_SIDES, STRIDE, anchors

    height, width = image.shape[-2:]
    grid = anchors(height // STRIDE, width // STRIDE).numpy()
    mask = to_array(chosen)
    centres = grid[:, :2]
    half_sides = grid[:, 2:] / 2
    corners = np.hstack([centres - half_sides, centres + half_sides])
    example = (centres == (1.5 * STRIDE, height - 2.5 * STRIDE)).all(axis=1)
    panels = {
        f"{len(ANCHOR_SIDES)} anchors at each point, such as these": (example, corners, "--"),
        f"{mask.sum()} anchors near one digit": (mask, corners, "--"),
        f"the {mask.sum()} boxes predicted from them": (mask, to_array(boxes), "-"),
    }
    figure, axes = plt.subplots(1, 3, figsize=(9, 3.2), layout="constrained")
    for axis, (title, (shown, rectangles, style)) in zip(axes, panels.items(), strict=True):
        _draw_scene(axis, image, title)
        axis.scatter(*centres.T, s=6, c="deepskyblue")
        axis.scatter(*centres[shown].T, s=30, c="red", zorder=3)
        for rectangle in rectangles[shown]:
            _draw_box(axis, rectangle, "orange" if style == "--" else "yellow", style)
    return picture(figure, "Three views of a scene: " + "; ".join(panels))
