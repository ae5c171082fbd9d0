"""The entries of the errors pages, and the messages that the chapters really provoke."""

import re
from dataclasses import dataclass
from functools import cache

from chapters import ROOT, code_cells, output_text, read

PAGES = sorted((ROOT / "docs").glob("errors-*.md"))


@dataclass
class Entry:
    phrases: list[str]  # those of the heading, and of the lines Also and Reported
    has_many_causes: bool
    chapter: str
    section: str
    is_taught: bool  # or else the section is only related
    advice: str  # the cause and the fix


def _entry(text, group):
    head, rest = text.split("**Cause.**")
    kind, chapter, section = re.search(
        r"\*\*Fix\.\*\*.*\n\n\*\*(Taught in|Related:)\*\* .*\((?:\.\./)?(\S+)#(\S+)\)", rest
    ).groups()
    phrases = re.findall("`(.+?)`", head.partition("\nSometimes:")[0])
    has_many_causes = group.startswith("Messages with many causes")
    return Entry(phrases, has_many_causes, chapter, section, kind == "Taught in", rest)


@cache
def error_entries():
    groups = [one for page in PAGES for one in page.read_text(encoding="utf-8").split("\n## ")[1:]]
    return [_entry(text, group) for group in groups for text in group.split("\n### ")[1:]]


def stands_in(phrase, message):
    """Where the phrase stands in the message, or None. Its … stands for any text."""
    parts = [re.escape(part.strip()) for part in phrase.split("…")]
    return re.search(".*?".join(parts), " ".join(message.split()))


def provoked_messages(path):
    printed = "\n".join(output_text(cell) for cell in code_cells(read(path)))
    messages = []
    for mark, block in re.findall(r"^(💥|⚠️).*\n((?:    .*\n)+)", printed, re.MULTILINE):
        messages += [block] if mark == "💥" else re.split(r"\n(?=    \S)", block)  # one a warning
    return [" ".join(message.split()) for message in messages]
