"""`nxrev doctor --live`: one tiny call through the real proxy, to try a key and a model."""

import asyncio
import secrets
import tempfile
from contextlib import AsyncExitStack, suppress
from pathlib import Path

import httpx

from nxrev_core.api_keys import OPENROUTER_VARIABLE
from nxrev_core.errors import HarnessError, UsageError
from nxrev_core.records.attempt import Call, CallEnd, Cause, ModelSettings
from nxrev_core.records.control import ProxyRegistration, ProxyStatus, Upstream
from nxrev_core.records.limits import Limits
from nxrev_core.rules.meter import Meter
from nxrev_core.storage.folder import AttemptFolder
from nxrev_core.text import one_line
from nxrev_runner.attempt.model_access import REFERENCE, find_key
from nxrev_runner.attempt.services import open_harness
from nxrev_runner.sandbox.base import Check
from nxrev_runner.sandbox.local import LocalBackend

WAIT_SECONDS = 120
# A second try, since the proxy may have to learn that the server refuses `max_tokens`.
_LIMITS = Limits(max_calls=1, max_failed_calls=2, max_output_tokens=256)
_TOOL = {
    "name": "ping",
    "description": "Check the connection.",
    "parameters": {"type": "object", "properties": {"note": {"type": "string"}}},
}
_REQUEST = {
    "messages": [{"role": "user", "content": "Call the tool ping."}],
    "tools": [{"type": "function", "function": _TOOL}],
    "stream": True,
}
_FIXES = {
    CallEnd.BAD_REQUEST: "; check --model and --base-url, and that the server takes tools",
    # These messages end in their own advice.
    **dict.fromkeys((CallEnd.ACCOUNT, CallEnd.BARRED, CallEnd.MISCONFIGURED), ""),
}


def key_check() -> Check:
    try:
        found = find_key() is not None
    except UsageError as error:
        return Check("API key", False, str(error))
    lack = f"set {OPENROUTER_VARIABLE} in the environment or in .env; '{REFERENCE}' runs without it"
    return Check("API key", found, "found, not tried" if found else lack)


def try_model(model: ModelSettings, upstream: Upstream) -> list[Check]:
    """Raises `UsageError` unless the call would have counted in an attempt."""
    with tempfile.TemporaryDirectory(prefix="nxrev-live-") as runs:
        folder = AttemptFolder(Path(runs) / "live")
        folder.path.mkdir()
        model = asyncio.run(_ask(model, upstream, folder))
        calls = list(folder.calls())
    spent = _spent(calls)
    if not calls or calls[-1].end is CallEnd.CANCELLED:
        raise UsageError(f"no answer in {WAIT_SECONDS} s ({spent}); check the server's load")
    call = calls[-1]
    if not call.counted:
        fix = _FIXES.get(call.end, "; try again, or try another model")
        raise UsageError(f"the live call failed ({call.end}; {spent}): {call.message}{fix}")
    return [*_findings(model, call), Check("spent", True, spent)]


async def _ask(model: ModelSettings, upstream: Upstream, folder: AttemptFolder) -> ModelSettings:
    """Returns the model as the server describes it. The call is in the folder's log."""
    token = secrets.token_urlsafe(32)
    async with AsyncExitStack() as stack:
        # No agent runs, so the services need no sandbox and no container.
        opening = open_harness(LocalBackend(lambda _: None), {}, folder.path.parent, upstream)
        harness = await stack.enter_async_context(opening)
        model = await harness.check_model(model)
        registration = ProxyRegistration(
            folder=folder.path.name, token=token, limits=_LIMITS, model=model
        )
        lease = await stack.enter_async_context(
            harness.proxy.lease(folder.path.name, registration, ProxyStatus, asyncio.Event())
        )
        socket = harness.services.proxy_socket.parent / "proxy" / "socket"  # the agent's
        transport = httpx.AsyncHTTPTransport(uds=str(socket))
        agent = httpx.AsyncClient(transport=transport, timeout=None, trust_env=False)
        await stack.enter_async_context(agent)
        headers = {"Authorization": f"Bearer {token}"}
        asking = asyncio.create_task(
            agent.post("http://proxy/v1/chat/completions", json=_REQUEST, headers=headers)
        )
        await asyncio.wait([asking], timeout=WAIT_SECONDS)
        await lease.close()
        with suppress(httpx.HTTPError):  # the log, or the lost lease, says more
            await asking
        if broken := lease.lost or lease.status.error:
            raise HarnessError(broken)
    return model


def _findings(model: ModelSettings, call: Call) -> list[Check]:
    context = f"{model.context_length:,} tokens" if model.context_length else "not published"
    served = f", served by {one_line(call.provider)}" if call.provider else ""
    finish = one_line(call.reply.finish_reason or "")
    timing = f"ended on '{finish}' after {call.seconds:.1f} s"
    called = any(not each.malformed for each in call.reply.tool_calls)
    no_call = "none came; a server that never parses one scores 0, so check its tool settings"
    if call.reply.cause is Cause.OUTPUT_LENGTH:
        no_call = f"none in {_LIMITS.max_output_tokens} tokens, which a model may spend on thought"
    return [
        Check("model", True, f"{one_line(model.id)}{served}, context {context}"),
        Check("stream", True, timing),
        Check("tool call", called, "well formed" if called else no_call),
    ]


def _spent(calls: list[Call]) -> str:
    meter = Meter.over(calls, _LIMITS, None)
    # Fewer decimals would show most of these calls as free.
    cost = f"${meter.reported_cost:.6f}" if meter.reported_cost is not None else "cost not reported"
    if meter.reported_cost is not None and not meter.cost_is_complete:
        cost = f"at least {cost}"
    used = f"{meter.tokens.input:,} tokens in, {meter.tokens.output:,} out"
    return f"{used if any(call.tokens for call in calls) else 'tokens not reported'}, {cost}"
