"""The `onnx-course` command."""

import argparse
import io
import json
import os
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from .libraries import SetupError, check_installation
from .loading.models import FOLDER_VARIABLE, copy_models, prepare_models

if TYPE_CHECKING:
    from .doctor.report import Report
    from .verification.result import Result


def prepare(to: Path | None = None) -> None:
    check_installation()
    prepare_models()
    if to:
        copy_models(to)
        print(f"Hand {to} round. Learners then start with: python3 run.py --models THAT_FOLDER")
    print("The course now runs without a network.")


def doctor(options: argparse.Namespace) -> "Report":
    from .doctor.examination import examine

    return examine(options.model, options.inputs, options.expected, timeout=options.timeout)


def verify(options: argparse.Namespace) -> "Result":
    from .verification.command import verify_file

    return verify_file(options.settings, options.out, check=options.check)


def _judge(options: argparse.Namespace) -> int:
    """Run the doctor or verify, print the report, and return the exit status."""
    from .doctor.report import WrongCall

    try:
        report = doctor(options) if options.command == "doctor" else verify(options)
    except WrongCall as error:
        print(error, file=sys.stderr)
        if options.json:
            print(json.dumps({"findings": [], "error": str(error)}))
        return 2
    print(report.to_json() if options.json else report)
    return 0 if report else 3 if report.verdict == "incomplete" else 1


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="onnx-course", description="A course from PyTorch through ONNX to OpenVINO."
    )
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, about: str, usage: str | None = None) -> argparse.ArgumentParser:
        return commands.add_parser(
            name, help=about, description=about, usage=usage, allow_abbrev=False
        )

    one = command(
        "start",
        "copy the course into DIR (default: workspace), touching no work; open JupyterLab",
        "onnx-course start [DIR] [--models FOLDER] [JupyterLab's options]",
    )
    one.add_argument("--models", metavar="FOLDER", type=Path, help="made by `prepare --to`")
    one = command("copy", "copy the course into DIR, touching no work")
    one.add_argument("folder", metavar="DIR", nargs="?", help="default: your workspace")
    one = command("update", "bring a workspace up to date, keeping your work")
    one.add_argument("folder", metavar="DIR", nargs="?", help="default: your workspace")
    one = command("prepare", "check the installation and fetch every model")
    one.add_argument("--to", metavar="FOLDER", type=Path, help="also copy the models there")
    one = command("progress", "show which exercises you have passed")
    one.add_argument("folder", metavar="DIR", nargs="?", help="default: your workspace")

    one = command("verify", "export a module of your own, test the files, and leave a folder")
    one.add_argument("settings", metavar="SETTINGS.py", type=Path, help="see docs/verify.md")
    one.add_argument(
        "--out", metavar="DIR", type=Path, default=Path("deployment"), help="default: deployment"
    )
    one.add_argument("--check", action="store_true", help="only test whether DIR is up to date")
    one.add_argument("--json", action="store_true", help="print the report as one object")

    one = command("doctor", "examine a model of your own")
    one.add_argument("model", metavar="MODEL", help="an .onnx file, or an OpenVINO .xml")
    one.add_argument("--inputs", metavar="FILE.npz", help="arrays, keyed by input name")
    one.add_argument("--expected", metavar="FILE.npz", help="outputs, in the model's order")
    one.add_argument(
        "--timeout", metavar="SECONDS", type=float, default=40, help="for each runtime"
    )
    one.add_argument("--json", action="store_true", help="print the report as one object")

    one = command("collect", "on a hub, as root: copy every learner's work into FOLDER")
    one.add_argument("folder", metavar="FOLDER", type=Path)
    one.add_argument("--group", default="learners", help="the class's accounts; default: learners")
    one.add_argument("--owner", metavar="ACCOUNT", help="who will grade; default: who ran sudo")

    one = command("grade", "run each hand-in of FOLDER in a sandbox, and write a CSV of verdicts")
    one.add_argument(
        "folder", metavar="FOLDER", type=Path, help="an entry for each learner, or a download"
    )
    one.add_argument("--output", metavar="FILE.csv", type=Path, default=Path("grades.csv"))
    one.add_argument(
        "--timeout", metavar="SECONDS", type=float, help="for each chapter; default: 3600"
    )
    either = one.add_mutually_exclusive_group()
    either.add_argument("--memory", metavar="GB", type=float, help="default: 2.5 to 5, by chapter")
    either.add_argument(
        "--trusted", action="store_true", help="no sandbox: the code runs with all your rights"
    )
    return parser


def _dispatch(options: argparse.Namespace, rest: list[str]) -> int:
    if options.command in ("doctor", "verify", "grade"):  # SIGTERM must end their children too
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    if options.command in ("doctor", "verify"):
        return _judge(options)
    from .classroom import commands  # nbformat takes seconds to load, so the doctor is spared it

    match options.command:
        case "start":
            if options.models:
                os.environ[FOLDER_VARIABLE] = str(options.models.expanduser().resolve())
                prepare_models()
            commands.start(rest)
        case "copy":
            commands.copy(options.folder)
        case "update":
            commands.update(options.folder)
        case "prepare":
            prepare(options.to)
        case "progress":
            commands.show_progress(options.folder)
        case "collect":
            from .classroom.collecting import collect

            return collect(options.folder, options.group, options.owner)
        case "grade":
            from .classroom.grading.command import grade

            limits = {"timeout": options.timeout, "memory": options.memory}
            return grade(options.folder, options.output, trusted=options.trusted, **limits)
    return 0


def main(arguments: list[str] | None = None) -> int:
    parser = _parser()
    options, rest = parser.parse_known_args(arguments)
    if options.command != "start":
        parser.parse_args(arguments)  # refuses what is left over
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # names may be beyond the terminal
    try:
        return _dispatch(options, rest)
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 130
    except (SetupError, OSError) as error:
        print(error, file=sys.stderr)
        return 1
