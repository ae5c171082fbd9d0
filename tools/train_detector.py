"""Train a digit detector from a fixed seed, and report AP50 on scenes that it has not seen.

Without --page it is chapter 06's detector. page_benchmark.py tests the page's on real handwriting.
"""

import argparse
from collections.abc import Iterator
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

import course_utils as cu
from course_utils.detections.detector import LARGE, STRIDE, DigitDetector, anchors
from course_utils.detections.digits import PAGE_WEIGHTS, WEIGHTS
from course_utils.exercises.chapter_code import definitions

import numpy as np
import page_scenes
import torch
from safetensors.torch import save
from torch.nn import functional as F
from torchvision import ops

BATCH = 32
Batch = tuple[torch.Tensor, torch.Tensor]  # images, and the target of each anchor


def assign(truth: np.ndarray) -> torch.Tensor:
    """For each anchor, the row of the digit that it should find. Its class is -1 for none."""
    grid, rows = anchors(8, 8), torch.from_numpy(truth)
    squares = torch.cat([grid[:, :2] - grid[:, 2:] / 2, grid[:, :2] + grid[:, 2:] / 2], dim=1)
    overlap = ops.box_iou(squares, rows[:, :4])
    best, which = overlap.max(dim=1)
    positive = best > 0.4
    positive[overlap.argmax(dim=0)] = True
    targets = rows[which]
    targets[~positive, 4] = -1
    return targets


def assign_by_centre(truth: np.ndarray) -> torch.Tensor:
    """The same for digits of any size: an anchor should find the digit whose centre is near it."""
    cells = page_scenes.SIDE // STRIDE
    grid, rows = anchors(cells, cells), torch.from_numpy(truth)
    if not len(rows):
        return torch.full((len(grid), 5), -1.0)
    reach = (0.2 * (rows[:, 2:4] - rows[:, :2])).clamp(min=0.65 * STRIDE)
    offsets = grid[:, None, :2] - (rows[:, :2] + rows[:, 2:4]) / 2
    distance, which = (offsets.abs() / reach).amax(dim=2).min(dim=1)
    targets = rows[which]
    targets[distance > 1, 4] = -1
    return targets


def batches(steps: int) -> Iterator[Batch]:
    scenes = cu.digit_scenes(8 * steps, seed=1, training=True)
    images, targets = torch.from_numpy(scenes.images), torch.stack([*map(assign, scenes.truth)])
    while True:
        chosen = torch.randint(len(images), (BATCH,))
        yield images[chosen], targets[chosen]


@cache
def chapter_17() -> Any:
    with torch.random.fork_rng():  # the chapter builds a model, which draws random numbers
        return definitions("17_outside_python")


def prepared_scenes(count: int, seed: int) -> tuple[torch.Tensor, list[np.ndarray]]:
    """Scenes for the page, after chapter 17's own preprocessing."""
    random = np.random.default_rng(seed)
    squares, truth = zip(*(page_scenes.scene(random) for _ in range(count)), strict=True)
    as_channels = torch.from_numpy(np.stack(squares, axis=2))[None].permute(0, 3, 1, 2)  # is faster
    return chapter_17().even_out(as_channels).transpose(0, 1).contiguous(), list(truth)


def page_batches(steps: int) -> Iterator[Batch]:
    """Each scene is used three times, with either sign, as ink may be light or dark."""
    for seed in range(1, steps + 1):
        images, truth = prepared_scenes(32 * BATCH, seed)
        targets = torch.stack([*map(assign_by_centre, truth)])
        for _ in range(3):
            for chosen in torch.randperm(len(images)).split(BATCH):
                signs = 2 * torch.randint(2, (BATCH, 1, 1, 1)) - 1
                yield signs * images[chosen], targets[chosen]


def train(detector: DigitDetector, data: Iterator[Batch], steps: int, bfloat16: bool) -> None:
    optimiser = torch.optim.AdamW(detector.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-2, total_steps=steps)
    for images, targets in islice(data, steps):
        with torch.autocast("cpu", enabled=bfloat16):
            boxes, here, which = (part.float() for part in detector.predict(images))
        positive = targets[..., 4] >= 0
        wanted = targets[positive]
        loss = (
            5 * F.binary_cross_entropy_with_logits(here[..., 0], positive.float())
            + F.cross_entropy(which[positive], wanted[:, 4].long())
            + 2 * ops.generalized_box_iou_loss(boxes[positive], wanted[:, :4], "mean")
        )
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
    detector.eval()


@torch.no_grad()
def evaluate(detector: DigitDetector, images: torch.Tensor, truth: list[np.ndarray]) -> float:
    found = []
    for boxes, scores in zip(*detector(images), strict=True):
        digits, places = torch.where(scores > 0.1)
        rows = torch.column_stack([boxes[places], scores[digits, places], digits])
        found.append(rows[ops.batched_nms(rows[:, :4], rows[:, 4], digits, 0.5)])
    return cu.ap50(found, truth)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--page", action="store_true", help="train chapter 17's detector")
    parser.add_argument("--steps", type=int, help="default: 2000, or 14000 with --page")
    parser.add_argument("--bfloat16", action="store_true", help="faster, if the processor has it")
    parser.add_argument("--output", type=Path, help="default: the course's own weights")
    options = parser.parse_args()
    torch.set_num_threads(1)  # so that the result does not depend on the number of cores
    torch.manual_seed(0)
    if options.page:
        steps, output = options.steps or 14000, options.output or PAGE_WEIGHTS
        detector, data = DigitDetector(LARGE), page_batches(steps)
        detector.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        images, truth = prepared_scenes(300, seed=0)
    else:
        steps, output = options.steps or 2000, options.output or WEIGHTS
        detector, data, scenes = DigitDetector(), batches(steps), cu.digit_scenes(300)
        images, truth = torch.from_numpy(scenes.images), scenes.truth
    train(detector, data, steps, options.bfloat16)
    weights = {name: value.contiguous() for name, value in detector.state_dict().items()}
    output.write_bytes(save(weights))  # save_file would make it private
    print(f"AP50 on held-out scenes: {evaluate(detector, images, truth):.3f}")


if __name__ == "__main__":
    main()
