"""Settings for pytest and nbval, which cover both tests/ and notebooks/."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from course_utils.exercises.chapter_code import definitions
from course_utils.loading.models import models_used_in, prepare_models
from onnx_verify.common.timing import BUSY

import matplotlib
import pytest
from chapter_run import Chapter, make_first_folder_of_models
from chapters import CHAPTERS
from cores import keep_to_own_share
from hypothesis import settings
from startup.shortcuts import one_round_in_verify, remember_the_exporters_table

settings.register_profile("course", derandomize=True, database=None, deadline=None, max_examples=40)
settings.load_profile("course")

# `-m quick` selects all other tests.
SLOW = (
    "notebooks/0[2-9]*",
    "notebooks/1*",
    "tests/browser/*",
    "test_chat.py",
    "test_cpp.py",
    "test_server.py",
    "test_pipeline_benchmark.py",
    "tests/verification/*",
    "test_export_failures.py",
    "test_clinic.py",
    "test_grading.py",
    "test_sandbox.py",
    "test_exposure.py",
    "test_untidy_updates.py",
    "test_layouts.py",
)


def pytest_configure(config: pytest.Config) -> None:
    keep_to_own_share()
    matplotlib.use("agg")  # on a desktop, each figure would otherwise need a window
    startup = [str(config.rootpath / "tests" / "startup"), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, startup))
    os.environ["OMP_WAIT_POLICY"] = "PASSIVE"  # spinning threads would slow the other worker
    os.environ["JUPYTER_PREFER_ENV_PATH"] = "1"
    os.environ["PYTHONWARNINGS"] = f"ignore:{BUSY}"  # no test depends on a timing
    # nbval reads this path from the working folder, which need not be the project's.
    config.option.nbval_sanitize_with = str(Path(__file__).parent / "tests" / "nbval_masks.cfg")


@pytest.hookimpl(wrapper=True)
def pytest_collect_file(file_path: Path, parent: pytest.Collector):
    """A chapter gets more tests than nbval's. Any other notebook is left to nbval."""
    collectors = yield
    is_chapter = collectors and file_path.resolve() in CHAPTERS
    return [Chapter.from_parent(parent, path=file_path)] if is_chapter else collectors


def pytest_itemcollected(item: pytest.Item) -> None:
    if not (item.get_closest_marker("rerun") or any(map(item.path.match, SLOW))):
        item.add_marker("quick")


def pytest_collection_finish(session: pytest.Session) -> None:
    """Fetch what the chosen chapters need now, as a progress bar would fail a cell's comparison."""
    chapters = {item.path.name[:2] for item in session.items if item.path.suffix == ".ipynb"}
    needed = models_used_in(chapters)
    if needed and not session.config.option.collectonly:
        prepare_models(needed)


@pytest.fixture(scope="session", autouse=True)
def without_repeated_work() -> Iterator[None]:
    remember_the_exporters_table()
    with one_round_in_verify():
        yield


@pytest.fixture
def folder(tmp_path: Path) -> Path:
    """An empty folder for hand-ins."""
    (tmp_path / "hand-ins").mkdir()
    return tmp_path / "hand-ins"


@pytest.fixture(scope="session")
def first_folder_of_models(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return make_first_folder_of_models(tmp_path_factory.mktemp("models"))


@pytest.fixture(scope="session")
def unpacked_wheel(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """The course as pip installs it. Python finds it when started in this folder."""
    folder = tmp_path_factory.mktemp("wheel")
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", str(folder)]
    subprocess.run(build, cwd=Path(__file__).parent, check=True, capture_output=True)
    shutil.unpack_archive(next(folder.glob("*.whl")), folder / "site", "zip")
    return folder / "site"


@pytest.fixture(scope="session")
def chapter_17() -> Any:
    return definitions("17_outside_python")


@pytest.fixture(scope="session")
def web_folder(chapter_17: Any, tmp_path_factory: pytest.TempPathFactory) -> Path:
    """The page of chapter 17, as a learner leaves with it. Its model.onnx serves C++ too."""
    folder = tmp_path_factory.mktemp("outside")
    model = chapter_17.save_detector(folder / "model.onnx")
    chapter_17.add_runtime(web := chapter_17.make_folder("web", folder / "my page 网页", model))
    return web
