"""Run the file of settings, and notice a setting whose name is wrong."""

import ast
import difflib
import importlib.util
import sys
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import Any
from unittest import mock

from ...common.findings import WrongCall
from ...common.lines import line_of_error
from ..given.settings import NAMES, OF_OTHER_TOOLS
from ..user_code.watchdog import Watchdog
from ..verdict.trouble import MISSING_NNCF, Trouble

MODULE_NAME = "verify_settings"
# Without these, the verdict cannot mean less. And `input`, `loss` or `runtime` need be no typo.
_NEAR_COMMON_WORDS = ("inputs", "lossy", "runtimes")
_FILE_SECONDS = 3600  # the settings may download a model, or train one


def _run_file(path: Path, watchdog: Watchdog) -> dict[str, Any]:
    """As a module that can import its neighbours, and leaves no __pycache__ among them."""
    loader = SourceFileLoader(MODULE_NAME, str(path.absolute()))
    spec = importlib.util.spec_from_loader(loader.name, loader)
    assert spec
    module = sys.modules[loader.name] = importlib.util.module_from_spec(spec)
    sys.path.insert(0, str(path.absolute().parent))
    try:
        with mock.patch.object(sys, "dont_write_bytecode", True):
            watchdog.run("the settings file", lambda: loader.exec_module(module), _FILE_SECONDS)
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and error.name == "nncf":
            raise Trouble(*MISSING_NNCF, line_of_error(error)) from error
        where = line_of_error(error) or path
        raise WrongCall(f"{where}\nThe settings raised {type(error).__name__}: {error}") from error
    return vars(module)


def _unread_names(path: Path) -> set[str]:
    """A variable that the file sets and never uses can only be meant as a setting."""
    names = [node for node in ast.walk(ast.parse(path.read_bytes())) if isinstance(node, ast.Name)]
    read = {name.id for name in names if isinstance(name.ctx, ast.Load)}
    return {name.id for name in names} - read


def read_settings(path: Path, watchdog: Watchdog) -> dict[str, Any]:
    if not path.is_file() or path.suffix.lower() != ".py":
        raise WrongCall(
            f"{path} is not a Python file. Give one that sets subject, inputs and other_inputs. "
            "To examine a model's file alone, run `onnx-verify doctor FILE`."
        )
    variables = _run_file(path, watchdog)
    for name in sorted(_unread_names(path) & variables.keys() & OF_OTHER_TOOLS.keys()):
        raise WrongCall(f"{path} sets {name}, which is no setting. {OF_OTHER_TOOLS[name]}")
    # A mistyped optional setting would be ignored, and the verdict would mean less than it seems.
    for name in (name for name in NAMES if name not in (*variables, *_NEAR_COMMON_WORDS)):
        for typo in difflib.get_close_matches(name, variables.keys() - NAMES, 1, cutoff=0.87):
            if typo.islower():
                raise WrongCall(
                    f"{path} sets {typo}. Name it {name}, or something quite different."
                )
    if "subject" not in variables:
        raise WrongCall(f"{path} does not set subject, which is the module to export.")
    return {name: variables[name] for name in NAMES if name in variables}
