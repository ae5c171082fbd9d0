"""The worked examples, run as their docstrings say. They download 750 MB, so they run weekly."""

import json
import os
import runpy
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
import transformers
from chapters import ROOT
from modules import command
from PIL import Image
from scipy.io import wavfile
from scipy.signal import resample_poly
from torchvision.models import detection
from torchvision.transforms.functional import to_tensor

pytestmark = pytest.mark.examples


@pytest.fixture
def examples(tmp_path):
    shutil.copytree(ROOT / "verify" / "examples", tmp_path, dirs_exist_ok=True)
    shutil.copytree(ROOT / "assets" / "photos", tmp_path / "photos")
    return tmp_path


def verified(folder, settings, out="deployment", **options):
    finished = command(folder, settings, "--out", out, "--json", **options)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    assert json.loads(finished.stdout)["verdict"] == "verified"
    return runpy.run_path(folder / out / "run_model.py")["load"]()


def test_the_text_classifier(examples):
    from tokenizers import Tokenizer

    model = verified(examples, "text_classifier.py")
    tokenizer = Tokenizer.from_file(str(examples / "tokenizer.json"))
    for text, label in {"What a waste of an evening.": 0, "I loved every minute.": 1}.items():
        tokens = tokenizer.encode(text)
        feed = {"input_ids": [tokens.ids], "attention_mask": [tokens.attention_mask]}
        assert model(feed)["logits"].argmax() == label


def test_the_vision_transformer(examples):
    (examples / "photos" / ".DS_Store").write_bytes(b"\0")
    model = verified(examples, "vision_transformer.py")
    photo = Image.open(examples / "photos" / "coffee.png").convert("RGB").resize((900, 700))
    assert model({"photo": np.array(photo)})["logits"].argmax() == 967  # espresso


def test_the_detector(examples):
    """With seeded weights in the place of the download, which many machines cannot reach."""
    torch.manual_seed(0)
    files = sorted((examples / "photos").iterdir())
    photos = [to_tensor(Image.open(file).convert("RGB").resize((320, 320))) for file in files]
    model = detection.fasterrcnn_mobilenet_v3_large_320_fpn(weights_backbone=None).eval()
    for layer in model.backbone.modules():  # without fitting statistics, all scores would be tied
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.train().momentum = 1
    with torch.no_grad():
        model(photos)
        model.roi_heads.box_predictor.cls_score.weight *= 10
        right = model.eval()(photos[-1:])[0]
    name = detection.FasterRCNN_MobileNet_V3_Large_320_FPN_Weights.DEFAULT.url.rpartition("/")[2]
    (cache := examples / "hub" / "checkpoints").mkdir(parents=True)
    torch.save(model.state_dict(), cache / name)

    folder = verified(examples, "detectors.py", env=os.environ | {"TORCH_HOME": str(examples)})
    found = folder({"images_0": photos[-1].numpy()})
    assert len(right["scores"]) > 5 and found["labels"].tolist() == right["labels"].tolist()
    np.testing.assert_allclose(found["boxes"], right["boxes"], atol=0.1)


def test_whisper_writes_what_generate_writes(examples):
    folder, name = examples / "whisper", "openai/whisper-tiny"

    def transcribe(*files):
        line = [sys.executable, "-X", "utf8", "-X", "importtime", "transcribe.py", *files]
        return subprocess.run(line, cwd=folder, capture_output=True, encoding="utf-8")

    assert "onnx-verify decoder.py --out" in transcribe("speech.wav").stderr  # too early
    for part in ("encoder", "decoder"):
        verified(folder, f"{part}.py", f"{part}_files")

    rate, speech = wavfile.read(folder / "speech.wav")
    sound = resample_poly(speech / 2**15, 16_000, rate).astype(np.float32)
    tone = np.sin(np.arange(48_000, dtype=np.float32) / 6) / 2  # its likeliest text is suppressed
    sounds = {"speech.wav": sound, "backwards.wav": sound[::-1], "tone.wav": tone}
    for file in ("backwards.wav", "tone.wav"):
        wavfile.write(folder / file, 16_000, np.stack([sounds[file]] * 2, axis=1))
    whisper = transformers.WhisperForConditionalGeneration.from_pretrained(name)
    processor = transformers.WhisperProcessor.from_pretrained(name)
    right = []
    for one in sounds.values():
        tokens = whisper.generate(**processor(one, sampling_rate=16_000, return_tensors="pt"))
        right.append(processor.decode(tokens[0], skip_special_tokens=True).strip())
    finished = transcribe(*sounds)
    assert finished.stdout.splitlines() == right and "railway station" in right[0]
    imported = {line.rpartition("|")[2].strip() for line in finished.stderr.splitlines()}
    assert "tokenizers" in imported and not imported & {"torch", "transformers"}

    rules = json.loads((folder / "generation.json").read_bytes()) | {"suppress_tokens": [1]}
    (folder / "generation.json").write_text(json.dumps(rules), encoding="utf-8")
    assert transcribe(*sounds).stdout.splitlines() != right

    wavfile.write(folder / "long.wav", 16_000, np.zeros(31 * 16_000, np.int16))
    assert "long.wav as a WAV file. It lasts 31.0 s" in transcribe("long.wav").stderr
