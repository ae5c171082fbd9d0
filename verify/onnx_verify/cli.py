"""The `onnx-verify` command. The course offers the same two commands under its own name."""

import argparse
import io
import json
import signal
import sys
from pathlib import Path

from .common.findings import WrongCall
from .common.report import Report

VERIFY_HELP = "export a PyTorch module, test it in both runtimes, and write a folder that runs it"
DOCTOR_HELP = "find faults in an ONNX or OpenVINO file"


def _verify(options: argparse.Namespace) -> Report:
    from .verification.command.supervisor import verify_file

    return verify_file(options.settings, options.out, check=options.check)


def _doctor(options: argparse.Namespace) -> Report:
    from .doctor.examination import examine

    return examine(options.model, options.inputs, options.expected, timeout=options.timeout)


def add_verify_arguments(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(make_report=_verify)
    parser.add_argument(
        "settings",
        metavar="SETTINGS.py",
        type=Path,
        help="a Python file that sets subject (your module), inputs and other_inputs",
    )
    parser.add_argument(
        "--out", metavar="DIR", type=Path, default=Path("deployment"), help="default: deployment"
    )
    parser.add_argument("--check", action="store_true", help="only test whether DIR is up to date")
    parser.add_argument("--json", action="store_true", help="print the report as one object")


def add_doctor_arguments(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(make_report=_doctor)
    parser.add_argument("model", metavar="MODEL", help="an .onnx file, or an OpenVINO .xml")
    parser.add_argument("--inputs", metavar="FILE.npz", help="arrays, keyed by input name")
    parser.add_argument("--expected", metavar="FILE.npz", help="outputs, in the model's order")
    parser.add_argument(
        "--timeout", metavar="SECONDS", type=float, default=40, help="for each runtime"
    )
    parser.add_argument("--json", action="store_true", help="print the report as one object")


def run(options: argparse.Namespace) -> int:
    """Run the doctor or verify, print the report, and return the exit status."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # it must end our children too
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # names may be beyond the terminal
    try:
        report: Report = options.make_report(options)
    except WrongCall as error:
        print(error, file=sys.stderr)
        if options.json:
            print(json.dumps({"findings": [], "error": str(error)}))
        return 2
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 130
    except OSError as error:
        print(error, file=sys.stderr)
        return 3
    print(report.to_json() if options.json else report)
    return report.exit_status


def main() -> int:
    arguments = sys.argv[1:]
    if arguments[:1] == ["doctor"]:
        parser = argparse.ArgumentParser(
            "onnx-verify doctor", description=DOCTOR_HELP, allow_abbrev=False
        )
        add_doctor_arguments(parser)
        return run(parser.parse_args(arguments[1:]))
    other_command = "For an ONNX or OpenVINO file alone: onnx-verify doctor MODEL"
    parser = argparse.ArgumentParser(
        "onnx-verify", description=VERIFY_HELP, epilog=other_command, allow_abbrev=False
    )
    add_verify_arguments(parser)
    return run(parser.parse_args(arguments))
