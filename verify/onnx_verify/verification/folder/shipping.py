"""The last step: a run that nothing stands against puts its files into the user's folder."""

from dataclasses import dataclass, replace
from pathlib import Path

from ... import run_model
from ...common.findings import Cause
from ...common.lessons import SETTINGS
from ...run_model import Record
from ..verdict.ledger import Agreed, Entry, Ledger, Outcome, Topic
from ..verdict.result import Result
from . import storage

_EDITED = Cause("You had edited this file, so it was kept.", "Delete it if you wish.", SETTINGS)


@dataclass(frozen=True)
class Release:
    files: list[Path]  # the models, in the temporary folder
    manifest: Record
    machine: str  # the CPU and the libraries


def _report(result: Result, release: Release) -> str:
    """As it will be once the folder is written, and without the user's lines."""
    written = Entry(Topic.FOLDER, "writing the folder", Agreed())
    result = replace(result, ledger=Ledger([*result.ledger.entries, written]))
    notes = [replace(note, where="the model") for note in result.findings]
    return f"{result.text(notes)}\n\n{release.machine}\n"


def _requirements(manifest: Record) -> str:
    chosen = manifest["versions"][manifest["chosen"]]["requires"]
    others = {line for one in manifest["versions"].values() for line in one["requires"]} - {*chosen}
    lines = [f"# For the chosen version, {manifest['chosen']}:", *chosen]
    if others:
        lines += ["# For the others:", *(f"# {line}" for line in sorted(others))]
    return "\n".join([*lines, ""])


def ship(result: Result, release: Release, out: Path) -> None:
    def write() -> Outcome:
        texts = {
            storage.SCRIPT: Path(run_model.__file__).read_text(encoding="utf-8"),
            storage.REQUIREMENTS: _requirements(release.manifest),
            storage.REPORT: _report(result, release),
        }
        paths = [release.files[0].with_name(name) for name in texts]
        for path, text in zip(paths, texts.values(), strict=True):
            path.write_text(text, encoding="utf-8", newline="\n")
        names, kept = storage.ship(out, release.files + paths, release.manifest)
        result.files = [str(out / name) for name in names]
        return Agreed(findings=[_EDITED.at(str(path), "note") for path in kept])

    if result.ledger.is_clear and result.ledger.open_topics == [Topic.FOLDER]:
        result.ledger.examine(Topic.FOLDER, "writing the folder", write)
