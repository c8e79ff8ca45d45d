"""An attempt's options, declared once for `run`, `sweep`, the sweep file and `nxrev.run`.

`--help` reads this table, so it imports nothing heavy. An option sets the field of the same name in
`Setup`, `ModelSettings` or `Limits`.
"""

from pathlib import Path
from typing import Any, NamedTuple

DEFAULT_AGENT = "opencode"


class Option(NamedTuple):
    kind: Any
    metavar: str | None
    help: str
    expected: str  # the fix for a bad value
    rules: dict[str, Any]  # arguments of pydantic's `Field`
    one_for_a_sweep: bool = False  # its models and variants cannot differ in it


def _whole(help: str, least: int) -> Option:
    return Option(int, "N", help, f"a whole number of at least {least}", {"ge": least})


def _choice(help: str, *names: str) -> Option:
    expected, pattern = f"one of {', '.join(names)}", f"^({'|'.join(names)})$"
    return Option(str, "|".join(names), help, expected, {"pattern": pattern})


NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,59}$"
NAME_WORDS = "up to 60 letters, digits, dots, dashes and underscores, the first a letter or digit"

OPTIONS = {
    "base_url": Option(
        str,
        "URL",
        "An OpenAI-compatible /v1 root.  [default: OpenRouter]",
        "a URL in quotes",
        {},
        one_for_a_sweep=True,
    ),
    "server_name": Option(
        str,
        "NAME",
        "Stands for that address in conditions and reports.",
        NAME_WORDS,
        {"pattern": NAME_PATTERN},
        one_for_a_sweep=True,
    ),
    "provider": Option(
        list[str],
        "P",
        "Only this OpenRouter provider. Repeatable, in order.",
        'a list of names, such as ["openai"]',
        {},
    ),
    "reasoning_effort": Option(
        str,
        "E",
        "Such as low or high.  [default: the model's]",
        'a word such as "low" or "high"',
        {"pattern": "^[A-Za-z]{1,20}$"},
    ),
    "temperature": Option(
        float, "T", "[default: the model's]", "a number from 0 to 2", {"ge": 0, "le": 2}
    ),
    "agent": _choice(f"[default: {DEFAULT_AGENT}]", DEFAULT_AGENT, "loop"),
    "decompiler": _choice("[default: native]", "native", "ghidra", "none"),
    "prompt": Option(Path, "FILE", "A Jinja template in place of ours.", "a template's path", {}),
    "closed_book": Option(
        bool, None, "Only the description: no file, shell or decompiler.", "true or false", {}
    ),
    "ungraded": Option(
        bool,
        None,
        "Needs no key: store one answer, for `rescore` to grade.",
        "true or false",
        {},
        one_for_a_sweep=True,
    ),
    "max_calls": _whole("Successful model calls.  [default: 30]", 1),
    "retry_calls": _whole("Added by the first rejection.  [default: 15]", 0),
    "max_failed_calls": _whole("Failed calls in a row.  [default: 20]", 1),
    "max_output_tokens": _whole("Of one reply.  [default: 262144]", 1),
    "timeout": Option(
        float,
        "S",
        "The agent's seconds.  [default: 2000]",
        "a number of seconds above 0",
        {"gt": 0},
    ),
    "max_cost": Option(
        float,
        "USD",
        "No further call once an attempt spent this.",
        "a number of US dollars above 0",
        {"gt": 0},
    ),
}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")
