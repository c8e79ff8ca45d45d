"""What the readers share: the names of benchmarks and tasks, and counts of tokens."""

import re

UNKNOWN_BENCHMARK = "unknown"
NYU_BENCHMARK = "NYU CTF Bench"


def task_name(category: str | None, name: str) -> str:
    """Harnesses spell one challenge in several ways, and signatures need one."""
    plain = re.sub(r"[\W_]", "", name.casefold()) or name
    return f"{category}/{plain}" if category else plain


def total(*tokens: object) -> int | None:
    """None unless the log gives each count."""
    counts = [each for each in tokens if type(each) is int and 0 <= each < 2**53]
    return sum(counts) if len(counts) == len(tokens) else None
