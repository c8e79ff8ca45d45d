"""Which API key goes to which server. OpenRouter's goes to OpenRouter alone."""

import os
from urllib.parse import urlsplit

OPENROUTER_URL = "https://openrouter.ai/api/v1"
OPENROUTER_VARIABLE, OTHER_VARIABLE = "OPENROUTER_API_KEY", "NXREV_API_KEY"


def is_openrouter(base_url: str | None) -> bool:
    """None is the default root. Subdomains are its regions, and plain HTTP is never trusted."""
    url = urlsplit(base_url or OPENROUTER_URL)
    return url.scheme == "https" and f".{url.hostname}".endswith(".openrouter.ai")


def key_variable(base_url: str | None) -> str:
    return OPENROUTER_VARIABLE if is_openrouter(base_url) else OTHER_VARIABLE


def environment_without_keys() -> dict[str, str]:
    """For a child process that needs the user's other settings."""
    keys = (OPENROUTER_VARIABLE, OTHER_VARIABLE)
    return {name: value for name, value in os.environ.items() if name.upper() not in keys}
