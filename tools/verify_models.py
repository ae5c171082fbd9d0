"""The models of verify_benchmark.py, with their inputs and their measures of quality."""

import importlib.util
import itertools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import course_utils as cu
from onnx_verify.run_model import Arrays
from onnx_verify.verification.given.settings import Measure

import numpy as np
import timm
import torch
import transformers
from scipy import signal
from scipy.io import wavfile
from torch import nn
from transformers import audio_utils

MIN_QUALITY = {"labels": 0.98, "cosine": 0.99}
RATE = 16_000


@dataclass
class Task:
    module: nn.Module
    quality: Measure
    small: Arrays
    large: Arrays
    tests: list[Arrays]  # for the quality. No calibration input is among them.
    calibration: list[Arrays]
    is_transformer: bool


class OneOutput(nn.Module):
    def __init__(self, model: nn.Module, names: Sequence[str], pick: Callable[..., Any]) -> None:
        super().__init__()
        self.model, self.names, self.pick = model, names, pick

    def forward(self, *tensors: torch.Tensor) -> torch.Tensor:
        inputs = dict(zip(self.names, tensors, strict=True))
        return self.pick(self.model(**inputs), inputs)


def _logits(result: Any, _: Any) -> torch.Tensor:
    return result.logits


def _sentence_vector(result: Any, inputs: Any) -> torch.Tensor:
    total = (result.last_hidden_state * inputs["attention_mask"][..., None]).sum(dim=1)
    return nn.functional.normalize(total, dim=1)


# Photos


def _on_photos(module: nn.Module, name: str, quality: Measure, is_transformer: bool) -> Task:
    def batches(photos: list[str], count: int, size: int) -> list[Arrays]:
        crops = cu.photo_batch(*cu.photo_crops(photos, count))
        return [{name: crops[start : start + size]} for start in range(0, count, size)]

    tests = batches(["cat", "coffee", "camera"], 56, 8)
    calibration = batches(["astronaut", "rocket"], 20, 1)
    small = {name: tests[0][name][:1]}
    return Task(module, quality, small, tests[0], tests, calibration, is_transformer)


def resnet(name: str) -> Task:
    return _on_photos(timm.create_model(name, pretrained=True), "x", "labels", False)


def dinov2() -> Task:
    model = transformers.AutoModel.from_pretrained("facebook/dinov2-small")
    module = OneOutput(model, ["pixel_values"], lambda result, _: result.pooler_output)
    return _on_photos(module, "pixel_values", "cosine", True)


# Texts


def _reviews() -> list[str]:
    things = ["The film", "This book", "Their new album", "Dinner in Paris", "Anna's concert"]
    verbs = ["was", "turned out to be", "is, I must say,"]
    opinions = ["wonderful", "a waste of time", "dull", "better than I had hoped", "not good"]
    opinions += ["funny and warm", "far too long", "a real pleasure", "awful", "quite charming"]
    reviews = [f"{' '.join(words)}." for words in itertools.product(things, verbs, opinions)]
    np.random.default_rng(0).shuffle(reviews)
    return reviews


def _news() -> list[str]:
    """With many names. In plain texts, "no entity" for every token would reach the quality."""
    people = ["Anna Berg", "Li Wei", "Carlos", "Priya Nair", "Tom Okafor"]
    deeds = ["joined Siemens", "left the United Nations", "taught Japanese", "wrote to Oxfam"]
    places = ["Paris", "New York", "Kenya", "Jordan", "Lake Geneva", "Washington", "Osaka"]
    news = [f"{a} {b} in {c}." for a, b, c in itertools.product(people, deeds, places)]
    np.random.default_rng(0).shuffle(news)
    return news


def on_texts(
    name: str,
    kind: Any,
    pick: Callable[..., Any],
    quality: Measure,
    short_texts: Callable[[], list[str]] = _reviews,
) -> Task:
    tokenizer, names = transformers.AutoTokenizer.from_pretrained(name), ["input_ids"]
    names.append("attention_mask")

    def tokens(texts: list[str], **options: Any) -> Arrays:
        arrays = tokenizer(texts, padding=True, return_tensors="np", **options)
        return {name: arrays[name].astype(np.int64) for name in names}

    text = (cu.paths.ASSETS / "passages.txt").read_text(encoding="utf-8")
    sentences, short = re.split(r"(?<=\.)\s+", text.strip()), short_texts()
    calibration = [tokens([one]) for one in sentences[:14] + short[:14]]
    held_out = sentences[14:] + short[14:]
    tests = [tokens(held_out[start : start + 16]) for start in range(0, len(held_out), 16)]
    pages = [" ".join(sentences[start:]) for start in range(14, 46, 4)]
    small, large = tokens([sentences[20]]), tokens(pages, truncation=True, max_length=128)
    module = OneOutput(kind.from_pretrained(name), names, pick)
    return Task(module, quality, small, large, tests, calibration, True)


# Speech


def _speech(seed: int, seconds: float) -> np.ndarray:
    """The example's sentence again and again, each time at another speed and loudness."""
    rate, sound = wavfile.read(cu.paths.COURSE / "verify" / "examples" / "whisper" / "speech.wav")
    random, parts = np.random.default_rng(seed), []
    for _ in range(int(seconds) + 1):
        length = int(len(sound) * RATE / rate * random.uniform(0.8, 1.25))
        parts.append(signal.resample(sound / 2**15, length) * random.uniform(0.2, 1))
    return np.concatenate(parts)[: int(seconds * RATE)].astype(np.float32)


def _on_speech(
    module: nn.Module,
    name: str,
    features: Callable[[np.ndarray], np.ndarray],
    quality: Measure,
    large: tuple[int, float],
    *,
    is_transformer: bool = True,
) -> Task:
    """`large` is the number of clips in the large input, and the seconds of each."""
    seeds = itertools.count()

    def clips(count: int, seconds: float) -> Arrays:
        return {name: np.stack([features(_speech(next(seeds), seconds)) for _ in range(count)])}

    calibration = [clips(1, 2) for _ in range(10)]
    tests = [clips(2, seconds) for seconds in (2, 3, 4)]
    return Task(module, quality, clips(1, 2), clips(*large), tests, calibration, is_transformer)


def whisper_encoder() -> Task:
    name = "openai/whisper-tiny"
    extractor = transformers.WhisperFeatureExtractor.from_pretrained(name)
    encoder = transformers.WhisperModel.from_pretrained(name).encoder
    module = OneOutput(encoder, ["input_features"], lambda result, _: result.last_hidden_state)

    def features(sound: np.ndarray) -> np.ndarray:
        return extractor(sound, sampling_rate=RATE).input_features[0]

    return _on_speech(module, "input_features", features, "cosine", (3, 30))


def wav2vec2() -> Task:
    model = transformers.Wav2Vec2ForCTC.from_pretrained("facebook/wav2vec2-base-960h")
    module = OneOutput(model, ["input_values"], _logits)
    return _on_speech(module, "input_values", lambda x: (x - x.mean()) / x.std(), "labels", (2, 6))


class VoiceEncoder(nn.Module):
    """Three LSTM layers that give a vector for the speaker. The weights are Resemblyzer's."""

    def __init__(self) -> None:
        super().__init__()
        self.lstm, self.linear = nn.LSTM(40, 256, 3, batch_first=True), nn.Linear(256, 256)

    def forward(self, mels: torch.Tensor) -> torch.Tensor:
        return nn.functional.normalize(self.linear(self.lstm(mels)[1][0][-1]).relu(), dim=1)


def voice_encoder() -> Task:
    if not (package := importlib.util.find_spec("resemblyzer")):
        raise OSError("Its weights come with `pip install --no-deps resemblyzer`.")
    stored = torch.load(Path(str(package.origin)).with_name("pretrained.pt"), map_location="cpu")
    module = VoiceEncoder()
    module.load_state_dict({name: stored["model_state"][name] for name in module.state_dict()})
    filters = audio_utils.mel_filter_bank(201, 40, 0, RATE / 2, RATE, "slaney", "slaney")

    def features(sound: np.ndarray) -> np.ndarray:
        window = audio_utils.window_function(400)
        mels = audio_utils.spectrogram(sound, window, 400, 160, power=2, mel_filters=filters)
        return mels.T.astype(np.float32)

    return _on_speech(module, "mels", features, "cosine", (16, 4), is_transformer=False)


TUNED_ON: dict[str, Callable[[], Task]] = {
    "resnet18": partial(resnet, "resnet18.a1_in1k"),
    "minilm": partial(
        on_texts,
        "sentence-transformers/all-MiniLM-L6-v2",
        transformers.AutoModel,
        _sentence_vector,
        "cosine",
    ),
    "distilbert": partial(
        on_texts,
        "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
        transformers.AutoModelForSequenceClassification,
        _logits,
        "labels",
    ),
    "dinov2": dinov2,
    "whisper_encoder": whisper_encoder,
    "voice_lstm": voice_encoder,
}
HELD_BACK: dict[str, Callable[[], Task]] = {
    "resnet50": partial(resnet, "resnet50.a1_in1k"),
    "bert_ner": partial(
        on_texts,
        "dslim/bert-base-NER",
        transformers.AutoModelForTokenClassification,
        _logits,
        "labels",
        _news,
    ),
    "wav2vec2": wav2vec2,
}
