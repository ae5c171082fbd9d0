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
c.Spawner.notebook_dir = "~/course"
c.Spawner.default_url = "/lab/tree/notebooks/00_welcome.ipynb"
# Over TCP, every account on the machine could listen to a kernel's output.
c.Spawner.args = ["--KernelManager.transport=ipc"]
