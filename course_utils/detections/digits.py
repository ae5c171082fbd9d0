"""Scenes of handwritten digits with known boxes, and the detector that was trained on them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ..paths import ASSETS

if TYPE_CHECKING:
    from .detector import DigitDetector

WEIGHTS = ASSETS / "digit_detector.safetensors"
PAGE_WEIGHTS = ASSETS / "page_detector.safetensors"
HELD_OUT = 400  # the last of scikit-learn's 1,797 digits; training never sees them


@dataclass(frozen=True, repr=False)
class Scenes:
    images: np.ndarray  # float32 [count, 1, side, side], from 0 to 1
    truth: list[np.ndarray]  # for each scene, a row (x1, y1, x2, y2, digit) for each digit


def digit_scenes(count: int, *, side: int = 64, seed: int = 0, training: bool = False) -> Scenes:
    """Each scene has one to four digits for every 64 × 64 pixels, on a noisy ground."""
    from PIL import Image
    from sklearn.datasets import load_digits

    if side < 32 or side % 8:
        raise ValueError(f"`side` must be a multiple of 8, and at least 32; got {side}")
    digits = load_digits()
    split = len(digits.target) - HELD_OUT
    pool = range(split) if training else range(split, len(digits.target))
    random = np.random.default_rng(seed)
    images = 0.15 * random.random((count, 1, side, side), dtype=np.float32)
    truth = []
    for image in images[:, 0]:
        taken = np.zeros((side, side), bool)
        rows = []
        for _ in range(random.integers(2, 5) * max(side // 64, 1) ** 2):
            which = random.integers(pool.start, pool.stop)
            size = int(random.integers(14, 27))
            x, y = random.integers(0, side - size + 1, 2)
            place = np.s_[y : y + size, x : x + size]
            if taken[place].mean() > 0.15:
                continue
            small = Image.fromarray(digits.images[which].astype(np.float32) / 16)
            ink = np.asarray(small.resize((size, size), Image.Resampling.BILINEAR))
            image[place] = np.maximum(image[place], ink)
            taken[place] = True
            rows.append((x, y, x + size, y + size, digits.target[which]))
        truth.append(np.array(rows, np.float32))
    return Scenes(images, truth)


def load_detector(*, for_page: bool = False) -> DigitDetector:
    """Chapter 06's detector or chapter 17's, in eval mode. tools/train_detector.py trained both."""
    from safetensors.torch import load_file

    from .detector import LARGE, SMALL, DigitDetector

    detector = DigitDetector(LARGE if for_page else SMALL)
    detector.load_state_dict(load_file(PAGE_WEIGHTS if for_page else WEIGHTS))
    return detector.eval()
