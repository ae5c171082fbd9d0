"""Pretrained weights and the browser's runtime. Each is fetched once, and is pinned."""

from __future__ import annotations

import hashlib
import os
import shutil
import tomllib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from onnx_verify.common.saving import replacing, save

from ..libraries import SetupError
from .npm import package_files

if TYPE_CHECKING:
    import torch

WEIGHTS = "model.safetensors"
TOKENIZER = ("tokenizer.json", "tokenizer_config.json")
FOLDER_VARIABLE = (
    "ONNX_COURSE_MODELS"  # names a folder from `copy_models`, to use in place of the hub
)
PINS = tomllib.loads(Path(__file__).with_name("pins.toml").read_text(encoding="utf-8"))
HUB_SECONDS = 30  # for the hub's first answer


@dataclass(frozen=True)
class Download:
    repository: str
    megabytes: int
    chapters: tuple[str, ...]  # the numbers of those that use it
    files: tuple[str, ...] = (WEIGHTS,)
    optional: bool = False  # a hand-round folder may lack it, and the course must still start
    from_npm: bool = False  # or else from the Hugging Face hub


class ModelMissing(SetupError):
    """A model's file is not on this machine, and cannot be fetched."""


DOWNLOADS = {
    "resnet18": Download(
        "timm/resnet18.a1_in1k", 47, ("00", "03", "07", "08", "09", "10", "11", "12", "16")
    ),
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
        ("12", "14"),
        (WEIGHTS, "config.json", *TOKENIZER),
    ),
    "detr": Download(
        "facebook/detr-resnet-50",
        167,
        ("12",),
        (WEIGHTS, "config.json", "preprocessor_config.json"),
    ),
    "smollm2": Download(
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        271,
        ("13",),
        (WEIGHTS, "config.json", "generation_config.json", *TOKENIZER),
        optional=True,
    ),
    "onnxruntime_web": Download(
        "onnxruntime-web",
        35,
        ("17",),
        ("ort.wasm.min.mjs", "ort-wasm-simd-threaded.mjs", "ort-wasm-simd-threaded.wasm"),
        optional=True,
        from_npm=True,
    ),
}


def _in_folder(wanted: Download, folder: str) -> list[Path]:
    paths = [Path(folder, wanted.repository, file).expanduser() for file in wanted.files]
    for path in paths:
        if not path.is_file():
            raise ModelMissing(
                f"The course was pointed at the models in {folder}, but {path} is missing. Copy "
                f"all that `onnx-course prepare --to` made, or unset {FOLDER_VARIABLE}."
            )
    return paths


def _damage(wanted: Download, paths: list[Path]) -> str:
    """Empty if these are the pinned bytes."""
    for path in paths:
        with path.open("rb") as file:
            found = hashlib.file_digest(file, "sha256").hexdigest()
        if found != (pinned := PINS[wanted.repository][path.name]):
            return (
                f"The model's {path.name} is damaged, or is another version: its SHA-256 starts "
                f"with {found[:12]}, and not with {pinned[:12]}.\nDelete {path.resolve()} and run "
                "`onnx-course prepare`, or copy it again if you were handed it."
            )
    return ""


def _require_pinned(wanted: Download, paths: list[Path]) -> list[Path]:
    if damage := _damage(wanted, paths):
        raise SetupError(damage)
    return paths


def _from_hub(wanted: Download) -> list[Path]:
    """The pinned bytes, from the pinned commit or from `main`. The cache is asked first.

    A `main` with other bytes is a newer version, which may be another project's to use.
    """
    from huggingface_hub import constants, get_session, hf_hub_download

    def fetch(revision: str, *, cached: bool) -> list[Path]:
        # All these models are public, and HF_ENDPOINT may be a stranger's mirror. So no token.
        download = partial(hf_hub_download, revision=revision, local_files_only=cached, token=False)
        return [Path(str(download(wanted.repository, file))) for file in wanted.files]

    def is_pinned(paths: list[Path]) -> bool:
        return not _damage(wanted, paths)

    pinned = PINS[wanted.repository]["revision"]
    with suppress(FileNotFoundError):
        return _require_pinned(wanted, fetch(pinned, cached=True))
    with suppress(FileNotFoundError):
        if is_pinned(paths := fetch("main", cached=True)):
            return paths
    try:
        # Any answer will do. With none, the client would go on trying for many minutes.
        get_session().head(constants.ENDPOINT, timeout=HUB_SECONDS)
        try:
            paths = fetch(pinned, cached=False)
        except Exception:  # the commit may be gone, and a mirror may know only `main`
            if is_pinned(paths := fetch("main", cached=False)):
                return paths
            raise
    except Exception as error:  # the client passes on whatever its HTTP library raises
        cause = error.__cause__ or error
        raise ModelMissing(
            f"The model {wanted.repository} ({wanted.megabytes} MB) is needed, as of commit "
            f"{pinned[:7]}. It is not in {constants.HF_HUB_CACHE}, and could not be downloaded.\n"
            f"Cause: {type(cause).__name__}: {cause}\n"
            "Connect to a network and run `onnx-course prepare` once; the course then works "
            "offline. If huggingface.co is blocked where you are, first set HF_ENDPOINT to the "
            "address of a mirror."
        ) from error
    return _require_pinned(wanted, paths)


def _cache_folder(wanted: Download) -> Path:
    """All lie in the Hugging Face client's cache, so that one setting moves them."""
    from huggingface_hub import constants
    from huggingface_hub.file_download import repo_folder_name

    if wanted.from_npm:
        version = PINS[wanted.repository]["revision"]
        return Path(constants.HF_ASSETS_CACHE, "onnx-course", wanted.repository, version)
    name = repo_folder_name(repo_id=wanted.repository, repo_type="model")
    return Path(constants.HF_HUB_CACHE, name)


def _from_npm(wanted: Download) -> list[Path]:
    paths = [_cache_folder(wanted) / file for file in wanted.files]
    if not all(map(Path.is_file, paths)):
        package = f"{wanted.repository}@{PINS[wanted.repository]['revision']}"
        try:
            contents = package_files(package, [f"dist/{file}" for file in wanted.files])
        except OSError as error:
            raise ModelMissing(
                f"{package} ({wanted.megabytes} MB) is needed, and could not be downloaded.\n"
                f"Cause: {error}\nConnect to a network and run `onnx-course prepare` once. To use "
                "a mirror, first set NPM_CONFIG_REGISTRY to its address."
            ) from error
        for path in paths:
            save(path, contents[path.name])
    return _require_pinned(wanted, paths)


def model_folder(name: str) -> Path:
    """The folder that holds the files of a model in DOWNLOADS. Fetches them if need be."""
    if name not in DOWNLOADS:
        raise ValueError(f"The course has no model {name!r}. It has: {', '.join(DOWNLOADS)}")
    wanted = DOWNLOADS[name]
    if folder := os.environ.get(FOLDER_VARIABLE):
        return _require_pinned(wanted, _in_folder(wanted, folder))[0].parent
    return (_from_npm if wanted.from_npm else _from_hub)(wanted)[0].parent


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


def models_used_in(chapters: Iterable[str]) -> list[str]:
    """The models that the chapters with these numbers load."""
    numbers = set(chapters)
    return [name for name, wanted in DOWNLOADS.items() if numbers & set(wanted.chapters)]


def model_variables() -> dict[str, str]:
    """The environment variables with which a process without a network finds the models."""
    from huggingface_hub import constants

    if folder := os.environ.get(FOLDER_VARIABLE):
        return {FOLDER_VARIABLE: str(Path(folder).expanduser().resolve())}
    caches = {name: getattr(constants, name) for name in ("HF_HUB_CACHE", "HF_ASSETS_CACHE")}
    places = {name: str(Path(cache).resolve()) for name, cache in caches.items()}
    return places | {"HF_HUB_OFFLINE": "1"}


def model_places() -> list[Path]:
    """What that process must be able to read: the course's models, and no others and no token."""
    if given := model_variables().get(FOLDER_VARIABLE):
        folders = [Path(given, wanted.repository) for wanted in DOWNLOADS.values()]
    else:
        folders = [_cache_folder(wanted).resolve() for wanted in DOWNLOADS.values()]
    links = [path for folder in folders for path in folder.rglob("*") if path.is_symlink()]
    return folders + [link.resolve() for link in links]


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
                f"it, except for the cells that load it in chapter {' and '.join(wanted.chapters)}."
            )
        else:
            model_folder(name)
            print(f"ok {wanted.repository}")


def copy_models(folder: Path) -> None:
    """Put every model into one folder of plain files, which can be handed round or shared."""
    for name, wanted in DOWNLOADS.items():
        if _left_out(wanted):
            continue
        source = model_folder(name)
        target = folder / wanted.repository
        target.mkdir(parents=True, exist_ok=True)
        if not target.samefile(source):
            for file in wanted.files:
                with replacing(target / file) as draft:
                    shutil.copyfile(source / file, draft)
