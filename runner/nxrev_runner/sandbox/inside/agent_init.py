"""The agent's part of the box: relays to the services, and the agent itself.

The runner writes one JSON object a line, and reads the same way:

    {"shell": COMMAND}   {"stream": 1 or 2, "data": BASE64}... then {"exit": STATUS}
    {"cancel": null}     ends that command
    {"services": HOW}    {"healthy": BOOL, "said": TEXT}, once the decompiler has started
    {"agent": LAUNCH}    {"event": OBJECT}... then {"exit": STATUS, "stderr": TEXT}

Among the events come heartbeats: {"alive": PART, "cpu_wait": SECONDS SO FAR}. The shell's adds
"busy" during a command, and the decompiler's "timeouts", the number of calls that ran out of time.

If HOW is {"decompiler": "outside"}, the runner answers for the decompiler: among the events come
{"mcp": REQUEST, "ticket": N}, and it writes {"answer": {"ticket": N, "response": RESPONSE}}.

It ends when its input does, and the whole sandbox with it.
"""

import base64
import json
import math
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from nxrev_runner.sandbox.inside import layout, shell_client
from nxrev_runner.sandbox.inside.usage import CpuWait, Usage, is_stopped, usable_cpus

_RELAYS = {
    layout.PROXY_PORT: layout.PROXY_SOCKET,
    layout.GRADER_PORT: layout.GRADER_SOCKET,
}
_ENVIRONMENT = {"PATH": f"{layout.WRAPPERS}:/usr/bin", "SHELL": layout.SHELL}
_commands: set[socket.socket] = set()  # the lines to the shell of those not cancelled
_agent_runs = threading.Event()
_SAMPLE_SECONDS = 0.25


def main() -> None:
    for port, path in _RELAYS.items():
        _start_relay(port, path)
    _in_background(_hand_over, _listen(layout.SHELL_LINK), _listen(layout.SHELL_SOCKET))
    handlers: dict[str, Callable[[Any], None]] = {
        "shell": _run_command,
        "cancel": _cancel_commands,
        "services": _await_services,
        "agent": _run_agent,
        "answer": _deliver,
    }
    for line in sys.stdin.buffer:
        [(kind, argument)] = json.loads(line).items()
        _in_background(handlers[kind], argument)


def _in_background(work: Callable[..., object], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread


def _die(failure: threading.ExceptHookArgs) -> None:
    print(repr(failure.exc_value), file=sys.stderr, flush=True)
    os._exit(1)


def _tell(**message: object) -> None:
    sys.stdout.buffer.write(json.dumps(message).encode() + b"\n")
    sys.stdout.buffer.flush()


def _listen(path: str) -> socket.socket:
    return socket.create_server(path, family=socket.AF_UNIX, backlog=1024)


def _hand_over(link: socket.socket, listener: socket.socket) -> None:
    with link:
        shell = link.accept()[0]
    socket.send_fds(shell, [b"."], [listener.fileno()])
    listener.close()
    with suppress(OSError):
        for line in shell.makefile():  # the shell server lives for as long as this connection does
            cpu_wait, busy = map(float, line.split())
            _heartbeat("shell", cpu_wait, busy=busy)


def _heartbeat(part: str, cpu_wait: float, **more: float) -> None:
    if _agent_runs.is_set():  # at other times nobody may be reading
        _tell(alive=part, cpu_wait=cpu_wait, **more)


def _start_relay(port: int, path: str) -> None:
    _in_background(_serve_relay, socket.create_server(("127.0.0.1", port)), path)


def _serve_relay(server: socket.socket, path: str) -> None:
    while True:
        _in_background(_relay, server.accept()[0], path)


def _relay(near: socket.socket, path: str) -> None:
    with suppress(OSError), near, socket.socket(socket.AF_UNIX) as far:
        near.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        far.connect(path)
        requests = _in_background(_copy, near, far)
        _copy(far, near)
        requests.join()


def _copy(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(1 << 16):
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)  # a hang-up must reach the other side


def _run_command(command: str) -> None:
    def write(stream: int, data: bytes) -> None:
        _tell(stream=stream, data=base64.b64encode(data).decode())

    with socket.socket(socket.AF_UNIX) as line:
        _commands.add(line)
        try:
            status = shell_client.run(command, layout.WORK, math.inf, write, line)
        except OSError:
            if line in _commands:
                raise
            status = 128 + signal.SIGINT
        _commands.discard(line)
    _tell(exit=status)


def _cancel_commands(_: None) -> None:
    """The shell ends a command whose client hangs up."""
    with suppress(KeyError, OSError):  # none is left
        while True:
            _commands.pop().shutdown(socket.SHUT_RDWR)


def _deliver(answer: dict[str, Any]) -> None:
    from nxrev_runner.sandbox.inside import bridge

    bridge.deliver(answer)


def _await_services(how: dict[str, str | None]) -> None:
    for path in (layout.PROXY_SOCKET, layout.GRADER_SOCKET):
        with socket.socket(socket.AF_UNIX) as service:
            service.connect(path)  # the agent would find out only after a minute of retries
    if how["decompiler"] == "outside":
        from nxrev_runner.sandbox.inside import bridge  # HTTP's modules would double this start

        _in_background(bridge.listen(layout.GHIDRA_PORT, _tell).serve_forever)
    if how["decompiler"] != "inside":
        _tell(healthy=True, said="")
        return
    _start_relay(layout.GHIDRA_PORT, layout.GHIDRA_SOCKET)
    socket_file = Path(layout.GHIDRA_SOCKET)  # a cheaper sign than a request that fails
    while not (health := socket_file.exists() and _decompiler_health()):
        time.sleep(0.02)
    _tell(**health)
    _watch_decompiler()


def _watch_decompiler() -> None:
    """It works on one call at a time, so the thread that waited longest stands for it."""
    total, before = 0.0, None
    while _agent_runs.wait():
        if health := _decompiler_health():
            waits = health["waits"]
            if before is not None:
                total += max([0, *(waits[each] - before.get(each, 0) for each in waits)]) / 1e9
            before = (before or {}) | waits
            _heartbeat("decompiler", total, timeouts=health["timeouts"])
        time.sleep(layout.HEARTBEAT_SECONDS)


def _decompiler_health() -> dict[str, Any] | None:
    """None if nothing listens. A server that hangs makes this hang, which the runner notices."""
    import http.client

    with (
        suppress(OSError, http.client.HTTPException),
        closing(http.client.HTTPConnection("127.0.0.1", layout.GHIDRA_PORT)) as connection,
    ):
        connection.request("GET", "/health")
        response = connection.getresponse()
        return {
            "healthy": response.status == http.client.OK,
            "said": response.read().decode(errors="replace"),
            "waits": json.loads(response.getheader("Cpu-Waits", "{}")),
            "timeouts": int(response.getheader("Timeouts", "0")),
        }
    return None


def _watch_agent(process: subprocess.Popen[bytes]) -> None:
    cpu_wait, watched = CpuWait(usable_cpus()), time.monotonic()
    while process.returncode is None:
        for _ in range(round(layout.HEARTBEAT_SECONDS / _SAMPLE_SECONDS)):
            time.sleep(_SAMPLE_SECONDS)
            before, watched = watched, time.monotonic()
            cpu_wait.observe(Usage.now(), watched - before)
        if not is_stopped(process.pid):
            _heartbeat("agent", cpu_wait.seconds)


def _run_agent(launch: dict[str, Any]) -> None:
    # An agent may fall back to another shell without a word.
    if not os.access(layout.SHELL, os.X_OK):
        raise RuntimeError("the no-exec shell is missing")
    for path, text in launch["files"].items():
        Path(path).write_text(text, encoding="utf-8")
    _agent_runs.set()
    process = subprocess.Popen(
        launch["command"],
        cwd=layout.WORK,
        env={**launch["environment"], **_ENVIRONMENT},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
    )
    assert process.stdin and process.stdout and process.stderr
    _in_background(_watch_agent, process)
    last_message: deque[bytes] = deque(maxlen=20)
    listener = _in_background(last_message.extend, process.stderr)
    with suppress(BrokenPipeError), process.stdin:
        process.stdin.write(launch["prompt"].encode(errors="replace"))
    while line := process.stdout.readline(layout.MAX_EVENT):
        # The parts of an oversized event are no JSON. The proxy's log has what the model saw.
        with suppress(ValueError, RecursionError):
            if isinstance(event := json.loads(line), dict):
                _tell(event=event)
    status = process.wait()
    _agent_runs.clear()
    listener.join(timeout=1)
    _tell(exit=status, stderr=b"".join(last_message)[-4000:].decode(errors="replace"))


if __name__ == "__main__":
    threading.excepthook = _die
    main()
    os._exit(0)
