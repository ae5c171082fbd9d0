"""What the benchmarks share: the loop in which their sides take turns, and their command line."""

import argparse
import json
import statistics
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, redirect_stdout
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import course_utils as cu
from course_utils.libraries import SetupError
from onnx_verify.common.processes import family
from onnx_verify.common.timing import MIN_ROUNDS, median_interval, take_turns

Figures = dict[str, float]  # what one side measured in one turn
Result = dict[str, Any]


def race(
    turns: Mapping[str, Callable[[], Figures]],
    rate: str,
    rounds: int,
    pairs: Iterable[tuple[str, str, str]] = (),
) -> Result:
    """For each side, the median of each figure, and how its `rate` compares with the baseline's.

    Each of `pairs` is (figure, side, other side), to be divided round by round too.
    Processes that this one has started, such as servers, do not count as a busy machine.
    """

    def announced(name: str) -> Figures:
        figures = turns[name]()
        print(f"{name}: {figures[rate]:.1f} {rate}")
        return figures

    with cu.warn_if_busy(helpers=family()[:-1]) as busy:
        measured = take_turns({name: partial(announced, name) for name in turns}, rounds)
    # A side that finished nothing counts as extremely slow.
    timings = cu.Benchmark(
        {
            name: cu.Timing([[1000 / max(turn[rate], 1e-9)] for turn in own])
            for name, own in measured.items()
        }
    )
    result: Result = {"warning": "".join(busy)}
    for name, own in measured.items():
        ratios = timings.ratios(name, "baseline")
        rates = [1000 / ms for ms in reversed(timings[name].interval_ms)]
        result[name] = {key: statistics.median(turn[key] for turn in own) for key in own[0]} | {
            "interval": rates if rounds >= MIN_ROUNDS else None,
            "times_baseline": statistics.median(ratios),
            "times_baseline_interval": median_interval(ratios) if rounds >= MIN_ROUNDS else None,
        }
    for figure, name, other in pairs:
        both = zip(measured[name], measured[other], strict=True)
        ratios = [one[figure] / another[figure] for one, another in both]
        interval = median_interval(ratios) if rounds >= MIN_ROUNDS else None
        row = {"figure": figure, "of": name, "over": other, "ratio": statistics.median(ratios)}
        result.setdefault("ratios", []).append(row | {"interval": interval})
    return result


def _as_text(value: Any) -> str:
    if isinstance(value, list | tuple):
        return " to ".join(map(_as_text, value))
    return "" if value is None else f"{value:.4g}"


def _as_table(result: Result) -> str:
    """A column for each side. Then all that belongs to no side."""
    sides = {name: side for name, side in result.items() if isinstance(side, dict)}
    keys = dict.fromkeys(key for side in sides.values() for key in side)
    rows = [{"": key} | {n: _as_text(side.get(key)) for n, side in sides.items()} for key in keys]
    lines = [str(cu.table(rows)), ""]
    for row in result.get("ratios", []):
        interval = f" ({_as_text(row['interval'])})" if row["interval"] else ""
        lines.append(f"{row['figure']}, {row['of']} ÷ {row['over']}: {row['ratio']:.3g}{interval}")
    for key, value in result.items():
        if key not in (*sides, "ratios") and value not in ("", []):
            lines.append(f"{key}: {_as_text(value) if isinstance(value, float) else value}")
    return "\n".join(lines)


def run_benchmark(
    parser: argparse.ArgumentParser,
    measure: Callable[[argparse.Namespace, Path, ExitStack], Result],
    as_text: Callable[[Result], str] = _as_table,
) -> None:
    """`measure` gets the options, a temporary folder, and a stack for the servers it starts."""
    parser.add_argument("--json", action="store_true", help="print the result as one object")
    about = f"with fewer than {MIN_ROUNDS} there are no intervals"
    parser.add_argument("--rounds", type=int, default=MIN_ROUNDS, help=about)
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    try:
        with TemporaryDirectory() as folder, ExitStack() as stack, redirect_stdout(sys.stderr):
            result = measure(options, Path(folder), stack)
    except argparse.ArgumentError as error:
        parser.exit(2, f"{error}\n")
    except SetupError as error:
        sys.exit(str(error))
    print(json.dumps(result, indent=2) if options.json else as_text(result))
