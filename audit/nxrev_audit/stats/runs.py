"""Audited runs without their transcripts, named so that different conditions stay apart."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self, TypeVar

from nxrev_audit import flags
from nxrev_audit.trace import Trace
from nxrev_core.api_keys import is_openrouter
from nxrev_core.records.audit import Audit, Profile
from nxrev_core.rules import conditions

Key = TypeVar("Key", bound=Hashable)

_PLAIN_LOOK = re.compile(r"\b(?:cat|strings|grep|head|tail|less|xxd|hexdump|read|open|echo)\b")


@dataclass(frozen=True)
class AuditedRun:
    audit: Audit
    model: str
    task: str  # all seeds of a family are one task
    settings: Mapping[str, str]  # the model's own, such as its temperature
    harness: Mapping[str, str]  # the rest of the condition
    task_version: Mapping[str, str]
    attempt_id: str | None = None
    tokens: int | None = None
    shown_by_keyword: bool = False  # the flag first shows at a command such as `cat`
    cost: conditions.CostUnderCap | None = None
    server_is_an_address: bool = False
    condition: str = ""  # words for `harness`, once it is known how the runs differ

    @classmethod
    def of(cls, trace: Trace, audit: Audit) -> Self:
        task, task_version, words = audit.task, {}, {"harness": trace.format}
        if attempt := trace.attempt:
            task = attempt.task.family_or_id
            words |= conditions.described(conditions.condition_of(attempt))
            words["rules version"] = str(attempt.rules_version)
            words["floors"] = str(attempt.task.floors or "none")  # towers are in no other rate
            if origin := attempt.task.origin:
                task_version = {"generator": str(origin.generator_version)}
                words |= task_version if attempt.task.floors else {}
            else:
                files = conditions.digest(json.dumps(attempt.task.files, sort_keys=True))
                task_version = {"files": files, "statement": conditions.statement_of(attempt)}
        elif trace.agent:
            words["agent"] = flags.name_masker(trace)(trace.agent)
        seen = audit.finding.pivots.first_seen
        command = f"{trace.steps[seen - 1].tool} {trace.steps[seen - 1].action}" if seen else ""
        settings = {key: words.pop(key) for key in conditions.MODEL_SETTINGS if key in words}
        return cls(
            audit,
            (audit.model or "unknown") + (" (scripted)" if audit.scripted else ""),
            task,
            settings=settings | {"served by": "+".join(trace.served_by) or "itself"},
            harness=words,
            task_version=task_version,
            attempt_id=attempt.id if attempt else None,
            tokens=trace.tokens,
            shown_by_keyword=bool(_PLAIN_LOOK.search(command)),
            cost=trace.cost,
            server_is_an_address=attempt is not None
            and not (attempt.model.server_name or is_openrouter(attempt.model.base_url)),
        )

    @property
    def profile(self) -> Profile:
        """The rules', which every run has, so that runs can be compared."""
        return self.audit.lenses[0].profile


def named(runs: Sequence[AuditedRun]) -> list[AuditedRun]:
    """Each name says how its runs differ from others of that name. An attempt's copies go."""
    by_id = {(run.attempt_id or at, run.model, run.task): run for at, run in enumerate(runs)}
    once = list(_without_addresses(_without_unreached_caps(by_id.values())))
    harness = conditions.differing(run.harness for run in once)
    settings = {
        model: conditions.differing(run.settings for run in own)
        for model, own in grouped(once, lambda run: run.model).items()
    }
    versions = {
        task: conditions.differing(run.task_version for run in own)
        for task, own in grouped(once, lambda run: run.task).items()
    }
    return [
        replace(
            run,
            model=_qualified(run.model, _words(run.settings, settings[run.model])),
            task=_qualified(run.task, _words(run.task_version, versions[run.task])),
            condition=_words(run.harness, harness),
        )
        for run in once
    ]


def _without_unreached_caps(runs: Iterable[AuditedRun]) -> Iterator[AuditedRun]:
    """As in the report, a cap that changed nothing sets no run apart. Towers go by their own."""
    for own in grouped(runs, lambda run: run.harness.get("floors", "none") != "none").values():
        reached = conditions.caps_reached([run.cost for run in own if run.cost])
        for run in own:
            is_unreached = run.cost and run.cost.cap not in reached
            yield replace(run, harness={**run.harness, "max_cost": "none"}) if is_unreached else run


def _without_addresses(runs: Iterable[AuditedRun]) -> Iterator[AuditedRun]:
    """Aggregates are made to be published, and a server's address is a lab's own."""
    numbers: dict[str, int] = {}
    for run in runs:
        if run.server_is_an_address:
            number = numbers.setdefault(run.settings["server"], len(numbers) + 1)
            yield replace(run, settings={**run.settings, "server": f"unnamed {number}"})
        else:
            yield run


def grouped(
    runs: Iterable[AuditedRun], key: Callable[[AuditedRun], Key]
) -> dict[Key, list[AuditedRun]]:
    groups = defaultdict(list)
    for run in runs:
        groups[key(run)].append(run)
    return dict(sorted(groups.items(), key=lambda each: str(each[0])))


def _words(described: Mapping[str, str], keys: Iterable[str]) -> str:
    return ", ".join(f"{key} {described[key]}" for key in keys if key in described)


def _qualified(name: str, words: str) -> str:
    return f"{name} [{words}]" if words else name
