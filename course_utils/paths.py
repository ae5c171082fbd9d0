"""Where the course's files are, and where a chapter may write."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parent

# A wheel carries the course's files inside the package; a checkout has them beside it.
COURSE = PACKAGE / "_course" if (PACKAGE / "_course").is_dir() else PACKAGE.parent
ASSETS = COURSE / "assets"


def scratch(chapter: str) -> Path:
    """The folder for a chapter's files, beside the notebook. It is safe to delete."""
    folder = Path("scratch", chapter)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def new_file(path: Path) -> Path:
    """Where to write a model that an earlier run of the same cell may still have open.

    A runtime maps a model's weights into memory. Writing over them would change that running model,
    and Windows refuses it. So the old files are deleted first. Where that is refused too, the
    result is the same name in a numbered folder.
    """
    for place in [path, *(path.parent / str(number) / path.name for number in range(2, 100))]:
        weights = place.with_suffix(".bin") if path.suffix == ".xml" else Path(f"{place}.data")
        place.parent.mkdir(parents=True, exist_ok=True)
        try:
            weights.open("ab").close()  # Windows may accept deleting a file in use, and keep it
            weights.unlink()
            place.unlink(missing_ok=True)
        except PermissionError:
            continue
        return place
    raise PermissionError(f"{path} cannot be replaced. Restart the kernel, and run the cell again.")
