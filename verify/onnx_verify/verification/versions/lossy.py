"""Versions that compute with fewer bits. Only the user's measure of quality can admit one."""

from dataclasses import dataclass, field
from functools import partial

from ...common.findings import Cause
from ...common.lessons import METRIC
from ...common.runtimes import OV
from ..agreement.quality import judged, score_of
from ..job import Job, Version
from ..verdict.ledger import Agreed, NotRun, Outcome, Topic, not_run
from ..verdict.trouble import Trouble

INT8 = "OpenVINO INT8"
_NO_QUALITY = Cause(
    "calibration is set, and quality is not. Only your task can say whether INT8 is good enough.",
    'Set quality to "labels", "ranking", "cosine" or a function, and set min_quality.',
    METRIC,
)


@dataclass
class Admission:
    job: Job
    is_needed: bool  # a folder that is checked holds its versions already
    scores: dict[Version, float | None] = field(default_factory=dict)  # of those that run
    good: list[Version] = field(default_factory=list)

    def _quality(self, version: Version) -> Outcome:
        job, measure = self.job, self.job.settings.quality
        cases = job.others if measure else job.others[:1]
        try:
            replies = [job.run(version, case) for case in cases]
        except Trouble as trouble:  # without a measure, nobody has asked for this version
            return not_run(trouble, version.name, is_needed=self.is_needed or bool(measure))
        if errors := [reply.error for reply in replies if not reply]:
            return NotRun(f"It could not be run: {errors[0]}", is_needed=self.is_needed)
        self.scores[version] = None
        if measure is None:
            return NotRun("Set quality to allow it.", is_needed=self.is_needed)

        score = self.scores[version] = score_of(job, cases, [reply.value for reply in replies])
        fix = (
            "It must not be shipped. For INT8, calibration must be like the real inputs, "
            "and a model with attention needs model_type = 'transformer'."
        )
        outcome = judged(job, version.name, score, fix, is_needed=self.is_needed)
        if isinstance(outcome, Agreed):
            self.good.append(version)
        return outcome

    def examine(self, version: Version) -> bool:
        what = f"the quality of {version.name}"
        return self.job.ledger.examine(Topic.VERSIONS, what, partial(self._quality, version))


def _quantize(job: Job) -> Outcome:
    if job.settings.quality is None:
        return NotRun(_NO_QUALITY.explanation, [_NO_QUALITY.at("quality", "note")])
    job.say("quantizing to INT8")
    samples = enumerate(case.feed for case in job.calibration)
    feed = {f"{number}/{name}": array for number, one in samples for name, array in one.items()}
    model_type = "transformer" if job.settings.model_type else ""
    seconds = 5 * job.child.timeout  # NNCF runs the model many times
    reply = job.ask("quantize", job.exact[-1].file, feed, seconds=seconds, model_type=model_type)
    if reply:
        return Agreed()
    fix = "Check calibration and model_type. Without calibration, the float model is verified."
    cause = Cause(f"Quantizing failed: {reply.error}", fix, METRIC)
    return NotRun("Quantizing failed.", [cause.at("INT8", "note")])


def admit(job: Job) -> Admission:
    xml, admission = job.exact[-1].file, Admission(job, is_needed=False)
    default = job.cpu["precision"]
    if default != "f32" and OV in job.settings.runtimes:
        admission.examine(Version(f"OpenVINO {default}", xml, default, is_lossy=True))
    if job.calibration and job.ledger.examine(Topic.VERSIONS, "INT8", partial(_quantize, job)):
        admission.examine(Version(INT8, xml.with_stem(f"{xml.stem}_int8"), is_lossy=True))
    return admission
