"""Cut long answers into pages that a client will not cut again."""

from collections.abc import Callable, Sequence
from typing import TypeVar

T = TypeVar("T")

# An agent may truncate a tool's output at 2000 lines or 50 KiB.
MAX_LINES = 1900
MAX_BYTES = 40_000


def fitting(items: Sequence[T], render: Callable[[T], str]) -> list[str]:
    """The texts of as many of the first items as fit on a page, and at least one."""
    texts: list[str] = []
    size = lines = 0
    for item in items:
        text = render(item)
        size += len(text.encode(errors="replace")) + 1
        lines += text.count("\n") + 1
        if texts and (size > MAX_BYTES or lines > MAX_LINES):
            break
        texts.append(text)
    return texts


def page(
    items: Sequence[T], render: Callable[[T], str], noun: str, offset: int, limit: int = MAX_LINES
) -> str:
    """The items from `offset` on, and how to get the rest."""
    if offset >= len(items):
        return f"No {noun} at offset {offset}: there are {len(items)}." if items else f"No {noun}."
    texts = fitting(items[offset : offset + min(limit, MAX_LINES)], render)
    if (end := offset + len(texts)) < len(items):
        texts.append(f"[{len(items) - end} more {noun} of {len(items)}: repeat with offset={end}]")
    return "\n".join(texts)
