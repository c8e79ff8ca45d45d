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
from contextlib import suppress
from pathlib import Path

from nxrev_runner.sandbox.inside import confine, layout
from nxrev_runner.sandbox.inside.layout import HEARTBEAT_SECONDS
from nxrev_runner.sandbox.inside.shell_client import STATUS, STDERR, STDOUT, receive, send
from nxrev_runner.sandbox.inside.usage import CpuWait, Usage, usable_cpus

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
    heartbeat = Heartbeat(link)
    while link not in (ready := select.select([link, listener], [], [], HEARTBEAT_SECONDS)[0]):
        heartbeat.send_if_due(busy=False)
        if ready:
            with suppress(ConnectionError), listener.accept()[0] as client:
                try:
                    status = _run(client, heartbeat)
                finally:
                    _clean_up()
                send(client, STATUS, b"%d" % status)


class Heartbeat:
    """Tells the agent's part that the shell is alive, and how long its commands have waited."""

    def __init__(self, link: socket.socket) -> None:
        self.cpu_wait = CpuWait(usable_cpus())
        self._link, self._due = link, 0.0

    def send_if_due(self, *, busy: bool) -> None:
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + HEARTBEAT_SECONDS
            with suppress(OSError):  # the agent has gone, which the main loop sees
                self._link.send(b"%f %d\n" % (self.cpu_wait.seconds, busy))


def _listener_from_agent() -> tuple[socket.socket, socket.socket]:
    """The socket has no path on this side, so that no command can remove it."""
    link = socket.socket(socket.AF_UNIX)
    while link.connect_ex(layout.SHELL_LINK):
        time.sleep(0.01)
    return link, socket.socket(fileno=socket.recv_fds(link, 1, 1)[1][0])


def _run(client: socket.socket, heartbeat: Heartbeat) -> int:
    seconds, folder, command = receive(client)[1].split(b"\0", 2)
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
        excess = _relay(process, pipes, client, heartbeat, float(seconds))
    if excess:
        _kill_all()
        send(client, STDERR, f"\nThe command was ended: {excess}.\n".encode())
        return _KILLED
    return process.returncode if process.returncode >= 0 else 128 - process.returncode


def _relay(
    process: subprocess.Popen[bytes],
    pipes: dict[int, int],
    client: socket.socket,
    heartbeat: Heartbeat,
    seconds: float,
) -> str | None:
    """Pass output on until the command is over, or return the limit that it broke."""
    printed, cpu_wait, watched = 0, heartbeat.cpu_wait, time.monotonic()
    deadline = watched - cpu_wait.seconds + seconds  # on a clock that stops while it waits
    while process.poll() is None or pipes:
        pause = WATCH_SECONDS if pipes else 0.002
        ready, _, _ = select.select([client.fileno(), *pipes], [], [], pause)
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
        if (now := time.monotonic()) < watched + WATCH_SECONDS:
            continue
        if process.returncode is not None:
            _kill_all()  # what it left behind holds the pipes open
        elif excess := _watch(process.pid, cpu_wait, now - watched):
            return excess
        elif now - cpu_wait.seconds > deadline:
            return f"it took more than {seconds:g} s; give it a longer timeout if it needs one"
        heartbeat.send_if_due(busy=True)
        watched = now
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


def _watch(command_pid: int, cpu_wait: CpuWait, elapsed: float) -> str | None:
    """These are no rlimits, since RLIMIT_NPROC spares root and none sums over processes."""
    pids = {int(name) for name in os.listdir("/proc") if name.isdigit()}  # noqa: PTH208
    too_many = f"it had more than {layout.MAX_PROCESSES} processes and threads"
    if len(pids) > layout.MAX_PROCESSES:  # at once, since a fork bomb grows while we read
        return too_many
    for pid in pids - {1, command_pid}:
        with suppress(ChildProcessError):
            os.waitpid(pid, os.WNOHANG)  # an orphan that has ended
    usage = Usage.now()
    cpu_wait.observe(usage, elapsed)
    if usage.memory > layout.MAX_MEMORY:
        return f"it used more than {layout.MAX_MEMORY // layout.MIB} MiB of memory"
    return too_many if usage.threads > layout.MAX_PROCESSES else None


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
