import os
import shutil
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from unittest import mock

import course_utils as cu
from course_utils import cli
from course_utils.libraries import SetupError
from course_utils.loading import models
from course_utils.loading.models import DOWNLOADS, FOLDER_VARIABLE, copy_models
from onnx_verify import TELEMETRY_OFF

import pytest
import torch


def python(code, **variables):
    ours = {*TELEMETRY_OFF, FOLDER_VARIABLE}
    env = {name: value for name, value in os.environ.items() if name not in ours}
    command = [sys.executable, "-c", code]
    return subprocess.run(command, env=env | variables, capture_output=True, text=True)


def test_without_network_or_cache_the_message_says_what_to_do(tmp_path):
    code = "import course_utils; course_utils.load_resnet18()"
    done = python(code, HF_HUB_CACHE=str(tmp_path), HF_HUB_OFFLINE="1")
    assert done.returncode
    for words in ("timm/resnet18.a1_in1k", "onnx-course prepare", "HF_ENDPOINT"):
        assert words in done.stderr


def test_a_folder_of_models_replaces_the_hub(tmp_path):
    copy_models(folder := tmp_path / "模型 stick")
    assert not any(path.is_symlink() for path in folder.rglob("*"))
    variables = {"HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "1", FOLDER_VARIABLE: str(folder)}
    code = "import course_utils.loading.models as m; m.prepare_models()"
    assert python(code, **variables).returncode == 0
    next(folder.rglob("tokenizer.json")).unlink()
    assert "tokenizer.json is missing" in python(code, **variables).stderr


def test_a_folder_without_the_optional_models_starts_the_course(
    first_folder_of_models, monkeypatch, capsys, tmp_path
):
    started = []
    monkeypatch.setattr("course_utils.classroom.commands.start", started.append)
    monkeypatch.setenv(FOLDER_VARIABLE, "")  # restores the variable, which the command sets
    assert cli.main(["start", "--models", str(first_folder_of_models)]) == 0
    assert started
    assert "mobilenetv4_conv_small.e2400_r224_in1k is not in the folder" in capsys.readouterr().out
    assert cu.has_model("resnet18")
    assert not cu.has_model("mobilenetv4_small")
    assert cli.main(["prepare", "--to", str(tmp_path / "copy")]) == 0


def test_a_damaged_optional_model_is_not_passed_over(first_folder_of_models, monkeypatch, tmp_path):
    folder = shutil.copytree(first_folder_of_models / "timm", tmp_path / "timm").parent
    monkeypatch.setenv(FOLDER_VARIABLE, str(folder))
    (damaged := folder / DOWNLOADS["mobilenetv4_small"].repository).mkdir()
    (damaged / "model.safetensors").write_bytes(b"<html>")
    with pytest.raises(SetupError, match="is damaged"):
        cu.has_model("mobilenetv4_small")


@pytest.mark.parametrize("name", [name for name in DOWNLOADS if "net" in name])
def test_every_classifier_knows_an_espresso(name):
    with torch.inference_mode():
        logits = cu.load_classifier(name)(torch.from_numpy(cu.photo_batch("coffee")))
    assert cu.top_labels(logits) == ["espresso"]


def test_damaged_weights_are_named_and_never_used(tmp_path):
    repository = tmp_path / "models--timm--resnet18.a1_in1k"
    commit = models.PINS[DOWNLOADS["resnet18"].repository]["revision"]
    (snapshot := repository / "snapshots" / commit).mkdir(parents=True)
    (snapshot / "model.safetensors").write_bytes(b"<html>")
    code = "import course_utils; course_utils.load_resnet18()"
    done = python(code, HF_HUB_CACHE=str(tmp_path), HF_HUB_OFFLINE="1")
    assert "model.safetensors is damaged" in done.stderr


def test_every_download_is_pinned():
    pinned = {repository: {*pins} for repository, pins in models.PINS.items()}
    assert pinned == {one.repository: {"revision", *one.files} for one in DOWNLOADS.values()}


@pytest.mark.parametrize("file", ["model.safetensors", "tokenizer.json"])
def test_a_file_of_the_right_length_with_other_content_is_damaged(tmp_path, monkeypatch, file):
    copy = shutil.copytree(cu.model_folder("minilm"), tmp_path / DOWNLOADS["minilm"].repository)
    (copy / file).write_bytes((copy / file).read_bytes()[:-99] + bytes(99))
    monkeypatch.setenv(FOLDER_VARIABLE, str(tmp_path))
    with pytest.raises(SetupError, match=f"{file} is damaged"):
        cu.model_folder("minilm")


def test_a_failed_copy_leaves_the_good_folder_as_it_was(tmp_path, monkeypatch):
    def fill_the_disk(source, target):
        target.write_bytes(b"half")
        raise OSError("No space left on device")

    copy = shutil.copytree(cu.model_folder("resnet18"), tmp_path / DOWNLOADS["resnet18"].repository)
    monkeypatch.setattr(shutil, "copyfile", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        copy_models(tmp_path)
    monkeypatch.setenv(FOLDER_VARIABLE, str(tmp_path))
    assert [*cu.model_folder("resnet18").iterdir()] == [copy / "model.safetensors"]


def test_without_npms_registry_the_message_says_what_to_do(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        closed = f"http://127.0.0.1:{probe.getsockname()[1]}"
    code = "import course_utils as cu; cu.model_folder('onnxruntime_web')"
    caches = {"HF_ASSETS_CACHE": str(tmp_path), "NPM_CONFIG_CACHE": str(tmp_path)}
    said = python(code, NPM_CONFIG_REGISTRY=closed, NO_PROXY="127.0.0.1", **caches).stderr
    assert "ModelMissing" in said and "ECONNREFUSED" in said and "onnx-course prepare" in said


def test_other_bytes_from_npm_are_never_used(tmp_path, monkeypatch):
    other = dict.fromkeys(DOWNLOADS["onnxruntime_web"].files, b"alert(1)")
    monkeypatch.delenv(FOLDER_VARIABLE, raising=False)
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(tmp_path))
    monkeypatch.setattr(models, "package_files", lambda *_: other)
    with pytest.raises(SetupError, match="is damaged"):
        cu.has_model("onnxruntime_web")


def test_a_hub_that_never_answers_ends_in_the_message(tmp_path):
    code = "import course_utils.loading.models as m; m.HUB_SECONDS = 1; m.model_folder('resnet18')"
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"http://127.0.0.1:{silent.getsockname()[1]}"
        variables = {"HF_ENDPOINT": address, "NO_PROXY": "127.0.0.1", "HF_HUB_OFFLINE": "0"}
        done = python(code, HF_HUB_CACHE=str(tmp_path), **variables)
    assert "Timeout" in done.stderr and "onnx-course prepare" in done.stderr


def test_a_mirror_never_gets_the_token(tmp_path):
    heard = []

    class Mirror(BaseHTTPRequestHandler):
        def do_HEAD(self):
            heard.append(f"{self.path}\n{self.headers}")
            self.send_error(404)

        do_GET = do_HEAD

    code = """
import course_utils as cu, transformers
print(cu.has_model("resnet18"))
transformers.DetrForObjectDetection.from_pretrained(DETR)
transformers.AutoImageProcessor.from_pretrained(DETR)
transformers.AutoTokenizer.from_pretrained(MINILM)"""
    folders = f"DETR, MINILM = {[str(cu.model_folder(name)) for name in ('detr', 'minilm')]}"
    with HTTPServer(("127.0.0.1", 0), Mirror) as mirror:
        threading.Thread(target=mirror.serve_forever, daemon=True).start()
        variables = {"HF_ENDPOINT": f"http://127.0.0.1:{mirror.server_port}", "HF_HUB_OFFLINE": "0"}
        variables |= {
            "NO_PROXY": "127.0.0.1",
            "HF_TOKEN": "hf_secret",
            "HF_HUB_CACHE": str(tmp_path),
        }
        done = python(folders + code, **variables)
        mirror.shutdown()
    assert (done.returncode, done.stdout) == (0, "False\n"), done.stderr
    assert any("model.safetensors" in request for request in heard)
    assert [request for request in heard if "hf_secret" in request] == []


@pytest.mark.parametrize("on_the_hub", ["pinned", "main"])
def test_takes_the_pinned_bytes_from_wherever_they_are(tmp_path, monkeypatch, on_the_hub):
    """The cache holds a newer `main`, and the hub has ours under only one of its names."""
    (newer := tmp_path / "model.safetensors").write_bytes(b"a newer model")
    ours = cu.model_folder("resnet18") / newer.name

    def download(repository, file, revision, local_files_only, token):
        revision = revision if revision == "main" else "pinned"
        found = {("main", True): newer, (on_the_hub, False): ours}.get((revision, local_files_only))
        if found is None:
            raise FileNotFoundError(revision)
        return str(found)

    monkeypatch.delenv(FOLDER_VARIABLE, raising=False)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    monkeypatch.setattr("huggingface_hub.get_session", mock.Mock())
    assert cu.model_folder("resnet18") == ours.parent
    on_the_hub = "neither"
    assert not cu.has_model("resnet18")
