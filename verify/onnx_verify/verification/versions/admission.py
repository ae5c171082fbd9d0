"""Which versions may be shipped. One with fewer bits needs the user's measure of quality."""

from dataclasses import dataclass, field
from functools import cached_property, partial

from ...common.findings import Cause
from ...common.lessons import METRIC
from ..agreement.judging import Judge
from ..agreement.quality import judged, score_of
from ..given.cases import Case
from ..job import Job, Version
from ..sizes.resizing import count_values
from ..verdict.ledger import Agreed, Differed, Examination, NotRun, Outcome, Topic, not_run
from ..verdict.trouble import Trouble
from .batches import Batches

_DEPENDS_ON_BATCH = Cause(
    "Its answer for one row changes with the other rows of the batch. The model's does not.",
    "It must not be shipped: one caller's input would change another caller's answer.",
    METRIC,
)


@dataclass
class Admission:
    job: Job
    is_needed: bool  # a folder that is checked holds its versions already
    scores: dict[Version, float | None] = field(default_factory=dict)  # of all versions that run
    objections: dict[Version, str] = field(default_factory=dict)  # in a few words, for the table
    good: list[Version] = field(default_factory=list)

    @cached_property
    def batches(self) -> Batches:
        return Batches(self.job)

    def _could_not_run(self, error: str) -> NotRun:
        return NotRun(f"It could not be run: {error}", is_needed=self.is_needed)

    def _quality(self, version: Version) -> Outcome:
        job, measure = self.job, self.job.settings.quality
        cases = job.others if measure else job.others[:1]
        replies = [job.run(version, case) for case in cases]
        if errors := [reply.error for reply in replies if not reply]:
            return self._could_not_run(errors[0])
        self.scores[version] = None
        if measure is None:
            self.objections[version] = "needs quality"
            return NotRun("Set quality to allow it.", is_needed=self.is_needed)

        score = self.scores[version] = score_of(job, cases, [reply.value for reply in replies])
        fix = (
            "It must not be shipped. For INT8, calibration must be like the real inputs, "
            "and a model with attention needs model_type = 'transformer'."
        )
        outcome = judged(job, version.name, score, fix, is_needed=self.is_needed)
        if isinstance(outcome, Differed):
            self.objections[version] = "below min_quality"
        elif isinstance(outcome, Agreed) and self.batches.matter_to(version):
            self.objections[version] = "depends on its batch"
            finding = _DEPENDS_ON_BATCH.at(version.name, "fault" if self.is_needed else "note")
            return Differed([finding], self.is_needed)
        return outcome

    def _on_case(self, version: Version, case: Case) -> Outcome:
        """A lossy version has only to answer. Its quality is measured on other_inputs."""
        if not (reply := self.job.run(version, case)):
            return self._could_not_run(reply.error)
        if not version.is_lossy and Judge(self.job, case).mismatch(reply.value):
            because = f"It differs from PyTorch on {case.title}, so it was left out."
            return NotRun(because, is_needed=self.is_needed)
        return Agreed()

    def _at_all_sizes(self, version: Version) -> Outcome:
        """A new graph may rest on sizes in new ways. So it gets the probes of the first one."""
        job = self.job
        for case in job.cases:
            if not isinstance(outcome := self._on_case(version, case), Agreed):
                return outcome
        given = max(count_values(case.sizes) for case in job.cases)
        for make_case in job.probes if not version.shapes else ():
            case = make_case()
            if version.is_lossy and count_values(case.sizes) > given:
                continue
            with job.watchdog.probing():
                if not version.is_lossy:
                    job.give_truth(case)
                if not isinstance(outcome := self._on_case(version, case), Agreed):
                    return outcome
        self.scores.setdefault(version, None)
        return Agreed()

    def _admit_extra(self, version: Version) -> Outcome:
        """It gets a row in the table, and no note."""
        outcome = self._quality(version) if version.is_lossy else Agreed()
        if isinstance(outcome, Differed):
            return Differed([], is_needed=False)
        if isinstance(outcome, Agreed):
            outcome = self._at_all_sizes(version)
        if isinstance(outcome, Agreed):
            self.good.append(version)
        return outcome

    def examine(self, version: Version) -> bool:
        """For the lossy versions that a folder holds whenever they are good."""
        is_asked_for = self.is_needed or bool(self.job.settings.quality)

        def examination() -> Outcome:
            try:
                outcome = self._quality(version)
            except Trouble as trouble:
                return not_run(trouble, version.name, is_needed=is_asked_for)
            if isinstance(outcome, Agreed):
                self.good.append(version)
            return outcome

        what = f"the quality of {version.name}"
        return self.job.ledger.examine(Topic.VERSIONS, what, examination)

    def examine_extra(self, version: Version) -> None:
        """For a version that is kept only if it is chosen."""
        examine_optional(self.job, version.name, partial(self._admit_extra, version))


def examine_optional(job: Job, what: str, examination: Examination) -> bool:
    """True if it agreed. The verdict does not rest on it, even if the machine is too small."""

    def guarded() -> Outcome:
        try:
            return examination()
        except Trouble as trouble:
            return not_run(trouble, what, is_needed=False)

    job.ledger.examine(Topic.VERSIONS, what, guarded)
    return isinstance(job.ledger.entries[-1].outcome, Agreed)
