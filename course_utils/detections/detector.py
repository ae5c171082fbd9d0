"""A small anchor-based detector of digits. It stops short of non-maximum suppression."""

import torch
from torch import nn

STRIDE = 8  # pixels between two cells of the grid
ANCHOR_SIDES = (16.0, 24.0)  # each cell starts from two square boxes
CLASSES = 10
# For each convolution: its output channels, its stride and its dilation.
SMALL = ((16, 2, 1), (32, 2, 1), (48, 2, 1), (48, 1, 1), (48, 1, 1))
# With dilation, a cell sees the whole of a digit that fills a picture of 128 × 128 pixels.
LARGE = ((16, 2, 1), (32, 2, 1), (32, 1, 1), (64, 2, 1), *((64, 1, gap) for gap in (1, 2, 4, 1)))


def anchors(rows: int, columns: int) -> torch.Tensor:
    """Centre x, centre y and side of each anchor: [rows × columns × 2, 3]."""
    ys, xs = (
        (torch.arange(count, dtype=torch.float32) + 0.5) * STRIDE for count in (rows, columns)
    )
    y, x, side = torch.meshgrid(ys, xs, torch.tensor(ANCHOR_SIDES), indexing="ij")
    return torch.stack([x, y, side], dim=-1).reshape(-1, 3)


class DigitDetector(nn.Module):
    """Images [B, 1, H, W] -> boxes [B, N, 4] as x1, y1, x2, y2, and scores [B, 10, N]."""

    def __init__(self, plan: tuple[tuple[int, int, int], ...] = SMALL) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        before = 1
        for after, stride, dilation in plan:
            convolution = nn.Conv2d(before, after, 3, stride, dilation, dilation, bias=False)
            layers += [convolution, nn.BatchNorm2d(after), nn.ReLU()]
            before = after
        self.backbone = nn.Sequential(*layers)
        self.head = nn.Conv2d(before, len(ANCHOR_SIDES) * (5 + CLASSES), 1)

    def predict(self, images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """For each anchor: its box, the logit for "a digit is here", and the logits for which."""
        maps = self.head(self.backbone(images))
        grid = anchors(maps.shape[2], maps.shape[3])
        raw = maps.permute(0, 2, 3, 1).reshape(-1, grid.shape[0], 5 + CLASSES)
        centre = grid[:, :2] + raw[..., :2] * STRIDE
        half = grid[:, 2:] / 2 * raw[..., 2:4].exp()
        return torch.cat([centre - half, centre + half], dim=-1), raw[..., 4:5], raw[..., 5:]

    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        boxes, here, which = self.predict(images)
        return boxes, (here.sigmoid() * which.softmax(dim=-1)).transpose(1, 2)
