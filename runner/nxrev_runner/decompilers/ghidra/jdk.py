"""Find a JDK that is new enough, without starting one."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from nxrev_core.errors import UsageError
from nxrev_core.storage.places import chosen_by

SYSTEM_FOLDER = Path("/usr/lib/jvm")


def find(least: int) -> Path:
    found = {home: version for home in _candidates() if (version := version_of(home))}
    if suitable := next((home for home, version in found.items() if version >= least), None):
        return suitable
    newest = max(found, key=found.__getitem__, default=None)
    seen = f"the newest here is {found[newest]}, in {newest}" if newest else "none was found"
    raise UsageError(
        f"the full Ghidra needs JDK {least} or later, and {seen}; install one, such as "
        f"openjdk-{least}-jdk-headless or conda-forge's openjdk={least}, and set JAVA_HOME to it"
    )


def version_of(home: Path) -> int | None:
    """None unless it has a JVM for Linux."""
    with suppress(OSError):
        stated = re.search(rb'(?m)^JAVA_VERSION="(\d+)', (home / "release").read_bytes())
        if stated and (home / "lib/server/libjvm.so").is_file():
            return int(stated[1])
    return None


def linked_files(home: Path) -> list[Path]:
    """What it keeps elsewhere. A distribution's JDK has its settings under /etc."""
    parts = [home / "conf", *home.glob("conf/**/*"), *home.glob("lib/**/*")]
    targets = {part.resolve() for part in parts if part.is_symlink() and part.exists()}
    return sorted(target for target in targets if not target.is_relative_to(home))


def _candidates() -> Iterator[Path]:
    if chosen := chosen_by("JAVA_HOME"):
        yield Path(os.path.realpath(chosen))
    if program := shutil.which("java"):
        yield Path(program).resolve().parent.parent
    yield from (home.resolve() for home in sorted(SYSTEM_FOLDER.glob("*")) if home.is_dir())
