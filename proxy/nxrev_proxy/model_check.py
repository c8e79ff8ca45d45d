"""Check a model and the key before any money is spent, and learn the model's limits."""

import asyncio
import re
from typing import Any

from nxrev_core.errors import KeyRefusedError, UsageError, did_you_mean
from nxrev_core.records.attempt import Json, ModelSettings, Prices
from nxrev_core.text import dollars, one_line
from nxrev_service.upstream.client import BREAKS, UpstreamClient, read_up_to
from nxrev_service.upstream.lenient import amount, count, mapping, mappings, parse, text

_SECONDS = 30
_MAX_LIST_BYTES = 32 << 20
# They choose among the providers of one model, and the list does not name them.
_ROUTING_VARIANTS = ("nitro", "floor", "exacto")
_ALIAS = "is an alias that moves from model to model; name the model that it stands for"
_ROUTER = "routes to other models; name one model"
_FORBIDDEN = {
    r":online(:|$)": "searches the web; leave out :online",
    r"^perplexity/|search-preview|deep-research": "searches the web; choose another model",
    r"@preset/": "is a preset, which can change the model and its tools; name the model alone",
    r":batch(:|$)": "is served in batches, too slowly for an attempt; leave out :batch",
    r"^~|-latest(:|$)": _ALIAS,
    r"^openrouter/(auto|free|fusion|pareto|bodybuilder)|[/-]router(:|$)": _ROUTER,
}


async def check_model(
    client: UpstreamClient, model: ModelSettings, output_limit: int
) -> ModelSettings:
    """With `output_limit`, the key must also be able to pay for a reply of that many tokens."""
    name = model.id.strip()
    for pattern, problem in _FORBIDDEN.items():
        if re.search(pattern, name, re.IGNORECASE):
            raise UsageError(f"{one_line(name)} {problem}")
    if client.openrouter and not client.has_key:
        raise UsageError(f"no API key; set {client.key_variable} in the environment or in .env")
    if model.providers and not client.openrouter:
        raise UsageError("only OpenRouter has providers to pin; leave out them or --base-url")
    (status, listing), (key_status, key) = await asyncio.gather(
        _get(client, "/models"), _get(client, "/key")
    )
    # Another server may refuse a valid key on these routes, so there the first call decides.
    if client.openrouter and key_status in (401, 403):
        raise KeyRefusedError(
            f"OpenRouter refused the API key; set a valid one as {client.key_variable}"
        )
    rows = {text(row.get("id")): row for row in mappings(listing)}
    if status == 200 and rows:
        name, row = _find(name, rows, client)
        _refuse_unfit(name, row)
        model = _filled_in(model, row, await _pinned(client, row, model.providers))
    elif client.openrouter:
        raise UsageError(f"OpenRouter gave no model list (status {status}); try again later")
    _check_credit(mapping(key).get("limit_remaining"), model, output_limit)
    return model.model_copy(update={"id": name})


async def _get(client: UpstreamClient, path: str) -> tuple[int, Any]:
    """The status, and the answer's `data`."""
    try:
        async with asyncio.timeout(_SECONDS), client.send(path) as response:
            body = await read_up_to(response.content, _MAX_LIST_BYTES)
            return response.status, mapping(parse(client.scrub(body))).get("data")
    except BREAKS as error:
        reason = client.safe_line(str(error) or f"no answer in {_SECONDS} s")
        fix = "check the network and HTTPS_PROXY" if client.openrouter else "check --base-url"
        raise UsageError(f"cannot reach {client.url} ({reason}); {fix}") from None


def _check_credit(remaining: Any, model: ModelSettings, output_limit: int) -> None:
    """OpenRouter refuses a call unless the key could pay for all of its `max_tokens`."""
    if not isinstance(remaining, int | float):
        return
    if remaining <= 0:
        raise KeyRefusedError(
            "the API key has reached its spending limit; raise it, or use another key"
        )
    price, most = model.prices.output if model.prices else 0, output_limit
    most = min(most, model.max_output_tokens or most, model.context_length or most)
    if most * price > remaining:
        raise UsageError(
            f"the API key has {dollars(remaining)} left, and a reply of {most:,} tokens from "
            f"{one_line(model.id)} would cost {dollars(most * price)}; raise the key's limit, "
            f"or give --max-output-tokens below {int(remaining / price)}"
        )


def _find(name: str, rows: dict[str, Json], client: UpstreamClient) -> tuple[str, Json]:
    """The id as the server spells it, and its row."""
    ids = {known.casefold(): known for known in rows} | {known: known for known in rows}
    if known := ids.get(name) or ids.get(name.casefold()):
        return known, rows[known]
    base, _, variant = name.casefold().rpartition(":")
    if variant in _ROUTING_VARIANTS and base in ids:
        return f"{ids[base]}:{variant}", rows[ids[base]]
    unknown = one_line(f"unknown model {name[:200]}{did_you_mean(name[:200], rows)}", 500)
    raise UsageError(f"{unknown}; choose one from {client.url}/models")


def _refuse_unfit(name: str, row: Json) -> None:
    prompt_price = str(mapping(row.get("pricing")).get("prompt"))
    if row.get("alias_target"):
        raise UsageError(f"{one_line(name)} {_ALIAS}")
    # A router has no price of its own.
    if mapping(row.get("architecture")).get("tokenizer") == "Router" or prompt_price == "-1":
        raise UsageError(f"{one_line(name)} {_ROUTER}")
    if not _takes_tools(row):
        raise UsageError(f"{one_line(name)} cannot call tools; choose a model that can")


def _takes_tools(row: Json) -> bool:
    parameters = row.get("supported_parameters")
    return not isinstance(parameters, list) or "tools" in parameters


async def _pinned(client: UpstreamClient, row: Json, providers: tuple[str, ...]) -> list[Json]:
    """The endpoints that may serve the model, if providers are pinned."""
    if not providers:
        return []
    status, details = await _get(client, f"/models/{row['id']}/endpoints")
    if status != 200:
        raise UsageError(f"OpenRouter gave no providers (status {status}); try again later")
    endpoints = list(filter(_takes_tools, mappings(mapping(details).get("endpoints"))))
    pinned = []
    for provider in providers:
        if not (found := [each for each in endpoints if provider.casefold() in _names(each)]):
            tags = ", ".join(text(each.get("tag")) for each in endpoints)
            problem = f"{provider} does not serve {row['id']} with tools; choose from {tags}"
            raise UsageError(one_line(problem, 600))
        pinned += found
    return pinned


def _names(endpoint: Json) -> tuple[str, ...]:
    """A provider's bare name stands for all its regions and variants."""
    tag = text(endpoint.get("tag")).casefold()
    return tag, tag.partition("/")[0], text(endpoint.get("provider_name")).casefold()


def _filled_in(model: ModelSettings, row: Json, pinned: list[Json]) -> ModelSettings:
    servers, meta = pinned or [mapping(row.get("top_provider"))], mapping(row.get("meta"))

    def least(field: str) -> int:
        return min(filter(None, (count(each.get(field)) for each in servers)), default=0)

    contexts = (
        least("context_length"),
        row.get("context_length"),
        row.get("max_model_len"),  # vLLM
        meta.get("n_ctx"),  # llama.cpp, as it was started
        meta.get("n_ctx_train"),
    )
    off_by_default = mapping(row.get("reasoning")).get("default_enabled") is False
    found = {
        "revision": text(row.get("canonical_slug")),
        "context_length": next(filter(None, map(count, contexts)), None),
        "max_output_tokens": least("max_completion_tokens"),
        "prices": _prices(pinned[0] if pinned else row),
        "reasoning_off": off_by_default and not model.reasoning_effort,
    }
    return model.model_copy(update={field: value for field, value in found.items() if value})


def _prices(row: Json) -> Prices | None:
    names = ("prompt", "completion", "input_cache_read", "input_cache_write")
    prompt, completion, read, write = (amount(mapping(row.get("pricing")).get(n)) for n in names)
    if prompt is None or completion is None:
        return None
    return Prices(input=prompt, output=completion, cache_read=read, cache_write=write)
