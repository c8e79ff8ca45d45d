"""However a connection ends while chunks pile up or the agent is slow, none of them is lost."""

import socket
import threading
import time
from contextlib import contextmanager, suppress

import pytest

from nxrev_service.upstream.exchange import USAGE_WAIT_SECONDS
from support.tls import certificate
from support.upstream import USAGE, chunk

HEAD = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
FINISH = chunk({}, "stop", usage={**USAGE, "cost": 0.25})
LATE = chunk({"content": "late "})
JUNK = b"HTTP/1.1 502 Bad Gateway\r\n\r\n"
DONE = b"data: [DONE]\n\n"


def framed(*pieces):
    return b"".join(b"%x\r\n%s\r\n" % (len(piece), piece) for piece in pieces)


@contextmanager
def answering(proxy, go_on, tls=None, pem=None):
    """The agent has seen two chunks, so more would pile up. `go_on` gets the upstream's socket."""
    seen = threading.Semaphore(0)

    def serve():
        connection = server.accept()[0]
        with tls.wrap_socket(connection, server_side=True) if tls else connection as line:
            request = b""
            while b'"max_tokens"' not in request:
                request += line.recv(1 << 16)
            for data in (HEAD, b""):
                line.sendall(data + framed(chunk({"content": "early "})))
                seen.acquire(timeout=30)
            with suppress(OSError):
                go_on(line)

    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        proxy.attempt(stall_timeout=30) as attempt,
    ):
        thread = threading.Thread(target=serve, daemon=True)
        thread.start()
        url = f"{'https' if tls else 'http'}://127.0.0.1:{server.getsockname()[1]}/v1"
        proxy.use(url, certificates=pem and pem.read_text()).raise_for_status()
        with attempt.stream() as response:
            lines = response.iter_lines()
            for _ in range(2):
                assert any("early" in line for line in lines)
                seen.release()
            yield attempt, lines
    thread.join()


@pytest.mark.parametrize("security", ["plain", "tls", "tls with close_notify"])
@pytest.mark.parametrize(("words", "dawdle"), [(3, 0), (3000, 0), (1500, 0.3)])
@pytest.mark.parametrize(
    ("ending", "end", "cost"),
    [
        ([FINISH, DONE, b""], "completed", 0.25),
        ([FINISH], "completed", 0.25),
        ([], "cut", None),
    ],
    ids=["whole", "broken after the finish", "broken before it"],
)
def test_all_that_came_before_the_close_is_taken(proxy, security, words, dawdle, ending, end, cost):
    def go_on(line):
        rest = framed(*[LATE] * words, *ending)
        line.sendall(rest[: len(rest) // 2])
        time.sleep(dawdle / 2)
        line.sendall(rest[len(rest) // 2 :])
        if "close_notify" in security:
            line.unwrap()

    with answering(proxy, go_on, *(() if security == "plain" else certificate())) as (
        attempt,
        lines,
    ):
        time.sleep(dawdle)
        list(lines)
        [call] = attempt.calls()
    assert (call.end, call.cost_usd) == (end, cost)
    assert (call.reply.content.count("early"), call.reply.content.count("late")) == (2, words)


@pytest.mark.parametrize(
    ("last", "end"), [(FINISH, "completed"), (LATE, "cut")], ids=["after", "before"]
)
def test_bytes_that_are_no_http_around_the_finish_are_a_break(proxy, last, end):
    def go_on(line):
        line.sendall(framed(last))
        time.sleep(0.02)
        line.sendall(JUNK)

    with answering(proxy, go_on) as (attempt, lines):
        list(lines)
        assert attempt.ends() == [end]


def test_a_cancelled_call_keeps_the_cost_that_had_come(proxy):
    def go_on(line):
        line.sendall(framed(LATE, FINISH))
        sent.set()
        line.recv(1)

    sent = threading.Event()
    with answering(proxy, go_on) as (attempt, _):
        sent.wait()
        time.sleep(0.02)
        attempt.close()
        assert [(call.end, call.cost_usd) for call in attempt.calls()] == [("cancelled", 0.25)]


@pytest.mark.slow
def test_a_slow_agent_does_not_use_up_the_wait_for_usage(proxy):
    def go_on(line):
        line.sendall(framed(chunk({"content": "x" * 200_000}, "stop")))
        time.sleep(0.3)
        line.sendall(framed(FINISH, DONE, b""))

    with answering(proxy, go_on) as (attempt, lines):
        time.sleep(USAGE_WAIT_SECONDS + 0.5)
        assert "data: [DONE]" in list(lines)
        assert [(call.end, call.cost_usd) for call in attempt.calls()] == [("completed", 0.25)]


@pytest.mark.slow
def test_a_stopped_agent_makes_the_proxy_hold_little(proxy):
    def go_on(line):
        line.settimeout(1)
        line.sendall(framed(chunk({"content": "x" * 40_000})))
        time.sleep(0.5)  # until the proxy waits for the agent, and no longer lets chunks pile up
        try:
            while True:
                line.sendall(framed(chunk({"content": "x" * 1000})))
        finally:
            stopped.set()

    stopped = threading.Event()
    with answering(proxy, go_on) as (attempt, _):
        assert stopped.wait(30)
        attempt.close()
        [call] = attempt.calls()
    assert 40_000 <= len(call.reply.content) < 400_000  # the log gets all that was read
