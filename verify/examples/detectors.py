"""torchvision's detectors. In three places, their Python code depends on the number of boxes.

Put three or more photos into the folder `photos`, and run `onnx-verify detectors.py`. For your
own Faster R-CNN or SSD, copy the patch, which ends at the line of dashes.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torchvision.models import detection
from torchvision.ops import boxes, nms, poolers
from torchvision.transforms.functional import to_tensor


def while_exporting(module: Any, name: str, repair: Callable[..., Any]) -> None:
    """PyTorch itself still runs the library's code, so the repair is compared with that."""
    usual = getattr(module, name)
    setattr(module, name, lambda *a: (repair if torch.compiler.is_exporting() else usual)(*a))


def nms_by_class(corners: Any, scores: Any, classes: Any, threshold: float) -> torch.Tensor:
    """Move each class's boxes apart by an offset, and call nms once."""
    reach = torch.cat([corners.flatten(), corners.new_zeros(1)]).abs().max()
    return nms(corners + classes[:, None] * (2 * reach + 1), scores, threshold)


def at_most(scores: torch.Tensor, count: int, axis: int) -> Any:
    return torch.sym_min(count, scores.shape[axis])


def pool_regions(maps: Any, regions: Any, size: Any, ratio: int, scales: Any, level_of: Any) -> Any:
    """Pool every region at every level, and choose among the results with a mask."""
    rois, levels = poolers._convert_to_roi_format(regions), level_of(regions)
    pairs = zip(maps, scales, strict=True)
    each = [poolers.roi_align(one, rois, size, scale, ratio) for one, scale in pairs]
    return sum(one * (levels == n)[:, None, None, None] for n, one in enumerate(each))


while_exporting(boxes, "batched_nms", nms_by_class)
while_exporting(detection._utils, "_topk_min", at_most)
while_exporting(poolers, "_multiscale_roi_align", pool_regions)
# --------------------------------------------------------------------------------------------------

# All pictures get one size. Resize yours in the same way, and scale the boxes back.
SUFFIXES = (".jpg", ".jpeg", ".png")
files = sorted(one for one in Path("photos").iterdir() if one.suffix.lower() in SUFFIXES)
assert len(files) >= 3, f"The folder photos needs three or more files that end in {SUFFIXES}."
pictures = [to_tensor(Image.open(file).convert("RGB").resize((320, 320))) for file in files]

subject = detection.fasterrcnn_mobilenet_v3_large_320_fpn(weights="DEFAULT")
inputs, *other_inputs = ({"images": [picture]} for picture in pictures)
output_names = ["boxes", "labels", "scores"]
