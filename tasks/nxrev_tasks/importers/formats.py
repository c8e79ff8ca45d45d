"""NYU CTF Bench, ctfcli, rCDS and InterCode. Each reader takes a task's folder, as a real path."""

import os
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from nxrev_core.errors import UsageError
from nxrev_tasks.importers.challenge import (
    Challenge,
    cut_by_comment,
    declared,
    entries,
    exact,
    read_data,
    read_text,
    require_offline,
    require_reversing,
    table,
    text,
)

_CATEGORY_FOLDER = re.compile(r"pwn|web|crypto\w*|misc\w*|forensics?|osint|blockchain|stego", re.I)
_REMOTE = re.compile(r"\b(nc|netcat|ncat)\s+[\w.-]+\s+\d+|\bssh\s+\S*@|https?://[\w.-]+:\d+")
_SOLUTION = re.compile(r"(solutions?|solve|solver|write-?up)(\..*)?|\..*", re.IGNORECASE)


def nyu(folder: Path, name: str) -> Challenge:
    data = table(read_data(folder, name), name)
    description = text(data, "description")
    require_reversing(entries(data, "category"))
    require_offline(data.get("compose") in (True, "true") or "{box}" in description)
    return Challenge(
        folder=folder,
        title=text(data, "name"),
        description=description.replace("{{", "{").replace("}}", "}"),  # it is a format string
        answer=exact(text(data, "flag")),
        files=[declared(folder, entry) for entry in entries(data, "files")],
        secrets=(folder / name,),
        event=_nyu_event(folder),
    )


def _nyu_event(folder: Path) -> str | None:
    """A task's event is named only in the index at the top of the repository."""
    for top in folder.parents[:5]:
        for index in ("ctftiny.json", "test_dataset.json", "development_dataset.json"):
            with suppress(UsageError):
                listed = table(read_data(top, index), index) if (top / index).exists() else {}
                for entry in listed.values():
                    if top / text(table(entry, index), "path") == folder:
                        return f"{text(entry, 'event')} {text(entry, 'year')}".strip() or None
    return None


def yaml_style(folder: Path, name: str, root: Path) -> Challenge:
    """ctfcli and rCDS use the same file name."""
    data = table(read_data(folder, name), name)
    is_rcds = not data.keys() & {"files", "flags"}
    challenge = _rcds(folder, name, data, root) if is_rcds else _ctfcli(folder, name, data)
    flags = (*entries(data, "flag"), *entries(data, "flags"))
    typed = (each.get("content") if isinstance(each, dict) else each for each in flags)
    notes = cut_by_comment(folder, name, [each for each in typed if isinstance(each, str)])
    return replace(challenge, notes=notes)


def _ctfcli(folder: Path, name: str, data: dict[str, Any]) -> Challenge:
    require_reversing(entries(data, "category"))
    require_offline(any(data.get(key) for key in ("image", "host", "connection_info")))
    return Challenge(
        folder=folder,
        title=text(data, "name"),
        description=text(data, "description"),
        answer=_ctfcli_answer(data),
        files=[declared(folder, entry) for entry in entries(data, "files")],
        secrets=(folder / name,),
    )


def _ctfcli_answer(data: dict[str, Any]) -> dict[str, str]:
    flags = [
        each if isinstance(each, dict) else {"content": each} for each in entries(data, "flags")
    ]
    if len(flags) > 1 and text(data, "logic") == "all":
        raise UsageError("it needs all of several flags, and an attempt submits one")
    if not flags or not all(text(flag, "content") for flag in flags):
        raise UsageError("it has no flag")
    patterns = []
    for flag in flags:
        kind, content = text(flag, "type") or "static", text(flag, "content")
        any_case = flag.get("data") == "case_insensitive"
        if kind not in ("static", "regex"):
            raise UsageError("a flag's type is neither static nor regex")
        if kind == "static" and not any_case and len(flags) == 1:
            return exact(content)
        if kind == "regex" and content.startswith("(?i)"):  # not allowed inside a group
            content, any_case = content.removeprefix("(?i)"), True
        pattern = re.escape(content) if kind == "static" else content
        patterns.append(f"(?{'i' * any_case}:{pattern})")
    return {"regex": "|".join(patterns)}


def _rcds(folder: Path, name: str, data: dict[str, Any], root: Path) -> Challenge:
    # The folder that the user named, and those above it, need not be named after a category.
    parent = folder.parent
    is_category = root in parent.parents or _CATEGORY_FOLDER.fullmatch(parent.name)
    require_reversing(entries(data, "category") or ([parent.name] if is_category else []))
    require_offline(data.get("containers") or data.get("expose"))
    secrets = [folder / name]
    if isinstance(source := data.get("flag"), dict):
        flag = read_text(folder, text(source, "file")) if text(source, "file") else ""
        secrets.append(folder / text(source, "file"))
    else:
        flag = text(data, "flag")
    provided = (
        each if isinstance(each, dict) else {"file": each} for each in entries(data, "provide")
    )
    return Challenge(
        folder=folder,
        title=text(data, "name"),
        description=re.sub(r"(?<!\w)\{\{[\w\s.|]*\}\}", "", text(data, "description")),
        answer=exact(flag),
        files=[declared(folder, each.get("file"), text(each, "as")) for each in provided],
        secrets=tuple(secrets),
    )


def intercode(folder: Path, entry: Any) -> Challenge:
    data = table(entry, "the task")
    number, query = text(data, "task_id"), text(data, "query")
    if not number.isdecimal():
        raise UsageError("task_id is not a number")
    require_reversing(entries(data, "tags"))
    require_offline(_REMOTE.search(query))
    assets = folder / "task_assets" / number
    files, notes = [], ["its setup command was not run"] if data.get("setup") else []
    for holder, below, names in os.walk(assets):
        notes += [f"left out {name}" for name in sorted(below + names) if _SOLUTION.fullmatch(name)]
        below[:] = sorted(name for name in below if not _SOLUTION.fullmatch(name))
        paths = (Path(holder, name) for name in sorted(names) if not _SOLUTION.fullmatch(name))
        files += [path.relative_to(assets).as_posix() for path in paths]
    return Challenge(
        folder=assets,
        title=f"InterCode {number}",
        description="\n\n".join(filter(None, (query, text(data, "hint")))),
        answer=exact(text(data, "gold")),
        files=[declared(assets, name, name) for name in files],
        notes=tuple(notes),
    )
