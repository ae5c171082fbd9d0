import re
from functools import partial
from urllib.parse import urlsplit

import course_utils as cu
from course_utils.loading.models import prepare_models

from chapters import CHAPTERS, code_cells, read
from names import with_all_it_needs
from playwright.sync_api import expect


def test_start_opens_the_welcome_chapter_and_it_runs(lab):
    expect(lab.notebook.locator("h1").first).to_contain_text("Welcome")
    picture = lab.notebook.locator(".jp-MarkdownCell img").first
    expect(picture).not_to_have_js_property("naturalWidth", 0)

    lab.run_all()
    outputs = lab.notebook.locator(".jp-OutputArea")
    for text in ("ONNX Runtime: Egyptian cat", "OpenVINO: Egyptian cat", "inputs: not attempted"):
        expect(outputs.get_by_text(text)).to_be_visible()

    solution = lab.notebook.locator("details", has_text="Solution").first
    expect(solution.locator("pre")).to_be_hidden()
    solution.locator("summary").click()
    expect(solution.locator("pre")).to_be_visible()

    answer = 'cu.check("00-count-nodes", lambda model, operator: {})'.format
    expect(lab.answer("00-count-nodes", answer(0))).to_contain_text("not right yet")
    right = "[node.op_type for node in model.graph.node].count(operator)"
    expect(lab.answer("00-count-nodes", answer(right))).to_contain_text("passed")

    lab.wait_until_saved("✅ 00-count-nodes")
    assert cu.progress(lab.workspace).rows[0]["passed"] == "1 of 2"
    expect(lab.page.get_by_text("Jupyter news")).to_have_count(0)

    lab.notebook.get_by_role("link", name="glossary", exact=True).click()
    expect(lab.page.locator(".jp-MarkdownViewer h1")).to_contain_text("Glossary")


def test_a_saved_widget_shows_itself_to_a_new_kernel(lab):
    lab.wait_for_kernel()
    code = "import course_utils as cu, ipywidgets\n"
    code += "cu.explore(lambda n: f'twice is {2 * n}', n=ipywidgets.IntSlider(21))"
    expect(lab.answer("import course_utils", code)).to_contain_text("twice is 42")
    lab.wait_until_saved("twice is 42")
    lab.menu("Kernel", "Shut Down Kernel")
    lab.page.reload()
    lab.wait_for_kernel()
    output = lab.cell("import course_utils").locator(".jp-OutputArea")
    expect(output).to_contain_text("run the cell again")
    expect(output).to_contain_text("twice is 42")


def is_a_save(response):
    return response.request.method == "PUT" and ".ipynb" in response.url


def test_netron_draws_the_graph_through_jupyters_port_and_asks_no_other_host(lab):
    lab.wait_for_kernel()
    code = """import course_utils as cu, onnx
cu.netron(onnx.parser.parse_model('<ir_version: 10> g (float x) => (float y) { y = Selu(x) }'))"""
    output, requests = lab.answer("import course_utils", code), []
    lab.page.on("request", lambda request: requests.append(urlsplit(request.url)))
    output.get_by_role("button", name="Open in Netron").click()
    netron = output.frame_locator("iframe")
    expect(netron.locator(".graph-node").get_by_text("Selu")).to_be_visible()
    hosts = {request.netloc for request in requests if request.scheme.startswith("http")}
    assert hosts == {urlsplit(lab.page.url).netloc}

    lab.wait_until_saved("<iframe")
    lab.menu("Kernel", "Shut Down Kernel")
    with lab.kernels_held_back():  # as on a busy server, a save comes before the kernel
        lab.page.reload()
        lab.cell("import course_utils").click()
        with lab.page.expect_response(is_a_save):
            lab.page.keyboard.press("Control+s")
    expect(lab.cell("import course_utils")).to_contain_text("This viewer has stopped")


def test_commands_work_in_the_terminal_whatever_the_shell_does_to_its_path(lab):
    lab.wait_for_kernel()
    code = """import course_utils as cu
script = cu.scratch("00") / "it's mine.py"
script.write_text("import openvino; open(__file__ + '.ran', 'w')")
cu.print_command("python", script)"""
    output = lab.answer("import course_utils", code)
    expect(output).to_contain_text("mine.py")
    line = output.inner_text().strip()
    lab.menu("File", "New", "Terminal")
    lab.type_in_terminal(line, until=lambda: any(lab.workspace.rglob("*.ran")))

    (page := lab.workspace / "docs/glossary.md").unlink()
    lab.type_in_terminal("cd; onnx-course update", until=page.exists)


def test_each_widget_follows_each_of_its_sliders(lab):
    """Each runs after the cells that it needs, and no others. One kernel serves all."""
    prepare_models(["smollm2"])
    lab.wait_for_kernel()
    moved = []
    for path in CHAPTERS:
        sources = [cell.source for cell in code_cells(read(path))]
        if places := [n for n, source in enumerate(sources) if "cu.explore(" in source]:
            code = "\n".join(with_all_it_needs(sources[: places[0] + 1]))
            (lab.workspace / "notebooks" / "cells.py").write_text(code, encoding="utf-8")
            run = f"import course_utils\n%run -i cells.py\nprint('{path.stem} is ready')"
            output = lab.answer("import course_utils", run)
            expect(output).to_contain_text(f"{path.stem} is ready")
            screen = output.locator(".widget-html-content").last
            expect(screen.locator("img, pre").first).to_be_visible()
            for handle in reversed(output.locator(".noUi-handle").all()):
                before = screen.inner_html()
                now, most = (handle.get_attribute(f"aria-value{end}") for end in ("now", "max"))
                handle.press("Home" if now == most else "End")
                lab.wait_until(partial(differs, screen, before), f"{path.stem} did not respond.")
                expect(screen).not_to_contain_text(re.compile(r"\wError: "))
                moved.append(path.name[:2])
    assert sorted({*moved}) == ["01", "02", "03", "06", "08", "10", "13", "14"]


def differs(element, html):
    return element.inner_html() != html


def test_links_land_on_their_sections(lab):
    """From chapters and pages, into chapters and pages, whether those are open or not."""
    shown = lab.page.locator("#jp-main-dock-panel > .jp-MainAreaWidget:visible")

    def follow(link, heading):
        shown.get_by_role("link", name=link, exact=True).first.click()
        expect(shown.get_by_role("heading", name=heading).first).to_be_in_viewport()

    def back_to(file):
        lab.page.locator("#jp-main-dock-panel .lm-TabBar-tab", has_text=file).click()

    lab.wait_for_kernel()
    follow("the list of errors", "Error messages")
    follow("advice that you doubt", "Common advice")
    follow("Errors in PyTorch", "Errors in PyTorch")
    follow("04 · 3. Python control flow", "3. Python control flow")
    back_to("00_welcome")
    follow("12 · The template", re.compile("^Your own model"))
    back_to("errors-pytorch")
    follow("12 · Your own model", re.compile("^Your own model"))
    back_to("00_welcome")
    follow("tolerance", "Tolerance")
    lab.open("06_nms")
    shown.locator("a[href*='glossary'][href*='NMS']").first.click()
    heading = shown.get_by_role("heading", name="non-maximum suppression, NMS")
    expect(heading).to_be_in_viewport()
    lab.open("16_slow")
    follow("The server's runtime is older", "The server's runtime is older")

    back_to("12_your")
    follow("worked examples", "Worked examples")
    shown.get_by_role("link", name="transcribe.py").click()
    expect(shown.locator(".jp-FileEditor")).to_contain_text("From a WAV file to text")
    assert (lab.workspace / "verify/examples/whisper/speech.wav").is_file()
