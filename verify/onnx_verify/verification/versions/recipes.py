"""The faster versions, and what each needs. `building` has the methods that make them."""

import importlib.util
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import psutil

from ...common.child import Reply
from ...common.findings import Cause
from ...common.lessons import METRIC
from ...common.runtimes import ORT, OV
from ...run_model import Record
from ..agreement.quality import constant_score
from ..job import Job, Version
from ..verdict.ledger import Agreed, NotRun, Outcome, Topic
from .admission import Admission, examine_optional
from .layers import Kind, Layers, survey

INT8 = "OpenVINO INT8"
_COPIES = 5  # of the weights in memory, while a version is made
_NO_QUALITY = Cause(
    "calibration is set, and quality is not. Only your task can say whether INT8 is good enough.",
    'Set quality to "labels", "ranking", "cosine" or a function, and set min_quality.',
    METRIC,
)


@dataclass(frozen=True)
class Recipe:
    name: str
    method: str
    runtime: str
    kinds: tuple[Kind, ...] = ("linear",)  # the layers that it makes faster
    is_lossy: bool = True
    group_size: int = 0
    can_overflow: bool = False


FUSED = Recipe(f"{ORT} fused", "fuse", ORT, is_lossy=False)
DYNAMIC = Recipe(f"{ORT} INT8 dynamic", "dynamic", ORT, ("linear", "recurrent"))
STATIC = Recipe(f"{ORT} INT8 static", "static", ORT, ("linear", "convolutional"))
WEIGHTS = Recipe(f"{OV} INT8 dynamic", "weights", OV, group_size=128)
SEVEN_BITS = Recipe(INT8, "with_nncf", OV, ("linear", "convolutional"))
EIGHT_BITS = replace(SEVEN_BITS, name=f"{INT8} for VNNI", can_overflow=True)
RECIPES = (
    FUSED,  # first, as ONNX Runtime's other versions are made from it
    Recipe(f"{ORT} INT8 rows", "rows", ORT),
    DYNAMIC,
    STATIC,
    Recipe(f"{OV} INT8 rows", "rows_for_openvino", OV),
    WEIGHTS,
    EIGHT_BITS,
)


def _build(job: Job, recipe: Recipe, source: Path, target: Path) -> Reply:
    samples = enumerate(case.feed for case in job.calibration)
    feed = {f"{number}/{name}": array for number, one in samples for name, array in one.items()}
    seconds = 5 * job.child.timeout  # calibration runs the model many times
    options: Record = {"method": recipe.method, "target": target}
    if recipe in (SEVEN_BITS, EIGHT_BITS):
        model_type = "transformer" if job.settings.model_type else None
        options |= {"model_type": model_type, "can_overflow": recipe.can_overflow}
    return job.ask("build", source, feed, seconds=seconds, **options)


def _quantize(job: Job, target: Path) -> Outcome:
    job.say("quantizing to INT8")
    if reply := _build(job, SEVEN_BITS, job.onnx_path.with_suffix(".xml"), target):
        return Agreed()
    fix = "Check calibration and model_type. Without calibration, the float model is verified."
    cause = Cause(f"Quantizing failed: {reply.error}", fix, METRIC)
    return NotRun("Quantizing failed.", [cause.at("INT8", "note")])


def _add_standard_versions(admission: Admission) -> None:
    job = admission.job
    xml, default = job.onnx_path.with_suffix(".xml"), job.cpu["precision"]
    if default != "f32":
        admission.examine(Version(f"OpenVINO {default}", xml, default, is_lossy=True))
    int8 = Version(INT8, xml.with_stem(f"{xml.stem}_int8"), is_lossy=True)
    if job.calibration and job.ledger.examine(
        Topic.VERSIONS, "INT8", partial(_quantize, job, int8.file)
    ):
        admission.examine(int8)


def _can_help(recipe: Recipe, layers: Layers) -> bool:
    return layers.matter(recipe.kinds) and (recipe is not FUSED or layers.has_attention)


def _can_judge_int8(job: Job) -> Outcome:
    if job.settings.quality is None or job.settings.min_quality is None:
        return NotRun("Set quality to allow it.", is_needed=False)
    if (constant := constant_score(job)) >= job.settings.min_quality:
        because = f"An answer that ignores the input reaches the quality {constant:.3f}."
        return NotRun(f"{because} Give other_inputs whose answers differ.", is_needed=False)
    return Agreed()


def _lacking(admission: Admission, recipe: Recipe) -> str:
    job = admission.job
    if recipe in (STATIC, EIGHT_BITS) and not job.calibration:
        return "Set calibration to allow it."
    if recipe in (WEIGHTS, EIGHT_BITS) and not importlib.util.find_spec("nncf"):
        return "Install NNCF to allow it."
    if recipe is DYNAMIC and not admission.batches.can_be_tested:
        return (
            "It could depend on its batch. To test that, verify needs a batch with float outputs."
        )
    if psutil.virtual_memory().available < _COPIES * Version(ORT, job.onnx_path).size:
        return "There is too little free memory to make it."
    return ""


def _make(admission: Admission, recipe: Recipe, source: Path, target: Path) -> Outcome:
    if because := _lacking(admission, recipe):
        return NotRun(because, is_needed=False)
    admission.job.say(f"trying {recipe.name}")
    target.parent.mkdir()
    reply = _build(admission.job, recipe, source, target)
    return Agreed() if reply else NotRun(f"It could not be made: {reply.error}", is_needed=False)


def _add_extra_versions(admission: Admission) -> None:
    job = admission.job
    layers, sources = survey(job.onnx_path), dict.fromkeys((ORT, OV), job.onnx_path)
    runtimes = {*job.settings.runtimes} - {job.slow_runtime}
    wanted = [one for one in RECIPES if one.runtime in runtimes]
    wanted = [one for one in wanted if job.cpu["int8_is_exact"] or not one.can_overflow]
    recipes = [one for one in wanted if _can_help(one, layers)]
    job.result.skipped = [one.name for one in wanted if one not in recipes]
    has_int8 = any(one.is_lossy for one in recipes)
    if has_int8 and not examine_optional(job, "INT8", partial(_can_judge_int8, job)):
        recipes = [one for one in recipes if not one.is_lossy]

    for recipe in recipes:
        suffix = ".onnx" if recipe.runtime == ORT else ".xml"
        target = job.onnx_path.parent / recipe.method / f"{job.onnx_path.stem}_fast{suffix}"
        make = partial(_make, admission, recipe, sources[recipe.runtime], target)
        if not examine_optional(job, recipe.name, make):
            continue
        is_lossy = recipe.is_lossy or job.settings.lossy
        version = Version(
            recipe.name,
            target,
            is_lossy=is_lossy,
            group_size=recipe.group_size,
            can_overflow=recipe.can_overflow,
        )
        admission.examine_extra(version)
        if recipe is FUSED and version in admission.good:
            sources[ORT] = target


def _add_mixed_versions(admission: Admission) -> None:
    """NNCF leaves some layers in float. They can use the CPU's 16-bit type, if it has one."""
    if (default := admission.job.cpu["precision"]) != "f32":
        for one in [one for one in admission.good if one.name in (INT8, EIGHT_BITS.name)]:
            admission.examine_extra(one._replace(name=f"{one.name}, {default}", precision=default))


def admit(job: Job) -> tuple[Admission, list[Version]]:
    """Also returns the versions that the folder holds whichever is chosen."""
    admission = Admission(job, is_needed=False, good=job.exact[:])
    if job.calibration and job.settings.quality is None:
        lacking = NotRun(_NO_QUALITY.explanation, [_NO_QUALITY.at("quality", "note")])
        job.ledger.examine(Topic.VERSIONS, "INT8", lambda: lacking)
    elif OV in job.settings.runtimes:
        _add_standard_versions(admission)
    standard = admission.good[:]
    if job.ledger.is_clear:
        _add_extra_versions(admission)
        _add_mixed_versions(admission)
    return admission, standard
