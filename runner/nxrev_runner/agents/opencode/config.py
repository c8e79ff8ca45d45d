"""How OpenCode is configured for an attempt."""

import json
import re
from importlib.resources import files

from nxrev_core.records.attempt import Attempt, Json
from nxrev_runner.agents.tools import SUBMIT, Toolset
from nxrev_runner.sandbox.base import GHIDRA_URL, GRADER_URL, PROXY_URL, Launch
from nxrev_runner.sandbox.inside import layout

PROGRAM = f"{layout.AGENTS}/opencode/opencode"
PLUGIN = files(__package__).joinpath("plugin.js").read_text("utf-8")

# The servers have limits of their own, and the runner has the clock. Whatever this says,
# OpenCode hangs up on an MCP server after 300 s of silence.
_MCP_TIMEOUT_MS = 3_600_000
# OpenCode wants a number, and with compaction off does nothing with it.
_UNKNOWN_CONTEXT = 1_000_000
# The model's key in the configuration. OpenCode drops those with some real ids as keys.
_ALIAS = "model"
_PLUGIN_PATH = f"{layout.HOME}/plugin.js"
# The mounts hide all that is secret. This list keeps the file tools off OpenCode's own state, and
# off /dev and /proc, where they could hang or write events. The shell needs no such list.
_OPEN_FOLDERS = (
    layout.SCRATCH["output"].path,
    *(layout.WORK, "/tmp", "/usr", "/bin", "/lib", "/lib64", "/etc"),
)

_SWITCHES = (
    "OPENCODE_DISABLE_AUTOUPDATE",
    "OPENCODE_DISABLE_CLAUDE_CODE",
    "OPENCODE_DISABLE_DEFAULT_PLUGINS",
    "OPENCODE_DISABLE_EXTERNAL_SKILLS",
    "OPENCODE_DISABLE_LSP_DOWNLOAD",
    "OPENCODE_DISABLE_MODELS_FETCH",
    "OPENCODE_DISABLE_PROJECT_CONFIG",
    "OPENCODE_DISABLE_SHARE",
)
ENVIRONMENT = {
    **dict.fromkeys(_SWITCHES, "1"),
    "npm_config_offline": "true",
    "HOME": layout.CONFIG_HOME,
    "XDG_CACHE_HOME": f"{layout.HOME}/.cache",
    "XDG_STATE_HOME": f"{layout.HOME}/.state",
    "XDG_DATA_HOME": layout.DATA_HOME,
    "XDG_CONFIG_HOME": layout.CONFIG_HOME,
    # No database file to damage, and no native library unpacked into the agent's /tmp.
    "OPENCODE_DB": ":memory:",
    "OPENCODE_DISABLE_FFF": "1",
    "OPENCODE_EXPERIMENTAL_DISABLE_FILEWATCHER": "1",
    "BUN_RUNTIME_TRANSPILER_CACHE_PATH": "0",
}

# The last rule that matches wins. The first replaces every default of "ask", which would end a
# headless run.
_PERMISSIONS = {
    "*": "allow",
    "question": "deny",
    "skill": "deny",
    "task": "deny",
    "webfetch": "deny",
    "websearch": "deny",
}
# `invalid` is never offered. It tells the model what was wrong with a call.
_CLOSED_BOOK = {"*": "deny", SUBMIT: "allow", "invalid": "allow"}


def launch_for(attempt: Attempt, token: str, tools: Toolset) -> Launch:
    ceiling = attempt.limits.max_output_tokens
    output = min(ceiling, attempt.model.max_output_tokens or ceiling)
    return Launch(
        command=(PROGRAM, "run", "--format", "json", "--thinking"),
        environment={
            **ENVIRONMENT,
            "OPENCODE_EXPERIMENTAL_OUTPUT_TOKEN_MAX": str(output),
            "OPENCODE_CONFIG_CONTENT": json.dumps(_config(attempt, token, output, tools)),
        },
        prompt=attempt.prompt,
        files={_PLUGIN_PATH: PLUGIN},
    )


def _config(attempt: Attempt, token: str, output: int, tools: Toolset) -> Json:
    # OpenCode expands {env:...} and {file:...} anywhere in this file. It needs the id only to
    # choose a system prompt: the proxy sets the one that goes upstream.
    model_id = re.sub("[{}]", "_", attempt.model.id)
    model = {
        "id": model_id,
        "tool_call": True,
        "reasoning": True,
        "status": "active",
        "limit": {"context": attempt.model.context_length or _UNKNOWN_CONTEXT, "output": output},
    }
    # No timeouts: the proxy alone decides when a call has stalled.
    options = {"baseURL": PROXY_URL, "apiKey": token, "timeout": False, "headerTimeout": False}
    server = {"type": "remote", "oauth": False, "timeout": _MCP_TIMEOUT_MS}
    plugin_options = {
        "permission": _CLOSED_BOOK if tools.closed_book else _PERMISSIONS,
        "openFolders": _OPEN_FOLDERS,
        "timeoutVariable": layout.TIMEOUT_VARIABLE,
    }
    return {
        "$schema": "https://opencode.ai/config.json",
        "model": f"openrouter/{_ALIAS}",
        "enabled_providers": ["openrouter"],
        "provider": {
            "openrouter": {
                "npm": "@openrouter/ai-sdk-provider",
                "options": options,
                "models": {_ALIAS: model},
            }
        },
        "mcp": {
            "grader": server | {"url": GRADER_URL, "headers": {"Authorization": f"Bearer {token}"}},
            **({"ghidra": server | {"url": GHIDRA_URL}} if tools.decompiler else {}),
        },
        "shell": layout.SHELL,
        "plugin": [[f"file://{_PLUGIN_PATH}", plugin_options]],
        "permission": {"*": "deny"},
        # Both would spend the budget on calls that the model did not choose to make.
        "agent": {"title": {"disable": True}},
        "compaction": {"auto": False, "prune": False},
        "autoupdate": False,
        "share": "disabled",
        "snapshot": False,
        "lsp": False,
        "formatter": False,
    }
