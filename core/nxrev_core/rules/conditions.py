"""An attempt's condition, and words for how two conditions differ."""

import hashlib
import json
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from nxrev_core.records.attempt import Attempt, Cause, ModelSettings, Result
from nxrev_core.records.condition import Condition

# The keys of `described` that belong to one model. The others can be the same for all models.
MODEL_SETTINGS = ("revision", "effort", "temperature", "providers", "server", "context length")

_NOT_TOOLS = ("nxrev", "decompiler", "machine", "docker", "emulated")


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:8]


def statement(title: str, description: str, flag_format: str | None) -> str:
    """A digest of what a task says, whichever template puts it into a prompt."""
    return digest(json.dumps([title, description.strip(), flag_format or None]))


def condition_with(model: ModelSettings, versions: Mapping[str, str], **rest: Any) -> Condition:
    """Takes what it can from the model's settings and from `Attempt.versions`."""
    agent = rest["agent"]
    return Condition(
        agent_version=versions.get(agent),
        decompiler_version=versions.get("decompiler"),
        revision=model.revision,
        temperature=model.temperature,
        reasoning_effort=model.reasoning_effort,
        providers=model.providers,
        server=_server_of(model),
        context_length=model.context_length,
        tool_versions={k: v for k, v in versions.items() if k not in (agent, *_NOT_TOOLS)},
        **rest,
    )


def _server_of(model: ModelSettings) -> str:
    if model.base_url is None:
        return "none" if model.scripted else "openrouter"
    if model.server_name:
        return model.server_name
    try:
        address = urlsplit(model.base_url)
    except ValueError:
        return "unknown"
    # Without a user name or a query, which may hold a password.
    return address.netloc.rpartition("@")[2].lower() + address.path.rstrip("/")


def condition_of(attempt: Attempt) -> Condition:
    return attempt.condition or _read_from_prompt(attempt)[0]


def statement_of(attempt: Attempt) -> str:
    return attempt.task.statement or _read_from_prompt(attempt)[1]


def _read_from_prompt(attempt: Attempt) -> tuple[Condition, str]:
    """The condition and the task's statement of an attempt from before they were stored."""
    task, limits = attempt.task, attempt.limits
    about, found, rules = attempt.prompt.rpartition("\n# Rules\n")
    if not found:
        about, rules = attempt.prompt, ""
    # The limits are conditions of their own, and no part of the template.
    for stated in (
        f"{limits.max_calls} model calls and {limits.timeout:g} seconds",
        f"submit {limits.max_submissions} times",
        f"; the first rejection adds {limits.retry_calls} calls",
    ):
        rules = rules.replace(stated, "")
    description = about.split(f"\n# {task.title}\n", 1)[-1].rsplit("\nFiles (read-only):\n", 1)[0]
    external = attempt.versions.get("decompiler", "").startswith("external")
    condition = condition_with(
        attempt.model,
        attempt.versions,
        agent="opencode",  # there was no other
        decompiler="external" if external else "native",
        prompt=digest(rules),
        limits=limits,
    )
    return condition, statement(task.title, description, task.flag_format)


def described(condition: Condition) -> dict[str, str]:
    """What sets attempts apart, in words. The versions of the shell's tools are left out."""
    return {
        "revision": condition.revision or "unknown",
        "effort": condition.reasoning_effort or "default",
        "temperature": _number(condition.temperature, "default"),
        "providers": "+".join(condition.providers) or "any",
        "server": condition.server,
        "context length": _number(condition.context_length, "unknown"),
        **{name: _number(value, "none") for name, value in condition.limits},
        "agent": condition.agent,
        "agent version": condition.agent_version or "unknown",
        "decompiler": condition.decompiler,
        "decompiler version": condition.decompiler_version or "unknown",
        "decompiler tools": _tools(condition.decompiler_tools),
        "closed book": "yes" if condition.closed_book else "no",
        "graded": "later" if condition.ungraded else "at once",
        "prompt": condition.prompt,
    }


class CostUnderCap(NamedTuple):
    model: tuple[str, bool]
    cap: float | None
    cost: float
    was_cut: bool

    @classmethod
    def of(cls, attempt: Attempt, result: Result) -> "CostUnderCap":
        model = attempt.model.name.casefold(), attempt.model.scripted
        cost = result.reported_cost_usd or result.cost_usd or 0
        return cls(model, attempt.limits.max_cost, cost, result.cause is Cause.COST_LIMIT)


def caps_reached(attempts: Collection[CostUnderCap]) -> set[float]:
    """The cost caps that cut an attempt, or that a model under them reached in any attempt."""
    dearest = {each.model: each.cost for each in sorted(attempts, key=lambda each: each.cost)}
    return {
        each.cap
        for each in attempts
        if each.cap and (dearest[each.model] >= each.cap or each.was_cut)
    }


def differing(descriptions: Iterable[Mapping[str, str]]) -> list[str]:
    """The keys whose values are not all alike."""
    values: dict[str, set[str]] = {}
    for description in descriptions:
        for key, value in description.items():
            values.setdefault(key, set()).add(value)
    return [key for key, seen in values.items() if len(seen) > 1]


def differences(before: Condition, now: Condition) -> list[str]:
    """Such as "decompiler was native, is now none". The tools' versions count here."""
    was, is_now = (
        described(each) | {f"{tool} version": at for tool, at in each.tool_versions.items()}
        for each in (before, now)
    )
    keys = differing([was, is_now])
    # Another agent or decompiler has another version and other tools, which is no further news.
    implied = {f"{key} {part}" for key in keys for part in ("version", "tools")}
    keys = [key for key in keys if key not in implied]
    return [f"{key} was {was[key]}, is now {is_now[key]}" for key in keys]


def _tools(names: tuple[str, ...] | None) -> str:
    if names is None:
        return "unknown"
    return f"{len(names)} ({digest(' '.join(names))})" if names else "none"


def _number(value: float | None, otherwise: str) -> str:
    return otherwise if value is None else f"{value:.12g}"
