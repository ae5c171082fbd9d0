"""Find the user's line: in a stack, in an error, or by watching their code run."""

import linecache
import os
import re
import sys
import sysconfig
import traceback
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PurePath
from types import FrameType
from typing import Any, Literal, TypeVar

from .messages import chain_of

Place = tuple[str, int]  # a file and a line number
Seen = TypeVar("Seen")
STACK_TRACE = "pkg.torch.onnx.stack_trace"  # in the metadata of an exported node
_TOOL = Path(__file__).parents[1]  # none of its lines is a model's
_MACHINERY = ("torch", "numpy", "onnxscript", "onnx_ir", "sympy", "psutil")


def _in_package(file: str) -> PurePath | None:
    """For an installed file, its path from its package on."""
    return next(
        (
            Path(file).relative_to(folder)
            for folder in Path(file).parents
            if folder.name in ("site-packages", "dist-packages")
        ),
        None,
    )


@cache
def owner(file: str) -> Literal["user", "library", "machinery"]:
    """A library, such as torchvision, holds models. The machinery runs and exports them."""
    if inside := _in_package(file):
        is_ours = Path(file).is_relative_to(_TOOL)
        return "machinery" if is_ours or inside.parts[0] in _MACHINERY else "library"
    folders = (_TOOL, Path(sysconfig.get_path("stdlib")))
    is_generated = file.startswith(("<eval_with_key", "<frozen", "<string>"))
    return "machinery" if is_generated or any(map(Path(file).is_relative_to, folders)) else "user"


def _name(place: Place) -> str:
    file, number = place
    ipython = sys.modules.get("IPython")
    shell = ipython and ipython.get_ipython()
    if cell := shell and shell.compile.format_code_name(file):
        return f"{cell[0].lower()} {cell[1]}, line {number}"
    is_near = Path(file).is_relative_to(Path.cwd())
    short = _in_package(file) or (Path(file).relative_to(Path.cwd()) if is_near else Path(file))
    return f"{short.as_posix()}:{number}"


@dataclass(frozen=True)
class Line:
    place: Place
    in_library: Place | None = None  # where the call on this line has led

    @classmethod
    def of(cls, stack: Iterable[Place]) -> "Line | None":
        """The stack is innermost first."""
        places = [place for place in stack if owner(place[0]) != "machinery"]
        own = next((place for place in places if owner(place[0]) == "user"), None)
        if own is None:
            return cls(places[0]) if places else None
        return cls(own, None if own == places[0] else places[0])

    @classmethod
    def of_text(cls, stack_trace: str) -> "Line | None":
        """From the stack that the exporter stores in each node."""
        found = re.findall(r'File "(.+)", line (\d+)', stack_trace)
        return cls.of((file, int(number)) for file, number in reversed(found))

    @property
    def inside(self) -> str:
        return str(Line(self.in_library)) if self.in_library else ""

    @property
    def innermost(self) -> Place:
        return self.in_library or self.place

    def __str__(self) -> str:
        source = linecache.getline(*self.place).strip()
        return f"{_name(self.place)}: {source}" if source else _name(self.place)


def frames_of_model(frame: FrameType) -> list[FrameType]:
    """This frame and its callers, as far as the place where we called the model."""
    frames = [one for one, _ in traceback.walk_stack(frame)]
    end = None
    for place, one in enumerate(frames):
        if one.f_code.co_filename.startswith(f"{_TOOL}{os.sep}"):
            if one.f_code.co_name in ("__torch_function__", "__torch_dispatch__"):
                end = None  # the model has called us back, so its frames lie further out
            elif end is None:
                end = place
    return frames[:end]


def line_of_frame(frame: FrameType, number: int | None = None) -> Line | None:
    places = [(one.f_code.co_filename, one.f_lineno) for one in frames_of_model(frame)]
    if number:
        places[0] = places[0][0], number
    return Line.of(places)


def line_of_error(error: BaseException) -> Line | None:
    import onnx_ir  # only here, as the command's first process does without these libraries
    from torch.fx import Node

    def stored(value: object) -> str:
        if isinstance(value, onnx_ir.Node):
            return value.metadata_props.get(STACK_TRACE, "")
        return (value.stack_trace or "") if isinstance(value, Node) else ""

    for one in reversed(chain_of(error)):
        stack = list(traceback.walk_tb(one.__traceback__))[::-1]
        places = [(frame.f_code.co_filename, number) for frame, number in stack]
        places += [(f.filename, f.lineno) for f in reversed(getattr(one, "real_stack", None) or [])]
        # In its later steps, the exporter works on nodes, which remember their lines.
        lines = (Line.of_text(stored(v)) for f, _ in stack for v in f.f_locals.values())
        if line := Line.of(places) or next(filter(None, lines), None):
            return line
    return None


def watch(
    run: Callable[[], object], look: Callable[[list[Any]], Seen]
) -> list[tuple[Line | None, Seen]]:
    """Each line that runs, with what `look` sees after it. It gets the local variables' values."""
    seen: list[tuple[Line | None, Seen]] = []

    def enter(called: FrameType, *_: object) -> Callable[..., Any] | None:
        if owner(called.f_code.co_filename) == "machinery":
            return None
        number = 0

        def after_line(frame: FrameType, _event: str, returned: object) -> Callable[..., Any]:
            nonlocal number
            line = line_of_frame(frame, number) if number else line_of_frame(frame.f_back or frame)
            seen.append((line, look([*frame.f_locals.values(), returned])))
            number = frame.f_lineno
            return after_line

        return after_line

    before = sys.gettrace()
    sys.settrace(enter)
    try:
        run()
    finally:
        sys.settrace(before)
    return seen


def line_after_which(happened: Callable[[], bool], run: Callable[[], object]) -> Line | None:
    return next((line for line, is_so in watch(run, lambda _: happened()) if is_so), None)
