"""Read a folder of photos with its labels.csv."""

import csv
import io
from contextlib import suppress
from pathlib import Path

from .photos import load_photo

CLASSES = 1000


def _class_number(label: str) -> int:
    with suppress(ValueError):
        if float(label) in range(CLASSES):  # pandas and spreadsheets may write 285 as 285.0
            return int(float(label))
    raise ValueError(f"the label {label!r} is not a class number from 0 to {CLASSES - 1}")


def _readable(path: Path) -> Path:
    if not path.is_file():
        raise ValueError(f"there is no file {path}")
    try:
        load_photo(path)
    except Exception as error:  # Pillow's decoders fail with many types
        raise ValueError(f"{path} cannot be read as an image ({error})") from error
    return path


def labelled_photos(folder: str | Path) -> tuple[list[Path], list[int]]:
    """The photos in `folder` and their ImageNet class numbers, from the columns `file` and `label`.

    Every photo is decoded once, so that one ValueError can name all the bad rows.
    """
    table = Path(folder, "labels.csv")
    if not table.is_file():
        raise ValueError(f"There is no {table}. It needs the columns `file` and `label`.")
    text = table.read_text(encoding="utf-8-sig", errors="replace").lstrip()
    separator = max(",;\t", key=text.partition("\n")[0].count)  # spreadsheets differ by country
    rows = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    files, labels, problems = [], [], []
    try:
        header = [name.strip().lower() for name in next(rows, [])]
        if not {"file", "label"} <= set(header):
            raise ValueError(f"{table} must be UTF-8 with the columns `file` and `label`: {header}")
        for row in rows:
            cells = dict(zip(header, map(str.strip, row), strict=False))
            if not any(cells.values()):
                continue
            try:
                labels.append(_class_number(cells.get("label", "")))
                files.append(_readable(table.parent / cells.get("file", "")))
            except (ValueError, OSError) as error:
                problems.append(f"{table}, line {rows.line_num}: {error}")
    except csv.Error as error:
        problems.append(f"{table}, line {rows.line_num}: {error}")
    if problems or not files:
        raise ValueError("\n".join(problems) or f"{table} lists no photos.")
    return files, labels
