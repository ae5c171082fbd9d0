"""The `onnx-course` command."""

import argparse
import io
import os
import signal
import sys
from pathlib import Path

from onnx_verify import cli as tool

from .libraries import RUN_PY, SetupError, check_installation
from .loading.models import FOLDER_VARIABLE, copy_models, prepare_models


def prepare(to: Path | None = None) -> None:
    check_installation()
    prepare_models()
    if to:
        copy_models(to)
        print(f"Hand {to} round. Learners then start with: {RUN_PY} --models THAT_FOLDER")
    print("The course now runs without a network.")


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

    tool.add_verify_arguments(command("verify", tool.VERIFY_HELP))
    tool.add_doctor_arguments(command("doctor", tool.DOCTOR_HELP))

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
    if options.command in ("doctor", "verify"):
        return tool.run(options)
    if options.command == "grade":  # SIGTERM must end its children too
        signal.signal(signal.SIGTERM, signal.default_int_handler)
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
