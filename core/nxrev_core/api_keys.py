"""Which API key goes to which server. OpenRouter's goes to OpenRouter alone."""

import os
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import getproxies_environment

from nxrev_core.records.control import Upstream

OPENROUTER_URL = "https://openrouter.ai/api/v1"
OPENROUTER_VARIABLE, OTHER_VARIABLE = "OPENROUTER_API_KEY", "NXREV_API_KEY"


def is_openrouter(base_url: str | None) -> bool:
    """None is the default root. Subdomains are its regions, and plain HTTP is never trusted."""
    url = urlsplit(base_url or OPENROUTER_URL)
    return url.scheme == "https" and f".{url.hostname}".endswith(".openrouter.ai")


def key_variable(base_url: str | None) -> str:
    return OPENROUTER_VARIABLE if is_openrouter(base_url) else OTHER_VARIABLE


def upstream_at(base_url: str | None, key: str | None) -> Upstream:
    """With the user's proxies and certificates, by value: the client may be in a container."""
    certificates = None
    with suppress(KeyError, OSError):  # OpenSSL too ignores a missing file
        certificates = Path(os.environ["SSL_CERT_FILE"]).read_text("ascii", errors="ignore")
    proxies = getproxies_environment()
    return Upstream(base_url=base_url, api_key=key, proxies=proxies, certificates=certificates)


def environment_without_keys() -> dict[str, str]:
    """For a child process that needs the user's other settings."""
    keys = (OPENROUTER_VARIABLE, OTHER_VARIABLE)
    return {name: value for name, value in os.environ.items() if name.upper() not in keys}
