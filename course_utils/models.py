"""Pretrained weights, fetched once through the Hugging Face client."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from .installation import SetupError

if TYPE_CHECKING:
    import torch

WEIGHTS = "model.safetensors"
FOLDER_VARIABLE = (
    "ONNX_COURSE_MODELS"  # names a folder from `copy_models`, to use in place of the hub
)


@dataclass(frozen=True)
class Download:
    repository: str
    megabytes: int
    chapters: tuple[str, ...]  # the numbers of those that use it
    files: tuple[str, ...] = (WEIGHTS,)
    optional: bool = False  # a hand-round folder may lack it, and its chapters must then still run


class ModelMissing(SetupError):
    """A model's file is not on this machine, and cannot be fetched."""


DOWNLOADS = {
    "resnet18": Download("timm/resnet18.a1_in1k", 47, ("00", "03", "07", "08", "09", "10", "11")),
    "mobilenetv3_small": Download(
        "timm/mobilenetv3_small_100.lamb_in1k", 10, ("10", "11"), optional=True
    ),
    "mobilenetv3_large": Download("timm/mobilenetv3_large_100.ra_in1k", 22, ("11",), optional=True),
    "mobilenetv4_small": Download(
        "timm/mobilenetv4_conv_small.e2400_r224_in1k", 15, ("10", "11"), optional=True
    ),
    "minilm": Download(
        "sentence-transformers/all-MiniLM-L6-v2",
        91,
        ("12",),
        (WEIGHTS, "config.json", "tokenizer.json", "tokenizer_config.json"),
    ),
    "detr": Download(
        "facebook/detr-resnet-50",
        167,
        ("12",),
        (WEIGHTS, "config.json", "preprocessor_config.json"),
    ),
}


def _fetch_file(wanted: Download, file: str) -> Path:
    """A cached copy is used without asking the hub."""
    if folder := os.environ.get(FOLDER_VARIABLE):
        path = Path(folder, wanted.repository, file).expanduser()
        if not path.is_file():
            raise ModelMissing(
                f"The course was pointed at the models in {folder}, but {path} is missing. Copy "
                f"all that `onnx-course prepare --to` made, or unset {FOLDER_VARIABLE}."
            )
        return path

    from huggingface_hub import constants, hf_hub_download

    with suppress(FileNotFoundError):
        return Path(hf_hub_download(wanted.repository, file, local_files_only=True))
    try:
        return Path(hf_hub_download(wanted.repository, file))
    except Exception as error:  # the client passes on whatever its HTTP library raises
        cause = error.__cause__ or error
        raise ModelMissing(
            f"The model {wanted.repository} ({wanted.megabytes} MB) is needed. Its {file} is not "
            f"in {constants.HF_HUB_CACHE}, and could not be downloaded.\n"
            f"Cause: {type(cause).__name__}: {cause}\n"
            "Connect to a network and run `onnx-course prepare` once; the course then works "
            "offline. If huggingface.co is blocked where you are, first set HF_ENDPOINT to the "
            "address of a mirror."
        ) from error


def model_folder(name: str) -> Path:
    """The folder that holds the files of a model in DOWNLOADS. Fetches them if need be."""
    from safetensors import SafetensorError, safe_open

    if name not in DOWNLOADS:
        raise ValueError(f"The course has no model {name!r}. It has: {', '.join(DOWNLOADS)}")
    wanted = DOWNLOADS[name]
    weights = {file: _fetch_file(wanted, file) for file in wanted.files}[WEIGHTS]
    try:
        safe_open(weights, "numpy")
    except SafetensorError as error:
        raise SetupError(
            f"The weights file {weights.resolve()} is damaged ({error}).\n"
            "Delete it and run `onnx-course prepare`, or copy it again if you were handed it."
        ) from error
    return weights.parent


def load_resnet18() -> torch.nn.Module:
    """torchvision's ResNet-18 with ImageNet weights. Like any new module, it is in train mode."""
    from safetensors.torch import load_file
    from torchvision.models import resnet18

    weights = load_file(model_folder("resnet18") / WEIGHTS)
    model = resnet18()
    model.load_state_dict(weights, strict=True)
    return model


def load_classifier(name: str) -> torch.nn.Module:
    """ResNet-18 or a MobileNet, by its name in DOWNLOADS, with ImageNet weights and in eval mode.

    All take the same input, `photo_batch`, and give logits for the same 1,000 classes.
    """
    import timm
    from safetensors.torch import load_file

    weights = load_file(model_folder(name) / WEIGHTS)
    model = timm.create_model(DOWNLOADS[name].repository.removeprefix("timm/"))
    model.load_state_dict(weights, strict=True)
    return model.eval()


def has_model(name: str) -> bool:
    """Is this model here, or can it be fetched? A damaged copy is an error, and not a "no"."""
    try:
        model_folder(name)
    except ModelMissing:
        return False
    return True


def models_used_by(chapters: Iterable[Path]) -> list[str]:
    numbers = {chapter.name[:2] for chapter in chapters}
    return [name for name, wanted in DOWNLOADS.items() if numbers & set(wanted.chapters)]


def _left_out(wanted: Download) -> bool:
    """Is this an optional model, and the hand-round folder was made without it?"""
    folder = os.environ.get(FOLDER_VARIABLE)
    if not (folder and wanted.optional):
        return False
    return not Path(folder, wanted.repository).expanduser().exists()


def prepare_models(names: Iterable[str] = DOWNLOADS) -> None:
    """Fetch these models, by default all, and make sure that each copy is whole."""
    for name in names:
        wanted = DOWNLOADS[name]
        if _left_out(wanted):
            print(
                f"-- {wanted.repository} is not in the folder of models. The course runs without "
                f"it, and says what it leaves out in chapter {' and '.join(wanted.chapters)}."
            )
        else:
            model_folder(name)
            print(f"ok {wanted.repository}")


def copy_models(folder: Path) -> None:
    """Put every model into one folder of plain files, which can be handed round or shared."""
    for name, wanted in DOWNLOADS.items():
        if _left_out(wanted):
            continue
        source, target = model_folder(name), folder / wanted.repository
        target.mkdir(parents=True, exist_ok=True)
        if not target.samefile(source):
            for file in wanted.files:
                shutil.copyfile(source / file, target / file)
