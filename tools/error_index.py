"""List the entries of the built errors pages, for the site's search in web/error_matching.js."""

import json
from pathlib import Path

from bs4 import BeautifulSoup, Tag

WARNINGS = "warnings"  # the ids of two sections that each page may have
MANY_CAUSES = "messages-with-many-causes"


def _phrases(entry: Tag, *labels: str) -> list[str]:
    lines = [line for line in entry.select("p") if line.text.startswith(labels)]
    return [code.text for line in lines for code in line.select("code")]


def _described(page: str, group: str, entry: Tag) -> dict[str, object]:
    title = entry.select("h3 code")[0].text
    sure, unsure = [title, *_phrases(entry, "Also:", "Reported:")], _phrases(entry, "Sometimes:")
    if group == MANY_CAUSES:
        sure, unsure = [], sure + unsure
    place = {"page": page, "anchor": entry["id"], "title": title}
    return {**place, "sure": sure, "unsure": unsure, "isWarning": group == WARNINGS}


def write_error_index(site: Path) -> None:
    entries = [
        _described(f"docs/{file.stem}", str(group["id"]), entry)
        for file in sorted(site.glob("docs/errors-*.html"))
        for group in BeautifulSoup(file.read_bytes(), "html.parser").select("section:has(> h2)")
        for entry in group.select("section")
    ]
    script = f"const KNOWN_ERRORS = {json.dumps(entries)};"
    (site / "_static" / "known_errors.js").write_text(script)
