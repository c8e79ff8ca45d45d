"""Which attempts may be pooled. What differs gets a name of its own, which says how."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeVar
from urllib.parse import urlsplit

from nxrev_core.records.attempt import Attempt, TaskConditions
from nxrev_report.attempts.loading import AttemptRow

Conditions = dict[str, str]
Key = TypeVar("Key", bound=Hashable)

_RULES = "\n# Rules\n"  # in the prompt, where the task's part ends
_PARTS = {"opencode": "agent", "decompiler": "decompiler"}


class AttemptGroup(NamedTuple):
    name: str
    conditions: Conditions
    mixed: tuple[str, ...] = ()  # the lesser conditions in which its attempts differ


def models(attempts: Sequence[Attempt]) -> list[AttemptGroup]:
    """The leaderboard's row for each attempt."""
    keys = [
        (each.model.name.casefold(), each.model.scripted, _pairs(_model(each)), _harness(each))
        for each in attempts
    ]
    members = _members(keys, attempts)
    # A model's settings are its own; another budget sets a row apart from every other.
    harness_differs = _differing(dict(key[3]) for key in members)
    groups: dict[Hashable, AttemptGroup] = {}
    for key, own in members.items():
        differs = _differing(dict(other[2]) for other in members if other[:2] == key[:2])
        conditions = dict(key[2] + key[3])
        name = own[-1].model.name + (" (scripted)" if key[1] else "")
        lesser = _lesser(own)
        groups[key] = AttemptGroup(
            _named(name, conditions, differs | harness_differs, groups.values()),
            conditions | {what: ", ".join(values) for what, values in lesser.items()},
            tuple(what for what, values in lesser.items() if len(values) > 1),
        )
    return [groups[key] for key in keys]


def tasks(
    rows: Sequence[AttemptRow], shadows: Callable[[TaskConditions], bool]
) -> list[AttemptGroup]:
    """The task for each attempt. `shadows` tells a user's task that has a built-in one's id."""
    builds: dict[Hashable, list[Conditions]] = defaultdict(list)
    attempts, keys = [row.attempt for row in rows], []
    for attempt in attempts:
        task, conditions = attempt.task, _task(attempt)
        if origin := task.origin:
            # Seeds differ in files and prompt by design. Only one seed can show a real change.
            seen = builds[origin.family, origin.seed, origin.toolchain]
            if conditions not in seen:
                seen.append(conditions)
            changed = " and ".join(sorted(_differing([seen[0], conditions])))
            build = f"{seen.index(conditions) + 1}, other {changed}" if changed else "1"
            conditions = {"toolchain": origin.toolchain or "none", "build": build}
        kind = "generated" if task.origin else "not built in" if shadows(task) else ""
        keys.append((task.family_or_id, kind, _pairs(conditions)))
    members = _members(keys, attempts)
    variants: dict[tuple[str, str], list[Conditions]] = defaultdict(list)
    for name, kind, pairs in members:
        variants[name, kind].append(dict(pairs))
    groups: dict[Hashable, AttemptGroup] = {}
    for key, own in members.items():
        name, kind, pairs = key
        conditions, differs = dict(pairs), _differing(variants[name, kind])
        if kind == "not built in" or (kind and (name, "") in variants):
            name += f" ({kind})"
        # In the order of their use, since an order by size would tell something of hidden ones.
        if seeds := dict.fromkeys(each.task.origin.seed for each in own if each.task.origin):
            conditions["seeds"] = rows[0].hidden.in_text(", ".join(map(str, seeds)))
        groups[key] = AttemptGroup(_named(name, conditions, differs, groups.values()), conditions)
    return [groups[key] for key in keys]


def _model(attempt: Attempt) -> Conditions:
    model = attempt.model
    return {
        "revision": model.revision or "unknown",
        "effort": model.reasoning_effort or "default",
        "providers": "+".join(model.providers) or "any",
        "server": _host(model.base_url) if model.base_url else "default",
    }


def _host(url: str) -> str:
    """The rest of an address may hold a password."""
    try:
        return urlsplit(url).hostname or "unknown"
    except ValueError:
        return "unknown"


def _harness(attempt: Attempt) -> tuple[tuple[str, str], ...]:
    limits = {name: "none" if value is None else f"{value:.12g}" for name, value in attempt.limits}
    parts = {name: attempt.versions.get(part, "unknown") for part, name in _PARTS.items()}
    return _pairs(limits | parts | {"prompt rules": _digest(_prompt_parts(attempt)[1])})


def _task(attempt: Attempt) -> Conditions:
    files = json.dumps(attempt.task.files, sort_keys=True)
    return {"files": _digest(files), "prompt": _digest(_prompt_parts(attempt)[0])}


def _prompt_parts(attempt: Attempt) -> tuple[str, str]:
    """The task's part and the harness's, less the limits, which are conditions of their own."""
    about, found, rules = attempt.prompt.rpartition(_RULES)
    limits = attempt.limits
    for stated in (
        f"{limits.max_calls} model calls and {limits.timeout:g} seconds",
        f"submit {limits.max_submissions} times",
        f"; the first rejection adds {limits.retry_calls} calls",
    ):
        rules = rules.replace(stated, "")
    return (about, rules) if found else (rules, "")


def _lesser(attempts: Iterable[Attempt]) -> dict[str, list[str]]:
    """What is listed, and splits no row."""
    values: dict[str, set[str]] = defaultdict(set)
    for each in attempts:
        values["id"].add(each.model.id)
        values["back end"].add(each.backend)
        for part, version in each.versions.items():
            if part not in _PARTS:
                values[f"{part} version"].add(version)
    return {what: sorted(found) for what, found in values.items()}


def _members(keys: Sequence[Key], attempts: Sequence[Attempt]) -> dict[Key, list[Attempt]]:
    members = defaultdict(list)
    for key, attempt in zip(keys, attempts, strict=True):
        members[key].append(attempt)
    return members


def _differing(variants: Iterable[Conditions]) -> set[str]:
    first, *others = variants
    return {what for other in others for what in first if first[what] != other[what]}


def _named(
    name: str, conditions: Conditions, differs: set[str], taken: Collection[AttemptGroup]
) -> str:
    if shown := [f"{what} {value}" for what, value in conditions.items() if what in differs]:
        name += f" [{', '.join(shown)}]"
    while any(name == group.name for group in taken):  # a label can imitate any name
        name += "'"
    return name


def _pairs(conditions: Mapping[str, str]) -> tuple[tuple[str, str], ...]:
    return tuple(conditions.items())


def sha256(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


def _digest(text: str) -> str:
    return sha256(text)[:8]
