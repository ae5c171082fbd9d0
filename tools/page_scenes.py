"""Generated drawings and photos of digits, on which train_detector.py trains the page's model."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

from course_utils.detections.digits import HELD_OUT
from course_utils.paths import ASSETS

import matplotlib
import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFont
from scipy.interpolate import CubicSpline
from scipy.ndimage import gaussian_filter
from sklearn.datasets import load_digits

SIDE = 128
FINE = 3  # ink is drawn this many times larger, and then reduced
Y, X = np.mgrid[:SIDE, :SIDE].astype(np.float32)

# Ways to write each digit. "27" is the point x = 2, y = 7 of a grid from 0 to 9, with y downwards.
# A smooth line goes through the points. "|" starts a new line, at a corner or after a lift.
SHAPES = {
    0: [
        "50 12 05 18 49 88 95 82 50",
        "60 22 06 29 68 94 71 40",
        "40 13 06 39 78 94 71",
        "70 31 05 28 59 96 82 40 12",
        "50 13 07 49 87 93 60 32",
        "31 04 18 59 87 93 60 21 24",
        "32 05 18 49 87 94 71 30 01",
    ],
    1: [
        "50 59",
        "50 54 49",
        "31 50|50 59",
        "23 60|60 69",
        "04 42 70|70 79",
        "06 43 70|70 69",
        "22 50|50 59|19 99",
        "13 32 50|50 59|29 59 88",
        "14 42 60|60 49|09 99",
    ],
    2: [
        "12 30 60 82 65 09|09 99",
        "12 40 71 74 48 19 07 26 58 99",
        "11 50 81 54 09|09 48 99",
        "23 11 40 71 64 37 19 49 98",
        "21 50 72 56 29 08 27 58 79 98",
        "10 50 62 36 08 29 98",
        "02 20 51 54 19|19 38 69 97",
        "33 22 40 70 83 57 19 07 37 89",
    ],
    3: [
        "11 40 71 73 34|34 75 97 69 29 08",
        "10 80|80 34|34 74 97 69 18",
        "20 60 72 34|34 85 87 49 09",
        "12 30 70 82 54|54 86 78 39 07",
        "11 50 71 53 44 65 87 59 18",
        "00 50 71 24|24 64 96 78 29",
        "21 50 82 55 25|25 55 87 69 39",
        "11 40 61 33|33 74 96 68 29 07",
    ],
    4: [
        "60 06|06 96|60 69",
        "20 05|05 95|71 79",
        "10 13 25 55 84|80 89",
        "50 06|06 96|64 69",
        "70 79|70 24 06 36 96",
        "40 13 05 35 85|72 59",
        "10 04|04 84|80 84 79",
        "50 23 06 37 96|74 59",
        "30 14 16 56 74|73 79",
        "40 05|05 46 94|62 69",
    ],
    5: [
        "20 14|14 53 85 87 59 18|20 90",
        "90 40 21 23 64 87 59 08",
        "80 20|20 13|13 54 86 68 29 08",
        "21 24|24 64 86 69 29 07|31 90",
        "30 23 44 76 68 39 08|30 61 90",
        "10 15|15 43 74 87 59 29|10 80",
        "90 31|31 34|34 66 58 29 07",
        "20 13 54 77 49 18|41 90",
    ],
    6: [
        "70 32 06 28 59 87 75 45 17",
        "81 50 22 05 28 59 87 75 44 15",
        "50 23 07 39 78 96 65 37 39",
        "60 24 17 39 68 76 56 18",
        "40 13 06 29 69 97 75 46 48",
        "80 42 15 18 49 77 55 15",
        "30 04 18 59 97 84 55 38",
    ],
    7: [
        "00 90|90 39",
        "01 40 90|90 64 49",
        "00 80|80 49|25 95",
        "03 00|00 90|90 55 49",
        "01 20 51 80|80 65 39|15 94",
        "11 50 81 74 59",
        "10 70|70 69|35 95",
        "12 10|10 80|80 59|25 95",
        "00 40 71 65 49|16 55 94",
        "01 30 60|60 55 39|06 45 95",
    ],
    8: [
        "71 40 11 23 66 78 49 18 26 63 81",
        "50 21 23 54 83 81 50|54 15 07 49 88 86 54",
        "60 21 23 55 77 49 17 45 72 90",
        "80 40 12 44 87 69 29 16 54 82 60",
        "44 12 30 70 82 44 07 29 69 77 44",
        "20 12 45 67 49 28 45 72 70",
        "61 30 01 23 76 98 59 17 35 62 61",
        "40 11 23 45 48 29 17 34 62 90",
        "70 30 12 45 77 59 28 36 73",
    ],
    9: [
        "81 50 11 03 35 73 81|81 79",
        "81 40 11 13 44 82|81 86 69 39 08",
        "70 31 03 24 62 80|80 64 49",
        "84 45 13 21 50 82 85 68 29",
        "61 30 01 13 43 71|71 85 77 49 18",
        "72 50 21 13 34 73|71 75 89",
        "80 30 02 24 63 81|81 87 59 19",
        "63 24 02 30 71 83 66 39",
        "71 50 31 32 53 71|71 85 78 49 08",
        "80 50 22 43 72 80|80 85 68 39 09",
    ],
}
FONTS = ("DejaVuSans", "DejaVuSans-Bold", "DejaVuSerif", "STIXGeneral", "cmss10", "cmtt10")


@cache
def spline(count: int) -> np.ndarray:
    """The matrix that turns `count` points into a smooth line through them."""
    return CubicSpline(range(count), np.eye(count))(np.linspace(0, count - 1, 4 * count - 3))


def written(digit: int, height: float, pen: float, random: Generator) -> Image.Image:
    """One of SHAPES, with its points moved, and then bent, slanted and turned."""
    moved = random.normal(0, random.uniform(0.1, 0.55), (10, 10, 2))
    lines = []
    for line in SHAPES[digit][random.integers(len(SHAPES[digit]))].split("|"):
        grid = np.array([[int(x), int(y)] for x, y in map(tuple, line.split())])
        points = grid + moved[grid[:, 0], grid[:, 1]] + random.normal(0, 0.12, 2)
        is_angular = random.random() < 0.08  # as a quick move of a mouse is
        lines.append((points if is_angular else spline(len(points)) @ points) / 9 - 0.5)
    waves, phases = random.normal(0, 3, (2, 2)), random.uniform(0, 7, 2)
    bend, taper = random.normal(0, 0.05, 2), random.normal(0, 0.25)
    width, slant, turn = random.uniform(0.35, 1.1), random.normal(-0.08, 0.2), random.normal(0, 0.1)
    waist = random.normal(0, 0.3)  # makes the upper half larger or smaller than the lower one
    for line in lines:
        line[:, 1] += waist * (0.25 - line[:, 1] ** 2)
        line += bend * np.sin(line @ waves + phases)
        line[:, 0] *= 1 + taper * line[:, 1]
        line[:] = line @ [[width, turn], [slant - turn, 1]]
    low, high = np.vstack(lines).min(axis=0), np.vstack(lines).max(axis=0)
    scale = (height - pen) / (high - low)[1]
    image = Image.new("L", [int(length + pen + 2) for length in scale * (high - low)])
    draw, shade = ImageDraw.Draw(image), random.uniform(170, 255)
    for line in lines:
        pixels = (line - low) * scale + pen / 2 + 1
        fill = int(min(shade * random.uniform(0.9, 1.3), 255))
        draw.line(pixels.ravel().tolist(), fill, round(pen))
        for centre in pixels.tolist() if pen > 3 else []:
            draw.circle(centre, pen / 2 - 0.7, fill)
    return image


@cache
def bitmaps(kind: str, digit: int) -> list[Image.Image]:
    if kind == "scanned":
        digits = load_digits()
        chosen = digits.images[:-HELD_OUT][digits.target[:-HELD_OUT] == digit]
        return [Image.fromarray((15.9 * one).astype(np.uint8)) for one in chosen]
    images = [Image.new("L", (96, 96)) for _ in FONTS]
    for image, name in zip(images, FONTS, strict=True):
        font = ImageFont.truetype(Path(matplotlib.get_data_path(), f"fonts/ttf/{name}.ttf"), 80)
        ImageDraw.Draw(image).text((8, 80), str(digit), 255, font, anchor="ls")
    return [image.crop(image.getbbox()) for image in images]


def pasted(kind: str, digit: int, height: float, random: Generator) -> Image.Image:
    """A "scanned" digit of scikit-learn's, or a "printed" one."""
    image = bitmaps(kind, digit)[random.integers(len(bitmaps(kind, digit)))]
    width = height * image.width / image.height * random.uniform(0.75, 1.1)
    image = image.resize((int(width), int(height)), Image.Resampling.BILINEAR)
    if kind == "scanned" and random.random() < 0.5:  # sharp, as a marker writes
        edge = random.uniform(80, 140)
        image = image.point(np.clip(6 * (np.arange(256) - edge), 0, 255).astype(int).tolist())
    return image.rotate(random.normal(0, 6), Image.Resampling.BILINEAR, expand=True)


def glyphs(height: float, random: Generator) -> Iterator[tuple[int, Image.Image]]:
    """Digits without end, all from one pen."""
    kind = random.choice(["written", "scanned", "printed"], p=[0.83, 0.12, 0.05])
    pen = max(height * np.exp(random.uniform(np.log(0.02), np.log(0.21))), 1)
    while True:
        digit, size = int(random.integers(10)), height * random.uniform(0.8, 1.15)
        is_written = kind == "written"
        image = (
            written(digit, size, pen, random) if is_written else pasted(kind, digit, size, random)
        )
        yield digit, image.crop(image.getbbox())


def ink_on(width: int, height: int, random: Generator) -> tuple[np.ndarray, list[list[float]]]:
    """Ink from 0 to 1, in lines or scattered, and (x1, y1, x2, y2, digit) for each digit."""
    size = np.exp(random.uniform(np.log(8), np.log(min(width, height) * 0.92)))
    sheet = Image.new("L", (FINE * width, FINE * height))
    rows: list[list[float]] = []
    source, after = glyphs(FINE * size, random), None
    is_column = random.random() < 0.15
    count = 0 if random.random() < 0.06 else random.integers(1, 3 + int(190 / size))
    for _ in range(count):
        digit, image = next(source)
        w, h = image.width / FINE, image.height / FINE
        for _attempt in range(6):
            x, y = random.random(2) * (width - w, height - h)
            if after and random.random() < 0.85:
                x = after[2] + size * random.uniform(-0.03, 0.45)
                y = after[1] + size * random.normal(0, 0.08)
                if is_column:
                    x, y = after[0] + y - after[1], after[3] + x - after[2]
            after = None
            fits = 0 <= x <= width - w and 0 <= y <= height - h
            gap = 0.04 * size
            if fits and all(
                x + gap > r[2] or x + w - gap < r[0] or y > r[3] or y + h < r[1] for r in rows
            ):
                sheet.paste(255, (int(FINE * x), int(FINE * y)), image)
                rows.append(after := [x, y, x + w, y + h, digit])
                break
    for _ in range(random.integers(6) * (random.random() < 0.2)):  # specks
        centre = (random.random(2) * sheet.size).tolist()
        ImageDraw.Draw(sheet).circle(centre, random.uniform(1, 6), int(random.integers(256)))
    for row in rows:  # the box of a 1 must not be so narrow that NMS keeps two of them
        more = max(0.4 * (row[3] - row[1]) - (row[2] - row[0]), 0) / 2
        row[:4] = row[0] - more - 1, row[1] - 1, row[2] + more + 1, row[3] + 1
    return np.asarray(sheet.reduce(FINE), np.float32) / 255, rows


def clouds(cells: tuple[int, int], random: Generator) -> np.ndarray:
    coarse = Image.fromarray(random.standard_normal(cells, np.float32))
    return np.asarray(coarse.resize((SIDE, SIDE), Image.Resampling.BICUBIC))


def along(angle: float) -> np.ndarray:
    """Each pixel's distance from a line through the middle."""
    return (X - SIDE / 2) * float(np.cos(angle)) + (Y - SIDE / 2) * float(np.sin(angle))


@cache
def photos() -> list[Image.Image]:
    return [Image.open(file).convert("L") for file in sorted((ASSETS / "photos").iterdir())]


def table(random: Generator) -> np.ndarray:
    """What lies around the paper: a grain, or a piece of one of the course's photos."""
    if random.random() < 0.6:
        grain = clouds(tuple(random.integers(2, 70, 2)), random)
        return random.random() + random.uniform(0, 0.06) * grain
    photo = photos()[random.integers(len(photos()))]
    side = random.uniform(100, min(photo.size))
    x, y = random.random(2) * np.subtract(photo.size, side)
    piece = photo.resize((SIDE, SIDE), Image.Resampling.BOX, (x, y, x + side, y + side))
    return np.rot90(np.asarray(piece, np.float32) / 255, int(random.integers(4)))


def photograph(ink: np.ndarray, area: np.ndarray, random: Generator) -> np.ndarray:
    """The ink on paper that covers `area` at least, with rules, a table, shadows and noise."""
    paper = random.uniform(0.25, 1)
    pen = paper * random.uniform(0, 0.7)
    if random.random() < 0.2:  # a light pen
        paper = random.uniform(0.05, 0.5)
        pen = random.uniform(paper + 0.25, 1)
    grey = np.full((SIDE, SIDE), paper, np.float32)
    if random.random() < 0.25:
        angle, step = random.normal(0, 0.07), random.uniform(4, 30)
        depth = (pen - paper) * random.uniform(0.05, 0.4) * ink.max(initial=0.4)
        for turn in (np.pi / 2, 0)[: random.integers(1, 3)]:
            distance = np.abs((along(angle + turn) + random.uniform(0, step)) % step - step / 2)
            grey += depth * np.clip(1 - distance, 0, 1)
    grey += (pen - grey) * ink * (1 + random.uniform(0, 0.15) * clouds((40, 40), random))
    if random.random() < 0.4:
        sheet, angle = np.ones_like(grey), random.normal(0, 0.1)
        for turn in np.arange(4) * np.pi / 2:
            distance = along(angle + turn + random.normal(0, 0.04))
            edge = distance[area].max() + random.uniform(0, 12)
            sheet *= np.clip(edge - distance, 0, 1)
        grey = sheet * grey + (1 - sheet) * table(random)
    for _ in range(random.integers(3)):  # shadows and folds
        distance = along(random.uniform(0, 7)) + random.uniform(-50, 50)
        if random.random() < 0.3:  # round, as that of a head or a hand is
            x, y = random.uniform(0, SIDE, 2).tolist()
            distance = random.uniform(20, 70) - np.hypot(X - x, Y - y)
        distance += random.uniform(0, 14) * clouds((4, 4), random)
        grey *= 1 - random.uniform(0, 0.45) * np.clip(distance / random.uniform(1, 25), 0, 1)
    grey *= 1 + random.uniform(0, 0.1) * clouds((3, 3), random)
    grey += random.uniform(0, 0.012) * clouds(tuple(random.integers(8, 50, 2)), random)
    grey = gaussian_filter(grey, random.uniform(0, 0.8))
    return grey + random.uniform(0, 0.012) * random.standard_normal(grey.shape, np.float32)


def scene(random: Generator) -> tuple[np.ndarray, np.ndarray]:
    """A picture in a letterbox, less its mean, and a row (x1, y1, x2, y2, digit) for each digit."""
    size = random.permutation([SIDE, random.choice([SIDE, 96, 96, int(random.integers(30, SIDE))])])
    corner = (SIDE - size) // 2
    inside = np.s_[corner[1] : corner[1] + size[1], corner[0] : corner[0] + size[0]]
    is_photo = random.random() < 0.7
    used = (size * random.uniform(0.6, 1, 2)).astype(int) if is_photo else size
    left, top = corner + random.integers(size - used + 1)
    ink, area = np.zeros((SIDE, SIDE), np.float32), np.zeros((SIDE, SIDE), bool)
    written_on = np.s_[top : top + used[1], left : left + used[0]]
    ink[written_on], rows = ink_on(used[0], used[1], random)
    area[written_on] = True
    grey = photograph(ink, area, random) if is_photo else ink * random.uniform(0.5, 1.2)
    square = np.zeros((SIDE, SIDE), np.float32)
    square[inside] = grey[inside] - grey[inside].mean()
    return square, (np.reshape(rows, (-1, 5)) + [left, top, left, top, 0]).astype(np.float32)
