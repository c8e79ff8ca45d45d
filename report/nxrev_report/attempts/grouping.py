"""Which attempts may be pooled. What differs gets a name of its own, which says how."""

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from typing import NamedTuple, TypeVar

from nxrev_core.rules.conditions import (
    MODEL_SETTINGS,
    CostUnderCap,
    caps_reached,
    condition_of,
    described,
    differing,
    digest,
    statement_of,
)
from nxrev_core.storage.folder import AttemptFolder
from nxrev_report.attempts.key_revisions import awaiting_rescore
from nxrev_report.attempts.row import AttemptRow
from nxrev_report.attempts.suites import shadows_a_built_in

Described = dict[str, str]
Key = TypeVar("Key", bound=Hashable)
Item = TypeVar("Item")

SERVED_BY = "served by"
_AS_ASKED = "itself"
_OWN_TO_A_MODEL = (*MODEL_SETTINGS, SERVED_BY)


class AttemptGroup(NamedTuple):
    name: str
    conditions: Described
    mixed: tuple[str, ...] = ()  # the lesser conditions in which its attempts differ


class GroupedAttempt(NamedTuple):
    """An attempt, and the row and the column of the report that it counts in."""

    row: AttemptRow
    model: AttemptGroup
    task: AttemptGroup
    needs_rescore: bool  # its task's key has changed since, so it is in no score

    @property
    def is_scored(self) -> bool:
        return self.row.has_verdict and not self.needs_rescore


class _ModelKey(NamedTuple):
    model: tuple[str, bool]
    variant: str | None
    conditions: tuple[tuple[str, str], ...]


def grouped(rows: Sequence[AttemptRow]) -> list[GroupedAttempt]:
    """Towers have limits and a ranking of their own, so they set no other row apart."""
    models: dict[AttemptFolder, AttemptGroup] = {}
    for own in by_key(rows, lambda row: row.is_tower).values():
        models |= dict(zip((row.folder for row in own), _models(own), strict=True))
    tasks = list(zip(rows, _tasks(rows), strict=True))
    instances = by_key(tasks, lambda pair: (pair[1].name, pair[0].attempt.task.id)).values()
    outdated = {each for own in instances for each in awaiting_rescore([row for row, _ in own])}
    return [
        GroupedAttempt(row, models[row.folder], task, row.folder in outdated) for row, task in tasks
    ]


def by_key(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def model_of(row: AttemptRow) -> tuple[str, bool]:
    """The same for all of a model's rows. A server may respell an id."""
    return row.attempt.model.name.casefold(), row.attempt.model.scripted


def _models(rows: Sequence[AttemptRow]) -> list[AttemptGroup]:
    """The leaderboard's row for each attempt."""
    caps = caps_reached([CostUnderCap.of(row.attempt, row.result) for row in rows])
    keys = {
        row.folder: _ModelKey(model_of(row), row.attempt.variant, (*_described(row, caps).items(),))
        for row in rows
    }
    members = by_key(rows, lambda row: keys[row.folder])
    groups: dict[_ModelKey, AttemptGroup] = {}
    for key, own in members.items():
        # A variant's name stands for its conditions, until they change under that name.
        alike = [other for other in members if other.variant == key.variant]
        # A model's settings are its own; another budget sets a row apart from every other.
        differs = {*differing(dict(other.conditions) for other in alike)} - {*_OWN_TO_A_MODEL}
        differs |= {*differing(dict(each.conditions) for each in alike if each.model == key.model)}
        # Another agent or decompiler has another version, which is no further news.
        differs -= {f"{what} version" for what in differs if _settles_version(what, key, alike)}
        conditions = dict(key.conditions)
        differs = (
            differs - {SERVED_BY} if conditions[SERVED_BY] == _AS_ASKED else {*differs, SERVED_BY}
        )
        model = own[-1].attempt.model
        name = model.name + (f" / {key.variant}" if key.variant else "")
        name += " (scripted)" if model.scripted else ""
        lesser = _lesser(own)
        groups[key] = AttemptGroup(
            _named(name, conditions, differs, groups.values()),
            conditions | {what: ", ".join(values) for what, values in lesser.items()},
            tuple(what for what, values in lesser.items() if len(values) > 1),
        )
    return [groups[keys[row.folder]] for row in rows]


def _settles_version(what: str, key: _ModelKey, others: Iterable[_ModelKey]) -> bool:
    """Whether all rows with this row's agent, say, have the same version of it."""
    described_others = (dict(other.conditions) for other in others)
    same = [each for each in described_others if each[what] == dict(key.conditions)[what]]
    return f"{what} version" not in differing(same)


def _described(row: AttemptRow, caps: Collection[float]) -> Described:
    condition = condition_of(row.attempt)
    words = described(condition) | {
        "outcome rules": str(row.attempt.rules_version),
        SERVED_BY: "+".join(sorted(row.result.other_models)) or _AS_ASKED,
    }
    return words if condition.limits.max_cost in caps else words | {"max_cost": "none"}


def _lesser(rows: Iterable[AttemptRow]) -> dict[str, list[str]]:
    """What is listed, and splits no row."""
    values: dict[str, set[str]] = defaultdict(set)
    for attempt in (row.attempt for row in rows):
        values["id"].add(attempt.model.id)
        values["back end"].add(attempt.backend)
        in_the_condition = ("decompiler", condition_of(attempt).agent)
        for part, version in attempt.versions.items():
            if part not in in_the_condition:
                values[f"{part} version"].add(version)
    return {what: sorted(found) for what, found in values.items()}


def _tasks(rows: Sequence[AttemptRow]) -> list[AttemptGroup]:
    """The task for each attempt."""
    builds: dict[Hashable, list[Described]] = defaultdict(list)
    keys = {}
    for row in rows:
        task = row.attempt.task
        files = digest(json.dumps(task.files, sort_keys=True))
        conditions = {"files": files, "prompt": statement_of(row.attempt)}
        if origin := task.origin:
            # Seeds differ in files and prompt by design. Only one seed can show a real change.
            seen = builds[origin, task.floors]
            if conditions not in seen:
                seen.append(conditions)
            changed = " and ".join(sorted(differing([seen[0], conditions])))
            build = f"{seen.index(conditions) + 1}, other {changed}" if changed else "1"
            conditions = {"toolchain": origin.toolchain or "none", "build": build}
            conditions["generator"] = str(origin.generator_version)
            if row.is_tower:
                conditions["floors"] = str(task.floors)
        conditions["may run"] = ", ".join(task.may_run) or "nothing"
        kind = "generated" if origin else "not built in" if shadows_a_built_in(task) else ""
        keys[row.folder] = (task.family_or_id, kind, (*conditions.items(),))
    members = by_key(rows, lambda row: keys[row.folder])
    namesakes = by_key(members, lambda key: key[:2])
    groups: dict[Hashable, AttemptGroup] = {}
    for key, own in members.items():
        name, kind, pairs = key
        conditions = dict(pairs)
        differs = differing(dict(other[2]) for other in namesakes[name, kind])
        if kind == "not built in" or (kind and (name, "") in namesakes):
            name += f" ({kind})"
        # In the order of their use, since an order by size would tell something of hidden ones.
        origins = (row.attempt.task.origin for row in own)
        if seeds := dict.fromkeys(str(origin.seed) for origin in origins if origin):
            conditions["seeds"] = own[0].hidden.in_text(", ".join(seeds))
        groups[key] = AttemptGroup(_named(name, conditions, differs, groups.values()), conditions)
    return [groups[keys[row.folder]] for row in rows]


def _named(
    name: str, conditions: Described, differs: Collection[str], taken: Collection[AttemptGroup]
) -> str:
    if shown := [f"{what} {value}" for what, value in conditions.items() if what in differs]:
        name += f" [{', '.join(shown)}]"
    while any(name == group.name for group in taken):  # a label can imitate any name
        name += "'"
    return name
