"""The model that the user named, its server and its key, checked before anything starts."""

import io
import os
from pathlib import Path

import httpx
from dotenv import dotenv_values

from nxrev_core.api_keys import (
    OPENROUTER_URL,
    OPENROUTER_VARIABLE,
    OTHER_VARIABLE,
    is_openrouter,
    key_variable,
    upstream_at,
)
from nxrev_core.errors import UsageError
from nxrev_core.records.attempt import ModelSettings
from nxrev_core.records.control import Upstream
from nxrev_core.storage import store
from nxrev_core.text import decode_saved, one_line

REFERENCE = "reference"
MAX_MODEL_ID = 200
MAX_ENV_BYTES = 1 << 20


def model_from(model: str, base_url: str | None) -> ModelSettings:
    name, root = model.strip(), checked_base_url(base_url)
    if not name or not name.isprintable() or len(name) > MAX_MODEL_ID:
        raise UsageError(
            f"'{one_line(name, 40)}' is no model id; give one such as openai/gpt-5, or {REFERENCE}"
        )
    if name.casefold() == REFERENCE:
        return ModelSettings(id=REFERENCE, scripted=True)
    return ModelSettings(id=name, base_url=root)


def checked_base_url(given: str | None) -> str | None:
    """The root in its plain form, or None for OpenRouter's.

    No message repeats the URL, and none with room for a credential passes: it gets stored.
    """
    if given is None:
        return None
    example = "give a root such as http://127.0.0.1:8000/v1"
    try:
        url = httpx.URL(given.strip())
    except (httpx.InvalidURL, ValueError):
        raise UsageError(f"--base-url is no URL; {example}") from None
    reachable = url.host and "%20" not in str(url) and (url.port is None or 0 < url.port < 65536)
    if url.scheme not in ("http", "https") or not reachable:
        raise UsageError(f"--base-url is no http or https URL; {example}")
    if url.userinfo or url.query or url.fragment:
        raise UsageError(
            "--base-url holds a password, a query or a fragment; "
            f"take it out, and put any key in {OTHER_VARIABLE}"
        )
    root = str(url).rstrip("/?#").removesuffix("/chat/completions")
    return None if root == OPENROUTER_URL else root


def find_key(base_url: str | None = None) -> str | None:
    """This server's key: from the environment, else from `.env` in the current folder."""
    variable = key_variable(base_url)
    key = os.environ.get(variable, "").strip() or _key_in(Path(".env"), variable)
    if key and not (key.isascii() and key.isprintable() and " " not in key):
        raise UsageError(f"{variable} holds a character that no key has; copy the key again")
    return key or None


def _key_in(path: Path, variable: str) -> str:
    try:
        saved = store.read_bytes(path, MAX_ENV_BYTES)
    except (FileNotFoundError, IsADirectoryError):
        return ""
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}; set {variable}") from None
    # PowerShell's `>>` adds UTF-16 to a UTF-8 file, and joined files keep their byte order marks.
    text = decode_saved(saved, errors="replace").replace("\0", "").replace("\ufeff", "")
    values = dotenv_values(stream=io.StringIO(text))
    return {name.upper(): value or "" for name, value in values.items()}.get(variable, "").strip()


def upstream_for(model: ModelSettings) -> Upstream | None:
    """Where this model's calls go, with that server's key. A scripted model needs nowhere."""
    if model.scripted:
        return None
    key = find_key(model.base_url)
    if key is None and is_openrouter(model.base_url):
        raise UsageError(
            f"no API key; set {OPENROUTER_VARIABLE} in the environment, "
            f"or write the line {OPENROUTER_VARIABLE}=... in .env; '{REFERENCE}' runs without one"
        )
    return upstream_at(model.base_url, key)
