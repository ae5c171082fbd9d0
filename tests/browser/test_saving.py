"""JupyterLab loses no answer, and shows no false dialog, also when saving is slow."""

import course_utils as cu
from course_utils.classroom.workspace import WELCOME

import nbformat
import pytest
from answers import NAME, RIGHT, WRONG
from playwright.sync_api import expect


def change_the_file(lab, title):
    notebook = nbformat.read(lab.workspace / WELCOME, 4)
    notebook.cells[0].source = f"# {title}"
    nbformat.write(notebook, lab.workspace / WELCOME)


def title_in_the_file(lab):
    return nbformat.read(lab.workspace / WELCOME, 4).cells[0].source


def test_slow_saves_raise_no_dialog_and_an_answer_outlasts_closing_the_tab(lab):
    lab.wait_for_kernel()
    expect(lab.answer("import course_utils", WRONG)).to_contain_text("not right yet")
    lab.wait_until_saved(f"❌ {NAME}")
    lab.delay_saves(seconds=3)
    for number in range(4):
        lab.cell("import course_utils").locator(".cm-content").fill(f"{WRONG} # {number}")
        lab.page.keyboard.press("Control+s")
        lab.page.wait_for_timeout(900)
    expect(lab.answer("import course_utils", RIGHT)).to_contain_text("passed")
    expect(lab.page.locator(".jp-Dialog")).to_have_count(0)
    lab.page.close()

    assert RIGHT in [cell.source for cell in nbformat.read(lab.workspace / WELCOME, 4).cells]
    assert cu.progress(lab.workspace).rows[0]["passed"] == "1 of 2"


def test_an_open_chapter_follows_its_file_and_asks_only_if_both_have_changed(lab):
    lab.wait_for_kernel()
    expect(lab.answer("import course_utils", "import course_utils; 6 * 7")).to_contain_text("42")
    lab.wait_until_saved('"42"')
    lab.menu("File", "New Launcher")
    lab.wait_until_saves_end()
    change_the_file(lab, "Corrected")
    lab.page.get_by_role("tab", name="00_welcome").click()
    expect(lab.notebook.locator("h1").first).to_contain_text("Corrected")
    expect(lab.page.locator(".jp-Dialog")).to_have_count(0)

    lab.delay_saves(seconds=1)
    editor = lab.cell("import course_utils").locator(".cm-content")
    with lab.in_the_middle_of_a_save(lambda: editor.fill("import sys  # unsaved"), written=False):
        change_the_file(lab, "Corrected again")
    expect(lab.page.locator(".jp-Dialog")).to_contain_text("File Changed")
    assert title_in_the_file(lab) == "# Corrected again"

    lab.page.get_by_role("button", name="Overwrite").click()
    lab.wait_until_saved("# unsaved")
    expect(lab.page.locator(".jp-Dialog")).to_have_count(0)


@pytest.mark.parametrize("written", [False, True])
def test_a_change_that_comes_during_a_save_is_not_written_over(lab, written):
    lab.wait_for_kernel()
    with lab.in_the_middle_of_a_save(lambda: lab.page.keyboard.press("Control+s"), written=written):
        change_the_file(lab, "Corrected")
    lab.menu("File", "New Launcher")
    lab.page.get_by_role("tab", name="00_welcome").click()
    expect(lab.notebook.locator("h1").first).to_contain_text("Corrected")
    lab.wait_until_saves_end()
    assert title_in_the_file(lab) == "# Corrected"
    expect(lab.page.locator(".jp-Dialog")).to_have_count(0)


def test_the_automatic_save_goes_on_after_a_failed_one(lab):
    lab.wait_for_kernel()
    refused = []

    def refuse_once(route):
        if route.request.method == "PUT" and not refused:
            refused.append(route.fulfill(status=503, body="The server is busy."))
        else:
            route.fallback()

    lab.page.route(f"**/{WELCOME}?*", refuse_once)
    lab.cell("import course_utils").locator(".cm-content").fill("import sys  # not lost")
    expect(lab.page.locator(".jp-Dialog")).to_contain_text("File Save Error")
    lab.wait_until_saved("# not lost")
