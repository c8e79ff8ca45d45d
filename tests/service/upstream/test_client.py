import base64
import socket
import threading

import pytest

from nxrev_core.errors import UsageError
from nxrev_service.upstream.client import proxy_for
from support.openrouter import openrouter
from support.proxy import KEY, LATER
from support.upstream import Raw, Upstream

PROXY = "http://gate.test:3128"


@pytest.mark.parametrize(
    ("url", "no", "expected"),
    [
        ("https://api.test/v1", "", PROXY),
        ("http://api.test/v1", "", None),
        ("https://api.test/v1", "*", None),
        ("https://eu.api.test/v1", "other, .API.test", None),
        ("https://myapi.test/v1", "api.test,", PROXY),
        ("https://api.test/v1", "api.test:443", None),
        ("https://api.test/v1", "api.test:8443", PROXY),
        ("https://192.0.2.7/v1", "192.0.2.7", None),
        ("https://192.0.2.7/v1", "other 192.0.2.0/24", None),
        ("https://192.0.2.7/v1", "192.0.2.128/25", PROXY),
        ("https://[2001:db8::7]/v1", "2001:db8::/32", None),
        ("https://eu.api.test/v1", "*.api.test", None),
        ("https://api.test/v1", "other,*", None),
        ("https://localhost:8000/v1", "", None),
        ("https://127.0.0.2/v1", "", None),
        ("https://[::1]:8000/v1", "", None),
    ],
)
def test_which_requests_take_the_proxy(url, no, expected):
    assert proxy_for(url, {"https": "gate.test:3128", "no": no}) == expected


def test_a_socks_proxy_is_refused():
    with pytest.raises(UsageError, match="HTTPS_PROXY"):
        proxy_for("https://api.test", {"https": "socks5://gate.test"})


@pytest.mark.parametrize(
    ("url", "key"), [("localhost:8000", KEY), ("http://a:b/v1", KEY), ("http://localhost", "a\nb")]
)
def test_a_bad_address_or_key_gets_one_line(proxy, url, key):
    response = proxy.use(url, key)
    assert (response.status_code, response.text.isprintable()) == (400, True)


def test_calls_go_through_https_proxy_but_not_to_loopback(proxy):
    with openrouter() as upstream, proxy.attempt() as attempt:
        proxy.use(upstream.url, **upstream.settings)
        attempt.ask()
        assert not upstream.tunnels
        proxy.use(None, **upstream.settings)
        attempt.ask()
        assert attempt.ends() == ["completed", "completed"]
    (head,) = upstream.tunnels
    assert head.startswith("CONNECT openrouter.ai:443 ")
    assert base64.b64encode(b"me:p@ss").decode() in head
    assert KEY not in head


def test_a_redirect_takes_the_key_nowhere(start):
    with Upstream() as other:
        attempt, _ = start(Raw(b"", 307, {"Location": f"{other.url}/chat/completions"}))
        attempt.ask()
    assert (attempt.ends(), other.keys_seen) == (["bad_request"], set())


def test_a_refusal_before_the_request_is_read_is_heard(proxy):
    def refuse_each():
        for _ in range(4):
            with server.accept()[0] as line:
                line.recv(1000)
                body = b'{"error": {"message": "prompt is too long"}}'
                line.sendall(b"HTTP/1.1 413 No\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=refuse_each, daemon=True).start()
        proxy.use(f"http://127.0.0.1:{server.getsockname()[1]}/v1").raise_for_status()
        for _ in range(4):
            with proxy.attempt(max_failed_calls=1) as attempt:
                attempt.ask(messages=[*LATER, {"role": "user", "content": "x" * 400_000}])
                assert attempt.ends() == ["context_overflow"]
