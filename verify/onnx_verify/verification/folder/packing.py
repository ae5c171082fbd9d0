"""What a release holds: the files of each good version, and their manifest."""

import importlib.metadata

import onnx

from ...common.runtimes import ORT
from ...doctor.admission.portability import oldest_runtime
from ...run_model import Record
from ..export.exporting import Exported
from ..job import Job, Version
from .freshness import source_hashes
from .shipping import Release


def _pinned(name: str) -> str:
    return f"{name}=={importlib.metadata.version(name)}"


def _record(version: Version) -> Record:
    runtime = "onnxruntime" if version.runtime == ORT else "openvino"
    return version.record | {"lossy": version.is_lossy, "requires": ["numpy", _pinned(runtime)]}


def pack(job: Job, exported: Exported, versions: list[Version]) -> Release:
    result, path = job.result, exported.path
    result.ports, result.limits = exported.ports, list(map(str, job.limits))
    if ORT in job.settings.runtimes:
        result.oldest_runtime = oldest_runtime(onnx.load(path, load_external_data=False))
    files = list(dict.fromkeys(file for version in versions for file in version.files))
    manifest = {
        "chosen": result.chosen,
        "versions": {version.name: _record(version) for version in versions},
        **job.rules,
        "limits": [limit.record() for limit in job.limits],
        "returns": job.returns,
        "weights": source_hashes(job),
    }
    names = ("torch", "onnxruntime", "openvino")
    libraries = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in names)
    return Release(files, manifest, f"{job.cpu['name']}\n{libraries}")
