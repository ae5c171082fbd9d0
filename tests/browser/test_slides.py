import subprocess
import sys
from pathlib import Path

import pytest
from chapters import CHAPTERS, ROOT
from lab import static_site
from playwright.sync_api import expect

WALK = Path(__file__).with_name("walk_deck.js").read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def decks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("decks")
    subprocess.run([sys.executable, ROOT / "tools" / "build_slides.py", folder], check=True)
    with static_site(folder) as address:
        yield address


def open_deck(page, address):
    page.set_viewport_size({"width": 1280, "height": 720})
    page.goto(address)
    page.wait_for_function("Reveal.isReady()")


@pytest.mark.parametrize("path", CHAPTERS, ids=lambda path: path.stem)
def test_each_slide_has_a_title_and_fits_without_a_network(decks, shared_page, path):
    page, requests, address = shared_page, [], f"{decks}/{path.stem}.html"
    page.on("request", lambda request: requests.append(request.url))
    open_deck(page, address)
    assert page.evaluate(WALK) == []
    assert [url for url in requests if not url.startswith("data:")] == [address]


def test_the_index_leads_to_every_deck(decks, shared_page):
    (page := shared_page).goto(decks)
    expect(page.get_by_role("link")).to_have_count(len(CHAPTERS))
    page.get_by_role("link").last.click()
    expect(page.locator("section.present h2")).to_contain_text(CHAPTERS[-1].name[:2])


def test_each_key_shows_one_more_step(decks, shared_page):
    open_deck(page := shared_page, f"{decks}/06_nms_case_study.html")
    slide = page.locator("section:has(> .body > .code + .output + .text)").first
    page.evaluate("slide => Reveal.slide(Reveal.getIndices(slide).h)", slide.element_handle())
    output, explanation = slide.locator(".body > .output").first, slide.locator(".output + .text")
    expect(output).to_be_hidden()
    page.keyboard.press("Space")
    expect(output).to_be_visible()
    expect(explanation.first).to_be_hidden()
    page.keyboard.press("Space")
    expect(explanation.first).to_be_visible()


@pytest.mark.parametrize(
    ("style", "fault"),
    [
        ("p { padding-bottom: 400px }", "off the screen"),
        (".reveal pre { white-space: pre; width: 30ch; overflow: hidden }", "off the screen"),
        (".reveal { font-size: 13px }", "too small"),
        ("figure img { height: 20px }", "no picture"),
    ],
)
def test_the_walk_notices_a_spoilt_deck(decks, shared_page, style, fault):
    open_deck(page := shared_page, f"{decks}/00_welcome.html")
    page.add_style_tag(content=style)
    assert any(found.startswith(fault) for found in page.evaluate(WALK))
