"""Count what chapter 17's page reads of real handwriting, in Chromium.

The handwriting is pen trajectories in the UNIPEN format, such as UCI's "Pen-Based Recognition of
Handwritten Digits" (pendigits-orig.tes) and "UJI Pen Characters". They are replayed as touches on
a phone's screen, and drawn into generated photos, which share no code with the training scenes.
"""

import argparse
import io
import re
import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from course_utils.showing.pages import BROWSERS
from course_utils.showing.pages import Page as Server

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageChops, ImageDraw, ImageFilter
from playwright.sync_api import Page, sync_playwright

Strokes = list[np.ndarray]  # each is [points, 2]
Digit = tuple[int, Strokes]
PAPERS = ("white", "ivory", "#dcdcdc", "#b4b4b4", "#8c8c8c", "khaki", "pink", "lightblue", "tan")
PENS = ("black", "#333333", "navy", "darkred", "darkgreen")
# The width of the pen, as a share of the digit's height.
WIDTHS = {"marker": (0.08, 0.14), "felt pen": (0.035, 0.07), "ballpoint": (0.012, 0.025)}
WIDTHS["small"] = (0.035, 0.14)
# The height of a digit, as a share of the picture's longer side.
LARGE, SMALL = (1 / 8, 1), (1 / 30, 1 / 8)

# Keeps the rectangles and labels that the page draws, as fractions of the picture's longer side.
WATCH = """() => {
  const canvas = document.getElementById("boxes"), pen = canvas.getContext("2d");
  const { strokeRect, fillText } = pen;
  let boxes = [];
  pen.strokeRect = (x, y, w, h) => {
    boxes.push([x, y, x + w, y + h].map((n) => n / Math.max(canvas.width, canvas.height)));
    strokeRect.call(pen, x, y, w, h);
  };
  pen.fillText = (text, x, y) => {
    boxes.at(-1).push(parseInt(text));
    fillText.call(pen, text, x, y);
  };
  new MutationObserver(() => ([window.shown, boxes] = [boxes, []]))
    .observe(document.getElementById("status"), { childList: true });
}"""


def read_digits(file: Path) -> Iterator[Digit]:
    """Each digit with a height of 1, and its corner at 0, 0."""
    for segment in file.read_text(encoding="latin-1").split(".SEGMENT")[1:]:
        if label := re.match(r'\s+(DIGIT|CHARACTER).*"(\d)"', segment):
            texts = re.findall(r"\.PEN_DOWN([-\d\s]+)", segment)
            up = -1 if label[1] == "DIGIT" else 1  # pendigits counts y upwards, and UJI downwards
            strokes = [np.array(text.split(), float).reshape(-1, 2) * (1, up) for text in texts]
            strokes = [stroke for stroke in strokes if len(stroke)]
            points = np.vstack(strokes)
            yield int(label[2]), [(s - points.min(axis=0)) / np.ptp(points[:, 1]) for s in strokes]


def in_a_row(
    digits: list[Digit], room: tuple[int, int], heights: tuple[float, float], random: Generator
) -> list[Digit]:
    """At a random place, and with a random one of those heights that fit."""
    row, x = [], 0.0
    for digit, strokes in digits:
        shift = (x, random.uniform(0, 0.2))
        row.append((digit, [stroke + shift for stroke in strokes]))
        x = np.vstack(row[-1][1])[:, 0].max() + random.uniform(0.15, 0.5)
    extent = np.vstack([stroke for _, strokes in row for stroke in strokes]).max(axis=0)
    largest = (0.8 * np.array(room) / extent).min()
    scale = random.uniform(*np.minimum(max(room) * np.array(heights), largest))
    corner = 0.1 * np.array(room) + random.random(2) * (0.8 * np.array(room) - scale * extent)
    return [(digit, [corner + scale * stroke for stroke in strokes]) for digit, strokes in row]


def photo(
    digits: list[Digit], size: tuple[int, int], pen: float, paper: str, random: Generator
) -> Image.Image:
    """A sheet, often on a table, with a lamp's uneven light, a shadow, blur and noise."""
    image, corners = Image.new("RGB", size, paper), np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
    draw = ImageDraw.Draw(image)
    if random.random() < 0.5:
        image.paste(str(random.choice(["saddlebrown", "#222222", "gainsboro"])), (0, 0, *size))
        draw.polygon((abs(corners - random.uniform(0, 0.07, (4, 2))) * size).tolist(), paper)
    colour = str(random.choice(PENS))
    for stroke in (stroke for _, strokes in digits for stroke in strokes):
        draw.line(stroke.ravel().tolist(), colour, max(round(pen), 1))
        for point in stroke.tolist():
            draw.circle(point, pen / 2, colour)
    light = Image.fromarray(random.integers(175, 256, (2, 3), np.uint8)).resize((100, 100))
    shadow, centre = Image.new("L", light.size, 255), random.uniform(-20, 120, 2).tolist()
    ImageDraw.Draw(shadow).circle(centre, 45, int(random.integers(160, 256)))
    light = ImageChops.multiply(
        light, shadow.filter(ImageFilter.GaussianBlur(random.uniform(1, 6)))
    )
    image = ImageChops.multiply(image, light.resize(size).convert("RGB"))
    pixels = np.asarray(image.filter(ImageFilter.GaussianBlur(random.uniform(0.5, 2))))
    noisy = pixels + random.normal(0, 4, (size[1], size[0], 1))
    return Image.fromarray(noisy.clip(0, 255).astype(np.uint8))


def upload(page: Page, image: Image.Image) -> list[list[float]]:
    image.save(content := io.BytesIO(), "jpeg", quality=80)
    page.evaluate("window.shown = null")
    page.locator("#file").set_input_files(
        {"name": "photo.jpg", "mimeType": "image/jpeg", "buffer": content.getvalue()}
    )
    return page.wait_for_function("() => window.shown").json_value()


def touch(page: Page, digits: list[Digit]) -> list[list[float]]:
    page.get_by_role("button", name="Clear").click()
    left, top = page.evaluate("(({x, y}) => [x, y])(stage.getBoundingClientRect())")
    screen = page.context.new_cdp_session(page)
    for stroke in (stroke for _, strokes in digits for stroke in strokes):
        for step, (x, y) in enumerate([*stroke[:-1:2], stroke[-1]]):  # half of them, to save time
            event = {"type": "touchMove" if step else "touchStart"}
            points = [{"x": left + x, "y": top + y}]
            screen.send("Input.dispatchTouchEvent", event | {"touchPoints": points})
        screen.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    screen.detach()
    page.wait_for_timeout(200)
    return page.evaluate("window.shown")


def count(digits: list[Digit], boxes: np.ndarray) -> Counter[str]:
    """A box belongs to a digit if it holds the digit's centre, and is of a like height."""
    counts, free = Counter(digits=len(digits)), boxes.tolist()  # the best score comes first
    for digit, strokes in digits:
        low, high = np.vstack(strokes).min(axis=0), np.vstack(strokes).max(axis=0)
        (x, y), height = (low + high) / 2, (high - low)[1]
        around = [b for b in free if b[0] < x < b[2] and b[1] < y < b[3]]
        if box := next((b for b in around if 0.5 < (b[3] - b[1]) / height < 2), None):
            free.remove(box)
        counts["missed" if box is None else "right" if box[4] == digit else "wrong"] += 1
    counts["phantom"] = len(free)
    return counts


def trial(page: Page, kind: str, digits: list[Digit], random: Generator) -> Counter[str]:
    if kind == "finger":
        longer = page.evaluate("stage.clientWidth")
        placed = in_a_row(digits, (longer, longer), LARGE, random)
        boxes = touch(page, placed)
    else:
        longer, size = 1000, (1000, 750) if random.random() < 0.5 else (750, 1000)
        heights = SMALL if kind == "small" else LARGE
        placed = in_a_row(digits, size, heights, random) if kind in WIDTHS else []
        height = np.ptp(np.vstack(placed[0][1])[:, 1]) if placed else 0
        pen = height * random.uniform(*WIDTHS.get(kind, (0, 0)))
        boxes = upload(page, photo(placed, size, pen, str(random.choice(PAPERS)), random))
    return count(placed, np.reshape(boxes, (-1, 5)) * [longer, longer, longer, longer, 1])


def main() -> None:
    kinds = ["finger", *WIDTHS, "blank"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the folder `web` that chapter 17 writes")
    parser.add_argument("files", type=Path, nargs="+", help="the pen trajectories")
    parser.add_argument("--pictures", type=int, default=100, help="of each kind")
    parser.add_argument("--kinds", nargs="+", choices=kinds, default=kinds)
    options = parser.parse_args()
    digits = [digit for file in options.files for digit in read_digits(file)]
    if not digits:
        parser.error("these files hold no digits in the UNIPEN format")
    with closing(Server(options.folder, "The page")) as server, sync_playwright() as playwright:
        program = next(filter(None, map(shutil.which, BROWSERS)), None)
        no_names = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        browser = playwright.chromium.launch(executable_path=program, args=[no_names])
        page = browser.new_page(viewport={"width": 390, "height": 844}, has_touch=True)
        page.route(re.compile(r"^https?://(?!127\.0\.0\.1:)"), lambda route: route.abort())
        page.goto(server.loopback_url)
        page.locator("#clear:enabled").wait_for()
        page.evaluate(WATCH)
        for kind in options.kinds:
            random, total = np.random.default_rng(kinds.index(kind)), Counter[str]()
            order = np.resize(random.permutation(len(digits)), 4 * options.pictures).tolist()
            for _ in range(options.pictures):
                chosen = [digits[order.pop()] for _ in range(random.integers(1, 5))]
                total.update(trial(page, kind, chosen, random))
            names = ("digits", "right", "wrong", "missed", "phantom")
            print(f"{kind}:", ", ".join(f"{total[name]} {name}" for name in names), flush=True)


if __name__ == "__main__":
    main()
