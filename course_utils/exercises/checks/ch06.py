"""Checks for 06_nms_case_study."""

from onnx_verify.common.runtimes import F32

import numpy as np
import openvino as ov
import torch
from onnx import ModelProto
from torchvision.ops import box_iou, nms

from ..mistakes import Answer, Mistake, require_close, require_equal, trying
from ._exports import exported, require_computes, require_runs


def _boxes(count: int) -> np.ndarray:
    random = np.random.default_rng(count)
    corners = random.uniform(0, 12, (count, 2))
    return np.hstack([corners, corners + random.uniform(8, 14, (count, 2))]).astype(np.float32)


def _overlap(box: np.ndarray, others: np.ndarray) -> np.ndarray:
    return box_iou(torch.tensor(box).reshape(1, 4), torch.tensor(others).reshape(-1, 4))[0].numpy()


def _kept(boxes: np.ndarray, scores: np.ndarray, max_iou: float) -> list[int]:
    return nms(torch.from_numpy(boxes), torch.from_numpy(scores), max_iou).tolist()


def iou(answer: Answer) -> None:
    box = np.array([2, 2, 6, 8], np.float32)
    cases = {
        "itself, and its left half": (
            [box, [2, 2, 4, 8]],
            "The union is the sum of the two areas, minus the intersection.",
        ),
        "a box diagonally apart": ([[7, 9, 9, 12]], "Clip the shared width and height at 0."),
        "five other boxes": (
            _boxes(5) - 4,
            "The intersection runs from the larger x1 and y1 to the smaller x2 and y2.",
        ),
    }
    for name, (rows, hint) in cases.items():
        case = f"the box {box.tolist()} and {name}"
        others = np.array(rows, np.float32)
        with trying(case):
            result = answer(box.copy(), others.copy())
        require_close(case, result, _overlap(box, others), hint, atol=1e-4)


def greedy_nms(answer: Answer) -> None:
    chain = [[0, 0, 10, 1], [3, 0, 13, 1], [6, 0, 16, 1]]
    cases = [
        (
            "two similar boxes",
            [[0, 0, 9, 9], [1, 0, 9, 9]],
            [0.6, 0.9],
            0.5,
            "Start with the highest score.",
        ),
        ("three boxes in a row", chain, [0.9, 0.8, 0.7], 0.5, "Only a kept box can drop others."),
        (
            "an IoU of exactly 0.5",
            [[0, 0, 2, 1], [0, 0, 1, 1]],
            [2, 1],
            0.5,
            "Drop a box only above `max_iou`, and not at it.",
        ),
        ("no boxes", [], [], 0.5, "Return an empty list."),
        (
            "30 boxes",
            _boxes(30),
            np.sin(np.arange(30)),
            0.3,
            "Use the argument `max_iou`, and return the index of the best box first.",
        ),
    ]
    for case, corners, values, max_iou, hint in cases:
        boxes = np.array(corners, np.float32).reshape(-1, 4)
        scores = np.array(values, np.float32)
        with trying(case):
            kept = answer(boxes.copy(), scores.copy(), max_iou, _overlap)
        require_equal(case, kept, _kept(boxes, scores, max_iou), hint)


def _masks_before_nms(model: ModelProto) -> bool:
    """Does an NMS node read a tensor that comes from a mask?"""
    masked: set[str] = set()
    for node in model.graph.node:
        reads_masked = not masked.isdisjoint(node.input)
        if reads_masked and node.op_type == "NonMaxSuppression":
            return True
        if reads_masked or node.op_type in ("NonZero", "Compress"):
            masked.update(node.output)
    return False


def nms_then_mask(answer: Answer) -> None:
    def target(rows: np.ndarray) -> np.ndarray:
        kept = rows[_kept(rows[:, :4] + 100 * rows[:, 5:], rows[:, 4].copy(), 0.5)]
        return kept[kept[:, 4] > 0.3]

    rows = np.column_stack([_boxes(24), np.linspace(0.02, 0.98, 24), np.arange(24) % 3])
    rows = rows.astype(np.float32)
    faint = rows * np.array([1, 1, 1, 1, 0.1, 1], np.float32)
    cases = {"24 candidates of 3 classes": rows, "a frame with no good candidate": faint}
    at_the_limit = faint.copy()
    at_the_limit[0, 4] = 0.3
    cases["a frame whose best score is exactly 0.3"] = at_the_limit
    hint = "Run NMS for each class at an IoU of 0.5, and keep the rows with a score above 0.3."
    require_computes(answer, target, cases, hint)
    order = "`batched_nms` must get all the rows. Apply the mask to its result."
    try:
        model = exported(answer, rows)
    except Mistake as mistake:
        raise Mistake("exporting", type(mistake.__cause__).__name__, "no error", order) from None
    if _masks_before_nms(model):
        hint = f"That is the repair of deployment 1. In this one, {order}"
        raise Mistake("the exported graph", "the mask, then NMS", "NMS, then the mask", hint)
    require_runs(model, target, cases, "Use only `batched_nms`, indexing and a mask.")


def graft_nms(answer: Answer) -> None:
    inputs = [ov.opset9.parameter(shape, np.float32) for shape in ([1, -1, 4], [1, 1, -1])]
    encoding = 'Write `box_encoding="center"`, with the American spelling.'
    hints = {
        "center_point_box": f"`center_point_box` is ONNX's name for this setting. {encoding}",
        "BoxEncodingType": encoding,
        "is_float_type_admissible": "Give both thresholds as np.float32.",
    }
    with trying("building the node", hints):
        output = answer(*(parameter.output(0) for parameter in inputs))
    if not isinstance(output, ov.Output):
        raise Mistake("your result", type(output).__name__, "Output", "Return `.output(0)`.")
    compiled = ov.compile_model(ov.Model([output], inputs), "CPU", F32)
    apart = [[10 * x, 5, 2, 2] for x in range(1, 26)]
    cases = [
        ("one box", apart[:1], [3], 1, "Set `max_output_boxes_per_class`."),
        ("two small boxes close by", apart[8:10], [3, 2], 2, "Set `box_encoding`."),
        ("25 separate boxes", apart, np.arange(25, 0, -1), 20, "Keep at most 20."),
        ("the logits 1, -0.5 and -2", apart[:3], [1, -0.5, -2], 2, "Set `score_threshold`."),
        ("an IoU of 0.48", [[5, 5, 4, 4], [6.4, 5, 4, 4]], [3, 2], 2, "Set `iou_threshold`."),
        ("an IoU of 0.6", [[5, 5, 4, 4], [6, 5, 4, 4]], [3, 2], 1, "Set `iou_threshold` to 0.5."),
    ]
    for case, boxes, scores, count, hint in cases:
        selected = compiled([np.array([boxes], np.float32), np.array([[scores]], np.float32)])[0]
        require_equal(case, selected.tolist(), [[0, 0, box] for box in range(count)], hint)
