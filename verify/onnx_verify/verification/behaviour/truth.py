"""All that can be learnt before any export: the right outputs, and how the models behave."""

import time
from collections.abc import Iterator
from functools import partial

import numpy as np
import torch

from ...common.findings import Cause, WrongCall
from ...common.lessons import SETTINGS, TOLERANCE
from ...common.lines import line_of_error
from ..agreement.closeness import is_close_enough
from ..agreement.diagnosis import if_meant_to_be_close, of_repair
from ..agreement.judging import Judge, outputs_of_subject, repair_mismatch
from ..export.known_causes import HALF_PRECISION, has_half_precision, of_call
from ..given.cases import in_order_of
from ..job import Job
from ..user_code.calling import Model, alike
from ..verdict.ledger import Agreed, Differed, Examination, NotRun, Outcome, Topic, unless
from .argument_writes import writes_into_arguments
from .repeated_calls import kept_state, other_answer_in_training, random_draws

_CONSTANT = 1e-4  # an output whose range is below this share of its values


def _call_on_all(job: Job, model: Model) -> Outcome:
    """The first model names the outputs, and the last one gives the truth."""
    names: list[str] = []
    results = model.first_calls([case.tensors for case in job.cases])
    for case, outputs in zip(job.cases, results, strict=False):
        if isinstance(outputs, Exception):
            cause = of_call(outputs, model, case.title)
            return Differed([cause.at(line_of_error(outputs) or model.setting)])
        names = names or list(outputs)
        if not outputs or outputs.keys() != set(names):
            message = (
                f"A graph has fixed outputs, and at least one. {model.setting} returns the tensors "
                f"{list(outputs)} for {case.title}, and {names} at first."
            )
            fix = "Return the same tensors for all inputs. A tensor may have no rows."
            return Differed([Cause(message, fix, SETTINGS).at(model.setting)])
        job.returns = job.returns or names
        case.truth = in_order_of(job.returns, outputs)
    if model is job.subject and has_half_precision(model, (torch.bfloat16,)):
        return Differed([HALF_PRECISION.at("subject")])
    return Agreed()


def _name_the_outputs(job: Job) -> None:
    """From now on, each model gives its outputs under the names of `output_names`."""
    if unknown := [name for name in job.settings.keep_outputs or () if name not in job.returns]:
        raise WrongCall(f"keep_outputs names {unknown}, but the outputs are {job.returns}.")
    if not (names := list(job.settings.output_names or ())):
        return
    if len(names) != len(job.returns):
        raise WrongCall(f"output_names has {len(names)} names, and the outputs are {job.returns}.")
    if taken := [name for name in names if name in job.cases[0].tensors]:
        raise WrongCall(f"output_names has {taken}, and so has an input. Choose another name.")
    new_names = dict(zip(job.returns, names, strict=True))
    for model in job.models:
        model.new_names = new_names
    for case in job.cases:
        case.truth = {new_names.get(name, name): array for name, array in case.truth.items()}
    job.returns = names


def record_truth(job: Job) -> bool:
    """Give each case its right outputs."""
    started = time.monotonic()
    calls = [(f"the calls of {one.setting}", partial(_call_on_all, job, one)) for one in job.models]
    is_clear = all(job.ledger.examine(Topic.BEHAVIOUR, *call) for call in calls)
    if is_clear:
        _name_the_outputs(job)
    # Loading and compiling take longer the larger the model is, and so does a call.
    seconds = min(round(40 + 300 * (time.monotonic() - started)), 900)
    job.child.timeout = job.watchdog.seconds = job.settings.timeout or seconds
    return is_clear


def _behaviour(job: Job, model: Model) -> Outcome:
    cases = job.cases[:3]  # a long list is there for the quality
    if drawn := random_draws(model, cases):
        return Differed(drawn)
    state, others = kept_state(model, cases), writes_into_arguments(model, cases)
    others += other_answer_in_training(model, cases[0])
    if isinstance(state, NotRun) and isinstance(unless(others), Agreed):
        return NotRun(state.because, [*state.findings, *others])
    claim = f"{model.setting} uses no random numbers, and keeps no state"
    return unless([*state.findings, *others], claim)


def _repair(job: Job) -> Outcome:
    for case in job.cases:
        if mismatch := repair_mismatch(job, case):
            if mismatch.is_unclear:
                return Judge(job, case).unclear(mismatch)
            return Differed(if_meant_to_be_close(job, [of_repair(job, mismatch.text)]))
    if job.settings.lossy:
        return is_close_enough(job, "subject", [outputs_of_subject(job, one) for one in job.others])
    return Agreed("subject equals original in PyTorch")


def _weak(cause: Cause, place: str) -> NotRun:
    return NotRun(cause.explanation, [cause.at(place, "note")])


def _variety(job: Job) -> Outcome:
    first, *rest = job.cases
    if not all(alike(case.feed, first.feed) for case in rest):
        return Agreed()
    message = "other_inputs is the same as the example. Even a wrong export is right for that."
    fix = "Give other_inputs other values, and other sizes on each dynamic axis."
    return _weak(Cause(message, fix, SETTINGS), "other_inputs")


def _telling_values(job: Job, name: str) -> Outcome:
    """Could a wrong file agree with this output, on these inputs and with this tolerance?"""
    values = [case.truth[name] for case in job.cases]
    if any(np.isnan(one).any() for one in values) or not any(one.size for one in values):
        message = "In PyTorch, it holds NaN, or is always empty. A wrong file can agree with that."
        fix = "Give inputs that have a real answer, or leave it out with keep_outputs."
        return _weak(Cause(message, fix, SETTINGS), f"output '{name}'")
    atol, spread = job.settings.atol, job.spreads.get(name, 0)
    if atol and _CONSTANT * job.largest.get(name, 0) < spread <= 2 * atol:
        message = (
            f"All its values lie within {spread:.2g} of each other, so with atol={atol:g} even a "
            "constant answer would pass."
        )
        fix = (
            "Remove atol: the default tolerance follows the scale of each output. If you do not "
            "need this output, name the others in keep_outputs."
        )
        return _weak(Cause(message, fix, TOLERANCE), f"output '{name}'")
    return Agreed()


def _left_out(because: str) -> Examination:
    return lambda: NotRun(because, is_needed=False)


def _writes_text(module: torch.nn.Module) -> bool:
    """In transformers 4, even a classifier has the method generate."""
    return hasattr(module, "generate") and getattr(module, "can_generate", lambda: True)()


def _examinations(job: Job) -> Iterator[tuple[str, Examination]]:
    for model in job.models:
        yield f"the results of later calls of {model.setting}", partial(_behaviour, job, model)
    if job.subject and job.original and job.ledger.is_clear:
        yield "whether subject equals original", partial(_repair, job)
    if job.subject:
        yield "any input but the example", partial(_variety, job)
    for name in job.cases[0].truth:
        yield f"the values of '{name}'", partial(_telling_values, job, name)
    if job.settings.lossy and isinstance(job.settings.quality, str):
        for name in job.returns[1:]:
            yield f"the quality of '{name}'", _left_out("quality measures only the first output.")
    for name in sorted(job.models[0].left_out):
        yield f"'{name}'", _left_out("It is no tensor, and is not in the file.")
    if any(map(_writes_text, job.models[0].modules)):
        yield "generate()", _left_out("The file is one forward pass.")


def examine_behaviour(job: Job) -> None:
    """None of these stops the others, so that one run names as much as it can."""
    for what, examination in _examinations(job):
        job.ledger.examine(Topic.BEHAVIOUR, what, examination)
