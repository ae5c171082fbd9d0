"""The options of the Jupyter server that depend on the system, or on where the course is."""

import os

from course_utils.classroom.lab import CONFIGURATION
from course_utils.classroom.terminal import shell_command

c = get_config()  # type: ignore[name-defined]  # noqa: F821

c.LabApp.extra_labextensions_path = [str(CONFIGURATION / "extensions")]
c.ServerApp.terminado_settings = {"shell_command": shell_command()}
if os.name == "nt":
    # Kernels cannot use Unix sockets here, so what they send over their ports is encrypted.
    c.MappingKernelManager.transport_encryption = "auto"
else:
    c.MappingKernelManager.kernel_manager_class = (
        "course_utils.classroom.private_kernels.PrivateKernelManager"
    )
