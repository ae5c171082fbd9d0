"""A real Chromium that can reach loopback only, and a JupyterLab opened by `onnx-course start`."""

import os
import re
import shutil
import sys

from course_utils.loading.models import prepare_models

import pytest
from cores import on_all_cores
from huggingface_hub import constants
from lab import TOKEN, Lab, free_port, serving
from playwright.sync_api import sync_playwright

NOT_LOOPBACK = re.compile(r"^(?!https?://127\.0\.0\.1:\d+/)")


@pytest.fixture(scope="module", autouse=True)
def all_cores():
    """A browser, a server and a kernel are many processes, which wait for each other."""
    with on_all_cores():
        yield


@pytest.fixture(scope="module")
def browser(all_cores):
    names = ("chromium", "chromium-browser", "google-chrome")
    program = next(filter(None, map(shutil.which, names)), None)
    if program is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on PATH")
    with sync_playwright() as playwright:
        no_names = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(executable_path=program, args=[no_names])


@pytest.fixture
def new_page(browser):
    """Each page has a browser profile of its own, as a second person's would."""
    contexts = []

    def open_page():
        contexts.append(browser.new_context(viewport={"width": 1280, "height": 900}))
        contexts[-1].route(NOT_LOOPBACK, lambda route: route.abort())
        contexts[-1].set_default_timeout(60_000)
        return contexts[-1].new_page()

    yield open_page
    for context in contexts:
        context.close()


@pytest.fixture(scope="module")
def shared_page(browser):
    """One page for the tests of a file that only read, as opening a page takes a second."""
    page = browser.new_page()
    page.route(NOT_LOOPBACK, lambda route: route.abort())
    page.set_default_timeout(60_000)
    yield page
    page.close()


@pytest.fixture
def lab(new_page, tmp_path):
    prepare_models(["resnet18"])
    port, workspace = free_port(), tmp_path / "my course 课程"
    command = [sys.executable, "-m", "course_utils", "start", workspace, "--no-browser"]
    options = ["--allow-root", "--ip=127.0.0.1", f"--port={port}"]
    (tmp_path / ".bashrc").write_text("export PATH=/usr/bin:/bin")
    variables = {"HOME": tmp_path, "HF_HUB_CACHE": constants.HF_HUB_CACHE, "SHELL": "bash"}
    with serving([*command, *options], port, tmp_path, JUPYTER_TOKEN=TOKEN, **variables):
        page = new_page()
        page.goto(f"http://127.0.0.1:{port}/?token={TOKEN}")
        yield Lab(page, workspace)
