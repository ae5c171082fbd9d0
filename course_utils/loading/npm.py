"""Files from a JavaScript package. The course's environment holds npm, which fetches them."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tarfile
from collections.abc import Collection
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

from ..libraries import RUN_PY

SECONDS = 300  # for the whole download


def package_files(package: str, paths: Collection[str]) -> dict[str, bytes]:
    """Each file by its own name. `package` is like "reveal.js@6.0.2". No code of it is run."""
    folders = [sysconfig.get_path("scripts"), sys.prefix, os.environ.get("PATH", "")]
    search_path = os.pathsep.join(folders)
    npm = shutil.which("npm", path=search_path)
    if npm is None:
        raise FileNotFoundError(f"npm is not in this environment. `{RUN_PY} setup` adds it.")
    options = ["--prefer-offline", "--ignore-scripts", "--no-update-notifier", "--fetch-retries=0"]
    with TemporaryDirectory() as folder:
        try:
            subprocess.run(
                [npm, "pack", package, "--loglevel=error", *options],
                cwd=folder,
                env=os.environ | {"PATH": search_path},
                capture_output=True,
                text=True,
                errors="replace",
                timeout=SECONDS,
                check=True,
            )
        except subprocess.SubprocessError as error:
            said = getattr(error, "stderr", None) or error
            raise ConnectionError(f"npm could not fetch {package}: {said!s:.400}") from error
        with tarfile.open(next(Path(folder).glob("*.tgz"))) as archive:
            members = {path: archive.extractfile(f"package/{path}") for path in paths}
            return {PurePosixPath(path).name: one.read() for path, one in members.items() if one}
