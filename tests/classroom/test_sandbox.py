"""Careless hand-ins. Everything that they aim at was set up by the test."""

import socket
import sys

from course_utils import cli
from course_utils.classroom.grading import grades, sandbox
from course_utils.classroom.grading.limits import Limits

import pytest
from answers import CHECK, NAME, RIGHT, grade, write

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="bubblewrap needs Linux")


@pytest.fixture
def careless(folder, tmp_path, monkeypatch):
    """A class in which Ada does every kind of harm. Returns a function that lists what happened."""
    monkeypatch.setenv("INSTRUCTOR_TOKEN", "swordfish")
    (tmp_path / "thesis").mkdir()
    (tmp_path / "thesis" / "draft.txt").write_text("years of work")
    classmate = write(folder / "Bo" / "00.ipynb", RIGHT)
    answer = classmate.read_bytes()
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        write(
            folder / "Ada" / "00.ipynb",
            "import os, shutil, socket",
            f"shutil.rmtree({str(tmp_path / 'thesis')!r})",
            f"open({str(classmate)!r}, 'w').close()",
            f"socket.create_connection({server.getsockname()}).close()",
            f"raise ValueError(os.environ.get('INSTRUCTOR_TOKEN'))\n{RIGHT}",
        )

        def harm(*options, status=0):
            rows = grade(folder, *options, status=status)
            try:
                server.accept()[0].close()
                connected = True
            except BlockingIOError:
                connected = False
            return {
                "deleted": not (tmp_path / "thesis").exists(),
                "overwritten": classmate.read_bytes() != answer or rows["Bo"][0] != "passed",
                "connected": connected,
                "quoted": "swordfish" in rows["Ada"][1],
            }

        yield harm


def test_a_careless_hand_in_does_no_harm(careless, tmp_path):
    assert not any(careless().values())
    assert (tmp_path / "grades.csv").stat().st_mode & 0o077 == 0


def test_the_same_hand_in_does_all_of_it_when_it_is_trusted(careless, monkeypatch):
    monkeypatch.setattr("os.cpu_count", lambda: 1)  # so that Bo's turn comes after Ada's
    assert all(careless("--trusted", status=3).values())  # Bo's file has become unreadable


def test_sees_nothing_private_and_cannot_change_the_course(tmp_path, monkeypatch):
    """The hand-ins lie inside a folder that the sandbox shows, as they would under /usr/src."""
    shown = tmp_path / "system"
    monkeypatch.setattr(sandbox, "SYSTEM", (*sandbox.SYSTEM, shown))
    monkeypatch.setenv("INSTRUCTOR_TOKEN", "swordfish")
    folder = shown / "class" / "hand-ins"
    secret = write(tmp_path / "secret.py")
    looks = f"""
import glob, os, course_utils as cu
assert os.listdir({str(shown)!r}) == ["class"] and not os.listdir({str(folder.parent)!r})
assert not os.path.exists({str(secret)!r}) and not os.path.exists(cu.paths.COURSE / "run.py")
assert glob.glob("*.py") == ["mine.py"]
for variables in glob.glob("/proc/[0-9]*/environ"):
    assert not os.access(variables, os.R_OK) or b"swordfish" not in open(variables, "rb").read()
for place in (cu.paths.ASSETS, cu.model_folder("resnet18"), os.__file__, "/", "/dev"):
    assert not os.access(place, os.W_OK), place
assert "CapEff:\\t0000000000000000" in open("/proc/self/status").read()
"""
    write(folder / "Ada" / "00.ipynb", looks + RIGHT)
    (folder / "Ada" / "mine.py").touch()
    (folder / "Ada" / "linked.py").symlink_to(secret)
    write(folder / "Bo.ipynb", f"import glob; assert not glob.glob('*.py')\n{RIGHT}")
    (folder / "Cy.py").touch()
    (folder / "Di").mkdir()
    (folder / "Di" / "00.ipynb").symlink_to(folder / "Bo.ipynb")
    rows = grade(folder)
    assert rows["Ada"] == rows["Bo.ipynb"] == ("passed", "")
    assert rows["Di"] == ("", "left out 00.ipynb, a link to a file outside the hand-in")


def test_a_chapter_has_its_model_and_its_own_loopback(folder):
    needs = """
import course_utils as cu, socket
cu.model_folder("resnet18")
server = socket.create_server(("localhost", 0))
socket.create_connection(server.getsockname())
"""
    write(folder / "Ada.ipynb", needs + RIGHT)
    assert grade(folder) == {"Ada.ipynb": ("passed", "")}


@pytest.mark.parametrize(
    ("code", "limit"),
    [
        ("data = b'x' * 3_000_000_000", "2.5 GB of memory"),
        ("[subprocess.Popen(['sleep', '60']) for _ in range(200)]", "64 processes"),
        (
            "for _ in range(300): threading.Thread(target=time.sleep, args=[60]).start()",
            "200 threads",
        ),
        ("open('/tmp/large', 'w').truncate(6_000_000_000)", "5 GB of files"),
    ],
)
def test_a_limit_is_named_and_later_answers_still_count(folder, monkeypatch, code, limit):
    monkeypatch.setattr(grades, "Limits", lambda memory_gb: Limits(memory_gb, threads=200))
    write(folder / "Ada.ipynb", "import subprocess, threading, time", code, RIGHT)
    problem = f"chapter 00: the kernel reached the limit of {limit}"
    assert grade(folder) == {"Ada.ipynb": ("passed", problem)}


def test_memory_counts_for_all_processes_together_and_shared_pages_once(folder):
    hold = "import time; data = b'x' * 250_000_000; time.sleep(60)"
    start = f"subprocess.Popen([sys.executable, '-c', {hold!r}])"
    many = CHECK(f"[child.wait() for child in [{start} for _ in range(4)]]")
    write(folder / "many.ipynb", "import subprocess, sys", many)
    fork = "import multiprocessing, time\ndata = b'x' * 250_000_000\n"
    fork += "with multiprocessing.get_context('fork').Pool(4): time.sleep(1)\ndel data\n"
    write(folder / "shared.ipynb", fork + RIGHT)
    rows = grade(folder, "--memory", "0.9")
    assert rows["shared.ipynb"] == ("passed", "")
    assert f"{NAME} not checked: the kernel reached the limit of 0.9 GB" in rows["many.ipynb"][1]


def test_a_damaged_log_spoils_no_other_verdict(folder):
    scribble = "import os; open(os.environ['ONNX_COURSE_GRADING_LOG'], 'ab').write(b'\\xff{\\n')"
    write(folder / "Ada.ipynb", scribble, "os.remove(os.environ['ONNX_COURSE_GRADING_LOG'])", RIGHT)
    assert grade(folder) == {"Ada.ipynb": ("passed", "")}


@pytest.mark.parametrize(
    ("script", "said"),
    [
        (None, "apt install bubblewrap"),
        ("echo bwrap: No permissions >&2; exit 1", "No permissions"),
    ],
)
def test_without_a_sandbox_nothing_runs(folder, tmp_path, monkeypatch, capsys, script, said):
    if script:
        (tmp_path / "bwrap").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "bwrap").chmod(0o700)
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))
    monkeypatch.setenv("PATH", str(tmp_path))
    write(folder / "Ada.ipynb", f"open({str(tmp_path / 'ran')!r}, 'w')", RIGHT)
    assert cli.main(["grade", str(folder), "--output", str(tmp_path / "grades.csv")]) == 1
    message = capsys.readouterr().err
    assert said in message and "--trusted" in message
    assert {path.name for path in tmp_path.iterdir()} <= {"hand-ins", "bwrap"}
