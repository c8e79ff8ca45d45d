"""The options by which `report` and `export` choose attempts."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from nxrev_core.errors import UsageError, did_you_mean
from nxrev_report.attempts.row import AttemptRow
from nxrev_report.attempts.suites import BUILT_IN, ReportSuite, find_suite


@dataclass(frozen=True)
class AttemptFilters:
    """An attempt must match one value of each filter that has any."""

    sweeps: tuple[str, ...] = ()
    since: datetime | None = None  # with a time zone
    suites: tuple[ReportSuite, ...] = ()
    models: tuple[str, ...] = ()  # labels or ids
    scripted: bool = False  # else they are kept only if named, or if there is nothing else
    ungraded: bool = False  # also those that wait for a key

    def renamed(self, rename: Callable[[str], str]) -> "AttemptFilters":
        """For attempts whose sweeps, suites and tasks were renamed in this way."""
        suites = (
            replace(each, name=rename(each.name), members=tuple(map(rename, each.members)))
            for each in self.suites
        )
        return replace(self, sweeps=tuple(map(rename, self.sweeps)), suites=tuple(suites))

    def tests(
        self, rows: Sequence[AttemptRow]
    ) -> Iterator[tuple[str, Callable[[AttemptRow], bool]]]:
        """Each option that was given, and whether it keeps a row."""
        if self.sweeps:
            sweeps = stored_names("sweep", self.sweeps, {row.attempt.sweep for row in rows})
            yield "--sweep", lambda row: row.attempt.sweep in sweeps
        if since := self.since:
            yield "--since", lambda row: row.started_at >= since
        if self.suites:
            known = [*BUILT_IN, *sorted({row.attempt.task.suite or "" for row in rows} - {""})]
            for name in (each.name for each in self.suites if not each.members):
                if name not in known:
                    hint = did_you_mean(name, known) or f"; there are: {', '.join(known)}"
                    raise UsageError(f"there is no suite {name!r}{hint}")
            yield "--suite", lambda row: any(each.holds(row.attempt.task) for each in self.suites)
        if self.models:
            models = stored_names(
                "model", self.models, {name for row in rows for name in _names(row)}
            )
            yield "--model", lambda row: not models.isdisjoint(_names(row))


def filters_from(
    sweeps: Sequence[str] | None,
    since: str | None,
    suites: Sequence[str] | None,
    models: Sequence[str] | None,
    *,
    scripted: bool = False,
) -> AttemptFilters:
    return AttemptFilters(
        sweeps=tuple(sweeps or ()),
        since=None if since is None else _moment(since),
        suites=tuple(dict.fromkeys(map(find_suite, suites or ()))),
        models=tuple(models or ()),
        scripted=scripted,
    )


def _moment(text: str) -> datetime:
    try:
        moment = datetime.fromisoformat(text.strip().upper())
    except ValueError:
        examples = "2026-01-31 or 2026-01-31T18:00+01:00"
        raise UsageError(f"--since {text!r} is no date; give one like {examples}") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _names(row: AttemptRow) -> tuple[str, str]:
    return row.attempt.model.name, row.attempt.model.id


def stored_names(kind: str, wanted: Iterable[str], present: set[str] | set[str | None]) -> set[str]:
    """The stored spellings of `wanted`."""
    names = sorted(name for name in present if name)
    found = set()
    for value in wanted:
        matches = {name for name in names if name.casefold() == value.strip().casefold()}
        namesake = re.compile(rf"(.*/)?{re.escape(value.strip())}(@.*)?", re.IGNORECASE)
        if not matches and kind == "sweep" and (several := list(filter(namesake.fullmatch, names))):
            raise UsageError(f"several sweeps are called {value!r}; give {' or '.join(several)}")
        if not matches:
            there = f"; there are: {', '.join(names[:10])}" if names else f"; drop --{kind}"
            hint = did_you_mean(value, names) or there + (", …" if names[10:] else "")
            raise UsageError(f"no attempt has the {kind} {value!r}{hint}")
        found |= matches
    return found
