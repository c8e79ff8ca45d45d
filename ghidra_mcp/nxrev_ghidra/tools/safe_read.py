"""Read a file that the agent names, and nothing outside the folders that it may import from."""

import errno
import os
import stat
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from nxrev_ghidra.errors import ToolError
from nxrev_ghidra.names import display

# Opening a pipe would wait for its writer.
_FLAGS = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY


def read_inside(folders: Mapping[Path, Path], text: str, limit: int) -> tuple[Path, bytes]:
    """The file's absolute path and its content.

    `folders` leads from the agent's name for each to ours. A relative path starts in the first.
    """
    if not folders:
        raise ToolError("This server has no folder to import from. Start it with --work FOLDER.")
    # Since no link is followed, `..` can be resolved in the text. The shell's `~` is the folder.
    home = next(iter(folders))
    path = Path(os.path.normpath(home / text.removeprefix("~/")))
    shown = display(str(path))
    if (root := next(filter(folders.__contains__, [path, *path.parents]), None)) is None:
        raise ToolError(f"{shown} is outside {home}. Write the file there.")
    try:
        with ExitStack() as opened:
            descriptor = _open_under(folders[root], path.relative_to(root).parts, opened)
            if not stat.S_ISREG(os.fstat(descriptor).st_mode):
                raise ToolError(f"{shown} is not a plain file.")
            with open(descriptor, "rb", closefd=False) as file:
                content = file.read(limit + 1)  # its size may change while it is read
    except OSError as error:
        cause = "no link is followed" if error.errno == errno.ELOOP else error.strerror
        raise ToolError(f"Cannot read {shown}: {cause}.") from None
    except ValueError:  # a NUL, or half of a surrogate pair
        raise ToolError(f"{shown} is no path.") from None
    if len(content) > limit:
        raise ToolError(f"{shown} is larger than {limit >> 20} MiB. Import a part of it.")
    return path, content


def _open_under(root: Path, parts: Sequence[str], opened: ExitStack) -> int:
    """Each part is opened from the one before, so a link that is swapped in leads nowhere."""
    descriptor = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
    opened.callback(os.close, descriptor)
    for part in parts:
        descriptor = os.open(part, _FLAGS, dir_fd=descriptor)
        opened.callback(os.close, descriptor)
    return descriptor
