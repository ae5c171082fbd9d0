"""The folder is safe to call wrongly, to share between threads, and to copy over."""

import runpy
import shutil
from concurrent.futures import ThreadPoolExecutor

import onnx_verify
from onnx_verify.common.comparison import compare

import numpy as np
import onnx
import pytest
import torch
from torch import nn

TOKENS, MASK = np.arange(12).reshape(2, 6), np.ones((2, 6), np.float32)


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.places = nn.Embedding(100, 64), nn.Embedding(32, 64)

    def forward(self, tokens, mask, user):
        assert tokens.shape[0] <= 50
        places = self.places(torch.arange(tokens.shape[1]))
        return (self.words(tokens) + places) * mask[..., None] + user % 7


def sample(*shape):
    return {
        "tokens": torch.randint(100, shape),
        "mask": torch.rand(shape),
        "user": torch.tensor([3]),
    }


@pytest.fixture(scope="module")
def verified(tmp_path_factory):
    torch.manual_seed(0)
    module, out = Tagger(), tmp_path_factory.mktemp("calls") / "out"
    shapes = dict.fromkeys(["tokens", "mask"], {0: "batch", 1: torch.export.Dim("length", min=2)})
    result = onnx_verify.verify(module, sample(2, 6), sample(3, 9), dynamic_shapes=shapes, out=out)
    assert result, result
    return module, out


@pytest.fixture(params=["ONNX Runtime", "OpenVINO f32"])
def version(request):
    return request.param


def load(folder, *arguments, **options):
    return runpy.run_path(folder / "run_model.py")["load"](*arguments, **options)


def feed(**changes):
    return {"tokens": TOKENS, "mask": MASK, "user": np.array([3])} | changes


def is_right(module, model, given):
    with torch.no_grad():
        right = module(**{name: torch.tensor(np.array(one)) for name, one in given.items()})
    return compare(model(given)["output"], right, atol=1e-5)


@pytest.mark.parametrize(
    ("changes", "phrase"),
    [
        ({"tokens": TOKENS + 89}, "'tokens' leads to the index 100"),
        ({"tokens": TOKENS - 1}, "'tokens' leads to the index -1"),
        ({"tokens": TOKENS - 100}, "'tokens' leads to the index -100"),
        ({"tokens": TOKENS / 1}, "'tokens' must hold integers"),
        ({"tokens": MASK, "mask": TOKENS}, "'tokens' must hold integers"),
        ({"mask": MASK.astype(np.uint8)}, "'mask' must hold floats"),
        ({"tokens": TOKENS[0]}, r"'tokens' must have the shape \[any, any\]"),
        ({"user": np.array([3, 3])}, r"'user' must have the shape \[1\]"),
        ({"mask": MASK[:, :5]}, "'mask' is .* dynamic_shapes"),
        ({"tokens": TOKENS[:, :1], "mask": MASK[:, :1]}, "< 2 are refused.* dynamic_shapes"),
        ({"tokens": TOKENS.repeat(6, 1), "mask": MASK.repeat(6, 1)}, "'tokens'"),
        (
            {"tokens": TOKENS.repeat(26, 0), "mask": MASK.repeat(26, 0)},
            "> 50 are refused.* module refuses",
        ),
        ({"more": 1}, "takes a dict with"),
    ],
)
def test_a_wrong_call_is_refused_by_name_and_spoils_no_other(verified, version, changes, phrase):
    module, out = verified
    model = load(out, version)
    with pytest.raises(ValueError, match=phrase):
        model(feed(**changes))
    assert is_right(module, model, feed())


def test_types_of_one_kind_and_the_largest_sizes_are_taken(verified, version):
    module, out = verified
    model, largest = load(out, version, threads=1), np.full((50, 32), 99, np.int32)
    assert is_right(module, model, feed(tokens=largest, mask=np.ones((32, 50)).T, user=[10]))


def test_an_int64_that_openvino_would_narrow(verified):
    module, out = verified
    assert is_right(module, load(out, "ONNX Runtime"), large := feed(user=np.array([2**40])))
    with pytest.raises(ValueError, match="'user' holds 1099511627776"):
        load(out, "OpenVINO f32")(large)


@pytest.mark.parametrize("threads", [None, 1])
def test_threads_share_one_model(verified, version, threads):
    module, out = verified
    model = load(out, version, threads)

    def call(number):
        tokens = np.full((1, 36 if number % 100 == 7 else 2 + number % 30), number % 100)
        given = feed(tokens=tokens, mask=np.ones(tokens.shape, np.float32))
        if tokens.shape[1] > 32:
            with pytest.raises(ValueError):
                model(given)
        else:
            assert is_right(module, model, given)

    with ThreadPoolExecutor(4) as pool:
        assert len(list(pool.map(call, range(2000)))) == 2000


def test_other_weights_are_not_loaded_and_do_not_reach_a_running_model(verified, version, tmp_path):
    module, out = verified
    out = shutil.copytree(out, tmp_path / "copy")
    running = load(out, version)
    for name in ("mine.onnx.data", "mine.bin"):
        with (out / name).open("r+b") as file:  # in place, as cp does
            file.write(bytes((out / name).stat().st_size // 2))
    assert is_right(module, running, feed())
    with pytest.raises(ValueError, match="is not the file that was verified"):
        load(out, version)


def test_a_wrong_load_is_refused(verified):
    with pytest.raises(ValueError, match="The verified versions are"):
        load(verified[1], "TensorRT")
    with pytest.raises(ValueError, match="threads must be"):
        load(verified[1], threads=0)
    assert "numpy" in (verified[1] / "requirements.txt").read_text()


def test_weights_inside_a_branch_are_loaded_from_memory_too(tmp_path):
    weights = ", ".join(["0.5"] * 200)
    branch = "() => (float[200] {0}) <float[200] w{0} = {{{1}}}> {{ {0} = {2}(x, w{0}) }}"
    text = f"""<ir_version: 10, opset_import: ["": 20]> g (float[200] x, bool c) => (float[200] y)
        {{ y = If<then_branch = a {branch.format("s", weights, "Add")},
                  else_branch = b {branch.format("p", weights, "Mul")}>(c) }}"""
    onnx.save(onnx.parser.parse_model(text), file := tmp_path / "given.onnx")
    given = [{"x": np.arange(200, dtype=np.float32), "c": np.array(c)} for c in (True, False)]
    original, out = (lambda x, c: x + 0.5 if c else x * 0.5), tmp_path / "out"
    assert (result := onnx_verify.verify(file, other_inputs=given, original=original, out=out)), (
        result
    )
    assert load(out, "ONNX Runtime")(given[1])["y"][3] == 1.5
