"""Checks for 10_int8_quantization."""

from onnx_verify.common.runtimes import F32

import numpy as np
import openvino as ov
import torch
from torchvision.ops import batched_nms

from ...detections.boxes import ap50
from ...detections.digits import digit_scenes, load_detector
from ..mistakes import Answer, Mistake, require_close, require_equal, trying
from ._models import noise, parse


def scale_and_zero_point(answer: Answer) -> None:
    cases = [
        ([-10, 3, 41], 0.2, 50, "256 levels have 255 gaps. Count the steps that lie below 0."),
        ([10, 51], 0.2, 0, "Stretch the range to include 0."),
        ([-102, -7], 0.4, 255, "Stretch the range to include 0."),
        ([-10.7, 244.3], 1.0, 11, "Round the zero point to the nearest whole number."),
    ]
    for values, scale, zero_point, hint in cases:
        case = f"the scale and zero point for {values}"
        with trying(case):
            result = answer(np.array(values, np.float32))
        require_close(case, result, (scale, zero_point), hint, atol=1e-5)


def clipped_share(answer: Answer) -> None:
    cases = [
        ([1, 2, 3, 200], 0.5, 0, 0.25, "Divide by the scale. Return a share, not a count."),
        ([-40, -4, 0, 200], 1.0, 100, 0.25, "Add the zero point."),
        ([-9, 1], 0.5, 10, 0.5, "Values below the range are clipped too."),
        ([0, 255.2], 1.0, 0, 0, "Round first. Steps 0 and 255 themselves are in range."),
        ([-0.7, 9, 9, 255.7], 1.0, 0, 0.5, "Round to the nearest level, with `np.round`."),
    ]
    for values, scale, zero_point, share, hint in cases:
        case = f"{values}, with scale={scale} and zero_point={zero_point}"
        with trying(case):
            result = answer(np.array(values, np.float32), scale, zero_point)
        require_close(case, result, share, hint, atol=1e-6)


def risky_concats(answer: Answer) -> None:
    steps = (
        "[two] p = Concat<axis=0>(a, b); [sum] q = Add(a, c); [three] y = Concat<axis=0>(a, b, c)"
    )
    graph = f"g (float[1] a, float[1] b, float[1] c) => (float[3] y) {{ {steps.replace(';', '')} }}"
    cases = [
        ((5, 20, 1), [], "The ratio must be more than 20."),
        ((1, 640, 5), ["two", "three"], "Return the names of the nodes."),
        ((9, 8, 0.1), ["three"], "Look at all the inputs, and at Concat nodes only."),
    ]
    for sizes, target, hint in cases:
        largest = dict(zip("abc", sizes, strict=True))
        case = f"{steps}, with {largest}"
        with trying(case):
            result = answer(parse(graph), largest | dict.fromkeys("pqy", max(sizes)))
        require_equal(case, result, target, hint)


def _fragile_classifier(fragile: tuple[int, ...], depth: int) -> ov.Model:
    """`depth` convolutions. For those in `fragile`, one input channel is 1,000 times too large.

    Their weights make up for it, so the float model is right.
    """
    random = np.random.default_rng(fragile)
    shapes = [(16, 3, 3, 3), *[(16, 16, 3, 3)] * (depth - 2), (10, 16, 2, 2)]
    weights = [random.normal(0, np.sqrt(2 / np.prod(shape[1:])), shape) for shape in shapes]
    for place in fragile:
        weights[place - 1][0] *= 1000
        weights[place][:, 0] /= 1000
    last, side = depth - 1, 2 * depth
    layers = [f"[conv{i}] c{i} = Conv(x{i}, w{i}) x{i + 1} = Relu(c{i})" for i in range(last)]
    graph = f"""g (float[1, 3, {side}, {side}] x0) => (float[1, 10] y) {{
        {" ".join(layers)} [conv{last}] logits = Conv(x{last}, w{last}) y = Flatten(logits)
    }}"""
    model = parse(graph, opset=20, **{f"w{i}": w.astype(np.float32) for i, w in enumerate(weights)})
    return ov.Core().read_model(model.SerializeToString())


def _log_probabilities(model: ov.Model, samples: np.ndarray) -> np.ndarray:
    compiled = ov.compile_model(model, "CPU", F32)
    logits = np.concatenate([compiled(sample)[0] for sample in samples])
    return np.asarray(logits - np.logaddexp.reduce(logits, axis=1, keepdims=True))


def _quantized_convolutions(model: ov.Model) -> int:
    return sum(
        node.input_value(0).get_node().get_type_name() == "FakeQuantize"
        for node in model.get_ordered_ops()
        if node.get_type_name() == "Convolution"
    )


def quantize_to_budget(answer: Answer) -> None:
    budget, needed = 0.02, 4
    cases = [("first", (4,), 6), ("second", (1, 3), 6), ("third", (1, 3, 5), 7)]
    for title, fragile, depth in cases:
        case = f"the {title} model, with budget={budget}"
        samples, unseen = np.split(noise(60, 1, 3, 2 * depth, 2 * depth), 2)
        with trying(case):
            result = answer(_fragile_classifier(fragile, depth), list(samples), budget)
        if not isinstance(result, ov.Model):
            raise Mistake(case, type(result).__name__, "Model", "Return the quantized model.")
        if (count := _quantized_convolutions(result)) < needed:
            hint = "Too much is left in float. Ignore only the layers that do the harm."
            raise Mistake(f"{case}: quantized convolutions", count, f"{needed} or more", hint)
        wanted = _log_probabilities(_fragile_classifier(fragile, depth), unseen)
        divergence = (np.exp(wanted) * (wanted - _log_probabilities(result, unseen))).sum(1).mean()
        if not divergence <= budget:
            hint = (
                "A sensitive layer is still quantized. Each model has other sensitive layers, so "
                "keep more layers in float until the KL is within the budget."
            )
            raise Mistake(f"{case}: KL on new inputs", f"{divergence:.3f}", f"≤ {budget}", hint)


def _camera_detector() -> ov.Model:
    """The digit detector, changed to take (pixel - 25) / 64 in place of pixel / 255."""
    example = torch.zeros(1, 1, 64, 64)
    model = ov.convert_model(load_detector().eval(), example_input=example, input=[1, 1, 64, 64])
    steps = ov.preprocess.PrePostProcessor(model)
    steps.input().preprocess().mean(-25 / 64).scale(255 / 64)
    return steps.build()


def _camera_frames() -> np.ndarray:
    """400 frames. Only the last 40 hold digits, and the others are almost black."""
    dark = np.random.default_rng(0).integers(0, 6, (360, 64, 64))
    lit = 255 * digit_scenes(40, seed=3, training=True).images[:, 0]
    return np.concatenate([dark, lit.round()]).astype(np.uint8)


def _detector_ap50(model: ov.Model) -> float:
    compiled = ov.compile_model(model, "CPU", F32)
    scenes = digit_scenes(100, seed=7)
    found = []
    for image in scenes.images:
        outputs = compiled((255 * image[None] - 25) / 64).to_tuple()
        boxes, scores = (torch.from_numpy(output[0]) for output in outputs)
        digit, box = torch.where(scores > 0.3)
        rows = torch.column_stack([boxes[box], scores[digit, box], digit])
        found.append(rows[batched_nms(rows[:, :4], rows[:, 4], digit, 0.5)].numpy())
    return ap50(found, scenes.truth)


def _largest_int8_weight(model: ov.Model) -> int:
    constants = [node for node in model.get_ordered_ops() if node.get_type_name() == "Constant"]
    weights = [node.data for node in constants if node.get_element_type() == ov.Type.i8]
    return max((int(np.abs(array.astype(int)).max()) for array in weights), default=0)


def quantize_detector(answer: Answer) -> None:
    model = _camera_detector()
    case = "the detector, and 400 frames"
    shape_hint = "Give each calibration sample the model's shape, [1, 1, 64, 64]."
    with trying(case, {"shape": shape_hint}):
        result = answer(model.clone(), _camera_frames())
    if not isinstance(result, ov.Model):
        raise Mistake(case, type(result).__name__, "Model", "Return the quantized model.")
    hint = "Quantize the whole model with NNCF."
    require_equal(f"{case}: quantized convolutions", _quantized_convolutions(result), 6, hint)

    # The weights show on any CPU whether a sum can overflow on one without VNNI.
    if (largest := _largest_int8_weight(result)) > 64:
        hint = "Without VNNI, two products with such weights can overflow. Use the overflow fix."
        raise Mistake(f"{case}: the largest INT8 weight", largest, "at most 64", hint)

    with trying("running your model", otherwise="Quantize the model that you were given."):
        score = _detector_ap50(result)
    if score < (needed := _detector_ap50(model) - 0.02):
        hint = (
            "The calibration does not match the inputs that matter. Preprocess the frames as the "
            "model expects, and calibrate only on frames that hold digits."
        )
        raise Mistake(f"{case}: AP50 on new frames", f"{score:.3f}", f"≥ {needed:.3f}", hint)
