"""Pretrained weights, fetched once through the Hugging Face client."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from .installation import SetupError

if TYPE_CHECKING:
    import torch


@dataclass(frozen=True)
class Download:
    repository: str
    file: str
    megabytes: int


DOWNLOADS = {"resnet18": Download("timm/resnet18.a1_in1k", "model.safetensors", 47)}


def fetch(name: str) -> Path:
    """The weights file of a model in DOWNLOADS. A cached copy is used without asking the hub."""
    from huggingface_hub import constants, hf_hub_download

    wanted = DOWNLOADS[name]
    with suppress(FileNotFoundError):
        return Path(hf_hub_download(wanted.repository, wanted.file, local_files_only=True))
    try:
        return Path(hf_hub_download(wanted.repository, wanted.file))
    except Exception as error:  # the client passes on whatever its HTTP library raises
        cause = error.__cause__ or error
        raise SetupError(
            f"The weights {wanted.repository}/{wanted.file} ({wanted.megabytes} MB) are not in "
            f"{constants.HF_HUB_CACHE}, and could not be downloaded.\n"
            f"Cause: {type(cause).__name__}: {cause}\n"
            "Connect to a network and run `onnx-course prepare` once; the course then works "
            "offline. If huggingface.co is blocked where you are, first set HF_ENDPOINT to the "
            "address of a mirror."
        ) from error


def load_resnet18() -> torch.nn.Module:
    """torchvision's ResNet-18 with ImageNet weights. Like any new module, it is in train mode."""
    from safetensors import SafetensorError
    from safetensors.torch import load_file
    from torchvision.models import resnet18

    path = fetch("resnet18")
    try:
        weights = load_file(path)
    except SafetensorError as error:
        raise SetupError(
            f"The weights file {path.resolve()} is damaged ({error}).\n"
            "Delete it and run `onnx-course prepare`."
        ) from error
    model = resnet18()
    model.load_state_dict(weights, strict=True)
    return model


def prepare_models() -> None:
    """Fetch every model, and load it to be sure that the copy is whole."""
    load_resnet18()
    print(f"ok {DOWNLOADS['resnet18'].repository}")
