"""CSV: one row for each attempt."""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

from nxrev_core.records.attempt import Json
from nxrev_core.text import printable
from nxrev_report.attempts.grouping import GroupedAttempt
from nxrev_report.exports.content import ExportedAttempt, ExportOptions, content_of
from nxrev_report.exports.output import new_file

# Also after a semicolon, where the spreadsheets of many locales start a new cell.
_FORMULA = re.compile(r"""(^|;)(?=[\s"]*[=+\-@\uff1d\uff0b\uff0d\uff20])""")
_LONGEST_HEADER = 2**16


def write(attempts: Sequence[GroupedAttempt], out: Path, options: ExportOptions) -> int:
    records = flat_rows(attempts, options)
    first = next(records)
    with (
        new_file(out, lambda path: _has_only(list(first), path)) as partial,
        partial.open("w", encoding="utf-8", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(first)
        writer.writerows(map(cell, record.values()) for record in chain([first], records))
    return 1


def flat_rows(attempts: Sequence[GroupedAttempt], options: ExportOptions) -> Iterator[Json]:
    options = replace(options, disclosure=replace(options.disclosure, transcripts=False))
    return (_record(content_of(each, options)) for each in attempts)


def cell(value: object) -> str:
    if isinstance(value, str):
        return _FORMULA.sub(r"\1'", printable(re.sub(r"[\t\r\n]+", " ", value)))
    return "" if value is None else str(value).lower()


def _record(content: ExportedAttempt) -> Json:
    return content.facts | {
        "score": content.score,
        "answers": " | ".join(each.answer for each in content.submissions),
    }


def _has_only(columns: list[str], path: Path) -> bool:
    """An empty file, or an export to which the user has added no column of their own."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        header = file.readline(_LONGEST_HEADER)
    found = header.rstrip("\n").split(",")
    return not header or (found[:8] == columns[:8] and set(found) <= set(columns))
