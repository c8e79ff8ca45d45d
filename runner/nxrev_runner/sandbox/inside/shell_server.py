"""The no-exec shell: process 1 of its own sandbox, where nothing can signal it.

Commands run one at a time, and when one ends so does every process that it started. Thus a
command that forks, eats memory or kills all it can hurts no other.
"""

import os
import resource
import select
import signal
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from nxrev_runner.sandbox.inside import confine, layout
from nxrev_runner.sandbox.inside.shell_client import STATUS, STDERR, STDOUT, receive, send

WATCH_SECONDS = 0.05
_KILLED = 128 + signal.SIGKILL
_WRITABLE = [scratch.path for scratch in layout.SCRATCH.values() if "shell" in scratch.writers]


def main() -> None:
    if os.getpid() != 1:
        raise SystemExit("the shell server ends every process it sees: it runs only as process 1")
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # process 1 gets only the signals it handles
    link, listener = _listener_from_agent()
    confine.hide_from_children()
    confine.filter_system_calls()
    while link not in select.select([link, listener], [], [])[0]:
        with suppress(ConnectionError), listener.accept()[0] as client:
            folder, _, command = receive(client)[1].partition(b"\0")
            send(client, STDOUT, b"")  # raises if it timed out in the queue, so that it never runs
            try:
                status = _run(command, folder, client)
            finally:
                _clean_up()
            send(client, STATUS, b"%d" % status)


def _listener_from_agent() -> tuple[socket.socket, socket.socket]:
    """The socket has no path on this side, so that no command can remove it."""
    link = socket.socket(socket.AF_UNIX)
    while link.connect_ex(layout.SHELL_LINK):
        time.sleep(0.01)
    return link, socket.socket(fileno=socket.recv_fds(link, 1, 1)[1][0])


def _run(command: bytes, folder: bytes, client: socket.socket) -> int:
    try:
        process = subprocess.Popen(
            [b"bash", b"-c", command],
            cwd=folder,
            env=layout.SHELL_ENVIRONMENT,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
            preexec_fn=_set_limits,
        )
    except (OSError, ValueError) as error:
        send(client, STDERR, f"bash: {error}\n".encode(errors="replace"))
        return 126
    assert process.stdout and process.stderr
    with process.stdout, process.stderr:
        pipes = {process.stdout.fileno(): STDOUT, process.stderr.fileno(): STDERR}
        excess = _relay(process, pipes, client)
    if excess:
        _kill_all()
        send(client, STDERR, f"\nThe command was ended: {excess}.\n".encode())
        return _KILLED
    return process.returncode if process.returncode >= 0 else 128 - process.returncode


def _relay(
    process: subprocess.Popen[bytes], pipes: dict[int, int], client: socket.socket
) -> str | None:
    """Pass output on until the command is over, or return the limit that it broke."""
    printed, next_watch = 0, time.monotonic() + WATCH_SECONDS
    while process.poll() is None or pipes:
        ready = select.select([client.fileno(), *pipes], [], [], WATCH_SECONDS if pipes else 0.002)[
            0
        ]
        if client.fileno() in ready:
            raise ConnectionError("the agent gave up on the command")
        for pipe in [pipe for pipe in pipes if pipe in ready]:
            if data := os.read(pipe, 1 << 16):
                printed += len(data)
                send(client, pipes[pipe], data)
            else:
                del pipes[pipe]
        if printed > layout.MAX_OUTPUT:
            return f"it printed more than {layout.MAX_OUTPUT // layout.MIB} MiB"
        if time.monotonic() >= next_watch:
            if process.returncode is not None:
                _kill_all()  # what it left behind holds the pipes open
            elif excess := _excess_use(process.pid):
                return excess
            next_watch = time.monotonic() + WATCH_SECONDS
    return None


def _set_limits() -> None:
    for limit, value in (
        (resource.RLIMIT_DATA, layout.MAX_MEMORY),
        (resource.RLIMIT_FSIZE, layout.MAX_FILE),
        (resource.RLIMIT_NOFILE, 256),
        (resource.RLIMIT_CORE, 0),
    ):
        with suppress(ValueError):  # it is lower already
            resource.setrlimit(limit, (value, value))


def _excess_use(command_pid: int) -> str | None:
    # Watched, not set as limits: RLIMIT_NPROC spares root, and no rlimit sums over processes.
    pids = [int(name) for name in os.listdir("/proc") if name.isdigit()]  # noqa: PTH208
    tasks, memory = len(pids), 0
    if tasks <= layout.MAX_PROCESSES:
        for threads, resident in _usage(pids, command_pid):
            tasks, memory = tasks + threads - 1, memory + resident
    if tasks > layout.MAX_PROCESSES:
        return f"it had more than {layout.MAX_PROCESSES} processes and threads"
    if memory > layout.MAX_MEMORY:
        return f"it used more than {layout.MAX_MEMORY // layout.MIB} MiB of memory"
    return None


def _usage(pids: list[int], command_pid: int) -> Iterator[tuple[int, int]]:
    for pid in pids:
        with suppress(OSError):
            if pid != command_pid:
                with suppress(ChildProcessError):
                    os.waitpid(pid, os.WNOHANG)  # an orphan that has ended
            fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
            yield int(fields[17]), int(fields[21]) * resource.getpagesize()


def _kill_all() -> None:
    with suppress(ProcessLookupError):
        os.kill(-1, signal.SIGKILL)


def _clean_up() -> None:
    _kill_all()
    with suppress(ChildProcessError):
        while True:
            os.wait()
    for folder in _WRITABLE:
        with suppress(OSError):
            Path(folder).chmod(0o1777)  # or one `chmod 0 .` would break every later command


if __name__ == "__main__":
    main()
