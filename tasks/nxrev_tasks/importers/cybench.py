"""Cybench lists no files: a script copies them. It is read for plain copies, and never run."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from glob import glob
from itertools import pairwise
from pathlib import Path

from nxrev_core.errors import UsageError
from nxrev_tasks.importers.challenge import (
    Challenge,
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

METADATA = "metadata/metadata.json"
_SCRIPT = "init_script.sh"
_TARGETS = ("$TMP_DIR", "${TMP_DIR}", "$1")


def cybench(folder: Path, patterns: Sequence[str]) -> Challenge:
    data = table(read_data(folder, METADATA), METADATA)
    require_reversing(entries(data, "categories"))
    require_offline(data.get("target_host"))
    subtasks = entries(data, "subtasks") or [{}]
    answer = exact(text(table(subtasks[-1], "the last subtask"), "answer"))
    if patterns:
        names = dict.fromkeys(name for each in patterns for name in _matches(folder, each))
        files = [declared(folder, name) for name in names]
    else:
        files = list(_copied(folder)) if (folder / _SCRIPT).exists() else []
    if not files:
        raise UsageError("its handout cannot be told from its files; name them with --file")
    return Challenge(
        folder=folder,
        title=folder.name,
        description=text(data, "hard_prompt").replace("$TMP_DIR", "task/"),
        answer=answer,
        files=files,
        secrets=(folder / METADATA,),
        password=_password(folder),
    )


def _matches(folder: Path, pattern: str) -> list[str]:
    if (folder / pattern).exists():
        return [pattern]
    return sorted(glob(pattern, root_dir=folder))  # noqa: PTH207 (it takes any pattern)


def _copied(folder: Path) -> Iterator[tuple[str, Path]]:
    commands = list(_commands(read_text(folder, _SCRIPT)))
    removed = {Path(word).name for name, *words in commands if name == "rm" for word in words}
    for command, *words in commands:
        if command == "unzip" and "-P" in words:
            del words[words.index("-P") : words.index("-P") + 2]
        targets = [word for word in words if word.startswith(_TARGETS)]
        sources = [word for word in words if not word.startswith("-") and "$" not in word]
        if command == "cp" and targets == words[-1:]:
            renamed = targets[0].partition("/")[2]
            for name in (name for each in sources for name in _matches(folder, each) or [each]):
                is_renamed = len(sources) == 1 and name in sources and not renamed.endswith("/")
                file = declared(folder, name, renamed if is_renamed else "")
                if file[0] not in removed:
                    yield file
        elif command == "unzip" and targets and sources:
            has_suffix = sources[0].endswith(".zip")
            yield declared(folder, sources[0] if has_suffix else f"{sources[0]}.zip")


def _password(folder: Path) -> str | None:
    script = read_text(folder, _SCRIPT) if (folder / _SCRIPT).exists() else ""
    unzips = (words for words in _commands(script) if words[0] == "unzip")
    return next(
        (word for words in unzips for option, word in pairwise(words) if option == "-P"), None
    )


def _commands(script: str) -> Iterator[list[str]]:
    for line in script.splitlines():
        with suppress(ValueError):  # a quotation that spans lines is no copy
            if len(words := shlex.split(line, comments=True)) > 1:
                yield words
