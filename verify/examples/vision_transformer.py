"""A vision transformer with its preprocessing in the graph. It takes a photo of any size, as uint8.

Put three or more photos of different things into the folder `photos`, and run
`onnx-verify vision_transformer.py`.
"""

from pathlib import Path

import numpy as np
import torch
from PIL import Image
from transformers import AutoImageProcessor, AutoModelForImageClassification

NAME = "google/vit-base-patch16-224"
processor = AutoImageProcessor.from_pretrained(NAME)
model = AutoModelForImageClassification.from_pretrained(NAME)


class WithPreprocessing(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.model = model
        self.mean, self.std = torch.tensor(processor.image_mean), torch.tensor(processor.image_std)

    def forward(self, photo: torch.Tensor) -> torch.Tensor:
        """`photo` is [height, width, 3], in RGB."""
        pixels = ((photo / 255 - self.mean) / self.std).permute(2, 0, 1)[None]
        # Not antialias=True, which OpenVINO ignores. A mean over each area also smooths.
        pixels = torch.nn.functional.interpolate(pixels, model.config.image_size, mode="area")
        return self.model(pixels).logits


def original(photo: torch.Tensor) -> torch.Tensor:
    """The library's own steps. Its resize is not ours, so the two can only be close.

    The report will say that verify cannot trace this function. It tries many sizes instead.
    """
    return model(**processor(Image.fromarray(photo.numpy()), return_tensors="pt")).logits


SUFFIXES = (".jpg", ".jpeg", ".png")
files = sorted(one for one in Path("photos").iterdir() if one.suffix.lower() in SUFFIXES)
assert len(files) >= 3, f"The folder photos needs three or more files that end in {SUFFIXES}."
photos = [np.array(Image.open(file).convert("RGB")) for file in files]
subject = WithPreprocessing()
inputs, *other_inputs = ({"photo": photo} for photo in photos)
dynamic_shapes = {"photo": {0: "height", 1: "width"}}
output_names = ["logits"]
lossy, quality, min_quality = True, "cosine", 0.98
