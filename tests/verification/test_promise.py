"""A verified folder gives the module's answer or an error, on inputs that verify never saw.

Each module is put together from random parts. PROMISE_MODULES=500 tries more of them.
"""

import json
import os
import random
import runpy
from typing import NamedTuple

import onnx_verify

import numpy as np
import pytest
import torch
from modules import load_settings

SEEDS = range(int(os.environ.get("PROMISE_FIRST", 0)), int(os.environ.get("PROMISE_MODULES", 12)))
GIVEN = [(2, 8, 12), (3, 12, 24)]  # x is [batch, length, width], and tokens is [batch, length]
WORDS = 20


class Part(NamedTuple):
    code: str
    is_sound: bool = True
    numbers: tuple = ()  # sizes at which something changes


def comparison(dice):
    """One that is false for the given sizes."""
    axis = dice.randrange(3)
    size, large = f"x.shape[{axis}]", GIVEN[1][axis] + dice.randint(1, 60)
    return dice.choice(
        [
            (f"{size} > {large}", large),
            (f"{size} > {large}", large),
            (f"{size} == {large}", large),
            (f"{size} < {GIVEN[0][axis]}", GIVEN[0][axis]),
            (f"{size} % 7 == 6", 13),
            (f"x.shape[1] * x.shape[2] > {20 * large + 300}", large),
            ("x.shape[1] == x.shape[2]", 12),
        ]
    )


def condition(dice):
    texts, numbers = zip(*(comparison(dice) for _ in range(dice.choice([1, 2, 2]))), strict=True)
    return dice.choice([" and ", " and ", " or "]).join(texts), numbers


def wrong_branch(dice):
    text, numbers = condition(dice)
    return Part(f"y = y * 1.05 if {text} else y", False, numbers)


def harmless_branch(dice):
    text, numbers = condition(dice)
    return Part(f"y = (y + y) / 2 if {text} else y", True, numbers)


def refusal(dice):
    text, numbers = condition(dice)
    return Part(f"assert not ({text})", True, numbers)


def multiple(dice):
    step = dice.choice([2, 3, 4, 6])
    return Part(f"y = y.reshape(*y.shape[:2], -1, {step}).flip(3).flatten(2)")


def window(dice):
    size = dice.randint(2, 6)
    return Part(f"y = y + F.avg_pool1d(y, {size}, 1).mean(2, keepdim=True)", True, (size,))


def kernel(dice):
    size = dice.randint(2, 5)
    convolved = f"F.conv2d(y[:, None], self.kernel[..., :{size}, :2])"
    return Part(f"y = y + {convolved}.mean((2, 3))[..., None]", True, (size,))


def words(dice):
    lookup = dice.choice(
        [
            "self.words(tokens)",
            "self.words(tokens - 1)",
            "self.words.weight[tokens]",
            "self.words(tokens % 5)",
            f"F.one_hot(tokens, {WORDS}).float()[..., 1:2]",
        ]
    )
    return Part(f"y = y + {lookup}")


def places(dice):
    ways = ["self.places(torch.arange(x.shape[1]))", "self.places.weight[: x.shape[1]]"]
    return Part(f"y = y + {dice.choice(ways)}", True, (40,))


def wrong_translation(dice):
    pooled = "F.avg_pool2d(y[:, None], 2, 1, 1, divisor_override=1)[:, 0, 1:, 1:]"
    return Part(f"y = y + 0.1 * {pooled}", False)


PARTS = [wrong_branch, harmless_branch, refusal] * 2 + [multiple, window, kernel, words, places]
MODULE = """import torch
from torch import nn
from torch.nn import functional as F

torch.manual_seed(0)

class Made(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.places = nn.Embedding({words}, 1), nn.Embedding(40, 1)
        self.kernel = nn.Parameter(torch.rand(1, 1, 5, 2))

    def forward(self, x, tokens):
        y = x + 0 * tokens[..., None]
        {body}
        return torch.stack([{small} * y, {large} * x], -1)

subject = Made()
inputs, other_inputs = (
    {{"x": torch.randn(sizes), "tokens": torch.randint(1, {words}, sizes[:2])}} for sizes in {given}
)
"""


def later_inputs(dice, parts):
    near = [number + step for part in parts for number in part.numbers for step in (-1, 0, 1, 12)]
    for _ in range(150):
        choices = [1, 2, dice.randint(1, 100), 12 * dice.randint(1, 12), *near]
        sizes = [dice.choice([GIVEN[1][axis], dice.choice(choices)]) for axis in range(3)]
        sizes = [size if dice.random() < 0.5 else dice.choice(choices) for size in sizes]
        tokens = torch.randint(1, WORDS, sizes[:2])
        if dice.random() < 0.25:
            tokens[-1, 0] = dice.choice([0, -1, -100, WORDS, WORDS + 1, 5000])
        yield {"x": dice.choice([0.1, 1, 30]) * torch.randn(sizes), "tokens": tokens}


def attempt(function, *arguments, **options):
    try:
        return function(*arguments, **options), None
    except Exception as error:
        return None, error


@pytest.mark.parametrize("seed", SEEDS)
def test_a_verified_folder_is_right_or_raises(seed, tmp_path, record_property):
    dice = random.Random(seed)
    makers = dice.sample(PARTS, dice.randint(1, 4)) + [wrong_translation] * (dice.random() < 0.1)
    parts = [make(dice) for make in makers]
    scales = dice.choice([1e-8, 1, 1e6]), dice.choice([1e-8, 1, 1e6])
    body = "\n        ".join(part.code for part in parts)
    file = tmp_path / f"made_{seed}.py"
    file.write_text(
        MODULE.format(words=WORDS, body=body, small=scales[0], large=scales[1], given=GIVEN)
    )
    settings = load_settings(file)
    result = onnx_verify.verify(**settings, out=tmp_path / "out", progress=False)
    record_property("verdict", result.verdict)
    if not result:
        assert not all(part.is_sound for part in parts), f"{body}\n{result}"
        assert result.verdict == "failed" and not (tmp_path / "out").exists(), f"{body}\n{result}"
        return

    load = runpy.run_path(tmp_path / "out/run_model.py")["load"]
    versions = json.loads((tmp_path / "out/manifest.json").read_bytes())["versions"]
    models = {version: load(version) for version in versions}
    for inputs in later_inputs(dice, parts):
        with torch.no_grad():
            right, refusal = attempt(settings["subject"], **inputs)
        feed = {name: tensor.numpy() for name, tensor in inputs.items()}
        for version, model in models.items():
            answer, error = attempt(model, feed)
            story = f"{version} on {feed['x'].shape}, {feed['tokens'][-1, 0]}\n{body}\n{result}"
            assert (error is None) == (refusal is None), f"{error or refusal}\n{story}"
            if refusal is None:
                gaps = np.abs(answer["output"] - right.numpy())
                largest = right.abs().amax((0, 1, 2)).numpy()
                assert (gaps <= 1e-3 * largest).all(), story
