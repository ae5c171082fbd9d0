import subprocess
import sys

from chapters import ROOT
from lab import free_port, serving
from playwright.sync_api import expect


def test_the_site_builds_and_works_without_a_network(new_page, tmp_path):
    subprocess.run(
        [sys.executable, ROOT / "tools" / "build_site.py", tmp_path / "site"], check=True
    )
    port, page, requests = free_port(), new_page(), []
    page.on("request", lambda request: requests.append(request.url))
    server = [sys.executable, "-m", "http.server", str(port), "-b", "127.0.0.1", "-d", "site"]
    with serving(server, port, tmp_path):
        page.goto(f"http://127.0.0.1:{port}/search.html?q=phantom")
        page.locator("#search-results a", has_text="06").first.click()
        expect(page.locator("img[alt*='before NMS']")).to_be_visible()  # the sliders' picture
        page.goto(f"http://127.0.0.1:{port}/notebooks/00_welcome.html")
        expect(page.locator("details", has_text="Solution").locator("pre")).to_be_hidden()
        expect(page.locator("img[alt*='Gemm']")).to_be_visible()
        page.goto(f"http://127.0.0.1:{port}/notebooks/04_export_pitfalls.html")
        cut_off = "all => all.filter(e => e.scrollWidth > e.clientWidth).length"
        assert page.locator(".cell pre").evaluate_all(cut_off) == 0
        expect(page.locator(".cell_output td").first).not_to_have_css("padding-right", "0px")
        expect(page.locator(".search-button-field:visible")).to_have_count(1)
    assert [url for url in requests if not url.startswith(("http://127.0.0.1", "data:"))] == []
