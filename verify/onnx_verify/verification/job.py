"""What all steps share: the settings, the models, the cases, and the ledger."""

import json
import math
import time
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..doctor.running.runner import Feed, Reply, Runner
from ..run_model import Record
from . import trouble
from .calling import Model
from .cases import Case, in_order_of
from .folder import RULES
from .ledger import Ledger
from .result import Result
from .rounding import largest_value
from .settings import Settings
from .sizes.limits import Limit
from .trouble import Trouble
from .watchdog import Watchdog, probe_bytes


class AllLoaded(Runner):
    """The versions take turns in the race, so the child keeps them all."""

    worker = f"{__package__}.worker"
    small_child = math.inf


class Version(NamedTuple):
    """One way to run the model."""

    name: str
    file: Path
    precision: str = "f32"
    is_lossy: bool = False


@dataclass
class Job:
    settings: Settings
    result: Result
    runner: Runner  # its folder is temporary
    watchdog: Watchdog
    progress: bool
    cases: list[Case] = field(default_factory=list)
    calibration: list[Case] = field(default_factory=list)
    subject: Model | None = None  # None for a file
    original: Model | None = None
    returns: list[str] = field(default_factory=list)  # the names of the module's outputs
    exact: list[Version] = field(default_factory=list)
    rules: Record = field(default_factory=dict)  # the manifest's entries that check a call
    limits: list[Limit] = field(default_factory=list)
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
        return [case for case in self.cases if case.title != "inputs"]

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
        (self.runner.folder / RULES).write_text(json.dumps(rules), encoding="utf-8")

    def _unless_trouble(self, what: str, reply: Reply) -> Reply:
        if reply.reached_limit:
            fix = trouble.MORE_TIME if reply.stopped_by == "time" else trouble.MORE_MEMORY
            raise trouble.in_message(reply.error) or Trouble(f"{what}: {reply.error}", fix)
        if found := trouble.in_message(reply.error):
            raise found
        if reply.died and (found := trouble.of_address_limit(f"{what}: {reply.error}")):
            raise found
        return reply

    def ask(self, task: str, file: Path, option: str = "", feed: Feed | None = None) -> Reply:
        """A failed reply is about the model. For the machine or a limit, it raises Trouble."""
        return self._unless_trouble(file.name, self.runner.ask(task, file, option, feed))

    def run(self, version: Version, case: Case) -> Reply:
        self.runner.most_growth = probe_bytes() if self.watchdog.is_probing else math.inf
        reply = self.runner.run(version.precision, version.file, case.feed)
        return self._unless_trouble(version.name, reply)
