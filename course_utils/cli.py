"""The `onnx-course` command."""

import argparse
import io
import json
import os
import signal
import sys
from pathlib import Path

from .installation import SetupError, check_installation
from .models import prepare_models
from .workspace import WELCOME, copy_course


def start(arguments: list[str]) -> None:
    named = bool(arguments) and not arguments[0].startswith("-")
    workspace = Path(arguments[0] if named else "workspace").expanduser().resolve()
    options = arguments[1:] if named else arguments
    try:
        added = copy_course(workspace)
    except OSError as error:
        raise SetupError(f"Cannot copy the course into {workspace}: {error}") from error
    print(f"Your workspace is {workspace} ({len(added)} files added, none changed).", flush=True)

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


def prepare() -> None:
    check_installation()
    prepare_models()
    print("Everything is here. The course now runs without a network.")


def doctor(options: argparse.Namespace) -> int:
    from .doctor import WrongCall, examine

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that we clean up then too
    try:
        report = examine(options.model, options.inputs, options.expected, timeout=options.timeout)
    except WrongCall as error:
        print(error, file=sys.stderr)
        if options.json:
            print(json.dumps({"findings": [], "error": str(error)}))
        return 2
    print(report.to_json() if options.json else report)
    return 0 if report else 1


def main(arguments: list[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    parser = argparse.ArgumentParser(
        prog="onnx-course", description="A course from PyTorch through ONNX to OpenVINO."
    )
    commands = parser.add_subparsers(dest="command", required=True)
    about = "copy the course into DIR (default: workspace), overwriting nothing; open JupyterLab"
    commands.add_parser(
        "start",
        help=about,
        description=about,
        usage="onnx-course start [DIR] [JupyterLab's options]",
        allow_abbrev=False,
    )
    commands.add_parser("prepare", help="check the installation and fetch every model")
    examining = commands.add_parser("doctor", help="examine a model of your own")
    examining.add_argument("model", metavar="MODEL", help="an .onnx file, or an OpenVINO .xml")
    examining.add_argument("--inputs", metavar="FILE.npz", help="arrays, keyed by input name")
    examining.add_argument("--expected", metavar="FILE.npz", help="outputs, in the model's order")
    examining.add_argument(
        "--timeout",
        metavar="SECONDS",
        type=float,
        default=40,
        help="for each runtime (default: 40)",
    )
    examining.add_argument("--json", action="store_true", help="print the report as one object")

    options, rest = parser.parse_known_args(arguments)
    if options.command != "start":
        parser.parse_args(arguments)  # refuses what is left over
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # names may be beyond the terminal
    try:
        if options.command == "doctor":
            return doctor(options)
        if options.command == "start":
            start(rest)
        else:
            prepare()
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 130
    except SetupError as error:
        print(error, file=sys.stderr)
        return 1
    return 0
