"""What the agent starts as `bash -c COMMAND`: it hands the command to the shell's own sandbox.

Both ways, a frame is a kind (one byte), a length (four) and that many bytes. The shell's first
frame is empty output, and means that the command's turn has come.
"""

import os
import signal
import socket
import struct
import sys
import time
from collections.abc import Callable

from nxrev_runner.sandbox.inside import layout

REQUEST, STDOUT, STDERR, STATUS = range(4)
_HEADER = struct.Struct("!BI")
_NOTABLE_WAIT_SECONDS = 1


def send(connection: socket.socket, kind: int, data: bytes) -> None:
    connection.sendall(_HEADER.pack(kind, len(data)) + data)


def receive(connection: socket.socket) -> tuple[int, bytes]:
    kind, length = _HEADER.unpack(_exactly(connection, _HEADER.size))
    return kind, _exactly(connection, length)


def _exactly(connection: socket.socket, length: int) -> bytes:
    data = b""
    while len(data) < length:
        if not (part := connection.recv(length - len(data))):
            raise ConnectionError("the other side is gone")
        data += part
    return data


def run(
    command: str,
    folder: str,
    write: Callable[[int, bytes], object],
    line: socket.socket | None = None,
) -> int:
    """Shutting `line` down ends the command."""
    with line or socket.socket(socket.AF_UNIX) as connection:
        connection.connect(layout.SHELL_SOCKET)
        send(connection, REQUEST, os.fsencode(folder) + b"\0" + os.fsencode(command))
        while True:
            kind, data = receive(connection)
            if kind == STATUS:
                return int(data)
            write(kind, data)


def timeout_note(allowed: float, waited: float | None) -> str:
    """An agent may start a reply's commands at once, and each one's timeout runs as it queues."""
    lost = allowed if waited is None else waited
    if lost < max(_NOTABLE_WAIT_SECONDS, allowed / 4):  # it is just too slow
        return ""
    fate = "never started" if waited is None else "started late"
    return f"\nThe command {fate}: it waited {lost:.0f} s for another. Send it again.\n"


def main() -> None:
    asked, waited = time.monotonic(), None

    def write_through(kind: int, data: bytes) -> None:
        nonlocal waited
        if waited is None:
            waited = time.monotonic() - asked
        stream = sys.stdout if kind == STDOUT else sys.stderr
        stream.buffer.write(data)
        stream.buffer.flush()

    def time_out(*_: object) -> None:
        os.write(sys.stderr.fileno(), timeout_note(time.monotonic() - asked, waited).encode())
        os._exit(128 + signal.SIGTERM)

    signal.signal(signal.SIGTERM, time_out)
    try:
        sys.exit(run(sys.argv[-1], os.getcwd(), write_through))  # noqa: PTH109 (a quick start)
    except OSError as error:
        sys.exit(f"bash: {error}")


if __name__ == "__main__":
    main()
