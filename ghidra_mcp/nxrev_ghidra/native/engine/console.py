"""Run a list of commands in a fresh decompiler console.

A process for each request costs little, and buys much: no answer depends on earlier ones, and a
crash or a hang leaves nothing to repair.
"""

import os
import re
import subprocess
import sys
import time
from collections.abc import Sequence

from nxrev_ghidra.errors import ToolError
from nxrev_ghidra.native.engine import child
from nxrev_ghidra.native.image import LoadedImage
from nxrev_ghidra.native.packages import library_path, specifications

# The console can also read and write files. Names are made safe where they arise; this is the
# second lock: one line, of one of our own commands.
_ALLOWED = re.compile(
    r"(option|parse line|readonly|volatile|map|override|set track|load function|decompile"
    r"|prototype unlock|fixup (callother|define|apply)|comment instruction|print (C|map|raw))"
    r"( [\w ,.*%;:=+{}()[\]-]+)?",
    re.ASCII,
)
_ERROR = re.compile(r"^.*(?:ERROR|error:|Unable to proceed).*", re.MULTILINE)
_ROOM_PAST_IMAGE = 1 << 20  # for imports without a stub


def run(image: LoadedImage, commands: Sequence[str], deadline: float) -> list[str]:
    """The reply to each command. `deadline` is on the monotonic clock."""
    for command in commands:
        if not _ALLOWED.fullmatch(command):
            raise ValueError(f"not a command for the console: {command!r}")
    script = "".join(f"{command}\n" for command in [*commands, "quit"]).encode()
    try:
        ended = subprocess.run(
            _child_command(image),
            input=b"".join([*(segment.data for segment in image.segments), script]),
            capture_output=True,
            timeout=max(0, deadline - time.monotonic()),
        )
    except subprocess.TimeoutExpired:
        raise ToolError("the decompiler ran out of time") from None
    replies = ended.stdout.split(child.PROMPT)[1:-1]
    if ended.returncode or len(replies) != len(commands):
        last_words = ended.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise ToolError(f"the decompiler crashed ({last_words or f'status {ended.returncode}'})")
    return [reply.decode(errors="replace").partition("\n")[2] for reply in replies]


def error_in(reply: str) -> str | None:
    """The line of a reply that reports a failure. Not for printed C, which may say anything."""
    match = _ERROR.search(reply)
    return match[0] if match else None


def _child_command(image: LoadedImage) -> list[str]:
    platform = image.platform
    return [
        *(sys.executable, "-I", "-S", child.__file__, str(os.getpid())),
        str(library_path()),
        str(specifications(platform.processor)),
        platform.language,
        str(image.end + _ROOM_PAST_IMAGE),
        *(f"{segment.start}:{len(segment.data)}" for segment in image.segments),
    ]
