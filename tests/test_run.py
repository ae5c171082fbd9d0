"""run.py's decisions. The installers are replaced by a small program that records its calls."""

import importlib.util
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

from course_utils import cli
from course_utils.classroom import commands

import pytest
import yaml
from chapters import ROOT

pytestmark = pytest.mark.skipif(os.name == "nt", reason="the installer is a shell script")

# As mamba, it makes an environment whose Python is this script again. The file `fault` holds a
# shell command that it runs as pip.
INSTALLER = """#!/bin/sh
echo "${0##*/} $*" >> calls
if [ "$1" = install ]; then mkdir "$4/bin" && cp "$0" "$4/bin/python"; fi
if [ "$2" = pip ] && [ -f fault ]; then . ./fault; fi
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    clone = tmp_path / "my course"
    (clone / "verify").mkdir(parents=True)
    recipe = ("environment.yml", "pyproject.toml", "hatch_build.py", "verify/pyproject.toml")
    for name in ("run.py", *recipe):
        shutil.copy(ROOT / name, clone / name)
    (tmp_path / "micromamba").write_text(INSTALLER)
    (tmp_path / "micromamba").chmod(0o700)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.chdir(clone)
    (clone / "calls").touch()
    spec = importlib.util.spec_from_file_location("run", clone / "run.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def calls(run):
    return (run.ROOT / "calls").read_text().splitlines()


def change_recipe(run, fault=None):
    with (run.ROOT / "pyproject.toml").open("a") as file:
        file.write("# changed\n")
    if fault:
        (run.ROOT / "fault").write_text(fault)


def test_builds_once_and_again_when_the_recipe_changes(run):
    run.set_up()
    run.set_up()
    assert [call.split()[0] for call in calls(run)] == ["micromamba", "python"]
    change_recipe(run)
    run.set_up()
    assert len(calls(run)) == 4 and not run.EARLIER.exists()


def test_conda_gets_the_recipe_and_no_channel_but_conda_forge(run):
    recipe = yaml.safe_load((ROOT / "environment.yml").read_text())["dependencies"]
    run.set_up()
    wanted = [entry for entry in recipe if isinstance(entry, str)]
    options, _, file = calls(run)[0].partition(" --file ")
    assert options.endswith("--override-channels --channel conda-forge")
    assert Path(file).read_text().split() == wanted + ["bubblewrap"] * (sys.platform == "linux")
    assert not {*"<>"} & {*calls(run)[0]}  # cmd.exe would take them for redirections


def test_a_misspelt_command_makes_no_workspace(run, monkeypatch):
    monkeypatch.setattr(os, "environ", dict(os.environ))
    run.hand_over = lambda *arguments: arguments[2:]
    for typo, meant in {"updte": "update", "tets": "test", "Progress": "progress"}.items():
        with pytest.raises(SystemExit, match=f"Did you mean `{meant}`"):
            run.main([typo])
    (run.ROOT / "tests").mkdir()
    for name in ("./updte", "tests", "my course", "work", "course"):
        assert run.main([name]) == ("start", name)


def test_windows_is_told_to_type_py(run, capsys):
    run.WINDOWS = True
    run.main(["--help"])
    assert "py run.py update" in (printed := capsys.readouterr().out) and "python3" not in printed


def test_uses_venv_and_pip_without_conda(run):
    steps = []
    run.build_step = lambda title, *command: steps.append(" ".join(map(str, command)))
    run.build(conda=None)
    assert steps[0].startswith(f"{sys.executable} -m venv") and "pip install" in steps[1]


def test_a_long_step_shows_signs_of_life(run, capsys):
    run.QUIET_SECONDS = 0.1
    change_recipe(run, "sleep 1")
    run.set_up()
    assert "the libraries: 0 s so far" in capsys.readouterr().out


def test_after_a_failed_build_the_earlier_environment_still_runs(run, monkeypatch, capsys):
    monkeypatch.setattr(os, "environ", dict(os.environ))
    run.set_up()
    (run.ENV / "mine").touch()
    change_recipe(run, "exit 1")
    run.hand_over = lambda *arguments: arguments[-1]
    assert [run.main([command]) for command in ("setup", "test", "progress")] == [1, 1, "progress"]
    assert (run.ENV / "mine").exists() and not run.EARLIER.exists()
    assert "python stopped with status 1" in capsys.readouterr().err


@pytest.mark.parametrize("how", ["SIGINT", "SIGTERM", "SIGHUP", "SIGKILL"])
def test_a_build_that_is_stopped_loses_nothing(run, how):
    run.set_up()
    (run.ENV / "mine").touch()
    recipe = (run.ROOT / "pyproject.toml").read_bytes()
    change_recipe(run, "touch started; exec sleep 60")

    def as_in_a_terminal():
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.signal(signal.SIGHUP, signal.SIG_DFL)

    command = [sys.executable, "run.py", "setup"]
    with subprocess.Popen(command, process_group=0, preexec_fn=as_in_a_terminal) as build:
        while not (run.ROOT / "started").exists():
            assert build.poll() is None
            time.sleep(0.05)
        os.killpg(build.pid, getattr(signal, how))
    assert (run.ENV / "mine").exists() == (how != "SIGKILL")  # else the next call puts it back
    (run.ROOT / "pyproject.toml").write_bytes(recipe)
    run.set_up()
    assert (run.ENV / "mine").exists() and len(calls(run)) == 4


def test_the_next_call_finishes_a_broken_set_up(run):
    change_recipe(run, "touch .venv/half; exit 1")
    assert run.main([]) == 1
    (run.ROOT / "fault").unlink()
    assert run.main(["setup"]) == 0
    assert not (run.ENV / "half").exists()


@pytest.mark.parametrize("name", [".venv", ".venv-earlier"])
@pytest.mark.parametrize("is_link", [False, True])
def test_leaves_alone_what_it_did_not_make(run, tmp_path, name, is_link):
    mine = tmp_path / "elsewhere" if is_link else run.ROOT / name
    mine.mkdir()
    (mine / "pyvenv.cfg").touch()
    if is_link:
        (run.ROOT / name).symlink_to(mine)
    with pytest.raises(SystemExit, match="did not make"):
        run.set_up()
    assert os.listdir(run.ROOT / name) == ["pyvenv.cfg"] and not calls(run)


def test_names_the_packages_that_the_user_had_added(run, capsys):
    run.set_up()
    for name, installer in {"jupyterhub": "pip", "gmpy2": "conda"}.items():
        added = run.ENV / f"lib/python3.12/site-packages/{name}-5.0.dist-info"
        added.mkdir(parents=True)
        (added / "REQUESTED").touch()
        (added / "INSTALLER").write_text(installer)
    change_recipe(run)
    run.set_up()
    assert "also had these packages: jupyterhub\n" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("system", "processor", "version", "needs"),
    [
        ("Darwin", "x86_64", "15.1", "Apple silicon"),
        ("Darwin", "arm64", "13.6.1", "macOS 14"),
        ("Darwin", "arm64", "14.0", None),
        ("Windows", "ARM64", "", "Intel or AMD"),
        ("Windows", "AMD64", "", None),
        ("Linux", "x86_64", "2.17", "glibc 2.28"),
        ("Linux", "x86_64", "", "glibc 2.28"),
        ("Linux", "aarch64", "2.31", "glibc 2.35"),
        ("Linux", "aarch64", "2.36", None),
        ("Linux", "armv7l", "2.36", "ARM64"),
    ],
)
def test_names_an_unsupported_machine_before_any_download(
    run, monkeypatch, system, processor, version, needs
):
    facts = {"system": system, "machine": processor, "mac_ver": (version,), "platform": system}
    for name, fact in (facts | {"libc_ver": (version and "glibc", version)}).items():
        monkeypatch.setattr(run.platform, name, lambda fact=fact: fact)
    with pytest.raises(SystemExit, match=needs) if needs else nullcontext():
        run.set_up()
    assert bool(calls(run)) == (needs is None)


@pytest.mark.parametrize("version", [(3, 10, 9), (3, 15, 0)])
def test_another_python_is_refused_unless_conda_brings_its_own(run, monkeypatch, version):
    monkeypatch.setattr(run, "sys", SimpleNamespace(**vars(sys) | {"version_info": version}))
    with monkeypatch.context() as no_conda, pytest.raises(SystemExit, match="Python 3.11 to 3.14"):
        no_conda.setenv("PATH", "")
        run.set_up()
    assert not run.ENV.exists()
    run.set_up()
    assert run.STAMP.exists()


@pytest.mark.parametrize(
    ("typed", "passed_on"),
    [
        ([], ["start"]),
        (["mine", "--no-browser"], ["start", "mine", "--no-browser"]),
        (["progress"], ["progress"]),
        (["update", "mine"], ["update", "mine"]),
    ],
)
def test_passes_a_command_on_with_the_workspace_beside_itself(
    run, monkeypatch, tmp_path_factory, typed, passed_on
):
    monkeypatch.setattr(os, "environ", dict(os.environ))
    monkeypatch.chdir(tmp_path_factory.mktemp("elsewhere"))
    run.hand_over = lambda *arguments: list(arguments[2:])
    assert run.main(typed) == passed_on
    assert commands.copy() == run.ROOT / "workspace"


def test_on_windows_a_folder_with_too_long_a_path_is_refused_for_pip(run, monkeypatch):
    registry = mock.MagicMock()
    monkeypatch.setitem(sys.modules, "winreg", registry)
    monkeypatch.setattr(run.platform, "system", lambda: "Windows")
    monkeypatch.setattr(run.platform, "machine", lambda: "AMD64")
    monkeypatch.setattr(run, "ROOT", "C:/" + "a" * 65)
    registry.QueryValueEx.return_value = 1, 4
    run.refuse_unsupported(has_conda=False)
    registry.QueryValueEx.return_value = 0, 4
    with pytest.raises(SystemExit, match="Move the course"):
        run.refuse_unsupported(has_conda=False)


def test_knows_every_command(run):
    assert "{" + ",".join(run.COMMANDS) + "}" in cli._parser().format_usage()
