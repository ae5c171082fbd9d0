import re
import subprocess
import sys
from urllib.parse import quote

import pytest
from beginner_mistakes import MISTAKES, UNSURE, make_files, message_of
from chapters import CHAPTERS, IN_ORDER, ROOT
from known_errors import error_entries, provoked_messages, stands_in
from lab import static_site
from playwright.sync_api import expect

PHONE = {"width": 375, "height": 667}
OFFERED = """queries => queries.map((query) => Search._performSearch(...Search._parseQuery(query))
    .filter(([page, , anchor]) => page.startsWith("docs/errors-") && anchor)
    .map((result) => result[1])
    .reverse())"""
LEGACY = "DeprecationWarning: You are using the legacy TorchScript-based ONNX export."
# Each is close to the words of an entry, whose fix would be wrong for it.
NEAR_MISSES = [
    "ModuleNotFoundError: No module named 'onnx_tf'",
    "No module named 'onnx2torch'",
    "No module named 'onnx.mapping'",
    "No module named 'onnxruntime_extensions'",
    "No module named 'onnxruntime.training'",
    "No module named 'openvino_genai'",
    "No module named 'openvino.tools.pot'",
    "'collections.OrderedDict' object has no attribute 'shape'",
    "'dict' object has no attribute 'evaluate'",
    "'Trainer' object has no attribute '_export'",
    "export() got an unexpected keyword argument 'dynamo'",
    "RuntimeError: expected scalar type Long but found Float",
    "Given groups=1, weight of size [4, 3, 1, 1], expected bias to be 1-dimensional",
    ".tolist() is not supported for tensor subclasses",
    "Attempting to broadcast a dimension of length 3 at -1!",
    "ValueError: Shapes (None, 1) and (None, 10) are incompatible",
    "ValueError: Invalid input shape for input Tensor",
    "This feature is under development",
    "NOT_IMPLEMENTED : Sparse initializers",
    "Unexpected input data types",
    "Load model from model.onnx failed:vector::_M_range_check: __n (which is 1)",
    f"{LEGACY}\nRuntimeError: something else went wrong",
]
CUT_OFF = "all => all.filter(e => e.scrollWidth > e.clientWidth).length"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    subprocess.run([sys.executable, ROOT / "tools" / "build_site.py", folder], check=True)
    with static_site(folder) as address:
        yield address


def test_the_sidebar_has_the_readmes_order(site, shared_page):
    shared_page.goto(site)
    links = shared_page.locator(".bd-docs-nav a[href^='notebooks/']").all()
    assert [link.get_attribute("href") for link in links] == [
        f"notebooks/{path.stem}.html" for path in IN_ORDER
    ]


def first_result(page, site, query):
    page.goto(f"{site}/search.html?q={quote(query)}")
    return page.locator("#search-results li a").first


@pytest.fixture(scope="module")
def offered(shared_page, site):
    """For each query, the entries that the search page's own functions offer, the best first."""
    first_result(shared_page, site, "Infer Request is busy").wait_for()
    return lambda queries: shared_page.evaluate(OFFERED, list(queries))


def test_the_site_works_without_a_network(new_page, site):
    page, requests = new_page(), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(f"{site}/search.html?q=phantom")
    page.locator("#search-results a", has_text="06").first.click()
    expect(page.locator("img[alt*='before NMS']").first).to_be_visible()  # the sliders' picture
    page.goto(f"{site}/notebooks/00_welcome.html")
    expect(page.locator("details", has_text="Solution").first.locator("pre")).to_be_hidden()
    expect(page.locator("img[alt*='Gemm']")).to_be_visible()
    page.goto(f"{site}/notebooks/04_export_pitfalls.html")
    assert page.locator(".cell pre").evaluate_all(CUT_OFF) == 0
    expect(page.locator(".cell_output td").first).not_to_have_css("padding-right", "0px")
    expect(page.locator(".search-button-field:visible")).to_have_count(1)
    assert [url for url in requests if not url.startswith(("http://127.0.0.1", "data:"))] == []


def test_the_front_page_begins_with_a_detector_that_works(new_page, site):
    page = new_page()
    for address in ("index.html", "notebooks/17_outside_python.html"):
        page.goto(f"{site}/{address}")
        demo = page.frame_locator("iframe.demo")
        expect(demo.locator("#self-test")).to_have_text("Self-test: passed")
    page.goto(site)
    expect(page.locator("iframe.demo")).to_be_in_viewport(ratio=0.6)


def with_other_names(text):
    text = re.sub(r"'[^' ]*'|(?<=input: )\w+|(?<=name: )[\w.]+", "'encoder/my_Tensor'", text)
    return re.sub(r"\d+", lambda number: str(3 * int(number[0]) + 7), text)


def test_each_provoked_error_finds_its_entry_with_other_names_and_numbers(offered):
    exact = [entry for entry in error_entries() if not entry.has_many_causes]
    messages = [message for path in CHAPTERS for message in provoked_messages(path)]
    assert len(messages) > 40
    wanted = {}
    for message in messages:
        known = [(one, e) for e in exact for one in e.phrases if stands_in(one, message)]
        phrase, entry = max(known, key=lambda pair: len(pair[0]))
        before, words, after = message.partition(stands_in(phrase, message)[0])
        wanted[with_other_names(before) + words + with_other_names(after)] = entry.phrases[0]
    assert offered(wanted) == [[f"Error: {title}"] for title in wanted.values()]


@pytest.mark.parametrize(("label", "mistakes"), [("Error", MISTAKES), ("Possibly", UNSURE)])
def test_each_mistake_of_a_beginner_leads_to_its_fix(
    offered, tmp_path, monkeypatch, label, mistakes
):
    monkeypatch.chdir(tmp_path)
    make_files()
    messages = [message_of(code) for code in mistakes]
    advice = {f"{label}: {entry.phrases[0]}": entry.advice for entry in error_entries()}
    found = zip(mistakes.items(), messages, offered(messages), strict=True)
    assert [
        (code, message[-300:], titles)
        for (code, fix), message, titles in found
        if not titles or fix not in advice.get(titles[0], "")
    ] == []


def test_a_near_miss_gets_no_entry(offered):
    found = zip(NEAR_MISSES, offered(NEAR_MISSES), strict=True)
    assert [(message, titles) for message, titles in found if titles] == []


def test_each_phrase_finds_its_own_entry_and_no_other(offered):
    wanted = {
        phrase.replace("…", "x"): f"{'Possibly' if e.has_many_causes else 'Error'}: {e.phrases[0]}"
        for e in error_entries()
        for phrase in e.phrases
    }
    assert offered(wanted) == [[title] for title in wanted.values()]


def test_the_search_is_sure_only_of_one_whole_error(offered):
    rank, busy = "Invalid rank for input", "Infer Request is busy"
    wanted = {
        f"{LEGACY}\nInvalidArgument: {rank}: x": [f"Error: {rank}"],
        "\x1b[31mINVALID rank\n  for input\x1b[0m": [f"Error: {rank}"],
        "No module named “onnx”": ["Error: No module named 'onnxscript'"],
        f"{rank}: x\nRuntimeError: {busy}": [f"Possibly: {busy}", f"Possibly: {rank}"],
        "Invalid rank for": [f"Possibly: {rank}"],
        "No module named": [],
        "phantom box": [],
    }
    assert offered(wanted) == list(wanted.values())


def test_where_the_search_is_unsure_it_offers_verify_and_the_doctor(new_page, site):
    page = new_page()
    advice = page.locator("#error-advice")
    expect(first_result(page, site, "Infer Request is busy")).to_contain_text("Error:")
    expect(advice).to_have_count(0)
    for query, words in [("bad allocation", "other causes"), ("xyzzy", "not one that we know")]:
        page.goto(f"{site}/search.html?q={quote(query)}")
        expect(advice).to_contain_text(words)
        expect(advice.get_by_role("link")).to_contain_text(["verify", "the doctor"])
    expect(page.locator(".search-summary")).to_have_text("No page was found.")
    advice.get_by_role("link", name="verify").click()
    expect(page.locator("article h1")).to_contain_text("Verify")


@pytest.mark.parametrize(
    ("pasted", "fix"),
    [
        ("<img src=x> -- No conversion rule found for operations: DeformConv-19", "inline"),
        ("invalid dimensions", "dynamic_shapes"),
    ],
)
def test_on_a_phone_a_pasted_error_leads_to_a_whole_entry_on_one_screen(
    new_page, site, pasted, fix
):
    page = new_page()
    page.set_viewport_size(PHONE)
    first_result(page, site, pasted).click()
    page.wait_for_url("**/errors-*.html#*")
    entry = page.locator("section:target")
    expect(entry).to_contain_text(fix)
    expect(entry).to_be_in_viewport(ratio=1)
    assert entry.bounding_box()["x"] >= 12
    entry.locator("p a").last.click()
    expect(page).to_have_url(re.compile(r"/notebooks/\w+\.html#."))


BROKEN_WORDS = """cells => cells.flatMap((cell) => {
    const walker = document.createTreeWalker(cell, NodeFilter.SHOW_TEXT), broken = [];
    while (walker.nextNode()) for (const word of walker.currentNode.data.matchAll(/\\w[\\w.]+/g)) {
        const range = document.createRange();
        range.setStart(walker.currentNode, word.index);
        range.setEnd(walker.currentNode, word.index + word[0].length);
        if (range.getClientRects().length > 1) broken.push(word[0]);
    }
    return broken;
})"""


@pytest.mark.parametrize(
    "name", ["notebooks/01_proto_anatomy", "notebooks/04_export_pitfalls", "docs/measurements"]
)
def test_on_a_phone_only_tables_and_outputs_scroll_and_no_word_is_broken(new_page, site, name):
    page = new_page()
    page.set_viewport_size(PHONE)
    page.goto(f"{site}/{name}.html")
    page.locator("article details").evaluate_all("all => all.forEach(one => one.open = true)")
    assert page.locator("html, article details pre").evaluate_all(CUT_OFF) == 0
    assert page.locator("article td").evaluate_all(BROKEN_WORDS) == []
    for hex_view in page.locator(".cell_output pre[style]").all()[-1:] if "01" in name else []:
        expect(hex_view).to_have_css("white-space", "pre")


def test_on_a_phone_the_contents_close_when_a_section_is_chosen(new_page, site):
    page = new_page()
    page.set_viewport_size(PHONE)
    page.goto(f"{site}/notebooks/03_export.html")
    page.locator("button.secondary-toggle:visible").first.click()
    page.locator("dialog[open]").get_by_role("link", name="Recap").click()
    expect(page.locator("dialog[open]")).to_have_count(0)
    expect(page.get_by_role("heading", name="Recap")).to_be_in_viewport()
