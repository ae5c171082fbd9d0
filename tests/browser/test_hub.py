"""A real JupyterHub on loopback, from logging in to the grades. Run it as root, with `-m hub`.

The accounts exist only for these tests. Each command runs in a mount namespace with a private /etc
and /home, so the machine's own accounts are never changed.
"""

import csv
import io
import os
import secrets
import shutil
import subprocess
import sys
from pathlib import Path

from course_utils.paths import COURSE

import pytest
from answers import NAME, RIGHT, write
from lab import Lab, free_port, serving
from playwright.sync_api import expect

pytestmark = pytest.mark.hub
PASSWORD = secrets.token_hex()
COMMAND = [sys.executable, "-P", "-m", "course_utils"]


class Machine:
    def __init__(self, folder):
        self.folder, self.home = folder, folder / "home"
        self.home.mkdir(mode=0o755)
        subprocess.run(["cp", "-a", "/etc", folder], check=True)
        self.prefix = ["bwrap", "--die-with-parent", "--cap-add", "ALL", "--dev-bind", "/", "/"]
        # As on a real hub, every account must reach the course, wherever this clone lies.
        needed = sorted({COURSE, Path(sys.prefix), Path(sys.base_prefix)})
        parents = sorted({up for path in needed for up in path.parents})
        closed = [up for up in parents if not up.stat().st_mode & 0o001]
        for up in closed:
            self.prefix += ["--perms", "755", "--tmpfs", up]
        for up in parents:
            self.prefix += ["--perms", "755", "--dir", up]
        for path in needed:
            self.prefix += ["--ro-bind", path, path]
        self.prefix += ["--bind", folder / "etc", "/etc", "--bind", self.home, "/mnt"]
        self.prefix += ["--chdir", "/mnt"]

    def run(self, *command, user="root", status=0, text=None):
        as_user = ["runuser", "--user", user, "--"]
        command = [*self.prefix, *as_user, *command]
        variables = {"PATH": f"{os.environ['PATH']}:/usr/sbin:/sbin", "LANG": "C.UTF-8"}
        done = subprocess.run(command, env=variables, input=text, capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    def add_account(self, name, *options):
        self.run("useradd", "--create-home", "--base-dir", "/mnt", *options, name)
        self.run("chpasswd", text=f"{name}:{PASSWORD}")


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    assert os.geteuid() == 0, "The hub's tests need root."
    assert shutil.which("configurable-http-proxy"), "See docs/jupyterhub.md for the installation."
    made = Machine(tmp_path_factory.mktemp("machine"))
    made.run("groupadd", "--force", "learners")
    for name in ("Kim", "lee", "absent"):
        made.add_account(name, "--groups", "learners")
    made.add_account("teacher")
    return made


@pytest.fixture(scope="module")
def hub(machine):
    port, folder = free_port(), machine.folder
    config = ["--config", COURSE / "tools/jupyterhub_config.py", f"--port={port}"]
    config += [f"--JupyterHub.hub_port={free_port()}"]
    config += [f"--ConfigurableHTTPProxy.api_url=http://127.0.0.1:{free_port()}"]
    together = ["--unshare-pid", "--proc", "/proc"]  # so the proxy and the servers end with the hub
    as_systemd = ["env", "PATH=/usr/sbin:/usr/bin:/sbin:/bin"]
    command = [*machine.prefix, *together, *as_systemd, sys.executable, "-m", "jupyterhub", *config]
    variables = {"ONNX_COURSE_MODELS": "/mnt/models", "ONNX_COURSE_HUB_STATE": "/mnt/state"}
    with serving(command, port, folder, PYTHONPATH="", **variables):
        yield f"http://127.0.0.1:{port}"


def submit_login(page, hub, name):
    expect_form = page.get_by_label("Username:")
    for _ in range(100):  # the proxy listens before the hub does
        page.goto(hub)
        if expect_form.count():
            break
        page.wait_for_timeout(300)
    expect_form.fill(name)
    page.get_by_label("Password:").fill(PASSWORD)
    page.get_by_role("button", name="Sign in").click()


def log_in(page, hub, machine, name):
    submit_login(page, hub, name)
    lab = Lab(page, machine.home / name / "course")
    lab.wait_for_kernel()
    return lab


def test_only_the_class_can_log_in(hub, new_page):
    submit_login(page := new_page(), hub, "teacher")
    expect(page.get_by_text("Invalid username or password")).to_be_visible()


def test_an_answer_outlasts_logging_out_at_once_and_is_private(hub, machine, new_page):
    kim = log_in(new_page(), hub, machine, "Kim")
    lee = log_in(new_page(), hub, machine, "lee")
    assert lee.page.request.get(f"{hub}/user/Kim/api/contents").status == 403
    assert "Permission denied" in machine.run("ls", "/mnt/Kim/course", user="lee", status=2)

    kim.delay_saves(seconds=3)
    expect(kim.answer("import course_utils", RIGHT)).to_contain_text("passed")
    kim.page.on("dialog", lambda question: question.accept())
    kim.menu("File", "Log Out")
    expect(kim.page.get_by_label("Username:")).to_be_visible()

    again = log_in(new_page(), hub, machine, "Kim")
    expect(again.cell("import course_utils")).to_contain_text(NAME)
    assert "1 of 2" in machine.run(*COMMAND, "progress", "/mnt/Kim/course", user="Kim")


def test_chapter_17s_page_opens_for_its_owner_alone(hub, machine, new_page, web_folder):
    shutil.copytree(web_folder, machine.home / "web")
    machine.run("chmod", "-R", "a+rX", "/mnt/web")
    kim, lee = (log_in(new_page(), hub, machine, name) for name in ("Kim", "lee"))
    output = kim.answer(
        "import course_utils", "import course_utils as cu; cu.open_page('/mnt/web')"
    )
    output.get_by_role("button", name="Open the page").click()
    expect(output.frame_locator("iframe").locator("#self-test")).to_have_text("Self-test: passed")
    assert lee.page.request.get(hub + output.locator("iframe").get_attribute("src")).status == 403


def test_another_account_grades_what_root_has_collected(machine):
    for name in ("Kim", "lee"):
        machine.run(*COMMAND, "copy", f"/mnt/{name}/course", user=name)
    notebook = write(machine.folder / "answer.ipynb", RIGHT).read_text()
    machine.run("tee", "/mnt/Kim/course/old name.ipynb", user="Kim", text=notebook)
    machine.run("chmod", "700", "/mnt/Kim")
    machine.run("ln", "-s", "/mnt/Kim/course/old name.ipynb", "/mnt/lee/course", user="lee")

    collect = [*COMMAND, "collect", "/mnt/teacher/hand-ins"]
    assert "with sudo" in machine.run(*collect, user="teacher", status=1)
    printed = machine.run(*collect, status=3)
    assert "absent: has no workspace" in printed and "lee: could not be read whole" in printed
    grading = [*COMMAND, "grade", "/mnt/teacher/hand-ins", "--output", "/mnt/teacher/grades.csv"]
    assert "Permission denied" in machine.run(*grading, user="teacher", status=1)

    machine.run("rm", "/mnt/lee/course/old name.ipynb", user="lee")
    machine.run("mv", "/mnt/Kim/course/old name.ipynb", "/mnt/Kim/course/new.ipynb", user="Kim")
    assert "hand-ins-earlier-1" in machine.run("env", "SUDO_USER=teacher", *collect)
    assert [file.name for file in machine.home.glob("teacher/hand-ins/*/*.ipynb")] == ["new.ipynb"]

    machine.run("chmod", "0", "/mnt/teacher/hand-ins/lee/notebooks")
    printed = machine.run(*grading, user="teacher", status=3)
    assert "notebooks cannot be read: Permission denied" in printed
    rows = csv.DictReader(io.StringIO((machine.home / "teacher/grades.csv").read_text("utf-8-sig")))
    assert {row["learner"]: row[NAME] for row in rows} == {"Kim": "passed", "lee": "", "absent": ""}
