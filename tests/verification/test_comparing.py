"""Sound modules are verified, and nothing else is."""

import copy
import signal
import sys
import threading

import onnx_verify
from onnx_verify.common.child import Child
from onnx_verify.common.timing import Benchmark, Timing
from onnx_verify.verification.agreement.quality import measure, of_a_constant
from onnx_verify.verification.agreement.wrong_values import difference
from onnx_verify.verification.job import Version
from onnx_verify.verification.versions import speed

import numpy as np
import pytest
import torch
from modules import load_settings, said, verify, write
from torch import nn


def test_an_awkward_but_sound_module_is_verified_and_left_as_it_was(tmp_path):
    forward = """
        def forward(self, batch, mask, types, scale):
            x = batch["maps"][0]
            x /= scale
            self.calls += 1
            if self.kept is None:
                self.kept = torch.arange(4.0).cos()
            y = self.layer(x * self.kept) * mask + types
            return Answer(y.reshape(len(y), -1), {"sin": y.sin().cos(), "mask": 2 * mask}, "")"""
    more = """
        @dataclasses.dataclass
        class Answer:
            flat: torch.Tensor
            parts: dict
            name: str
            loss: None = None

        def sample(rows):
            x, types, mask = np.random.rand(3, rows, 4).astype(np.float32)
            return {"types": types, "scale": 255, "mask": mask, "batch": {"maps": [x]}}

        subject = nn.DataParallel(subject)
        inputs, other_inputs = sample(1), [sample(3), sample(4)]"""
    settings = load_settings(write(tmp_path, forward, more))
    module, given = settings["subject"].module, copy.deepcopy(settings["inputs"])
    random_state = torch.get_rng_state()
    result = onnx_verify.verify(**settings, out=tmp_path / "out", progress=False)
    assert result, result
    names = [port.split()[1] for port in result.ports]
    assert names == ["types:", "mask:", "batch_maps_0:", "flat:", "parts_sin:", "parts_mask:"]
    assert "'name'. It is no tensor" in result.not_examined[0]
    assert (module.training, module.calls, module.kept) == (True, 0, None)
    assert np.array_equal(settings["inputs"]["batch"]["maps"], given["batch"]["maps"])
    assert torch.equal(torch.get_rng_state(), random_state)


def test_a_function_as_the_original_leaves_its_module_as_it_was(tmp_path):
    norm = nn.BatchNorm1d(4)
    inputs, other = ({"x": torch.randn(rows, 4)} for rows in (2, 3))
    result = onnx_verify.verify(nn.Tanh(), inputs, other, original=lambda x: norm(x), out=tmp_path)
    assert "The repair has changed the model" in said(result) and result.verdict == "failed"
    assert norm.training and norm.num_batches_tracked == 0


def test_a_repair_that_drops_the_state_of_the_original_fails(tmp_path):
    forward = """
        def forward(self, x):
            self.calls += 1
            return self.layer(x) * self.calls"""
    result = verify(tmp_path, forward, "original, subject = subject, subject.layer")
    assert "original keeps state" in said(result) and result.verdict == "failed"


def test_a_repair_with_other_weights_is_told_so_and_the_fix_works(tmp_path):
    result = verify(tmp_path, more="original = Mine()")
    assert "different weights, such as 'layer.weight'" in said(result)
    fix = result.faults[0].fix.partition(": ")[2].rstrip(".")
    assert verify(tmp_path, more=f"original = Mine()\n{fix}")


def test_a_file_needs_its_original_and_must_equal_it(tmp_path):
    class Difference(nn.Module):
        def forward(self, a, b):
            return a - b

    file, feed = tmp_path / "my model 模型.onnx", {"b": torch.rand(2, 4), "a": torch.rand(2, 4)}
    torch.onnx.export(Difference().eval(), tuple(feed.values()), file, verbose=False)
    options = {"other_inputs": feed, "out": tmp_path / "out"}
    assert onnx_verify.verify(file, **options).verdict == "incomplete"
    assert onnx_verify.verify(file, **options, original=lambda a, b: b - a).verdict == "failed"
    assert not (tmp_path / "out").exists()
    assert onnx_verify.verify(file, **options, original=Difference())
    assert onnx_verify.verify(file, **options, original=Difference(), check=True)
    assert __file__.encode() not in (tmp_path / "out" / file.name).read_bytes()


@pytest.mark.parametrize(
    ("forward", "more", "verdict", "phrase"),
    [
        ("x * scale", "inputs['scale'], other_inputs['scale'] = 1, 2", "failed", "'scale' is 1"),
        ("self.layer(x)", "subject.bfloat16()", "failed", ".float()"),
        ("self.layer(x)", "dynamic_shapes = None", "failed", "not declared dynamic"),
        ("1000 * self.layer(x).exp().sin()", "atol = 1e-9", "failed", "may be rounding"),
        (
            "x * self.mean",
            "inputs['x'] = other_inputs['x'] = inputs['x'].bfloat16()",
            "failed",
            ".float()",
        ),
        ("self.layer(x)", "other_inputs = inputs", "incomplete", "same as the example"),
        ("x.log()", "", "incomplete", "holds NaN"),
        ("F.avg_pool2d(x, 2, divisor_override=1) / 1e8", "", "failed", "translation"),
        (
            "F.avg_pool2d(x, 2, divisor_override=1) / 1e3",
            "atol = 4e-3",
            "incomplete",
            "within atol",
        ),
        ("self.layer(x) / 1e5", "atol = 1e-3", "incomplete", "a constant answer would pass"),
        ("self.layer(x)", "calibration = [inputs]", "incomplete", "quality is not"),
        ("x if x.shape[1] < 10**8 else -x", "", "incomplete", "too large to try"),
    ],
)
def test_is_not_verified(tmp_path, forward, more, verdict, phrase):
    result = verify(tmp_path, f"def forward(self, x, scale=1):\n    return {forward}", more)
    assert (result.verdict, phrase in said(result)) == (verdict, True), result
    assert not result and not (tmp_path / "out").exists()


@pytest.mark.skipif(sys.platform == "win32", reason="It needs signals")
@pytest.mark.parametrize(
    ("how", "verdict", "phrase"),
    [("SIGSTOP", "incomplete", "timed out"), ("SIGSEGV", "failed", "crashed")],
)
def test_a_runtime_that_hangs_or_crashes_is_a_finding(tmp_path, monkeypatch, how, verdict, phrase):
    """The runtimes' real process stands still, or dies, while it should run the model."""
    ready_process, ask = Child._ready_process, Child.ask

    def ask_a_doomed_process(child, task, *arguments, **options):
        if task == "run" and "precision" in options:
            process = ready_process(child)
            process.send_signal(signal.SIGSTOP)
            threading.Timer(0.2, process.send_signal, [getattr(signal, how)]).start()
            if how == "SIGSEGV":
                threading.Timer(0.4, process.send_signal, [signal.SIGCONT]).start()
            options["seconds"] = 2 if how == "SIGSTOP" else 60
        return ask(child, task, *arguments, **options)

    monkeypatch.setattr(Child, "ask", ask_a_doomed_process)
    result = verify(tmp_path)
    assert result.verdict == verdict and phrase in said(result), result


@pytest.mark.parametrize(
    ("small", "large"), [("1e-8", "1e-8"), ("1e6", "1e6"), ("1", "1e6"), ("1e-8", "1")]
)
def test_the_default_tolerance_follows_each_value(tmp_path, small, large):
    """One flat output holds both scales, so no axis tells them apart."""
    forward = f"""
        def forward(self, x, error=0):
            y = self.layer(self.layer(x).tanh()).flatten()
            return torch.cat([{large} * y, {small} * y[:1] * (1 + error)])"""
    assert (result := verify(tmp_path, forward)), result
    result = verify(tmp_path, forward, "original = lambda x: subject(x, 0.02)")
    assert result.verdict == "failed" and "only at the last position" in said(result), result


def test_an_output_that_is_nothing_but_rounding_is_not_verified(tmp_path):
    forward = (
        "def forward(self, x):\n    y = self.layer(x)\n    return (y - y.mean(2, True)).sum(2)"
    )
    result = verify(tmp_path, forward)
    assert result.verdict == "incomplete" and "may be rounding" in said(result), result


def test_padding_that_pytorch_skips_is_explained_and_the_fix_works(tmp_path):
    forward = """
        def forward(self, x, mask):
            y = self.kept(x, src_key_padding_mask=mask)
            return y.masked_fill(mask[..., None], 0) if self.calls else y"""
    more = """
        layer = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)
        subject.kept = nn.TransformerEncoder(layer, 1)
        for one in inputs, other_inputs:
            rows, length, _ = one["x"].shape
            one["mask"] = torch.arange(length) >= length - torch.arange(rows)[:, None]
        """
    assert "only where 'mask' is True, as at padding" in said(verify(tmp_path, forward, more))
    result = verify(tmp_path, forward, more + "subject.calls = 1")
    assert result, result


@pytest.mark.parametrize(
    ("more", "phrase"),
    [
        ("subject = subject.state_dict()", "subject must be a module or a path"),
        ("del subject", "does not set subject"),
        ("del other_inputs", "other_inputs must be"),
        ("inputs = (inputs['x'],)", "inputs must be a dict"),
        ("other_inputs = {'y': inputs['x']}", "other_inputs has the tensors ['y']"),
        ("other_inputs = [inputs, {'x': np.ones((2, 5, 4))}]", "In other_inputs[1], 'x' is"),
        ("dynamic_shapes = {'y': {0: 'n'}}", "dynamic_shapes names 'y'"),
        ("dynamic_shapes = {'x': {3: 'n'}}", "dynamic_shapes names axis 3"),
        ("atol = '1e-3'", "atol must be a number"),
        ("quality = 'labels'", "min_quality must be"),
        ("keep_outputs = ['logits']", "keep_outputs names ['logits']"),
        ("dynamic_axes = {'x': {0: 'n'}}", "Set dynamic_shapes"),
        ("rtol = 1e-3", "sets rtol, which is no setting"),
        ("tolerance = 1e-3", "set atol"),
        ("calibration_data = [inputs]", "Name it calibration"),
        ("dynamic_shapes = {'x': {1: torch.export.Dim('n', max=6)}}", "rules out x.shape[1] > 6"),
        ("orginal = subject", "Name it original"),
        ("inputs = other_inputs = {'y': inputs['x'], 'x': inputs['x']}", "another parameter"),
        ("runtimes = 'OpenVINO'", "runtimes must be a list"),
        ("runtimes = ['onnxruntime']", "but it is ['onnxruntime']"),
        ("output_names = ['a', 'b']", "output_names has 2 names"),
        ("output_names = ['x']", "so has an input"),
        ("1 / 0", "ZeroDivisionError"),
        ("cu.load_detector()", "name 'cu' is not defined"),
    ],
)
def test_a_wrong_setting_is_named(tmp_path, more, phrase):
    with pytest.raises(ValueError) as caught:
        verify(tmp_path, more=more)
    assert phrase in str(caught.value)


def test_says_where_in_the_tensor():
    right = np.zeros((3, 9), np.float32)
    for place, words in [
        (np.s_[-1], "last position of axis 0"),
        (np.s_[:, 4], "position 4 of axis 1"),
    ]:
        wrong = right.copy()
        wrong[place] = 1
        assert words in difference([wrong], {"y": right}, 1e-3, {})


def test_only_rows_with_equal_scores_may_change_places():
    truth = {"boxes": np.arange(16.0).reshape(4, 4), "scores": np.array([0.9, 0.5, 0.5, 0.4999])}
    for order, is_right in ([0, 2, 1, 3], True), ([0, 1, 3, 2], False), ([0, 1, 1, 3], False):
        outputs = [array[order] for array in truth.values()]
        assert (difference(outputs, truth, 1e-3, {}) == "") == is_right


def test_the_ready_made_measures_see_a_ruined_task():
    scores = np.float32([[0.90], [0.92], [0.91]])
    assert measure("ranking", [[scores], [scores + 0.01]], [[scores]] * 2) == 1
    assert measure("ranking", [[scores], [1.82 - scores]], [[scores]] * 2) == 0.5
    rows = np.eye(4, dtype=np.float32)
    for name in ("labels", "cosine"):
        assert measure(name, [[rows[[0, 1, 3, 2]]]], [[rows]]) == 0.5
        assert measure(name, [[rows * np.nan]], [[rows]]) == 0
    assert measure(lambda ours, _: len(ours[0]), [[rows], [scores]], [[rows], [scores]]) == 7


def test_the_quality_of_a_constant_answer():
    tags = np.eye(3, dtype=np.float32)[[[0] * 9 + [1], [0] * 9 + [2]]]
    assert of_a_constant("labels", [[tags], [tags[:, 5:]]]) == pytest.approx(26 / 30)
    assert of_a_constant("labels", [[np.eye(4, dtype=np.float32)]]) == 0.25
    assert of_a_constant("cosine", [[100 + np.eye(4, dtype=np.float32)]]) > 0.999
    best_is_last = [[np.float32([[0.1], [0.2], [n]])] for n in (1, 2)]
    assert of_a_constant("ranking", best_is_last) == 1
    masks = np.moveaxis(tags, 2, 1)

    def pixel_accuracy(ours, right):
        return (ours[0].argmax(1) == right[0].argmax(1)).mean()

    assert of_a_constant(pixel_accuracy, [[masks]]) == 0.9


@pytest.mark.parametrize(
    ("second_ms", "warning", "earlier", "chosen"),
    [(1.99, "", "", "b"), (1.99, "", "a", "a"), (1, "", "a", "b"), (1, "busy", "a", "a")],
)
def test_the_earlier_choice_stays_within_noise(second_ms, warning, earlier, chosen):
    times = {"a": 2.0, "b": second_ms}
    race = Benchmark({name: Timing([[ms]] * 6) for name, ms in times.items()}, warning)
    versions = [Version(name, None) for name in times]
    assert speed._chosen(race, versions, versions, earlier).name == chosen


@pytest.mark.parametrize(("int8_ms", "chosen"), [(1.99, "float"), (1.5, "INT8")])
def test_a_lossy_version_must_win_by_more_than_the_noise(int8_ms, chosen):
    race = Benchmark({"float": Timing([[2.0]] * 6), "INT8": Timing([[int8_ms]] * 6)})
    versions = [Version("float", None), Version("INT8", None, is_lossy=True)]
    assert speed._chosen(race, versions, versions[:1], "").name == chosen


@pytest.mark.parametrize("layer", ["LSTM(4, 4, batch_first=True, bidirectional=True)", "GRU(4, 4)"])
def test_the_length_stays_dynamic_behind_a_recurrent_layer(tmp_path, layer):
    forward = """
        def forward(self, x):
            states = self.recurrent(x)[0]
            return states + x[..., :1].expand_as(states)"""
    result = verify(tmp_path, forward, f"subject.recurrent = nn.{layer}")
    assert result, result
    assert "float [size_0, size_1, " in result.ports[-1]


@pytest.mark.parametrize(
    ("int8_ms", "warning", "phrases"),
    [
        (3.0, "", ["1.50 times as long"]),
        (2.0, "", ["not measurably"]),
        (1, "", []),
        (3, "busy", []),
    ],
)
def test_the_report_says_when_int8_gained_nothing(int8_ms, warning, phrases):
    times = {"float": 2.0, speed.INT8: int8_ms}
    race = Benchmark({name: Timing([[ms]] * 6) for name, ms in times.items()}, warning)
    for note, phrase in zip(speed._note_on_int8(race, "float"), phrases, strict=True):
        assert phrase in note.message and note.chapter.startswith("16_")


def test_rounding_inside_a_fourier_transform_is_no_fault(tmp_path):
    """Half of this sound's frequencies are exactly zero in PyTorch."""
    call = "torch.stft(x[:, 0].repeat(1, 8), 8, onesided=False, return_complex=True).abs()"
    forward, more = (
        f"def forward(self, x):\n    return {call}",
        "other_inputs = {'x': inputs['x'] + 1}",
    )
    assert (result := verify(tmp_path, forward, more, runtimes=["ONNX Runtime"])), result
