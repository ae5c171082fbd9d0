"""Which faster versions verify makes, admits and ships. A test says which one is the fastest."""

import json
import os
import platform
import runpy
import subprocess
import sys

import onnx_verify
from onnx_verify.common.graphs import keeping_small_constants
from onnx_verify.verification import routine
from onnx_verify.verification.job import Job
from onnx_verify.verification.versions import recipes, speed

import numpy as np
import pytest
import torch
from modules import verify
from onnxscript.rewriter._pattern_ir import Constant
from torch import nn

ROWS, DYNAMIC = "ONNX Runtime INT8 rows", "ONNX Runtime INT8 dynamic"
FUSED, FOR_VNNI = "ONNX Runtime fused", "OpenVINO INT8 for VNNI"
ONLY_ORT = {"runtimes": ["ONNX Runtime"]}
QUALITY = {"quality": "cosine", "min_quality": 0.99}


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.inner, self.outer = nn.Linear(64, 192), nn.Linear(64, 64)

    def forward(self, x):
        heads = (one.unflatten(-1, (4, 16)).transpose(1, 2) for one in self.inner(x).chunk(3, -1))
        mixed = nn.functional.scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2)
        return x + self.outer(nn.functional.gelu(mixed))


class Wide(Block):
    def forward(self, x):
        return self.inner(x)


@pytest.fixture
def run(tmp_path, monkeypatch):
    def run(module, ms, shapes=((2, 5), (3, 7)), **options):
        """`ms` has the times of some versions. All others take 10 ms."""
        monkeypatch.setattr(speed, "_time", lambda _, version: [ms.get(version.name, 10)])
        torch.manual_seed(0)
        example, *others = ({"x": torch.randn(*shape, 64)} for shape in shapes)
        result = onnx_verify.verify(module, example, others, out=tmp_path, **options)
        assert result, result
        return result

    return run


def remarks(result):
    return {row["name"]: row["remark"] for row in result.versions}


def test_the_fastest_good_version_is_shipped_and_no_other_new_one(run, tmp_path):
    calibration = [{"x": torch.randn(1, 6, 64)} for _ in range(10)]
    options = QUALITY | {"calibration": calibration}
    result = run(Wide(), {DYNAMIC: 1, ROWS: 2}, **options)
    assert (result.chosen, remarks(result)[DYNAMIC]) == (ROWS, "depends on its batch")
    assert remarks(result)["OpenVINO INT8 rows"] == "good, not chosen"
    assert {one.name for one in recipes.RECIPES} - {*remarks(result), FOR_VNNI} == {FUSED}
    assert result.skipped == [FUSED]
    models = {file.name for file in tmp_path.iterdir() if file.suffix in (".onnx", ".xml")}
    assert models == {"mine.onnx", "mine.xml", "mine_int8.xml", "mine_fast.onnx"}
    row = next(row for row in result.versions if row["name"] == ROWS)
    assert 0.99 < row["quality"] < 1 and f"{row['quality']:.4f}" in str(result)
    assert row["megabytes"] < 0.5 * result.versions[0]["megabytes"]

    x = torch.randn(4, 9, 64)
    (got,) = runpy.run_path(str(tmp_path / "run_model.py"))["load"]()({"x": x.numpy()}).values()
    assert got == pytest.approx(Wide()(x).detach().numpy(), abs=0.05)
    assert run(Wide(), {}, check=True, **options)

    stricter = run(Wide(), {ROWS: 2}, **ONLY_ORT, quality="cosine", min_quality=0.9999999)
    assert (stricter.chosen, remarks(stricter)[ROWS]) == ("ONNX Runtime", "below min_quality")
    assert not list(tmp_path.glob("mine_fast*"))


@pytest.mark.skipif(
    platform.machine() not in ("x86_64", "AMD64"), reason="the limit is for x86 CPUs"
)
def test_a_version_from_a_newer_cpu_is_right_on_an_older_one(run, tmp_path, monkeypatch):
    real_admit, module, fastest = routine.admit, Wide(), f"{FOR_VNNI}, bf16"

    def admit(job):
        job.cpu |= {"precision": "bf16", "int8_is_exact": True}
        return real_admit(job)

    monkeypatch.setattr(routine, "admit", admit)
    module.inner.weight.data[:96] = 0.1  # the largest weights, so that large inputs overflow
    calibration = [{"x": torch.randn(1, 6, 64)} for _ in range(10)]
    options = QUALITY | {"calibration": calibration, "runtimes": ["OpenVINO"]}
    assert run(module, {fastest: 1}, **options).chosen == fastest

    def answer_with_avx2():
        call = "run_model.load()({'x': numpy.full((2, 5, 64), 2.0)}).popitem()[1][0, 0, 0]"
        command = [sys.executable, "-c", f"import numpy, run_model; print({call})"]
        limited = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}
        return float(subprocess.check_output(command, cwd=tmp_path, env=limited))

    right = pytest.approx(module(torch.full((64,), 2.0))[0].item(), rel=0.03)
    assert answer_with_avx2() == right
    manifest = json.loads((tmp_path / "manifest.json").read_bytes())
    del manifest["versions"][fastest]["can_overflow"]
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    assert answer_with_avx2() != right


def test_dynamic_int8_may_win_where_the_module_mixes_its_batch_too(run):
    class Mixing(Wide):
        def forward(self, x):
            return super().forward(x - x.mean(dim=(0, 1)))

    assert run(Mixing(), {DYNAMIC: 1}, **ONLY_ORT, **QUALITY).chosen == DYNAMIC


def test_without_quality_only_the_exact_fusion_is_tried(run):
    result = run(Block(), {FUSED: 1}, **ONLY_ORT)
    assert (result.chosen, [*remarks(result)]) == (FUSED, ["ONNX Runtime", FUSED])


def test_a_fusion_that_is_wrong_at_another_size_is_left_out(run, monkeypatch):
    real_run = Job.run

    def wrong_on_one_token(job, version, case):
        reply = real_run(job, version, case)
        if version.name == FUSED and case.feed["x"].shape[1] == 1:
            reply.value[0][...] += 1
        return reply

    monkeypatch.setattr(Job, "run", wrong_on_one_token)
    result = run(Block(), {FUSED: 1}, **ONLY_ORT)
    assert result.chosen == "ONNX Runtime" and "differs from PyTorch" in str(result.ledger.entries)


@pytest.mark.parametrize("exact", ["ONNX Runtime", "OpenVINO f32"])
def test_fixed_shapes_serve_the_usual_input_and_others_still_work(run, tmp_path, exact):
    fixed, shapes = f"{exact}, fixed shapes", [(2, 5), (3, 7), (3, 7)]
    runtimes = [exact.removesuffix(" f32")]
    assert run(Wide(), {fixed: 9.5}, shapes, runtimes=runtimes).chosen == exact
    assert run(Wide(), {fixed: 1}, shapes, runtimes=runtimes).chosen == fixed
    assert json.loads((tmp_path / "manifest.json").read_bytes())["versions"][fixed]["shapes"]
    model = runpy.run_path(str(tmp_path / "run_model.py"))["load"]()
    for shape in [(3, 7, 64), (1, 2, 64), (3, 7, 64)]:
        x = torch.randn(shape)
        (got,) = model({"x": x.numpy()}).values()
        assert np.allclose(got, Wide()(x).detach(), atol=1e-4)
    assert run(Wide(), {}, shapes, runtimes=runtimes, check=True)


def test_a_tiny_model_skips_what_cannot_help(tmp_path):
    result = verify(tmp_path, **QUALITY)
    assert result and result.skipped == [recipe.name for recipe in recipes.RECIPES]


def test_a_rewrite_pattern_that_was_made_during_verify_works_in_a_later_export():
    with keeping_small_constants():
        pattern = Constant(0.0, abs_tol=1e-8)
        assert pattern._abs_tol == 0
    assert pattern._abs_tol == 1e-8
