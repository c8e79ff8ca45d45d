"""Check a model and the key before any money is spent, and learn the model's limits."""

import asyncio
import re
from typing import Any

import aiohttp

from nxrev_core.errors import KeyRefusedError, UsageError, did_you_mean
from nxrev_core.records.attempt import Json, ModelSettings, Prices
from nxrev_core.text import one_line
from nxrev_proxy.lenient import amount, count, mapping, mappings, parse, text
from nxrev_proxy.link import Link, read_up_to

_SECONDS = 30
_MAX_LIST_BYTES = 32 << 20
# They choose among the providers of one model, and the list does not name them.
_ROUTING_VARIANTS = ("nitro", "floor", "exacto")
_FORBIDDEN = {
    r":online(:|$)": "searches the web; leave out :online",
    r"^perplexity/|search-preview|deep-research": "searches the web; choose another model",
    r"@preset/": "is a preset, which can change the model and its tools; name the model alone",
    r"^~": "is an alias that moves from model to model; name the model that it stands for",
    r"^openrouter/(auto|free|fusion|pareto|bodybuilder)|^switchpoint/router": (
        "routes to other models; name one model"
    ),
}


async def check(link: Link, model: ModelSettings) -> ModelSettings:
    if model.scripted:
        return model
    name = model.id.strip()
    for pattern, problem in _FORBIDDEN.items():
        if re.search(pattern, name, re.IGNORECASE):
            raise UsageError(f"{one_line(name)} {problem}")
    if link.openrouter and not link.has_key:
        raise UsageError("no API key; set OPENROUTER_API_KEY in the environment or in .env")
    (status, listing), (key_status, key) = await asyncio.gather(
        _get(link, "/models"), _get(link, "/key")
    )
    _check_key(link, status, key_status, key)
    rows = {text(row.get("id")): row for row in mappings(mapping(listing).get("data"))}
    if status == 200 and rows:
        return _filled_in(model, *_find(name, rows, link))
    if link.openrouter:
        raise UsageError(f"OpenRouter gave no model list (status {status}); try again later")
    return model.model_copy(update={"id": name})


async def _get(link: Link, path: str) -> tuple[int, Any]:
    try:
        async with asyncio.timeout(_SECONDS), link.send(path) as response:
            body = await read_up_to(response.content, _MAX_LIST_BYTES)
            return response.status, parse(link.scrub(body))
    except (aiohttp.ClientError, OSError) as error:
        reason = link.safe_line(str(error) or f"no answer in {_SECONDS} s")
        fix = "check the network and HTTPS_PROXY" if link.openrouter else "check --base-url"
        raise UsageError(f"cannot reach {link.url} ({reason}); {fix}") from None


def _check_key(link: Link, list_status: int, key_status: int, key: Any) -> None:
    # Elsewhere, a gateway may answer 403 for a route that it does not have.
    if 401 in (list_status, key_status) or (link.openrouter and key_status == 403):
        fix = f"set a valid one as {link.key_variable}"
        if not link.has_key:
            raise UsageError(f"{link.url} needs an API key; {fix}")
        raise KeyRefusedError(f"{link.url} refused the API key; {fix}")
    remaining = mapping(mapping(key).get("data")).get("limit_remaining")
    if isinstance(remaining, int | float) and remaining <= 0:
        raise KeyRefusedError(
            "the API key has reached its spending limit; raise it, or use another key"
        )


def _find(name: str, rows: dict[str, Json], link: Link) -> tuple[str, Json]:
    """The id as the server spells it, and its row."""
    ids = {known.casefold(): known for known in rows} | {known: known for known in rows}
    if known := ids.get(name) or ids.get(name.casefold()):
        return known, rows[known]
    base, _, variant = name.casefold().rpartition(":")
    if variant in _ROUTING_VARIANTS and base in ids:
        return f"{ids[base]}:{variant}", rows[ids[base]]
    unknown = one_line(f"unknown model {name[:200]}{did_you_mean(name[:200], rows)}", 500)
    raise UsageError(f"{unknown}; choose one from {link.url}/models")


def _filled_in(model: ModelSettings, name: str, row: Json) -> ModelSettings:
    parameters = row.get("supported_parameters")
    if isinstance(parameters, list) and "tools" not in parameters:
        raise UsageError(f"{one_line(name)} cannot call tools; choose a model that can")
    if mapping(row.get("architecture")).get("tokenizer") == "Router":
        raise UsageError(f"{one_line(name)} routes to other models; name one model")
    top, pricing = mapping(row.get("top_provider")), mapping(row.get("pricing"))
    contexts = (
        top.get("context_length"),
        row.get("context_length"),
        row.get("max_model_len"),  # vLLM
        mapping(row.get("meta")).get("n_ctx"),  # llama.cpp, as it was started
        mapping(row.get("meta")).get("n_ctx_train"),
    )
    prompt, completion = amount(pricing.get("prompt")), amount(pricing.get("completion"))
    priced = None
    if prompt is not None and completion is not None:
        priced = Prices(input=prompt, output=completion)
    found = {
        "id": name,
        "revision": text(row.get("canonical_slug")),
        "context_length": next(filter(None, map(count, contexts)), None),
        "max_output_tokens": count(top.get("max_completion_tokens")),
        "prices": priced,
    }
    return model.model_copy(update={field: value for field, value in found.items() if value})
