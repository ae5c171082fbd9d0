"""Read a folder of photos with its labels.csv."""

import csv
import itertools
from contextlib import suppress
from pathlib import Path, PureWindowsPath

from .photos import load_photo

CLASSES = 1000


def _class_number(label: str) -> int:
    with suppress(ValueError):
        if float(label) in range(CLASSES):  # pandas and spreadsheets may write 285 as 285.0
            return int(float(label))
    raise ValueError(f"the label {label!r} is not a class number from 0 to {CLASSES - 1}")


def _photo(name: str, folder: Path) -> Path:
    file = folder / PureWindowsPath(name).as_posix()  # this reads both kinds of slash
    if "\ufffd" in name:
        raise ValueError(f"the name {name!r} is not UTF-8. Save it as UTF-8 (Excel: CSV UTF-8)")
    if not file.is_file():
        raise ValueError(f"there is no file {file}")
    try:
        load_photo(file)
    except Exception as error:  # Pillow's decoders fail with many types
        raise ValueError(f"{file} cannot be read as an image ({error})") from error
    return file


def _find_header(table: Path, lines: list[str]) -> tuple[int, str]:
    """Its place and its separator, which varies by country. A title may stand above it."""
    for (place, line), separator in itertools.product(enumerate(lines), ",;\t"):
        cells = next(csv.reader([line[:10_000]], delimiter=separator, skipinitialspace=True))
        if {"file", "label"} <= {cell.strip().lower() for cell in cells}:
            return place, separator
    first = next(filter(str.strip, lines), "")[:80]
    if "\0" in first:  # as in UTF-16, and in a spreadsheet's own format
        raise ValueError(f"{table} is not UTF-8 text. Save it as UTF-8 (Excel: CSV UTF-8).")
    raise ValueError(
        f"{table} has no line with the columns `file` and `label`. It starts {first!r}"
    )


def _rows(table: Path) -> dict[int, list[str]]:
    """The header and each row below it that is not empty, by its line number."""
    lines = table.read_text(encoding="utf-8-sig", errors="replace").split("\n")
    skipped, separator = _find_header(table, lines)
    below = lines[skipped:]
    try:
        reader = csv.reader(below, delimiter=separator, skipinitialspace=True, strict=True)
        rows = [(skipped + reader.line_num, [cell.strip() for cell in row]) for row in reader]
    except csv.Error as error:
        message = f"{table} is not valid CSV ({error}). Check its separators and quotation marks."
        raise ValueError(message) from error
    return {line: row for line, row in rows if any(row)}


def labelled_photos(folder: str | Path) -> tuple[list[Path], list[int]]:
    """The photos in `folder` and their ImageNet class numbers, from the columns `file` and `label`.

    Every photo is decoded once, so that one ValueError can name all the bad rows.
    """
    table = Path(folder, "labels.csv")
    if not table.is_file():
        raise ValueError(f"There is no {table}. It needs the columns `file` and `label`.")
    rows = _rows(table)
    header = [name.lower() for name in rows.pop(min(rows))]

    files, labels, problems = [], [], []
    for line, row in rows.items():
        cells = dict(zip(header, row, strict=False))
        try:
            labels.append(_class_number(cells.get("label", "")))
            files.append(_photo(cells.get("file", ""), table.parent))
        except (ValueError, OSError) as error:
            problems.append(f"{table}, line {line}: {error}")
    if problems or not files:
        raise ValueError("\n".join(problems) or f"{table} lists no photos.")
    return files, labels
