"""Write a file whole or not at all, and never in the place of another by chance."""

import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class Changed(OSError):
    """Another program has written the file since it was read."""


@contextmanager
def replacing(target: Path, in_place_of: bytes | None = None) -> Iterator[Path]:
    """Yields a hidden draft to write, which becomes `target` if the block ends without an error.

    With `in_place_of`, the target is compared with that at the last moment, and kept if it differs.
    """
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.name}.part")
    try:
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        if in_place_of is not None and target.read_bytes() != in_place_of:
            raise Changed(f"{target} was changed meanwhile.")
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def save(target: Path, content: bytes, in_place_of: bytes | None = None) -> None:
    with replacing(target, in_place_of) as draft:
        draft.write_bytes(content)


def next_free(start: Path) -> Path:
    """This path with a number at its end: the lowest from 1 on that nothing has yet."""
    paths = (start.with_name(f"{start.name}{number}") for number in itertools.count(1))
    return next(path for path in paths if not os.path.lexists(path))
