"""`--check`: are the files of an earlier run still those of today's model?"""

import hashlib
from functools import partial
from pathlib import Path

import onnx_ir as ir
import torch

from ...common.findings import Cause
from ...common.graphs import as_model
from ...common.lessons import SETTINGS
from ...doctor.admission.weights import side_files
from ...run_model import INCOMING, MANIFEST, Record, has_hash, read_file
from ..agreement.given_inputs import on_given_inputs
from ..agreement.judging import stale
from ..export.exporting import Exported, describe
from ..given.limits import Limit
from ..indices import outside_tables
from ..job import Job, Version
from ..sizes.probing import at_other_sizes
from ..user_code.calling import Model
from ..verdict.ledger import Agreed, Differed, NotRun, Outcome, Topic, unless
from ..versions.admission import Admission
from .storage import SCRIPT, file_hash, read_manifest

_FIRST_FORMAT = Cause(
    f"This folder's {SCRIPT} checks neither its files nor its inputs, and threads cannot share it.",
    f"Verify the model again, without --check. That brings the safe {SCRIPT}.",
    SETTINGS,
)


def _as_module(model: Model) -> torch.nn.Module:
    is_module = isinstance(model.code, torch.nn.Module)
    return model.code if is_module else torch.nn.ModuleList(model.modules)


def _weight_hashes(model: Model) -> dict[str, str]:
    """A hash for each parameter and each buffer, by name."""
    code = _as_module(model)
    hashes = {}
    for name, tensor in (*code.named_parameters(), *code.named_buffers()):
        raw = tensor.detach().cpu().to_dense().contiguous().reshape(-1).view(torch.uint8).numpy()
        hashes[name] = hashlib.sha256(raw).hexdigest()
    return hashes


def source_hashes(job: Job) -> dict[str, str]:
    """Of all that the shipped files were made from."""
    hashes = _weight_hashes(job.models[0])
    if file := job.settings.file:
        for name in (file.name, *side_files(as_model(file))):
            hashes[Path(name).name] = file_hash(file.parent / name)
    return hashes


def _files(job: Job, out: Path) -> Outcome:
    job.stored = read_manifest(out)
    if job.stored is None:
        return Differed([stale(str(out), f"It holds no {MANIFEST} of a verified run.")])
    findings = []
    for name, written in job.stored["files"].items():
        try:
            if not has_hash(name, read_file(out, name), written):
                findings.append(stale(name, f"{name} has changed since it was verified."))
        except FileNotFoundError:
            findings.append(stale(name, f"{name} is missing."))
    if (out / INCOMING / MANIFEST).exists():
        findings.append(stale(str(out), "The last run was stopped while it moved its files in."))
    if job.is_first_format:
        findings.append(_FIRST_FORMAT.at(SCRIPT, "note"))
    return unless(findings, "each file is as it was verified")


def _changed_weights(now: dict[str, str], then: dict[str, str], buffers: set[str]) -> list[str]:
    """A library's next release may rename weights, and add or drop a buffer such as a mask.

    So a new name is matched by its content. Whether a new buffer or a dropped tensor matters shows
    when the outputs are compared.
    """
    renamed = {content for name, content in then.items() if name not in now}
    changed = []
    for name, content in now.items():
        is_same = then[name] == content if name in then else content in renamed or name in buffers
        if not is_same:
            changed.append(name)
    return changed


def _weights(job: Job, manifest: Record) -> Outcome:
    now, then = source_hashes(job), manifest["weights"]
    buffers = {name for name, _ in _as_module(job.models[0]).named_buffers()}
    if not (changed := _changed_weights(now, then, buffers)):
        claim = "the weights are those that were exported"
        if now.keys() != then.keys():
            claim += ", but some tensors were renamed, added or dropped"
        return Agreed(claim)
    names = ", ".join(changed[:5]) + (f" and {len(changed) - 5} more" if changed[5:] else "")
    return Differed(
        [stale("subject", f"The weights have changed, and the files have not: {names}.")]
    )


def _names(job: Job, manifest: Record) -> Outcome:
    """A caller of the folder finds each input and each output by its name."""
    if (names := set(job.cases[0].tensors)) != set(manifest["inputs"]):
        return Differed(
            [stale("inputs", f"The files take {manifest['inputs']}, not {sorted(names)}.")]
        )
    # A file has names of its own, and the first format does not hold those of its original.
    then = manifest.get("returns") or (manifest["outputs"] if job.subject else job.returns)
    if set(then) != set(job.returns):
        return Differed([stale("outputs", f"The model returned {then}, and now {job.returns}.")])
    for case in job.cases:
        case.arrange(manifest["inputs"], then)
        case.arrange(manifest["inputs"], manifest["outputs"])
    return Agreed()


def _as_recorded(manifest: Record, file: Path) -> Exported:
    """From the manifest, as a folder for OpenVINO alone has no ONNX file."""
    shapes: dict[str, list[int | str]] = {
        name: ["?" if size is None else size for size in manifest["shapes"][name]]
        for name in manifest["inputs"]
    }
    return Exported(file, shapes, manifest["outputs"], [], manifest["types"], manifest["lookups"])


def _old_script() -> Outcome:
    return NotRun(f"This folder's {SCRIPT} does not refuse them.", is_needed=False)


def check_folder(job: Job, out: Path) -> None:
    ledger = job.ledger
    ledger.examine(Topic.FOLDER, "the folder's files", partial(_files, job, out))
    if (manifest := job.stored) is None:
        return
    ledger.examine(Topic.FILE, "the weights", partial(_weights, job, manifest))
    ledger.examine(
        Topic.FILE, "the names of the inputs and outputs", partial(_names, job, manifest)
    )
    if not ledger.is_clear:
        return

    job.say("running the files")
    versions = [
        Version.of_record(name, one, out.absolute()) for name, one in manifest["versions"].items()
    ]
    job.exact = [version for version in versions if not version.is_lossy]
    is_current, file = not job.is_first_format, job.exact[0].file
    exported = _as_recorded(manifest, file) if is_current else describe(ir.load(file), file)
    job.set_rules(manifest if is_current else exported.rules | {"lookups": []})
    # What the module refuses is found anew, as today's code may refuse other sizes.
    job.limits += [Limit.of_record(one) for one in job.rules["limits"] if one["kind"] != "module"]
    if not (on_given_inputs(job, exported) and at_other_sizes(job, exported)):
        return
    if is_current:
        outside_tables(job)
    else:
        ledger.examine(Topic.TABLES, Topic.TABLES.value, _old_script)
    admission = Admission(job, is_needed=True)
    if all(admission.examine(version) for version in versions if version.is_lossy):
        ledger.examine_all(Topic.VERSIONS, [], "every version still agrees with the model")
    job.result.files = [str(out / name) for name in (*manifest["files"], MANIFEST)]
