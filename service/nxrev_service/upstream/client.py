"""The HTTP client for a model server: its address, its key and the user's HTTP proxies."""

import ipaddress
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext, suppress
from io import BytesIO
from urllib.parse import unquote, urlsplit

import aiohttp

from nxrev_core.api_keys import OPENROUTER_URL, is_openrouter, key_variable
from nxrev_core.errors import UsageError
from nxrev_core.records.attempt import Json
from nxrev_core.records.control import Upstream
from nxrev_core.text import one_line
from nxrev_service.upstream.lenient import encode

# Timeouts are OSErrors. After bytes that are no HTTP, aiohttp raises a bare RuntimeError.
BREAKS = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError, RuntimeError)

_LOOPBACK = ("localhost", "127.0.0.0/8", "::1")
_HIDDEN = "[hidden]"
# A shorter key is a placeholder such as EMPTY, which a model may well write itself.
_SHORTEST_REAL_KEY = 12


def new_session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        timeout=aiohttp.ClientTimeout(total=None, connect=30),
        cookie_jar=aiohttp.DummyCookieJar(),
        read_bufsize=1 << 20,  # with less, aiohttp pauses its parser, and a break loses the rest
    )


class UpstreamClient:
    """Without a `session`, each request has a connection of its own, on whichever event loop."""

    def __init__(self, upstream: Upstream, session: aiohttp.ClientSession | None = None) -> None:
        self._session = session
        self.url = (upstream.base_url or OPENROUTER_URL).strip().rstrip("/")
        if not _is_http(self.url) or "@" in urlsplit(self.url).netloc:
            raise UsageError(
                "the base URL is no http(s) address without a password; "
                "give one such as http://localhost:8000/v1"
            )
        self.openrouter, self.key_variable = is_openrouter(self.url), key_variable(self.url)
        self._key = (upstream.api_key or "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise UsageError(
                f"{self.key_variable} holds a character that no key has; copy it again"
            )
        self.has_key = bool(self._key)
        self._proxy = proxy_for(self.url, upstream.proxies)
        self._tls = _trusting(upstream.certificates)
        password = urlsplit(self._proxy or "").password or ""
        self._secrets = [secret for secret in (self._key, password, unquote(password)) if secret]

    @asynccontextmanager
    async def send(
        self, path: str, body: Json | None = None
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """POST `body`, or GET if there is none."""
        headers = {"Content-Type": "application/json"}
        if self._key:
            headers["Authorization"] = f"Bearer {self._key}"
        async with (
            nullcontext(self._session) if self._session else new_session() as session,
            session.request(
                "GET" if body is None else "POST",
                self.url + path,
                data=body and encode(body),  # here, so that the bytes are let go once they are sent
                headers=headers,
                proxy=self._proxy,
                ssl=self._tls,
                allow_redirects=False,  # the key goes to this address alone
            ) as response,
        ):
            yield response

    def scrub(self, data: bytes) -> bytes:
        if len(self._key) < _SHORTEST_REAL_KEY:
            return data
        return data.replace(self._key.encode(), _HIDDEN.encode())

    def safe_line(self, message: str) -> str:
        """An error's text, fit for the log and the terminal."""
        for secret in self._secrets:
            message = message.replace(secret, _HIDDEN)
        return one_line(message, 600)


def _trusting(certificates: str | None) -> ssl.SSLContext | bool:
    if not certificates:
        return True
    context = ssl.create_default_context()
    try:
        context.load_verify_locations(cadata=certificates)
    except ssl.SSLError:
        raise UsageError("SSL_CERT_FILE holds no PEM certificate; correct it or unset it") from None
    return context


async def read_up_to(stream: aiohttp.StreamReader, limit: int) -> bytes:
    """The whole body, or a little more than `limit` bytes of it."""
    body = BytesIO()  # unlike a bytearray, it becomes bytes without a copy
    while body.tell() <= limit and not stream.at_eof():
        body.write(await stream.readany())
    return body.getvalue()


def proxy_for(url: str, proxies: dict[str, str]) -> str | None:
    target = urlsplit(url)
    proxy = proxies.get(target.scheme, "").strip()
    exempt = [*_LOOPBACK, *proxies.get("no", "").lower().replace(",", " ").split()]
    port = target.port or (443 if target.scheme == "https" else 80)
    if not proxy or any(_covers(entry, target.hostname or "", port) for entry in exempt):
        return None
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    if not _is_http(proxy):
        name = f"{target.scheme.upper()}_PROXY"
        raise UsageError(f"{name} is no http(s) address; set it like http://host:3128, or unset it")
    return proxy


def _covers(entry: str, host: str, port: int) -> bool:
    """For an entry of NO_PROXY. The check in urllib and aiohttp knows neither networks nor `*.`."""
    with suppress(ValueError):
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry.strip("[]"), strict=False)
    domain = entry.removesuffix(f":{port}").lstrip("*.")
    return entry == "*" or f".{host}".endswith(f".{domain}")


def _is_http(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
