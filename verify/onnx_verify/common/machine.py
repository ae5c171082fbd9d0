"""How it shows that this machine has run out of memory or of disk space."""

import re

KILLED = -9  # the exit status of a process that Linux ends for lack of memory
MORE_MEMORY = "Close other programs, raise the memory limit, or use a machine with more memory."
MORE_SPACE = "Free some space. For the temporary files, you can set TMPDIR to another folder."
REINSTALL = "Install that library again. `pip check` shows versions that do not fit together."

# Libraries report these two with many types of error, and in few words.
NO_MEMORY = re.compile(
    r"bad[ _]alloc|MemoryError|(Failed|Unable) to allocate|[Cc]an(no|')t allocate memory"
    r"|not enough memory|failed to map segment|can't start new thread"
    r"|could not (create|execute) a primitive$"  # oneDNN's words for it
)
NO_SPACE = re.compile(
    r"No space left on device|Dis[ck] quota exceeded|File too large|not enough space on the disk"
    r"|\d+ requested and \d+ written|iostream error"  # NumPy's words for it, and OpenVINO's
)
