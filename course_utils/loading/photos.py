"""The course's photos, and ResNet-18's view of them: preprocessing and class names."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import cycle, islice
from pathlib import Path
from typing import TYPE_CHECKING

from onnx_verify.common.comparison import to_array

import numpy as np

from ..paths import ASSETS

if TYPE_CHECKING:
    import torch
    from PIL import Image

PHOTOS = ("cat", "coffee", "camera", "astronaut", "rocket")
MEAN = (0.485, 0.456, 0.406)
STD = (0.229, 0.224, 0.225)


def load_photo(photo: str | Path) -> Image.Image:
    """One of PHOTOS, or the path of your own, upright and in RGB. Transparency becomes white."""
    from PIL import Image, ImageOps, UnidentifiedImageError

    path = next((ASSETS / "photos").glob(f"{photo}.*")) if photo in PHOTOS else Path(photo)
    if not path.is_file():
        raise FileNotFoundError(
            f"{str(photo)!r} is neither a file nor one of the course's photos: {', '.join(PHOTOS)}"
        )
    try:
        with Image.open(path) as image:
            ImageOps.exif_transpose(image, in_place=True)  # this also decodes it
    except UnidentifiedImageError as error:
        raise UnidentifiedImageError(
            f"{path} is damaged, or in a format such as HEIC that Pillow lacks. Save it as JPEG."
        ) from error
    except Image.DecompressionBombError as error:
        raise OSError(f"{path} has too many pixels to load. Save a smaller copy.") from error
    upright: Image.Image = image
    # Pillow would clip 16-bit grey to white. It opens a 16-bit PGM file in the mode I.
    if image.mode.startswith("I;16") or (image.format, image.mode) == ("PPM", "I"):
        deep = np.asarray(upright)
        if 0 < (bits := int(deep.max()).bit_length()) <= 14:  # it would be nearly black
            raise OSError(f"{path} uses only {bits} of its 16 bits. Save it with 8 bits a channel.")
        upright = Image.fromarray((deep >> 8).astype(np.uint8))
    if upright.mode in ("I", "F"):  # nothing says which value is white
        raise OSError(f"{path} holds floats or 32-bit integers. Save it with 8 bits a channel.")
    if upright.has_transparency_data:
        white = Image.new("RGBA", upright.size, "white")
        upright = Image.alpha_composite(white, upright.convert("RGBA"))
    return upright if upright.mode == "RGB" else upright.convert("RGB")


def usual_transforms() -> Callable[[Image.Image], torch.Tensor]:
    """torchvision's steps from a photo to what ResNet-18 was trained to see: [3, 224, 224]."""
    from torchvision import transforms

    return transforms.Compose(
        [
            transforms.Resize(235, transforms.InterpolationMode.BICUBIC),
            transforms.CenterCrop(224),
            transforms.ToTensor(),
            transforms.Normalize(MEAN, STD),
        ]
    )


def photo_batch(*photos: str | Path | Image.Image) -> np.ndarray:
    """Photos (by default all of PHOTOS) as ResNet-18 was trained to see them: [N, 3, 224, 224]."""
    preprocess = usual_transforms()
    images = (load_photo(p) if isinstance(p, str | Path) else p for p in photos or PHOTOS)
    return np.stack([preprocess(image).numpy() for image in images])


def photo_crops(photos: Sequence[str | Path], count: int) -> list[Image.Image]:
    """`count` random parts of the photos, taken in turn; the same ones on every call."""
    images = [*map(load_photo, photos)]
    random = np.random.default_rng(0)
    crops = []
    for image in islice(cycle(images), count):
        size = np.array(image.size) * random.uniform(0.5, 1)
        corner = (image.size - size) * random.random(2)
        crops.append(image.crop((*corner, *corner + size)))
    return crops


def class_names() -> list[str]:
    """The 1,000 ImageNet class names, in the order of the model's outputs."""
    from torchvision.models import ResNet18_Weights

    return list(ResNet18_Weights.IMAGENET1K_V1.meta["categories"])


def top_labels(logits: object) -> list[str]:
    """The name of the highest-scoring class in each row of logits [N, 1000]."""
    scores = to_array(logits)
    names = class_names()
    if scores.shape[1:] != (len(names),):
        raise ValueError(f"Expected logits of shape [N, {len(names)}], got {list(scores.shape)}")
    return [names[index] for index in scores.argmax(axis=1)]
