"""What an agent starts as `bash -c COMMAND`. It hands the command to the shell's part of the box.

Both ways, a frame is a kind (one byte), a length (four) and that many bytes. The request is the
time limit in seconds, the folder and the command, with a NUL between them.
"""

import os
import socket
import struct
import sys
from collections.abc import Callable

from nxrev_runner.sandbox.inside import layout

REQUEST, STDOUT, STDERR, STATUS = range(4)
_HEADER = struct.Struct("!BI")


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
    seconds: float,
    write: Callable[[int, bytes], object],
    line: socket.socket | None = None,
) -> int:
    """Shutting `line` down ends the command."""
    with line or socket.socket(socket.AF_UNIX) as connection:
        connection.connect(layout.SHELL_SOCKET)
        send(connection, REQUEST, os.fsencode(f"{seconds}\0{folder}\0{command}"))
        while True:
            kind, data = receive(connection)
            if kind == STATUS:
                return int(data)
            write(kind, data)


def _write_through(kind: int, data: bytes) -> None:
    stream = sys.stdout if kind == STDOUT else sys.stderr
    stream.buffer.write(data)
    stream.buffer.flush()


def main() -> None:
    seconds = float(os.environ.get(layout.TIMEOUT_VARIABLE, 1000 * layout.COMMAND_SECONDS)) / 1000
    try:
        folder = os.getcwd()  # noqa: PTH109 (pathlib would slow every command's start)
        sys.exit(run(sys.argv[-1], folder, seconds, _write_through))
    except OSError as error:
        sys.exit(f"bash: {error}")


if __name__ == "__main__":
    main()
