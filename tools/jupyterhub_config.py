"""A JupyterHub for a class on one Linux machine. docs/jupyterhub.md explains it."""

import os
import sys
from pathlib import Path

from course_utils.classroom.lab import lab_variables

c = get_config()  # type: ignore[name-defined]  # noqa: F821


def _file_named_by(variable: str) -> str:
    name = os.environ.get(variable, "")
    if not Path(name).is_file():
        sys.exit(f"For HTTPS, {variable} must name a file, and it is {name!r}.")
    return os.path.abspath(name)


# Learners type their Unix passwords, so other machines may connect only over HTTPS.
_HTTPS = ("ONNX_COURSE_HUB_CERTIFICATE", "ONNX_COURSE_HUB_KEY")
if any(map(os.environ.get, _HTTPS)):
    c.JupyterHub.ssl_cert, c.JupyterHub.ssl_key = map(_file_named_by, _HTTPS)
    c.JupyterHub.ip = ""  # every interface
else:
    c.JupyterHub.ip = "127.0.0.1"

c.Authenticator.allowed_groups = {"learners"}  # Unix accounts in this group
c.PAMAuthenticator.pam_normalize_username = True  # the default would turn "Ada" into "ada"
c.JupyterHub.shutdown_on_logout = True  # so that each login renews the workspace

# The hub's secrets are kept outside the clone, where only the hub's account can read them.
STATE = Path(os.environ.get("ONNX_COURSE_HUB_STATE", "/var/lib/onnx-course-hub")).resolve()
STATE.mkdir(parents=True, exist_ok=True)
STATE.chmod(0o700)
c.JupyterHub.cookie_secret_file = str(STATE / "cookie_secret")
c.JupyterHub.db_url = f"sqlite:///{STATE / 'hub.sqlite'}"
c.ConfigurableHTTPProxy.pid_file = str(STATE / "proxy.pid")

# The proxy and Node.js are in the environment, which is not on the PATH of a systemd unit.
PROGRAMS = Path(sys.executable).parent
os.environ["PATH"] = os.pathsep.join([str(PROGRAMS), *os.get_exec_path()])

c.Spawner.environment = {
    "PATH": f"{PROGRAMS}:/usr/bin:/bin",
    "ONNX_COURSE_MODELS": os.environ["ONNX_COURSE_MODELS"],
    **lab_variables(),
}
# Runs as the learner: make the home folder private, renew the workspace, then serve.
_START = 'chmod 700 ~ && umask 077 && onnx-course copy ~/course && exec jupyterhub-singleuser "$@"'
c.Spawner.cmd = ["sh", "-c", _START, "sh"]
c.Spawner.http_timeout = 120  # a whole class logs in at once
c.Spawner.notebook_dir = "~/course"
c.Spawner.default_url = "/lab/tree/notebooks/00_welcome.ipynb"
