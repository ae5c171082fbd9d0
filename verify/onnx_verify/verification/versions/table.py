"""The race in the report: each version's speed, quality and size, and why it is not shipped."""

from typing import Any

from ...common.timing import Benchmark, figure
from ..job import Version
from .admission import Admission


def records(
    race: Benchmark, versions: list[Version], admission: Admission, shipped: list[Version]
) -> list[dict[str, Any]]:
    def remark(version: Version) -> str:
        if version in admission.good:
            return "in the folder" if version in shipped else "good, not chosen"
        return admission.objections.get(version, "not examined in full")

    return [
        {
            "name": version.name,
            "median_ms": race[version.name].median_ms,
            "times_pytorch": race["PyTorch"].median_ms / race[version.name].median_ms,
            "quality": admission.scores.get(version),
            "megabytes": version.size / 1e6,
            "shipped": version in shipped,
            "remark": remark(version),
        }
        for version in versions
    ]


def as_text(race: Benchmark, rows: list[dict[str, Any]]) -> list[str]:
    def timing(name: str) -> list[str]:
        return [
            name,
            figure(race[name].median_ms),
            " to ".join(map(figure, race[name].interval_ms)),
        ]

    table = [["", "median ms", "95% interval", "speed-up", "quality", "MB", ""], timing("PyTorch")]
    for row in rows:
        quality = "" if row["quality"] is None else f"{row['quality']:.4f}"
        figures = [f"{row['times_pytorch']:.2f}", quality, f"{row['megabytes']:.1f}"]
        table.append([*timing(row["name"]), *figures, row["remark"]])
    widths = [max(len(line[n]) for line in table if n < len(line)) for n in range(len(table[0]))]
    sides = "<>>>>><"
    return [
        "  ".join(
            f"{text:{side}{width}}" for text, side, width in zip(line, sides, widths, strict=False)
        ).rstrip()
        for line in table
    ]
