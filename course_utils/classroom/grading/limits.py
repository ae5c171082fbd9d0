"""How much of the machine a handed-in notebook may use, and whether it uses more."""

import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from onnx_verify.common.processes import resident_bytes, total

import psutil

USUAL_GB = 2.5
LARGER_GB = {"11": 3.5, "12": 5.0, "13": 5.0, "14": 3.5}  # by chapter; see docs/measurements.md


def memory_gb_for(chapters: Iterable[str]) -> float:
    return max(LARGER_GB.get(chapter, USUAL_GB) for chapter in chapters)


class FreeMemory:
    """Lets as many notebooks run at once as fit with their limits. One may always run."""

    def __init__(self, gigabytes: float) -> None:
        self._gigabytes, self._changed = gigabytes, threading.Condition()
        self._reserved: list[float] = []

    @contextmanager
    def reserve(self, gigabytes: float) -> Iterator[None]:
        def fits() -> bool:
            return not self._reserved or sum(self._reserved) + gigabytes <= self._gigabytes

        with self._changed:
            self._changed.wait_for(fits)
            self._reserved.append(gigabytes)
        try:
            yield
        finally:
            with self._changed:
                self._reserved.remove(gigabytes)
                self._changed.notify_all()


@dataclass(frozen=True)
class Patience:
    """Time limits in seconds. The defaults let a busy machine finish the longest chapter."""

    notebook: float = 3600
    learners_cell: float = 300  # lower, because such a cell may hold an endless loop

    def for_cell(self, is_the_learners: bool) -> int:
        return max(int(self.learners_cell if is_the_learners else self.notebook / 3), 1)


def _file_sizes(folder: Path) -> Iterator[int]:
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):  # it was just deleted
                yield Path(parent, name).lstat().st_size


@dataclass(frozen=True)
class Limits:
    """For all processes of a run together. The system's own limits apply to each one alone."""

    memory_gb: float
    processes: int = 64
    threads: int = 1000 + 50 * (os.cpu_count() or 1)  # each runtime starts some for each core
    files_gb: float = 5

    def reached(self, processes: list[psutil.Process], folder: Path) -> str:
        """The limit that has been passed, in words. Empty if there is none."""
        if len(processes) > self.processes:
            return f"the limit of {self.processes} processes"
        if total(processes, psutil.Process.num_threads) > self.threads:
            return f"the limit of {self.threads} threads"
        # The resident size is quick to read, but counts shared pages again for each process.
        # The proportional size counts them once.
        memory = self.memory_gb * 1e9
        if (
            resident_bytes(processes) > memory
            and total(processes, lambda process: process.memory_full_info().pss) > memory
        ):
            return f"the limit of {self.memory_gb:g} GB of memory"
        if sum(_file_sizes(folder)) > self.files_gb * 1e9:
            return f"the limit of {self.files_gb:g} GB of files"
        return ""
