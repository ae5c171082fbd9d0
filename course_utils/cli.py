"""The `onnx-course` command."""

import argparse
import io
import json
import math
import os
import signal
import sys
from pathlib import Path

from .installation import SetupError, check_installation
from .models import FOLDER_VARIABLE, copy_models, prepare_models
from .progress import progress
from .workspace import WELCOME, copy_course


def copy(folder: str) -> Path:
    workspace = Path(folder).expanduser().resolve()
    try:
        added = copy_course(workspace)
    except OSError as error:
        raise SetupError(f"Cannot copy the course into {workspace}: {error}") from error
    print(f"Your workspace is {workspace} ({len(added)} files added, none changed).", flush=True)
    return workspace


def start(arguments: list[str]) -> None:
    named = bool(arguments) and not arguments[0].startswith("-")
    workspace = copy(arguments[0] if named else "workspace")
    options = arguments[1:] if named else arguments

    # Otherwise a kernel called python3 from some other project would be chosen before ours.
    os.environ["JUPYTER_PREFER_ENV_PATH"] = "1"
    defaults = {
        "ServerApp.root_dir": str(workspace),
        "LabApp.default_url": f"/lab/tree/{WELCOME}",
        # JupyterLab would ask outside hosts for news, updates and extensions.
        "LabApp.news_url": "None",
        "LabApp.check_for_updates_class": "jupyterlab.NeverCheckForUpdate",
        "LabApp.extension_manager": "readonly",
    }
    given = {option.lstrip("-").partition("=")[0] for option in options}
    ours = [f"--{name}={value}" for name, value in defaults.items() if name not in given]

    from jupyterlab.labapp import LabApp

    LabApp.launch_instance([*ours, *options])


def prepare(to: Path | None = None) -> None:
    check_installation()
    prepare_models()
    if to:
        copy_models(to)
        print(f"Hand {to} round. Learners then start with: python3 run.py --models THAT_FOLDER")
    print("The course now runs without a network.")


def doctor(options: argparse.Namespace) -> int:
    from .doctor import WrongCall, examine

    try:
        report = examine(options.model, options.inputs, options.expected, timeout=options.timeout)
    except WrongCall as error:
        print(error, file=sys.stderr)
        if options.json:
            print(json.dumps({"findings": [], "error": str(error)}))
        return 2
    print(report.to_json() if options.json else report)
    return 0 if report else 1


def grade(options: argparse.Namespace) -> None:
    from . import grading

    if not options.folder.is_dir():
        raise SetupError(f"{options.folder} is not a folder of workspaces.")
    if not (math.isfinite(options.timeout) and options.timeout > 0):
        raise SetupError(
            f"The timeout must be a positive number of seconds, not {options.timeout}."
        )
    if options.output.exists():
        raise SetupError(f"{options.output} exists. Move it, or choose another --output.")
    # With this encoding, Excel shows names in any script correctly.
    with options.output.open("x", encoding="utf-8-sig", errors="replace", newline="") as output:
        print("Running the learners' code, with your rights.", file=sys.stderr)
        grading.grade(options.folder, output, options.timeout)
    print(f"Wrote {options.output}")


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
        "copy the course into DIR (default: workspace), overwriting nothing; open JupyterLab",
        "onnx-course start [DIR] [--models FOLDER] [JupyterLab's options]",
    )
    one.add_argument("--models", metavar="FOLDER", type=Path, help="made by `prepare --to`")
    one = command("copy", "copy the course into DIR, overwriting nothing")
    one.add_argument("folder", metavar="DIR", nargs="?", default="workspace")
    one = command("prepare", "check the installation and fetch every model")
    one.add_argument("--to", metavar="FOLDER", type=Path, help="also copy the models there")
    one = command("progress", "show which exercises you have passed")
    one.add_argument("folder", metavar="DIR", nargs="?", help="default: workspace, or this folder")

    one = command("doctor", "examine a model of your own")
    one.add_argument("model", metavar="MODEL", help="an .onnx file, or an OpenVINO .xml")
    one.add_argument("--inputs", metavar="FILE.npz", help="arrays, keyed by input name")
    one.add_argument("--expected", metavar="FILE.npz", help="outputs, in the model's order")
    one.add_argument(
        "--timeout", metavar="SECONDS", type=float, default=40, help="for each runtime"
    )
    one.add_argument("--json", action="store_true", help="print the report as one object")

    one = command(
        "grade", "EXECUTE the learners' workspaces in FOLDER, and write a CSV of verdicts"
    )
    one.add_argument(
        "folder", metavar="FOLDER", type=Path, help="holds one folder for each learner"
    )
    one.add_argument("--output", metavar="FILE.csv", type=Path, default=Path("grades.csv"))
    one.add_argument(
        "--timeout", metavar="SECONDS", type=float, default=600, help="for each chapter"
    )
    return parser


def _dispatch(options: argparse.Namespace, rest: list[str]) -> int:
    if options.command in ("doctor", "grade"):  # their child processes must be ended on SIGTERM too
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    match options.command:
        case "start":
            if options.models:
                os.environ[FOLDER_VARIABLE] = str(options.models.expanduser().resolve())
                prepare_models()
            start(rest)
        case "copy":
            copy(options.folder)
        case "prepare":
            prepare(options.to)
        case "progress":
            print(progress(options.folder or ("workspace" if Path("workspace").is_dir() else ".")))
        case "grade":
            grade(options)
        case "doctor":
            return doctor(options)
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
