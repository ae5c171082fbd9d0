"""A JupyterHub for a class on one Linux machine. docs/jupyterhub.md explains it."""

import os
import sys
from pathlib import Path

c = get_config()  # type: ignore[name-defined]  # noqa: F821

c.Authenticator.allowed_groups = {"learners"}  # Unix accounts in this group

c.Spawner.environment = {
    "PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin",
    "ONNX_COURSE_MODELS": os.environ["ONNX_COURSE_MODELS"],
}
# Runs as the learner: make the home folder private, add what the workspace lacks, then serve.
_START = 'chmod 700 ~ && umask 077 && onnx-course copy ~/course && exec jupyterhub-singleuser "$@"'
c.Spawner.cmd = ["sh", "-c", _START, "sh"]
c.Spawner.http_timeout = 120  # a whole class logs in at once
c.Spawner.notebook_dir = "~/course"
c.Spawner.default_url = "/lab/tree/notebooks/00_welcome.ipynb"
# Over TCP, every account on the machine could listen to a kernel's output.
c.Spawner.args = ["--KernelManager.transport=ipc"]
# JupyterLab would ask outside hosts for news, updates and extensions.
c.Spawner.args += [
    "--LabApp.news_url=None",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
]
