"""Chapter 17's page, as a visitor uses it."""

import io
import re
import shutil
from contextlib import closing

from course_utils.paths import ASSETS
from course_utils.showing.pages import Page

import numpy as np
import page_benchmark
import pytest
from lab import static_site
from PIL import Image
from playwright.sync_api import expect

# Strokes in a box from 0 to 1, and where each digit's box lies on the canvas.
ANGLES = np.linspace(0, 2 * np.pi, 24)
STROKES = {
    3: [
        (0.25, 0.1),
        (0.55, 0.05),
        (0.7, 0.25),
        (0.45, 0.48),
        (0.75, 0.7),
        (0.6, 0.92),
        (0.25, 0.9),
    ],
    7: [(0.25, 0.08), (0.75, 0.08), (0.6, 0.5), (0.4, 0.92)],
    0: list(zip(0.5 + 0.25 * np.sin(ANGLES), 0.5 - 0.42 * np.cos(ANGLES), strict=True)),
}
PLACES = {3: (0.03, 0.12), 7: (0.33, 0.55), 0: (0.63, 0.15)}


@pytest.fixture(scope="module")
def address(web_folder):
    with static_site(web_folder) as address:
        yield address


@pytest.fixture
def page(new_page, address):
    page, requests = new_page(), []
    page.on("request", lambda request: requests.append(request))
    page.goto(address)
    expect(page.locator("#self-test")).to_have_text("Self-test: passed")
    yield page
    places = {(one.method, one.url.removeprefix("blob:")[: len(address)]) for one in requests}
    assert places == {("GET", address)}


def points_of(page, digit):
    box, (left, top) = page.locator("#stage").bounding_box(), PLACES[digit]
    return [
        (box["x"] + box["width"] * (left + x / 3), box["y"] + box["height"] * (top + y / 3))
        for x, y in STROKES[digit]
    ]


def draw(page, digit):
    page.get_by_role("button", name="Clear").wait_for()
    first, *others = points_of(page, digit)
    page.mouse.move(*first)
    page.mouse.down()
    for point in others:
        page.mouse.move(*point, steps=3)
    page.mouse.up()


def choose(page, image, name="mine.png", **options):
    image.save(content := io.BytesIO(), **({"format": "png"} | options))
    file = {"name": name, "mimeType": "image/png", "buffer": content.getvalue()}
    page.locator("#file").set_input_files(file)


def expect_digits(page, digits):
    wanted = f"Found, from left to right: {digits}" if digits else "No digit found."
    expect(page.get_by_role("status")).to_have_text(wanted)


def test_finds_digits_that_are_drawn_with_a_mouse_from_the_first_stroke_on(page):
    for digit in PLACES:
        draw(page, digit)
    expect_digits(page, "3 7 0")
    page.get_by_role("button", name="Clear").click()
    expect_digits(page, "")


def test_on_a_phone_a_finger_draws_without_scrolling_also_beside_a_picture(page):
    page.set_viewport_size({"width": 320, "height": 400})
    screen = page.context.new_cdp_session(page)
    screen.send("Emulation.setTouchEmulationEnabled", {"enabled": True})
    for _ in ("on the new page", "above a strip"):
        for step, (x, y) in enumerate(points_of(page, 0)[::-1]):
            event = {"type": "touchMove" if step else "touchStart"}
            screen.send("Input.dispatchTouchEvent", event | {"touchPoints": [{"x": x, "y": y}]})
        screen.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
        expect_digits(page, "0")
        assert page.evaluate("[scrollY, document.documentElement.scrollWidth]") == [0, 320]
        choose(page, Image.new("RGB", (5000, 1)))
        expect_digits(page, "")
    controls = page.locator("button:visible, input:visible, summary").all()
    assert min(control.bounding_box()["height"] for control in controls) >= 44


def test_reads_paper_of_any_shade_and_nothing_on_a_blank_sheet(page):
    random = np.random.default_rng(0)
    row = [(d, [110 * np.array(STROKES[d]) + (40 + 100 * n, 90)]) for n, d in enumerate(STROKES)]
    for paper, pen in (("white", 4), ("#dcdcdc", 12), ("#787878", 6), ("khaki", 9)):
        for digits, wanted in ((row, "3 7 0"), ([], "")):
            choose(page, page_benchmark.photo(digits, (400, 300), pen, paper, random))
            expect_digits(page, wanted)


def test_reads_small_digits_and_one_that_fills_the_picture(page):
    photo = np.array(Image.open(ASSETS / "digits_on_paper.jpg"))
    from_afar = np.pad(photo, ((900, 900), (1200, 1200), (0, 0)), "edge")
    for pixels, wanted in ((from_afar, "2 5 8"), (photo[80:230, 245:335], "8")):
        choose(page, Image.fromarray(pixels))
        expect_digits(page, wanted)


def test_no_label_is_cut_off_at_an_edge(page):
    margins = page.evaluate("""() => {
        const canvas = document.getElementById("boxes"), pen = canvas.getContext("2d"), all = [];
        pen.fillText = (text, x, y) =>
            all.push(x, y, canvas.width - x - pen.measureText(text).width, canvas.height - y - 30);
        showBoxes([[-20, -20, 90, 90, 0.9, 3], [378, 300, 500, 400, 0.9, 7]]);
        return all;
    }""")
    assert len(margins) == 8 and min(margins) >= 0


def test_reads_a_turned_a_transparent_and_a_48_megapixel_picture(page):
    photo = Image.open(ASSETS / "digits_on_paper.jpg").convert("L")
    turned = Image.Exif()
    turned[0x0112] = 6
    ink = Image.new("RGBA", photo.size)
    ink.putalpha(photo.point(lambda grey: 255 * (grey < 70)))
    for image, options in (
        (photo.rotate(90, expand=True), {"format": "jpeg", "exif": turned}),
        (ink, {}),
        (photo.resize((8000, 6000), Image.Resampling.NEAREST), {"format": "jpeg"}),
    ):
        choose(page, Image.new("RGB", (1, 1)))
        expect_digits(page, "")
        choose(page, image, **options)
        expect_digits(page, "2 5 8")


def test_says_why_it_cannot_use_a_file_and_goes_on(page):
    with page.expect_file_chooser():
        page.get_by_role("button", name="Choose a photo").click()
    choose(page, Image.new("RGB", (8, 8)), name="<img src=x>.png", format="pcx")
    expect(page.get_by_role("status")).to_contain_text("<img src=x>.png: it is no picture")
    draw(page, 7)
    expect_digits(page, "7")


def test_says_what_is_missing(new_page, web_folder, tmp_path):
    copy = shutil.copytree(web_folder, tmp_path / "copy")
    (copy / "model.onnx").unlink()
    with static_site(copy) as address:
        (page := new_page()).goto(address)
        expect(page.get_by_role("status")).to_contain_text("could not start")
        expect(page.get_by_role("status")).to_contain_text("model.onnx")


def test_starts_on_a_host_that_knows_no_type_of_script(new_page, web_folder, monkeypatch):
    types = {".js": "text/plain"} | dict.fromkeys([".mjs", ".wasm"], "application/octet-stream")
    monkeypatch.setattr("course_utils.showing.pages._Handler.extensions_map", types)
    with closing(Page(web_folder, "The page")) as host:
        (page := new_page()).goto(host.loopback_url)
        expect(page.locator("#self-test")).to_have_text("Self-test: passed")


def test_says_so_if_it_was_opened_as_a_file(new_page, web_folder):
    (page := new_page()).route(re.compile("^file:"), lambda route: route.continue_())
    page.goto((web_folder / "index.html").as_uri())
    expect(page.get_by_role("status")).to_contain_text("could not start: it was opened as a file")


def test_opens_from_a_notebook(lab, web_folder):
    lab.wait_for_kernel()
    code = f"import course_utils as cu; cu.open_page({str(web_folder)!r})"
    output = lab.answer("import course_utils", code)
    output.get_by_role("button", name="Open the page").click()
    expect(output.frame_locator("iframe").locator("#self-test")).to_have_text("Self-test: passed")
