"""What all steps share: the settings, the models, the cases, and the ledger."""

import json
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..common.child import Child, Feed, Reply
from ..common.comparison import largest_value
from ..common.machine import MORE_MEMORY
from ..common.runtimes import ORT, OV
from ..doctor.examination import examine_in
from ..doctor.report import DoctorReport
from ..run_model import MANIFEST, Record
from .given.cases import Axes, Case, in_order_of
from .given.limits import Limit
from .given.settings import Settings
from .user_code.calling import Model
from .user_code.watchdog import Watchdog, probe_bytes
from .verdict import trouble
from .verdict.ledger import Ledger
from .verdict.result import Result
from .verdict.trouble import Trouble


class Version(NamedTuple):
    """One way to run the model."""

    name: str
    file: Path
    precision: str = "f32"
    is_lossy: bool = False
    group_size: int = 0  # OpenVINO gives so many activations one scale, if the weights are INT8
    shapes: tuple[tuple[str, tuple[int, ...]], ...] = ()  # of inputs that get a model of their own
    can_overflow: bool = False  # its weights use all 8 bits, which is right only with VNNI

    @classmethod
    def of_record(cls, name: str, record: Record, folder: Path) -> "Version":
        shapes = tuple((key, tuple(shape)) for key, shape in record.get("shapes", {}).items())
        file, group_size = folder / record["file"], record.get("group_size", 0)
        options = (group_size, shapes, record.get("can_overflow", False))
        return cls(name, file, record["precision"], record["lossy"], *options)

    @property
    def record(self) -> Record:
        """What run_model needs to open it."""
        options = {"group_size": self.group_size, "shapes": dict(self.shapes)}
        options["can_overflow"] = self.can_overflow
        given = {key: value for key, value in options.items() if value}
        return {"file": self.file.name, "precision": self.precision, **given}

    @property
    def runtime(self) -> str:
        return OV if self.file.suffix == ".xml" else ORT

    @property
    def files(self) -> list[Path]:
        """The graph, and the weights."""
        return [self.file, self.file.with_suffix(".bin" if self.runtime == OV else ".onnx.data")]

    @property
    def size(self) -> int:
        return sum(file.stat().st_size for file in self.files)


@dataclass
class Job:
    settings: Settings
    result: Result
    child: Child  # its folder is temporary
    watchdog: Watchdog
    progress: bool
    cases: list[Case] = field(default_factory=list)
    calibration: list[Case] = field(default_factory=list)
    probes: list[Callable[[], Case]] = field(default_factory=list)  # at which the file agreed
    axes: Axes = field(default_factory=dict)  # those that must be dynamic
    subject: Model | None = None  # None for a file
    original: Model | None = None
    returns: list[str] = field(default_factory=list)  # the names of the module's outputs
    exact: list[Version] = field(default_factory=list)
    rules: Record = field(default_factory=dict)  # the manifest's entries that check a call
    limits: list[Limit] = field(default_factory=list)
    cpu: Record = field(default_factory=dict)  # as worker.describe_cpu gives it
    losses: list[float] = field(default_factory=list)  # with `lossy`, errors that were good enough
    slow_runtime: str = ""  # far too slow to be timed
    stored: Record | None = None  # for `--check`, the folder's manifest
    _started: float = field(default_factory=time.monotonic)

    @property
    def ledger(self) -> Ledger:
        return self.result.ledger

    @property
    def models(self) -> list[Model]:
        return [model for model in (self.subject, self.original) if model]

    @property
    def reference(self) -> Model | None:
        """The model that gives the truth."""
        return self.original or self.subject

    @property
    def is_first_format(self) -> bool:
        """Is a folder being checked whose script refuses nothing?"""
        return self.stored is not None and self.stored["format"] == 1

    @property
    def others(self) -> list[Case]:
        return [case for case in self.cases if not case.is_example]

    @property
    def onnx_path(self) -> Path:
        """Not in the runtimes' working folder itself, where they could find a file by chance."""
        name = self.settings.file.stem if self.settings.file else "mine"
        return self.child.folder / "models" / f"{name}.onnx"

    def _float_outputs(self) -> dict[str, list[np.ndarray]]:
        names = [name for name, right in self.cases[0].truth.items() if right.dtype.kind == "f"]
        return {name: [case.truth[name] for case in self.cases] for name in names}

    @cached_property
    def largest(self) -> dict[str, float]:
        """Of each float output, over the given cases."""
        return {name: max(map(largest_value, all_)) for name, all_ in self._float_outputs().items()}

    @cached_property
    def spreads(self) -> dict[str, float]:
        """From each float output's lowest value to its highest, over the given cases."""
        found = {}
        for name, arrays in self._float_outputs().items():
            finite = np.concatenate([array[np.isfinite(array)] for array in arrays]).astype(float)
            found[name] = float(np.ptp(finite)) if finite.size else 0.0
        return found

    def give_truth(self, case: Case) -> None:
        """Raises what the module raises."""
        assert self.reference
        case.truth = in_order_of(list(self.cases[0].truth), self.reference.first_call(case.tensors))

    def say(self, step: str) -> None:
        if self.progress:
            print(f"[{time.monotonic() - self._started:3.0f} s] {step}", flush=True)

    def set_rules(self, rules: Record) -> None:
        """From now on, the child checks each call by them, as the folder will."""
        self.rules = rules
        (self.child.folder / MANIFEST).write_text(json.dumps(rules), encoding="utf-8")

    def _unless_trouble(self, what: str, reply: Reply) -> Reply:
        if reply.reached_limit:
            fix = trouble.MORE_TIME if reply.stopped_by == "time" else MORE_MEMORY
            raise trouble.in_message(reply.error) or Trouble(f"{what}: {reply.error}", fix)
        if found := trouble.in_message(reply.error):
            raise found
        if reply.died and (found := trouble.of_address_limit(f"{what}: {reply.error}")):
            raise found
        return reply

    def ask(self, task: str, path: Path, feed: Feed | None = None, **more: Any) -> Reply:
        """A failed reply is about the model. For the machine or a limit, it raises Trouble."""
        return self._unless_trouble(path.name, self.child.ask(task, feed, path=path, **more))

    def ask_the_doctor(self, path: Path, feed: Feed, expected: Any = None) -> DoctorReport:
        return examine_in(
            path, feed, expected, timeout=self.child.timeout, runtimes=self.settings.runtimes
        )

    def run(self, version: Version, case: Case) -> Reply:
        more_bytes = probe_bytes() if self.watchdog.is_probing else math.inf
        reply = self.child.ask(
            "run", case.feed, more_bytes=more_bytes, path=version.file, **version.record
        )
        return self._unless_trouble(version.name, reply)
